"""Code for each instruction set gives XLA's values. What this machine cannot run, qemu does."""

import platform

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from processors import Processor

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="cross-compiles from x86")


def products(a, b, wide, few):
    in_double = a.astype("float64").T @ a.astype("float64")
    return a @ b, jax.nn.gelu(jnp.abs(a) @ b) @ b.T, few @ wide, in_double, a.T[:, :7] @ wide[:7]


def convolutions(image, taps):
    def loss(image, taps):
        layout = ("NHWC", "HWIO", "NHWC")
        return jnp.sum(lax.conv_general_dilated(image, taps, (2, 1), "SAME", dimension_numbers=layout) ** 2)

    return *jax.grad(loss, (0, 1))(image, taps), lax.conv(image, image[:, :, :3, :3], (1, 1), "VALID")


def orders(x):
    sorts = jnp.sort(x), jnp.sort(x[:, :81]), jnp.argsort(x), jnp.sort(x.astype("float64"), axis=0)
    return (
        *sorts,
        *lax.top_k(x, 5),
        *lax.top_k(x[:, :40], 3),
        jnp.cumsum(x, axis=1),
        lax.cummax(x, axis=0, reverse=True),
    )


def numerics(x):
    factor = jnp.linalg.cholesky(x.astype("float64") @ x.T.astype("float64") + jnp.eye(len(x)))
    solved = jax.scipy.linalg.solve_triangular(factor, x.astype("float64"), lower=True)
    small = jnp.linalg.cholesky(jax.vmap(jnp.outer)(x[:, :9], x[:, :9]) + jnp.eye(9, dtype="float32"))
    many = jax.scipy.linalg.solve_triangular(small, x[:, :9, None], lower=True)
    return factor, solved, many, jnp.fft.fft2(x), jnp.fft.irfft(jnp.fft.rfft(x) ** 2), jnp.fft.fft(x.ravel())


def loops(x, points):
    distances = jnp.sum((points[:, None] - points[None]) ** 2, axis=-1)
    nearest = jnp.argmin(distances + 9 * jnp.eye(len(points), dtype="float32"), axis=1)
    stepped = lax.fori_loop(0, 5, lambda _, u: jnp.tanh(u + jnp.roll(u, 1, 0)) + jnp.sin(u), x)
    bits = jax.random.bits(jax.random.key(nearest[0]), (33, 7))
    sums = jax.ops.segment_sum(points[nearest], nearest, len(points))
    return jnp.exp(-distances) @ points, sums, stepped.T, jax.nn.log_softmax(x, axis=0), bits, x.astype("float16")


def edges(x, features, weights):
    cells = (x > 0).astype("int8")
    neighbours = sum(jnp.roll(cells, (i, j), (0, 1)) for i in (-1, 0, 1) for j in (-1, 0, 1))
    shifted = jnp.pad((9 * x).astype("int16"), ((70, 1), (3, 90)))
    refitted = lax.fori_loop(0, 60, lambda _, w: w / 2 + jax.nn.softplus(features @ w) @ features / 1e4, weights)
    return neighbours, shifted, refitted, jnp.abs(x).astype("float64") ** x.astype("float64")


CASES = {
    products: [(101, 410), (410, 70), (410, 640), (7, 410)],
    convolutions: [(6, 19, 17, 20), (3, 3, 20, 24)],
    orders: [(37, 701)],
    numerics: [(67, 150)],
    loops: [(131, 77), (700, 3)],
    edges: [(67, 203), (2003, 25), (25,)],
}


@pytest.fixture(scope="module", params=["haswell", "neoverse-n1"])
def processor(request, tmp_path_factory):
    return Processor(request.param, tmp_path_factory.mktemp("runner"))


@pytest.mark.parametrize("function", CASES)
def test_values_match(snug, processor, function):
    random = np.random.default_rng(0)
    inputs = [random.standard_normal(shape, np.float32) for shape in CASES[function]]
    with jax.enable_x64():
        lowered = jax.jit(function).lower(*inputs)
        expected = [np.asarray(x) for x in lowered.compile()(*inputs)]
    for number, (actual, wanted) in enumerate(zip(processor.run(snug, lowered, inputs), expected, strict=True)):
        tolerance = 0 if wanted.dtype.kind in "iu" else 1e-9 if wanted.dtype == "float64" else 1e-4
        np.testing.assert_allclose(actual, wanted, 0, tolerance * abs(wanted).max(), err_msg=f"out{number}")
