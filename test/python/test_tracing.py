"""`snug.jit` sees what `jax.jit` sees: contexts, closures, placement, effects and checks."""

import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import checkify
from jax_helpers import assert_close, density, normal

import snug


@pytest.mark.parametrize("use", [lambda x: x * lax.axis_size("i"), lambda x: x - lax.pmean(x, "i")])
def test_a_named_axis_may_change_its_size(use: Any) -> None:
    compiled = snug.jit(use)
    for size in 3, 5, 3:
        assert_close(*(jax.vmap(f, axis_name="i")(normal(size, 4)) for f in (compiled, use)))


def test_a_trace_is_not_reused_under_other_settings() -> None:
    f = snug.jit(lambda x, key: (x + x[0], jax.random.bits(key, 5)))
    arguments = normal(2, 3), jax.random.key(0)
    bits = f(*arguments)[1]
    with jax.numpy_rank_promotion("raise"), pytest.raises(ValueError, match="broadcast"):
        f(*arguments)
    with jax.threefry_partitionable(False):
        assert f(*arguments)[1].tolist() == jax.random.bits(arguments[1], 5).tolist() != bits.tolist()


@pytest.mark.parametrize("commit", [False, True])
def test_every_call_gives_the_same_bits_in_the_same_place(commit: bool) -> None:
    x = jax.device_put(np.full(9, 1e-20, np.float32), jax.devices()[0] if commit else None)
    f = snug.jit(lambda x: x * x)
    results = {(np.asarray(y).tobytes(), y.sharding, y.committed) for y in map(f, [x] * 70)}
    assert results == {((np.asarray(x) ** 2).tobytes(), x.sharding, commit)}


@pytest.mark.parametrize("size", [4, 400_000])
def test_a_closed_over_array_keeps_the_value_it_was_traced_with(size: int) -> None:
    table = np.ones(size, np.float32)
    f = snug.jit(lambda x: lax.fori_loop(0, 2, lambda _, y: y + (x * table).max(), x))
    before = f(1.0)
    table *= 7
    assert before == f(1.0) == 3


def test_constants_inside_batched_loops() -> None:
    table = normal(3000)

    def f(x: Any) -> Any:
        x = lax.while_loop(lambda y: y < table.max(), lambda y: y + abs(table).mean(), x)
        return lax.scan(lambda y, t: (lax.cond(y > 0, lambda: y - table[t], table.sum), y), x, jnp.arange(4))

    assert_close(jax.vmap(snug.jit(f))(normal(5)), jax.vmap(f)(normal(5)))


def test_an_output_that_ignores_an_input_has_a_symbolic_zero_derivative() -> None:
    """The square root's derivative at 0 is infinite, which a real zero would turn into a NaN."""
    f = snug.jit(lambda x, y: (2 * x, 3 * y))
    assert jax.jvp(lambda x: jnp.sqrt(f(x, 0.0)[1]), (1.0,), (1.0,))[1] == 0
    g = snug.jit(lambda x: (2 * x, jnp.sqrt(x)))
    assert jax.grad(lambda x: g(x)[0])(0.0) == 2


def test_checkify_sees_inside() -> None:
    checked = checkify.checkify(snug.jit(lambda x, i: jnp.log(x)[i]), checkify.all_checks)
    assert checked(jnp.ones(3), 1)[0].get() is None
    assert "out-of-bounds" in checked(jnp.ones(3), 5)[0].get()
    assert "nan" in checked(-jnp.ones(3), 1)[0].get()


@pytest.mark.parametrize(("debug", "x"), [(jax.debug_nans, -1.0), (jax.debug_infs, 0.0)])
def test_debugging_flags_see_the_results(debug: Any, x: float) -> None:
    f = snug.jit(jnp.log)
    assert not np.isfinite(f(x))
    with debug(True), pytest.raises(FloatingPointError):
        f(x)


def test_first_calls_from_many_threads_start_one_compiler(monkeypatch: pytest.MonkeyPatch) -> None:
    commands, start = [], subprocess.Popen.__init__
    monkeypatch.setattr(subprocess.Popen, "__init__", lambda *a, **k: (commands.append(a[1]), start(*a, **k))[1])
    f, x, gate = snug.jit(lambda x: density(x)), normal(300), threading.Barrier(16)
    with ThreadPoolExecutor(16) as pool:
        assert_close(list(pool.map(lambda _: (gate.wait(), f(x))[1], range(16))), [density(x)] * 16)
    assert sum("compile" in command for command in commands) == 1
