"""Tiles that a mask removes are skipped, and the results stay those of the program as written, in f64."""

import operator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import snug

LENGTH, WIDTH = 4096, 16
SKIPPED = "tiles that a mask removes: skipped"

# Each takes the positions of the queries and of the keys, and a count that is known only when it runs.
MASKS: dict[str, Any] = {
    "causal": lambda i, j, n: i >= j,
    "banded": lambda i, j, n: abs(i - j) <= 100,
    "window": lambda i, j, n: (j <= i) & (i - j < n // 4),
    "blocks": lambda i, j, n: i // 200 == j // 200,
    "padded": lambda i, j, n: (j < n) & (i >= 0),
    "ahead": lambda i, j, n: j >= i,
}


def attention(mask: Any, fill: float = -np.inf) -> Any:
    def attend(q: Any, k: Any, v: Any, n: Any) -> Any:
        positions = jnp.arange(len(q), dtype="int32")
        scores = jnp.matmul(q, k.T, preferred_element_type=jnp.promote_types(q.dtype, "float32"))
        return jax.nn.softmax(jnp.where(mask(positions[:, None], positions, n), scores, fill)).astype(v.dtype) @ v

    return attend


def gradient(f: Any) -> Any:
    return jax.grad(lambda *arguments: jnp.sin(f(*arguments)).sum(), (0, 1, 2))


def inputs(scale: float = 1, length: int = LENGTH) -> list[Any]:
    q, k, v = np.random.default_rng(0).standard_normal((3, length, WIDTH), np.float32)
    return [q * scale, k, v, np.int32(700)]


def moves(f: Any, *arguments: Any, **options: Any) -> str:
    return str(snug.report(f, *arguments, **options).data)


def assert_as_accurate_as_written(f: Any, arguments: list[Any], **options: Any) -> None:
    """Row by row, within a few times XLA's error."""
    widened = [x.astype("f8") if x.ndim else x for x in arguments]
    with jax.enable_x64():
        exact = [np.asarray(x) for x in jax.tree.leaves(jax.jit(f)(*widened))]
    results = (jax.tree.leaves(compiled(*arguments)) for compiled in (snug.jit(f, **options), jax.jit(f)))
    for wanted, ours, theirs in zip(exact, *results, strict=True):
        np.testing.assert_array_equal(np.isnan(ours), np.isnan(wanted))
        our_error, their_error = (np.nan_to_num(abs(np.asarray(x, "f8") - wanted)).max(-1) for x in (ours, theirs))
        size = float(jnp.finfo(ours.dtype).eps) * np.nan_to_num(abs(wanted)).max(-1)
        assert np.all(our_error <= 8 * np.maximum(their_error, np.quantile(their_error, 0.99)) + 32 * size)


@pytest.mark.parametrize("name", MASKS)
@pytest.mark.parametrize("transform", [lambda f: f, gradient], ids=["forward", "backward"])
def test_masks_made_of_indices(name: str, transform: Any) -> None:
    f = transform(attention(MASKS[name]))
    assert SKIPPED in moves(f, *inputs())
    assert_as_accurate_as_written(f, inputs())


@pytest.mark.parametrize("scale", [1e-20, 30, 1e4])
def test_badly_scaled_scores(scale: float) -> None:
    assert_as_accurate_as_written(attention(MASKS["banded"]), inputs(scale))


@pytest.mark.parametrize("fill", [-np.inf, -1e9, -5.0])
def test_a_fill_that_counts_is_not_skipped(fill: float) -> None:
    """The first rows see no key, so they are NaN or the mean of all values; and a mild fill has weight in every row."""
    assert_as_accurate_as_written(attention(lambda i, j, n: j < i - n, fill), inputs())


def test_scores_below_the_fill_leave_it_all_the_weight() -> None:
    q, k, v, n = inputs()
    assert_as_accurate_as_written(attention(MASKS["causal"], -1e4), [-1e4 * abs(q), 1 + abs(k), v, n])


@pytest.mark.parametrize("length", [2999, 4100])
@pytest.mark.parametrize("limit", [None, "1MiB"])
def test_uneven_tiles_and_budgets(length: int, limit: str | None) -> None:
    assert_as_accurate_as_written(gradient(attention(MASKS["causal"])), inputs(length=length), temp_limit=limit)


def test_half_precision() -> None:
    *arrays, n = inputs()
    arguments = [*(x.astype(jnp.bfloat16) for x in arrays), n]
    assert SKIPPED in moves(attention(MASKS["causal"]), *arguments)
    assert_as_accurate_as_written(attention(MASKS["causal"]), arguments)


def test_grouped_heads() -> None:
    f = gradient(lambda q, k, v: jax.nn.dot_product_attention(q, k, v, is_causal=True))
    shapes = [jax.ShapeDtypeStruct((1, LENGTH, heads, 64), jnp.bfloat16) for heads in (8, 2, 2)]
    assert SKIPPED in moves(f, *shapes, threads=2)


def triangular_kernel_sum(q: Any, k: Any, v: Any, n: Any) -> Any:
    return jnp.tril(jnp.tanh(q @ k.T)) @ v


def test_it_needs_no_softmax() -> None:
    assert SKIPPED in moves(triangular_kernel_sum, *inputs())
    assert_as_accurate_as_written(triangular_kernel_sum, inputs())


def test_strict_math_lets_a_masked_infinity_spread() -> None:
    q, k, v, n = inputs()
    v[-1, 0] = np.inf
    assert np.isfinite(snug.jit(triangular_kernel_sum)(q, k, v, n)[0]).all()
    assert np.isnan(snug.jit(triangular_kernel_sum, strict_math=True)(q, k, v, n)[:-1, 0]).all()


def test_a_nan_that_no_mask_hides_reaches_its_rows() -> None:
    q, k, v, n = inputs()
    k[2000, 3] = q[100, 0] = np.nan
    assert_as_accurate_as_written(attention(MASKS["causal"]), [q, k, v, n])


def random_mask(random: np.random.Generator, depth: int = 2) -> Any:
    if depth and random.random() < 0.6:
        first, second = random_mask(random, depth - 1), random_mask(random, depth - 1)
        join = [operator.and_, operator.or_, operator.xor, lambda x, y: x & ~y][random.integers(4)]
        return lambda *indices: join(first(*indices), second(*indices))
    size, scale = int(random.integers(1, 1500)), int(random.integers(-2, 3))
    sides = [
        lambda i, j, n: (j, scale * i + size),
        lambda i, j, n: (abs(i - j), size),
        lambda i, j, n: (j // size, i // size),
        lambda i, j, n: ((j - i) // size, scale),
        lambda i, j, n: ((j + n) % (2 * size), size + 0 * i),
        lambda i, j, n: (jnp.minimum(i, n), jnp.maximum(j, size)),
        # This one wraps around.
        lambda i, j, n: ((i - j) * (size << 12), n),
    ][random.integers(7)]
    compare = [operator.lt, operator.ge, operator.le, operator.eq, operator.ne][random.integers(5)]
    return lambda *indices: compare(*sides(*indices))


@pytest.mark.parametrize("seed", range(12))
def test_random_masks(seed: int) -> None:
    random = np.random.default_rng(seed)
    f = attention(random_mask(random), random.choice([-np.inf, -1e9]).item())
    arguments = inputs(random.choice([0.1, 1, 5]).item(), int(random.integers(1100, 3000)))
    assert_as_accurate_as_written(gradient(f) if seed % 2 else f, arguments, threads=int(random.integers(1, 4)))
