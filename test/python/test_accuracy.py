"""Programs that tempt a rewrite, on inputs for which the rewrite would be wrong. NumPy in f64 is the oracle."""

from fractions import Fraction
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import snug


def noise(*shape: int, offset: float = 0, scale: float = 1) -> Any:
    return (offset + scale * np.random.default_rng(shape).standard_normal(shape)).astype(np.float32)


def opposed(rows: int, columns: int) -> tuple[Any, Any]:
    """Factors of size 1,000 whose product is of size 1."""
    a, b = noise(rows, 4, scale=1000), noise(4, columns)
    return np.hstack([a, noise(rows, 1) - a]), np.vstack([b, b])


# Each takes NumPy or its counterpart first. With it go its arguments, and the relative error allowed in each element.
TEMPTATIONS: dict[str, tuple[Any, tuple[Any, ...], float]] = {
    "squares of a product": (lambda m, a, b: ((a @ b) ** 2).sum(), opposed(700, 900), 1e-3),
    "row norms of a product": (lambda m, a, b: m.linalg.norm(a @ b, axis=0), opposed(900, 700), 1e-2),
    "small scale in a sum": (lambda m, x: (x * 1e-30).sum(0), (noise(4000, 3, offset=1e37, scale=1e35),), 1e-6),
    "divisor in a sum": (lambda m, x, s: (x / s).sum(), (noise(9000, offset=1e37, scale=1e36), np.float32(1e20)), 1e-6),
    "scale in a product": (lambda m, a, s: (a * s) @ a.T, (noise(40, 50, offset=1e25), np.float32(1e-25)), 1e-6),
    "large scale in a square": (lambda m, x: ((x * 1e28) ** 2).sum(), (noise(5000, scale=1e-28),), 1e-6),
    "chain through overflow": (
        lambda m, a, b, v: a @ b @ v,
        (noise(300, 4, offset=1e-30, scale=0), noise(4, 300, offset=1e30), noise(300, offset=1e30)),
        1e-6,
    ),
    "pairwise differences": (lambda m, x, y: (x[:, None] - y).sum(1), (noise(99, offset=1e7), np.full(5000, 1e7)), 0),
    "pairwise sums": (lambda m, x, y: (x[:, None] + y).sum(), (noise(99, offset=1e7), np.full(500, -1e7)), 0),
    "squared distances": (
        lambda m, x, y: ((x[:, None] - y) ** 2).sum(2),
        (noise(200, 64, offset=1e4), noise(300, 64, offset=1e4)),
        1e-5,
    ),
    "few classes": (
        lambda m, x, k: x @ (k[:, None] == m.arange(64)),
        (np.full(2**20, 0.1), np.zeros(2**20, int)),
        1e-6,
    ),
    "long running sum": (lambda m, x: m.cumsum(x), (np.full(2**21, 0.1),), 1e-6),
    "sum over outer axes": (lambda m, x: x.sum((0, 2)), (noise(8, 512, 16, offset=9),), 1e-6),
    "sum over odd outer axes": (lambda m, x: x.sum((0, 2, 3)), (noise(4, 1024, 4, 8, offset=9),), 1e-6),
    "tiny total": (lambda m, x: m.exp(x) / m.exp(x).sum(1, keepdims=True), (noise(9, 40, offset=84, scale=0.1),), 1e-5),
}


@pytest.mark.parametrize("name", TEMPTATIONS)
def test_it_is_as_accurate_as_written(name: str) -> None:
    function, given, tolerance = TEMPTATIONS[name]
    arguments = [jnp.asarray(x) for x in given]
    expected = function(np, *(np.asarray(x, np.float64) for x in arguments))
    np.testing.assert_allclose(snug.jit(lambda *xs: function(jnp, *xs))(*arguments), expected, rtol=tolerance)


@pytest.mark.parametrize("dtype", [jnp.bfloat16, jnp.float16])
@pytest.mark.parametrize("reverse", [False, True])
def test_scans_of_halves_round_once(dtype: Any, reverse: bool) -> None:
    x = jnp.full((3, 4096), 2.0**-12, dtype)
    sums, logs = snug.jit(lambda x: (lax.cumsum(x, 1, reverse), lax.cumlogsumexp(0 * x, 1, reverse)))(x)
    counts = np.broadcast_to(np.arange(1.0, 4097)[:: -1 if reverse else 1], x.shape)
    np.testing.assert_array_equal(sums, (counts / 4096).astype(dtype))
    np.testing.assert_allclose(np.asarray(logs, float), np.log(counts), rtol=float(jnp.finfo(dtype).eps))


@pytest.mark.parametrize("method", ["add", "min", "mul", "set"])
@pytest.mark.parametrize("shape", [(300_001,), (501, 601)])
def test_threads_share_a_long_scatter(method: str, shape: tuple[int, ...]) -> None:
    def scatter(start: Any, at: Any, updates: Any) -> Any:
        return getattr(start.at[at], method)(2 * updates + 1, mode="drop")

    random = np.random.default_rng(0)
    arguments = [random.integers(-9, 400, size, np.int32) for size in (300, shape, shape)]
    np.testing.assert_array_equal(snug.jit(scatter, threads=3)(*arguments), jax.jit(scatter)(*arguments))


@pytest.mark.parametrize("groups", [4, 32])
def test_the_filter_gradient_of_groups_is_summed_over_tiles_of_the_batch(groups: int) -> None:
    def gradient(x: Any, w: Any) -> Any:
        return jax.grad(
            lambda w: jnp.sin(lax.conv_general_dilated(x, w, (1, 1), "SAME", None, None, None, groups)).sum()
        )(w)

    x, w = noise(301, 32, 12, 12), noise(32, 32 // groups, 3, 3, scale=0.1)
    expected = gradient(x, w)
    np.testing.assert_allclose(snug.jit(gradient, temp_limit="256KiB")(x, w), expected, atol=1e-4 * abs(expected).max())


def test_a_depthwise_filters_gradient_reads_its_padding_in_place() -> None:
    def gradient(x: Any, cotangent: Any) -> Any:
        def convolve(w: Any) -> Any:
            return lax.conv_general_dilated(x, w, (1, 1), "SAME", None, None, ("NHWC", "HWIO", "NHWC"), 40)

        return jax.vjp(convolve, jnp.zeros((3, 5, 1, 40)))[1](cotangent)[0]

    x = noise(4, 29, 31, 40, offset=1)
    assert snug.report(gradient, x, x).temp_bytes == 0
    np.testing.assert_allclose(snug.jit(gradient)(x, x), gradient(x, x), rtol=1e-4)


def test_a_transpose_that_outgrows_the_caches() -> None:
    x = np.arange(3008 * 3001, dtype=np.int32).reshape(3008, 3001)
    np.testing.assert_array_equal(snug.jit(jnp.transpose)(x), x.T)


@pytest.mark.parametrize("size", [5, 32])
def test_a_small_system_has_the_same_bits_alone_as_in_a_batch(size: int) -> None:
    solve = snug.jit(lambda a, b: jax.scipy.linalg.cho_solve((jnp.linalg.cholesky(a), True), b))
    roots, b = noise(20, size, 2 * size), noise(20, size, 2)
    a = roots @ roots.mT
    np.testing.assert_array_equal(solve(a, b)[:2], solve(a[:2], b[:2]))


@pytest.mark.parametrize("first_gate", [np.nan, np.inf])
def test_a_recurrence_neither_drifts_nor_reads_its_first_gate(first_gate: float) -> None:
    def recurrence(gates: Any, terms: Any) -> Any:
        return lax.associative_scan(lambda a, b: (a[0] * b[0], a[1] * b[0] + b[1]), (gates, terms))[1]

    gates, terms = np.ones((2**15, 16), np.float32), np.full((2**15, 16), 0.1, np.float32)
    gates[0] = first_gate
    np.testing.assert_allclose(snug.jit(recurrence)(gates, terms), terms.cumsum(0, np.float64), rtol=2e-6)


@pytest.mark.parametrize(
    ("combine", "start"),
    [(lambda a, b: jnp.minimum(a + b, 5000), 0), (lambda a, b: jnp.where(b == 77, 0, a + b), 0), (lax.max, 90)],
)
def test_a_cumulative_window_keeps_its_order_and_its_start(combine: Any, start: int) -> None:
    x = np.random.default_rng(0).integers(-60, 100, 600, np.int32)
    actual = snug.jit(lambda x: lax.reduce_window(x, np.int32(start), combine, (600,), (1,), [(599, 0)]))(x)
    np.testing.assert_array_equal(actual, lax.scan(lambda a, b: (combine(a, b),) * 2, np.int32(start), x)[1])


def test_a_product_is_rounded_before_it_is_subtracted() -> None:
    def split(x: Any) -> Any:
        high = x * 4097 - (x * 4097 - x)
        return high, x - high

    def rounding_error(a: Any, b: Any) -> Any:
        (a1, a2), (b1, b2) = split(a), split(b)
        return a1 * b1 - a * b + a1 * b2 + a2 * b1 + a2 * b2

    a, b = noise(2, 100)
    exact = [float(Fraction(float(x)) * Fraction(float(y)) - Fraction(float(x * y))) for x, y in zip(a, b, strict=True)]
    np.testing.assert_array_equal(snug.jit(rounding_error)(a, b), exact)


@pytest.mark.parametrize("base", [lambda x: x, lambda x: x * x, lambda x: abs(x) * x, lambda x: x * x * -2])
@pytest.mark.parametrize("exponent", [0.5, -0.5, -1.5])
def test_half_powers_at_the_edges(base: Any, exponent: float) -> None:
    x = np.float32([-np.inf, -2, -0.0, 0, 3, np.inf, np.nan])
    with np.errstate(all="ignore"):
        expected = np.power(base(x), np.full_like(x, exponent))
    np.testing.assert_allclose(snug.jit(lambda x: base(x) ** exponent)(x), expected, rtol=1e-6)


def test_qr_iteration_keeps_small_singular_values() -> None:
    values = 10.0 ** -np.arange(0, 20, 0.5)
    graded = (np.diag(values) + np.diag(values[1:], 1)).astype(np.float32)
    actual = snug.jit(lambda x: lax.linalg.svd(x, algorithm=lax.linalg.SvdAlgorithm.QR)[1])(graded)
    np.testing.assert_allclose(np.log(np.asarray(actual, float)).sum(), np.log(values).sum(), atol=1e-3)


def test_no_reflectors_multiply_to_the_identity() -> None:
    actual = snug.jit(jax.vmap(lax.linalg.householder_product))(noise(2, 5, 3), noise(2, 0))
    np.testing.assert_array_equal(actual, [np.eye(5, 3)] * 2)
