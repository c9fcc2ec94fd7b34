"""CHLO's functions, element by element against SciPy and NumPy in double precision."""

import ctypes

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from against_xla import normal
from jax import lax
from scipy import special

POSITIVE = np.concatenate([np.geomspace(1e-30, 1e30, 300), np.linspace(0.01, 12, 300)])
WIDE = np.concatenate([POSITIVE, -POSITIVE])
UNIT = np.concatenate([np.linspace(-1, 1, 401), np.geomspace(1e-30, 1, 100)])
NEGATIVE = np.arange(-20, 0, 1 / 16) + 1 / 32
# SciPy's loses its relative accuracy near 2.
LIBM = ctypes.CDLL("libm.so.6")
LIBM.lgamma.argtypes, LIBM.lgamma.restype = [ctypes.c_double], ctypes.c_double


def zeros_at_one(x):
    """Near a zero that is not at 0, an error counts against the size of the terms that cancel."""
    return 1 + np.log1p(np.abs(x))


# name: function, reference, arguments, the most error in ulps, what is added to the result's size
CASES = {
    "asin": (lax.asin, np.arcsin, UNIT, 4, None),
    "acos": (lax.acos, np.arccos, UNIT, 4, None),
    "atan": (lax.atan, np.arctan, WIDE, 4, None),
    "asinh": (lax.asinh, np.arcsinh, WIDE, 4, None),
    "acosh": (lax.acosh, np.arccosh, 1 + POSITIVE, 4, None),
    "atanh": (lax.atanh, np.arctanh, UNIT, 4, None),
    "sinh": (lax.sinh, np.sinh, np.concatenate([UNIT, 89.4 * UNIT]), 8, None),
    "cosh": (lax.cosh, np.cosh, np.concatenate([UNIT, 89.4 * UNIT]), 8, None),
    "erfc": (lax.erfc, special.erfc, np.concatenate([2 * UNIT, np.arange(2, 9, 1 / 64)]), 8, None),
    "erf_inv": (lax.erf_inv, special.erfinv, UNIT, 16, None),
    "bessel_i1e": (lax.bessel_i1e, special.i1e, WIDE, 16, None),
    "lgamma": (lax.lgamma, np.vectorize(LIBM.lgamma), POSITIVE, 16, None),
    "lgamma_reflected": (lax.lgamma, special.gammaln, NEGATIVE, 16, zeros_at_one),
    "digamma": (lax.digamma, special.digamma, np.concatenate([POSITIVE, NEGATIVE]), 16, zeros_at_one),
    "trigamma": (lambda x: lax.polygamma(x * 0 + 1, x), lambda x: special.polygamma(1, x), POSITIVE[150:], 16, None),
    "polygamma": (lambda x: lax.polygamma(x * 0 + 4, x), lambda x: special.polygamma(4, x), POSITIVE[300:], 32, None),
    "zeta": (lambda s: lax.zeta(s, s * 0 + 1.5), lambda s: special.zeta(s, 1.5), 1 + 3 * POSITIVE[300:], 16, None),
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_accuracy(runner, dtype):
    arguments = [case[2].astype(dtype) for case in CASES.values()]
    text = jax.jit(lambda *xs: [case[0](x) for case, x in zip(CASES.values(), xs, strict=True)]).lower(*arguments)
    for engine in ("reference", "compiled"):
        errors = {}
        for name, x, got in zip(CASES, arguments, runner.run(text.as_text(), arguments, engine), strict=True):
            _, reference, _, ulps, slack = CASES[name]
            with np.errstate(all="ignore"):
                wanted = reference(x.astype(np.float64))
                error = np.abs(got - wanted) / (np.abs(wanted) + (slack(x) if slack else 0)) / np.finfo(dtype).eps
            if not (worst := np.where(got == wanted, 0, error).max()) <= ulps:
                errors[name] = worst, x[np.where(got == wanted, 0, error).argmax()]
        assert not errors, engine


def test_poles_and_edges_match_xla(runner):
    def function(x, y):
        names = "asin acos atan asinh acosh atanh sinh cosh erfc erf_inv bessel_i1e lgamma digamma square".split()
        return [getattr(lax, name)(x) for name in names], lax.zeta(x[:7, None] + 0 * y, y + 0 * x[:7, None])

    x = np.float32([0, 1, -1, 2, 3, -2.5, 2.5, -0.0, -3, np.inf, np.nan])
    runner.check_function(function, x, np.float32([-2, -1.5, 0, 1]))


def test_next_after_is_exact(runner):
    values = np.float32([0, -0.0, 1, -1, 1e-45, -1e-45, 3.4028235e38, np.inf, -np.inf, np.nan])
    x, y = (np.ascontiguousarray(grid) for grid in np.meshgrid(values, values))
    (got,) = runner.run(jax.jit(lax.nextafter).lower(x, y).as_text(), [x, y])
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(got, np.nextafter(x, y))


def test_complex_functions_keep_their_branch_cuts(runner):
    cuts = [complex(a, b) for big in (2, -2) for zero in (0.0, -0.0) for a, b in ((big, zero), (zero, big))]
    z = np.concatenate([2 * normal(50, dtype=np.complex128), cuts])
    pairs = [(getattr(lax, name), getattr(np, "arc" + name[1:])) for name in "asin acos atan asinh acosh atanh".split()]
    pairs += [(lax.sinh, np.sinh), (lax.cosh, np.cosh), (lax.square, np.square), (lax.conj, np.conj)]
    text = jax.jit(lambda z: [function(z) for function, _ in pairs]).lower(z).as_text()
    runner.check(text, [z], [reference(z) for _, reference in pairs])


@pytest.mark.parametrize("name", "sqrt log arcsin arccos arctan arcsinh arccosh arctanh".split())
def test_complex_functions_of_badly_scaled_numbers(runner, name):
    sizes = [1e-30, 1e-12, 0.3, 1.5, 1e12, 1e25, 3e38]
    parts = np.array(sizes + [-size for size in sizes])
    z = (parts[:, None] + 1j * parts).astype(np.complex64).ravel()
    expected = getattr(np, name)(z.astype(np.complex128))
    for engine in ("reference", "compiled"):
        (got,) = runner.run(jax.jit(getattr(jnp, name)).lower(z).as_text(), [z], engine)
        assert np.all(np.abs(got - expected) <= 1e-6 * np.abs(expected)), engine


def test_complex_results_stay_finite_where_a_factor_overflows(runner):
    z = np.array([89.0 + 0.8j, 1e20 + 1e20j, 2], np.complex64)
    infinite = np.array([complex(np.inf, np.inf)], np.complex64)

    def function(z, infinite):
        return jnp.exp(z[0]), jnp.square(z[1]).real, z[2] / infinite, infinite / z[2]

    expected = np.exp(complex(z[0])), 0, [0], infinite
    for engine in ("reference", "compiled"):
        results = runner.run(jax.jit(function).lower(z, infinite).as_text(), [z, infinite], engine)
        for got, want in zip(results, expected, strict=True):
            np.testing.assert_allclose(got, want, rtol=1e-5)


@pytest.mark.parametrize("dtype", [np.float32, np.complex64])
def test_zeros_times_nan_are_nan(runner, dtype):
    runner.check_function(lambda x: (jnp.zeros_like(x) * np.nan, x * 0), np.array([1, np.nan], dtype))
