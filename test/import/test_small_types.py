"""Floats of 8 and 4 bits, and integers of 4 and 2, against ml_dtypes and XLA."""

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
from against_xla import normal
from jax import lax

FLOATS = [
    np.dtype(getattr(ml_dtypes, f"float{name}"))
    for name in "4_e2m1fn 8_e3m4 8_e4m3 8_e4m3fn 8_e4m3fnuz 8_e4m3b11fnuz 8_e5m2 8_e5m2fnuz 8_e8m0fnu".split()
]
INTEGERS = [np.dtype(getattr(ml_dtypes, name)) for name in ("int2", "int4", "uint2", "uint4")]


def bits_of(dtype):
    return (ml_dtypes.finfo if dtype in FLOATS else ml_dtypes.iinfo)(dtype).bits


def every_value(dtype):
    return np.arange(1 << bits_of(dtype), dtype=np.uint8).view(dtype)


def check(runner, function, arguments, expected=None):
    """Exactly, but for the sign and payload of a NaN. Without `expected`, against XLA."""
    lowered = jax.jit(function, keep_unused=True).lower(*arguments)
    expected = expected or [np.asarray(x) for x in lowered.compile()(*arguments)]
    text = lowered.as_text()
    runs = [(text, "reference"), (text, "compiled"), (lowered.as_text("hlo"), "planned")]
    for module, engine in *runs, (runner.exported(text), "reference"):
        for number, (got, wanted) in enumerate(zip(runner.run(module, arguments, engine), expected, strict=True)):
            with np.errstate(invalid="ignore"):
                got, wanted = got.view(wanted.dtype).astype(np.float64), wanted.astype(np.float64)
            np.testing.assert_array_equal(got, wanted, err_msg=f"out{number}, {engine}")
            numbers = ~np.isnan(wanted)
            np.testing.assert_array_equal(np.signbit(got[numbers]), np.signbit(wanted[numbers]))


def hard_to_round(dtype, wide):
    """Every value, every tie and the neighbours of both, and what is out of range."""
    values = every_value(dtype).astype(np.float64)
    values = np.unique(np.abs(values[np.isfinite(values)]))
    values = np.concatenate([[0], values, [2 * values[-1] - values[-2], 2 * values[-1]]])
    with np.errstate(over="ignore"):
        points = np.concatenate([values, (values[1:] + values[:-1]) / 2, [1e-45, 1e38, np.inf]]).astype(wide)
    points = np.concatenate([points, np.nextafter(points, wide(0)), np.nextafter(points, wide(np.inf))])
    return np.concatenate([points, -points])


def nearest(x, dtype):
    """ml_dtypes rounds an f64 twice, so that is first rounded to an odd f32, which keeps its side of every tie."""
    with np.errstate(over="ignore"):
        single = x.astype(np.float32)
    is_off = (single != x) & (single.view(np.uint32) % 2 == 0)
    towards = np.where(x > single, np.inf, -np.inf).astype(np.float32)
    return np.where(is_off, np.nextafter(single, towards), single).astype(dtype)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_every_float_converts_both_ways(runner, dtype):
    codes, singles, doubles = every_value(dtype), hard_to_round(dtype, np.float32), hard_to_round(dtype, np.float64)
    if dtype == ml_dtypes.float8_e8m0fnu:
        # ml_dtypes rounds every subnormal f32 up.
        singles, doubles = (x[(x == 0) | ~(np.abs(x) < 2.0**-126)] for x in (singles, doubles))
    nans, integers = np.float32([np.nan]), np.arange(-700, 700, dtype=np.int32)
    check(
        runner,
        lambda codes, *wide: [codes.astype(np.float32), *(x.astype(dtype) for x in wide)],
        [codes, singles, doubles, nans, integers],
        [
            codes.astype(np.float32),
            *(nearest(x, dtype) for x in (singles, doubles)),
            *[x.astype(np.float32).astype(dtype) for x in (nans, integers)],
        ],
    )


@pytest.mark.parametrize("dtype", FLOATS[:-1], ids=str)
def test_arithmetic_on_floats_rounds_once(runner, dtype):
    a, b = (x.ravel() for x in np.meshgrid(every_value(dtype), every_value(dtype)))
    x, y = a.astype(np.float32), b.astype(np.float32)
    with np.errstate(all="ignore"):
        expected = [(x + y).astype(dtype), (x * y).astype(dtype), x < y, np.isfinite(x), np.abs(x).astype(dtype)]
    check(runner, lambda a, b: [a + b, a * b, a < b, lax.is_finite(a), abs(a)], [a, b], expected)


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_every_pair_of_integers(runner, dtype):
    a, b = (x.ravel() for x in np.meshgrid(every_value(dtype), every_value(dtype)))
    x, y, bits = a.astype(np.int32), b.astype(np.int32), bits_of(dtype)
    code, amount = x % (1 << bits), y % (1 << bits)
    signed = code - (code >> (bits - 1) << bits)
    quotient = np.where(y == 0, -1, np.trunc(x / np.where(y == 0, 1, y))).astype(np.int32)
    cases = {
        lax.add: x + y,
        lax.mul: x * y,
        lax.max: np.maximum(x, y),
        lax.div: quotient,
        lax.rem: np.where(y == 0, x, x - quotient * y),
        lax.bitwise_xor: x ^ y,
        lax.shift_left: code << amount,
        lax.shift_right_logical: code >> amount,
        lax.shift_right_arithmetic: signed >> amount,
        lambda a, _: ~a: ~x,
        lambda a, _: lax.population_count(a): np.bitwise_count(code),
        lambda a, _: lax.clz(a): bits - np.frexp(code)[1],
    }
    expected = [(value % (1 << bits)).astype(np.uint8).view(dtype) for value in cases.values()]
    check(runner, lambda a, b: [a < b, *(case(a, b) for case in cases)], [a, b], [x < y, *expected])


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_a_float_saturates_and_an_integer_wraps(runner, dtype):
    floats, integers = np.float32([-300, -8.5, -1.5, -0.5, 0.9, 1.5, 7.9, 15.5, 300, np.nan]), np.arange(-21, 20)
    check(runner, lambda x, n: [x.astype(dtype), n.astype(dtype), (x > 0).astype(dtype)], [floats, integers])


@pytest.mark.parametrize("name", ["int4", "uint2", "float4_e2m1fn", "float8_e4m3fn", "float8_e5m2fnuz"])
def test_movement_folds_and_loops(runner, name):
    dtype = np.dtype(getattr(ml_dtypes, name))
    x, rows = (2 * normal(5, 7)).astype(np.int8).astype(dtype), np.int32([4, 0, 2])

    def function(x, rows):
        table = jnp.asarray(every_value(dtype)[:3])
        moved = [x.T, x[rows], jnp.pad(x, 1), jnp.concatenate([x[0], table]), x.at[rows].set(x[:3]), x[::-1, 1::2]]
        looped = lax.scan(lambda carry, row: (lax.max(carry, row), carry), x[0], x)
        wide = jnp.int32 if dtype in INTEGERS else jnp.float32
        product = x.astype(wide) @ x.T.astype(wide)
        return [*moved, *looped, product, lax.reduce(x, x[0, 0], lax.max, (1,)), lax.iota(dtype, 3), x.astype(wide)]

    check(runner, function, [x, rows])


def test_bytes_seen_as_nibbles_and_back(runner):
    def function(x):
        nibbles = lax.bitcast_convert_type(x, jnp.int4)
        return nibbles, lax.bitcast_convert_type(nibbles[::-1], jnp.uint8), lax.bitcast_convert_type(x, jnp.float8_e3m4)

    check(runner, function, [np.arange(0, 256, 5, dtype=np.uint8)])


def test_a_product_of_small_integers(runner):
    a, b = (
        (8 * normal(3, 50)).astype(np.int8).astype(ml_dtypes.int4),
        normal(50, 2).astype(np.int8).astype(ml_dtypes.int4),
    )
    exact = a.astype(np.int32) @ b.astype(np.int32)
    expected = [exact, exact.astype(a.dtype)]
    check(runner, lambda a, b: [lax.dot(a, b, preferred_element_type=jnp.int32), lax.dot(a, b)], [a, b], expected)


def test_a_product_of_two_formats_and_a_sort(runner):
    a, b = normal(4, 6).astype(ml_dtypes.float8_e4m3fn), (100 * normal(6, 3)).astype(ml_dtypes.float8_e5m2)
    expected = [
        (a.astype(np.float64) @ b.astype(np.float64)).astype(np.float32),
        np.sort(a.astype(np.float32)).astype(a.dtype),
    ]
    check(runner, lambda a, b: [lax.dot(a, b, preferred_element_type=jnp.float32), jnp.sort(a)], [a, b], expected)


@pytest.mark.parametrize("name", ["int4", "int2", "float4_e2m1fn", "float8_e4m3fn"])
@pytest.mark.parametrize("tokens", [1, 64])
def test_weights_stay_packed(snug, name, tokens):
    dtype = np.dtype(getattr(ml_dtypes, name))

    def layers(x, weights, scales):
        def layer(x, own):
            return jnp.tanh(x @ (own[0].astype(jnp.float32) * own[1])), None

        return lax.scan(layer, x, (weights, scales))[0]

    shapes = ((tokens, 4096), np.float32), ((4, 4096, 4096), dtype), ((4, 4096), np.float32)
    text = jax.jit(layers).lower(*(jax.ShapeDtypeStruct(*shape) for shape in shapes)).as_text()
    report = snug.json("report", "-", "--threads", 2, input=text)
    assert report["argument_bytes"] == 4 * 4096 * 4096 * bits_of(dtype) // 8 + 4 * 4096 * (tokens + 4)
    assert report["temp_bytes"] < 4 << 20


@pytest.mark.parametrize("name", ["int4", "uint2", "float4_e2m1fn", "float8_e4m3fn"])
def test_tiles_of_packed_arrays_start_inside_a_byte(snug, runner, name):
    dtype = np.dtype(getattr(ml_dtypes, name))

    def function(x, weights):
        y = x @ weights.astype(np.float32)
        return jnp.sort(y, axis=1)[:, 100], jnp.sort(y % 2 + weights[:1].astype(np.float32), axis=1).astype(dtype)

    x, weights = np.round(2 * normal(301, 67)), np.abs(normal(67, 515)).astype(np.int8).astype(dtype)
    text = jax.jit(function).lower(x, weights).as_text()
    expected = runner.run(text, [x, weights])
    for plan in snug.json("report", "-", "--sweep", "--threads", 2, input=text)["sweep"]:
        found = runner.run(
            text, [x, weights], "compiled", "--threads", 2, "--guard", "--temp-limit", plan["temp_bytes"]
        )
        assert [array.tobytes() for array in found] == [array.tobytes() for array in expected]
