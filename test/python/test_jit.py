"""`snug.jit` as a drop-in for `jax.jit`."""

import gc
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax_helpers import assert_close, density, normal, two_sorts
from sample_modules import ROOT

import snug


def test_pytrees_keywords_and_static_arguments() -> None:
    def f(params: dict[str, Any], power: int, *, shift: Any = None, mode: str = "sum") -> Any:
        y = params["w"] @ params["b"][0] ** power + (0 if shift is None else shift)
        return {"y": getattr(y, mode)(), "none": None, "pair": (y, 3)}

    params = {"w": normal(3, 4), "b": [normal(4)]}
    ours, theirs = (jit(f, static_argnames=("power", "mode")) for jit in (snug.jit, jax.jit))
    calls: list[tuple[Any, Any]] = [((2,), {}), ((3,), {"shift": 1.5}), ((), {"power": 2, "mode": "max"})]
    for args, kwargs in calls:
        assert_close(ours(params, *args, **kwargs), theirs(params, *args, **kwargs))


def test_bad_arguments_are_explained() -> None:
    with pytest.raises(TypeError, match="static_argnums"):
        snug.jit(lambda x: x)("text")
    with pytest.raises(ValueError, match="hashable"):
        snug.jit(lambda x: 1, static_argnums=0)([])
    with pytest.raises(ValueError, match="does not take"):
        snug.jit(lambda x: x, donate_argnames="y")
    with pytest.raises(TypeError, match="no option memory_limt; its own are memory_limit"):
        snug.jit(jnp.sin, memory_limt=1)
    with pytest.raises(snug.BadInput, match="takes a size"):
        snug.jit(jnp.sin, memory_limit="lots")(1.0)


def test_it_decorates_functions_and_methods() -> None:
    class Model:
        @snug.jit(static_argnums=0)
        def double(self, x: Any) -> Any:
            """Twice."""
            return 2 * x

    assert Model().double(jnp.int32(4)) == 8
    assert Model.double.__doc__ == "Twice."


@pytest.mark.parametrize("value", [2.0, True, np.arange(3.0), jnp.ones(3, jnp.bfloat16), jnp.ones((0, 2)), 1j])
def test_types_come_out_as_from_jax(value: Any) -> None:
    ours, theirs = (jit(lambda x: x * 2)(value) for jit in (snug.jit, jax.jit))
    assert jax.typeof(ours) == jax.typeof(theirs)
    assert_close(ours, theirs)


def test_keys_go_in_and_out() -> None:
    def draw(key: Any) -> Any:
        key, other = jax.random.split(key)
        return key, jax.random.bits(other, (5,))

    (key, bits), (expected_key, expected_bits) = snug.jit(draw)(jax.random.key(1)), draw(jax.random.key(1))
    assert key == expected_key
    assert_close(bits, expected_bits)


def test_x64_is_traced_apart() -> None:
    ones = snug.jit(lambda: jnp.ones(2))
    assert ones().dtype == np.float32
    with jax.enable_x64():
        assert ones().dtype == np.float64


def test_a_donated_array_is_updated_in_place() -> None:
    x = jnp.arange(1000.0) + 1
    address = x.unsafe_buffer_pointer()
    y = snug.jit(lambda x: x * 2, donate_argnums=0)(x)
    assert x.is_deleted()
    assert y.unsafe_buffer_pointer() == address
    assert_close(y, 2 * jnp.arange(1.0, 1001))


def test_large_numpy_arrays_are_read_but_never_written() -> None:
    x = np.arange(1 << 17, dtype=np.float32)
    for donated in (), 0:
        assert_close(snug.jit(lambda x: x[::-1] + 1, donate_argnums=donated)(x), x[::-1] + 1)
    assert x[-1] == len(x) - 1


@pytest.mark.parametrize("make", [np.asarray, jnp.asarray])
def test_closed_over_arrays_become_arguments_at_any_depth(make: Any) -> None:
    tables = [make(normal(300, 300, seed=seed)) / 20 for seed in range(5)]
    layers = [jax.jit(lambda x, table=table: jnp.tanh(x @ table)) for table in tables]

    def f(x: Any) -> Any:
        x = jax.lax.scan(lambda c, _: (layers[0](c), None), x @ tables[0], length=2)[0]
        x = jax.lax.while_loop(lambda s: s[0] + layers[1](s[1])[0] < 3, lambda s: (s[0] + 4, layers[2](s[1])), (0, x))[
            1
        ]
        return jax.lax.cond(x[0] > 0, layers[3], jax.checkpoint(layers[4]), x)

    report = snug.report(f, normal(300))
    assert report.data["constant_bytes"] < 1000
    assert report.data["argument_bytes"] == 5 * tables[0].nbytes + 1200
    for x in normal(300), -normal(300):
        assert_close(snug.jit(f)(x), f(x))


def test_a_refusal_carries_the_explanation() -> None:
    with pytest.raises(snug.DoesNotFit, match=r"(?s)two_sorts.*jax_helpers.py:\d+.*smallest"):
        snug.jit(two_sorts, temp_limit="4KiB")(normal(256, 256))


def test_a_reference_from_outside_is_updated() -> None:
    def bump(reference: Any) -> Any:
        reference[...] += 1
        return reference[...]

    outside, count = jax.new_ref(jnp.zeros(2)), 0
    for function, arguments in (bump, [outside]), (lambda: bump(outside), []), (jax.jit(lambda: bump(outside)), []):
        for jitted in snug.jit(function), snug.jit(function), jax.jit(snug.jit(function)):
            before, count = outside[...], count + 1
            assert jitted(*arguments).tolist() == outside[...].tolist() == [count, count]
            assert before.tolist() == [count - 1, count - 1]
    assert snug.jit(bump).eval_shape(outside).shape == (2,)
    with pytest.raises(ValueError, match="Ref|reference"):
        snug.jit(lambda a, b: bump(a) + bump(b))(outside, outside)

    def loss(x: Any) -> Any:
        snug.jit(bump)(reference := jax.new_ref(x))
        return reference[...] ** 2

    assert jax.grad(loss)(2.0) == 6
    assert snug.jit(lambda x: bump(jax.new_ref(x)))(jnp.ones(())) == 2


@snug.jit(memory_limit=0.7 * 2**20)
def halve(x: Any) -> Any:
    return x / 2


def test_it_can_be_pickled_and_cleared() -> None:
    assert pickle.loads(pickle.dumps(halve)) is halve
    assert pickle.loads(pickle.dumps(snug.jit(density, temp_limit=9))).options.temp_limit == 9
    snug.clear_cache()
    assert (halve(3.0), snug.cache_info().entries) == (1.5, 1)
    halve.clear_cache()
    gc.collect()
    assert snug.cache_info().bytes == 0


def test_it_needs_no_system_lapack(tmp_path: Path) -> None:
    for name in "liblapack.so.3", "libopenblas.so.0", "liblapack.so":
        (tmp_path / name).touch()
    script = "import jax.numpy as jnp, snug; print(snug.jit(lambda x: jnp.linalg.eigvalsh(x + jnp.eye(2)))(1.0))"
    environment = os.environ | {"LD_LIBRARY_PATH": str(tmp_path), "PYTHONPATH": str(ROOT / "python")}
    assert subprocess.check_output([sys.executable, "-c", script], env=environment) == b"[1. 3.]\n"


def test_a_function_that_is_called_often_gives_the_same_bits() -> None:
    f = snug.jit(density)
    assert len({np.asarray(f(normal(50))).tobytes() for _ in range(100)}) == 1


def test_threads_may_call_at_once() -> None:
    f, inputs = snug.jit(density), [normal(700, seed=seed) for seed in range(8)]
    with ThreadPoolExecutor(4) as pool:
        assert_close(list(pool.map(f, inputs)), list(map(density, inputs)))


def loaded_libraries() -> int:
    gc.collect()
    return len({line.split()[4] for line in Path("/proc/self/maps").read_text().splitlines() if "snug-module" in line})


def test_the_cache_is_bounded_and_unloads_what_it_drops() -> None:
    snug.clear_cache()
    default, before = snug.cache_info().max_bytes, loaded_libraries()
    snug.set_cache_limit(7 << 20)
    try:
        for length in 1, 2, 3, 1, 4, 5, 1:
            snug.jit(density)(normal(length)).block_until_ready()
        info = snug.cache_info()
        assert (info.entries, info.hits, info.misses) == (3, 2, 5)
        assert info.bytes <= 7 << 20
        # snug loads each, and so does XLA.
        assert loaded_libraries() == before + 2 * 3
    finally:
        snug.set_cache_limit(default)
    snug.clear_cache()
    assert (snug.cache_info().bytes, loaded_libraries()) == (0, before)


def test_code_goes_with_its_function() -> None:
    snug.clear_cache()
    snug.jit(lambda x: x + 1)(1.0)
    gc.collect()
    assert snug.cache_info().entries == 0
