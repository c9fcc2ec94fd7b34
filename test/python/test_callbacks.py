"""Callbacks run once each and in order, under any budget, and their exceptions reach the caller."""

import gc
import threading
import weakref
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import io_callback
from jax_helpers import assert_close, density, normal

import snug

WRAPPERS = pytest.mark.parametrize("wrap", [lambda f: f, jax.jit], ids=["eager", "in jit"])
# The emulator lacks CUDA's runtime library, which XLA's own callbacks need.
HOST = jax.devices("cpu")[0]


@pytest.fixture
def command(request):
    return request.getfixturevalue("snug")


def error_if(x, failed, message):
    """As equinox's."""

    def raises():
        raise ArithmeticError(message)

    shape = jax.ShapeDtypeStruct(x.shape, x.dtype)
    return lax.cond(failed.any(), lambda: jax.pure_callback(raises, shape), lambda: x)


@WRAPPERS
def test_prints_keep_their_order_across_calls(wrap, capsys):
    def function(x):
        jax.debug.print("before {}", x, ordered=True)
        x = lax.fori_loop(0, 2, lambda i, x: (jax.debug.print("step {}", i, ordered=True), x + 1)[1], x)
        lax.cond(x > 3, lambda: jax.debug.print("large", ordered=True), lambda: None)
        return x

    inner, say = snug.jit(function), lambda: jax.debug.print("between", ordered=True)

    @wrap
    def twice(x):
        x = inner(x)
        (say if jax.default_backend() == "cpu" else snug.jit(say))()
        return inner(x)

    twice(0)
    jax.effects_barrier()
    assert capsys.readouterr().out == "before 0\nstep 0\nstep 1\nbetween\nbefore 2\nstep 0\nstep 1\nlarge\n"


@WRAPPERS
@pytest.mark.parametrize("ordered", [False, True])
def test_an_effect_runs_though_nothing_reads_it(wrap, ordered):
    seen = []
    wrap(lambda x: snug.jit(lambda x: io_callback(seen.append, None, 2 * x, ordered=ordered))(x))(np.float32([1, 2]))
    jax.effects_barrier()
    np.testing.assert_array_equal(seen, [[2, 4]])


@pytest.mark.parametrize("dtype", [bool, jnp.int4, jnp.float8_e4m3fn, jnp.bfloat16, np.complex64])
def test_arrays_of_any_type_pass_both_ways(dtype):
    x = np.arange(15).reshape(3, 5).astype(dtype)

    def function(x):
        shapes = jax.ShapeDtypeStruct((5, 3), dtype), jax.ShapeDtypeStruct((0,), dtype)
        return jax.pure_callback(lambda x, empty: (np.asarray(x).T, empty), shapes, x[::-1], x[0, :0])[0]

    np.testing.assert_array_equal(snug.jit(function)(x), x[::-1].T)


def test_a_loop_reads_what_its_callbacks_return():
    supply = iter(range(100))

    def draw():
        return io_callback(lambda: np.int32(next(supply)), jax.ShapeDtypeStruct((), np.int32), ordered=True)

    def function(limit):
        return lax.while_loop(lambda total: draw() < limit, lambda total: total + draw(), 0)

    assert snug.jit(function)(7) == 1 + 3 + 5 + 7
    assert next(supply) == 9


def test_a_callback_keeps_its_arguments_and_may_use_jax_and_snug():
    seen, inner = [], snug.jit(density)

    def step(x, number):
        jax.debug.callback(lambda x, number: seen.append((x, inner(jnp.sin(x)), int(number))), x, number)
        return x + 1, None

    snug.jit(lambda x: lax.scan(step, x, jnp.arange(3))[0])(normal(2000)).block_until_ready()
    jax.effects_barrier()
    assert [number for *_, number in seen] == [0, 1, 2]
    for x, result, number in seen:
        assert_close((x, result), (normal(2000) + number, density(jnp.sin(x))))


def test_a_donated_argument_and_a_constant_follow_the_tokens():
    seen, table = [], np.arange(2000, dtype=np.float32)

    def function(x):
        jax.debug.callback(seen.append, x[0], ordered=True)
        return x + table

    x = jnp.ones(2000)
    np.testing.assert_array_equal(snug.jit(function, donate_argnums=0)(x), table + 1)
    assert x.is_deleted() and seen == [1]


@pytest.mark.parametrize("reads_an_effect", [False, True])
def test_derivatives_and_batches_repeat_no_effect(reads_an_effect):
    seen = []

    def note(name, x):
        jax.debug.callback(lambda x: seen.append((name, round(float(x), 4))), x)
        return x

    @jax.custom_vjp
    def noted(x):
        return note("value", x)

    noted.defvjp(lambda x: (noted(x), None), lambda _, cotangent: (note("cotangent", cotangent),))

    def draw():
        seen.append(("draw", 0))
        return np.float32(2 + sum(name == "draw" for name, _ in seen))

    def function(x):
        factor = io_callback(draw, jax.ShapeDtypeStruct((), np.float32)) if reads_an_effect else 3
        return lax.scan(lambda x, _: (jnp.sin(factor * note("step", x)), None), x, length=2)[0]

    def effects_of(transformed, x):
        seen.clear()
        result = jax.block_until_ready(transformed(x))
        jax.effects_barrier()
        return result, sorted(seen)

    cases = [(jax.grad, function), (jax.grad, lambda x: function(noted(x))), (jax.jacfwd, function)]
    cases += [(lambda f: jax.grad(jax.grad(f)), function), (lambda f: lambda x: jax.vmap(f)(x[None] + 1), function)]
    for transform, f in cases:
        ours = effects_of(transform(snug.jit(f)), np.float32(1))
        with jax.default_device(HOST):
            theirs = effects_of(transform(jax.jit(f)), np.float32(1))
        assert_close(ours[0], theirs[0])
        assert ours[1] == theirs[1]


def test_a_print_does_not_make_a_derivative_keep_intermediates():
    def loss(x):
        jax.debug.callback(lambda total: None, total := density(x).sum())
        return total

    assert_close(
        jax.grad(snug.jit(loss, memory_limit="256KiB"))(normal(1024)),
        jax.grad(lambda x: density(x).sum())(normal(1024)),
    )


@WRAPPERS
def test_an_exception_reaches_the_caller_and_the_next_call_works(wrap):
    checked = wrap(snug.jit(lambda x: error_if(x, x < 0, "a negative mass") + 1))
    for _ in range(2):
        assert checked(jnp.ones(3))[0] == 2
        with pytest.raises(Exception, match="a negative mass"):
            checked(-jnp.ones(3)).block_until_ready()


def test_the_exception_itself_is_the_cause_and_ends_the_run():
    seen = []

    def note(i):
        seen.append(int(i))
        return np.int32([1, 1])[int(i)]

    function = snug.jit(lambda: lax.fori_loop(0, 5, lambda i, x: x + io_callback(note, x, i), jnp.int32(0)))
    with pytest.raises(Exception, match="IndexError") as caught:
        function()
    assert isinstance(caught.value.__cause__, IndexError) and seen == [0, 1, 2]


def test_ctrl_c_in_a_callback_stays_an_interrupt():
    def interrupt(x):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        snug.jit(lambda x: jax.pure_callback(interrupt, x, x))(1.0)


def test_a_result_of_the_wrong_shape_is_refused():
    with pytest.raises(Exception, match="Incorrect output shape"):
        snug.jit(lambda x: jax.pure_callback(lambda x: x[:1], x, x))(jnp.ones(3)).block_until_ready()


def test_effects_are_not_replayed_with_a_loop():
    seen = []

    def loss(x):
        def step(x, number):
            jax.debug.callback(lambda number: seen.append(int(number)), number, ordered=True)
            return jnp.sin(x), None

        return lax.scan(step, x, jnp.arange(100))[0].sum()

    x = normal(4096)
    gradient = snug.jit(jax.grad(loss), temp_limit="512KiB")(x)
    jax.effects_barrier()
    assert seen == list(range(100))
    with jax.default_device(HOST):
        assert_close(gradient, jax.grad(loss)(np.asarray(x)))


def simulate(check):
    """Each member of the batch has a state 256 times the size of its seed."""

    def step(state, number):
        state = check(jnp.roll(state, 1, axis=1) * 0.5 + jnp.sin(state), number)
        return state, None

    return lambda seeds: lax.scan(step, seeds[:, None] * jnp.linspace(0, 1, 256), jnp.arange(6))[0].sum(axis=1)


def test_a_rare_print_does_not_keep_a_loop_whole():
    seen = []

    def check(state, number):
        lax.cond((state > 5).any(), lambda: jax.debug.callback(lambda n: seen.append(int(n)), number), lambda: None)
        return state

    tiled, seeds = snug.jit(simulate(check), temp_limit="256KiB"), normal(1024)
    for given, expected in (seeds, []), (seeds.at[700].set(60), [0, 1, 2, 3]):
        result = tiled(given)
        jax.effects_barrier()
        assert seen == expected
        assert_close(result, simulate(lambda state, _: state)(given))


@pytest.mark.parametrize("steps", [0, 5, 1024, 1025, 3100])
def test_a_rare_print_does_not_keep_a_loop_of_unknown_length_whole(steps):
    seen = []

    def function(seeds, steps):
        def step(carry):
            number, state = carry
            state = jnp.roll(state, 1, axis=1) + 1
            note = lambda: jax.debug.callback(lambda n: seen.append(int(n)), number, ordered=True)  # noqa: E731
            lax.cond((state[:, 0] == 0).any(), note, lambda: None)
            return number + 1, state

        return lax.while_loop(lambda c: c[0] < steps, step, (0, seeds[:, None] + jnp.arange(128.0) // 128))[1].sum(1)

    moments = [0, 4, 1023, 1024, 2047, 2048, 3099, 3100]
    seeds = np.ones(1024, np.float32)
    seeds[::128] = -1 - np.array(moments)
    result = snug.jit(function, temp_limit="128KiB")(seeds, steps)
    jax.effects_barrier()
    assert seen == [moment for moment in moments if moment < steps]
    np.testing.assert_array_equal(result, (seeds + steps) * 128)


@pytest.mark.parametrize("steps", [6, np.int32(6)], ids=["counted", "of unknown length"])
def test_a_print_of_a_total_and_a_clock_does_not_keep_a_loop_whole(steps):
    seen = []

    def function(seeds, steps):
        def step(_, carry):
            time, state = carry
            jax.debug.callback(lambda *values: seen.append(list(map(float, values))), time, state.sum(), ordered=True)
            return 2 * time, jnp.roll(state, 1, axis=1) + time

        time, state = lax.fori_loop(0, steps, step, (1.0, seeds[:, None] * (jnp.arange(256.0) % 2)))
        return time, state.sum(axis=1)

    tiled = snug.jit(function, temp_limit="768KiB", static_argnums=(1,) * isinstance(steps, int))
    time, sums = tiled(np.ones(1024, np.float32), steps)
    jax.effects_barrier()
    assert seen == [[2**step, 1024 * 256 * (2**step - 0.5)] for step in range(6)]
    assert time == 64 and sums.tolist() == [256 * 63.5] * 1024


@pytest.mark.parametrize(
    "function, unchecked",
    [
        (simulate(lambda state, _: error_if(state, state > 5, "it blew up")), simulate(lambda state, _: state)),
        (lambda x: jnp.exp(-(error_if(d := x[:, None] - x, d > 20, "it blew up") ** 2)).sum(axis=1), density),
    ],
    ids=["in a loop", "on an intermediate"],
)
def test_a_check_does_not_keep_its_array_whole(function, unchecked):
    tiled, x = snug.jit(function, temp_limit="256KiB"), normal(1024)
    assert_close(tiled(x), unchecked(x))
    with pytest.raises(Exception, match="it blew up"):
        tiled(x.at[700].set(60)).block_until_ready()


def test_a_check_in_a_loop_of_unknown_length_is_made_tile_by_tile():
    def function(check, seeds, steps):
        def step(carry):
            number, state = carry
            return number + 1, check(jnp.roll(state, 1, axis=1) * 0.5 + jnp.sin(state))

        _, state = lax.while_loop(lambda c: c[0] < steps, step, (0, seeds[:, None] * jnp.linspace(0, 1, 256)))
        return state.sum(axis=1)

    tiled = snug.jit(partial(function, lambda state: error_if(state, state > 5, "it blew up")), temp_limit="256KiB")
    assert_close(tiled(normal(1024), 5), function(lambda state: state, normal(1024), 5))
    with pytest.raises(Exception, match="it blew up"):
        tiled(normal(1024).at[1000].set(60), 5).block_until_ready()


def test_a_check_that_nothing_reads_stays_silent_when_another_is_bypassed():
    def function(x):
        error_if(x, x == x, "unused")
        return error_if(d := x[:, None] - x, d > 20, "used").max(axis=1)

    assert_close(snug.jit(function, temp_limit="64KiB")(normal(1024)), normal(1024) - normal(1024).min())


def test_a_bypassed_callback_that_returns_is_an_error_and_no_wrong_result():
    def function(x):
        d = x[:, None] - x
        replace = lambda: jax.pure_callback(lambda: np.zeros(d.shape, np.float32), d)  # noqa: E731
        return lax.cond(x[0] > 20, replace, lambda: d).max(axis=1)

    x = normal(1024).at[0].set(60)
    np.testing.assert_array_equal(snug.jit(function)(x), 0)
    with pytest.raises(Exception, match="budget has no room"):
        snug.jit(function, temp_limit="64KiB")(x).block_until_ready()


def test_callbacks_stay_on_one_thread_in_a_tiled_loop():
    threads = set()

    def scale(number):
        threads.add(threading.get_ident())
        return np.float32(0.5)

    def function(seeds):
        check = lambda state, number: state * jax.pure_callback(scale, jnp.float32(0), number)  # noqa: E731
        return simulate(check)(seeds)

    result = snug.jit(function, temp_limit="256KiB", threads=4)(normal(1024))
    assert_close(result, simulate(lambda state, _: state * 0.5)(normal(1024)))
    assert len(threads) == 1


def test_an_outer_program_keeps_its_callbacks_when_the_cache_is_cleared():
    outer = jax.jit(snug.jit(lambda x: jax.pure_callback(lambda x: np.asarray(x) + 1, x, x)))
    assert outer(1.0) == 2
    snug.clear_cache()
    gc.collect()
    assert outer(2.0) == 3


def test_a_function_with_callbacks_is_collected():
    def function(x):
        return jax.pure_callback(np.sin, x, x)

    entries, reference = snug.cache_info().entries, weakref.ref(function)
    snug.jit(function)(1.0)
    del function
    gc.collect()
    assert reference() is None and snug.cache_info().entries <= entries


def test_a_run_needs_no_handler_for_a_check_that_passes(tmp_path, command):
    module = snug.dump(lambda x: error_if(x, x > 2, "large") + 1, np.ones(3, np.float32), tmp_path / "m.mlir")
    assert (
        len(
            {
                command("run", module, "--random", 0, "--engine", e).stdout.split("\n")[0]
                for e in ("compiled", "reference")
            }
        )
        == 1
    )


def test_a_loaded_library_takes_a_handler(tmp_path, command):
    module = snug.dump(lambda x: 2 * jax.pure_callback(np.cos, x, x + 1), np.ones(3, np.float32), tmp_path / "m.mlir")
    command("compile", module, "-o", tmp_path / "m.so")
    x = np.float32([1, 2, 3])
    library = snug.load(tmp_path / "m.so", lambda call, x: [x * 10 + call.index])
    np.testing.assert_array_equal(library(x), [40, 60, 80])
    assert [(call.target, call.results[0].shape) for call in library.calls] == [("xla_ffi_python_cpu_callback", (3,))]
    with pytest.raises(snug.BadInput, match="give snug.load a handler"):
        snug.load(tmp_path / "m.so")(x)
    with pytest.raises(snug.BadInput, match=r"result 0 of a callback is float32\[1\], not float32\[3\]"):
        snug.load(tmp_path / "m.so", lambda call, x: [x[:1]])(x)
    for engine in "compiled", "planned", "reference":
        assert "reached a callback" in command("run", module, "--random", 0, "--engine", engine, expect=4).stderr
