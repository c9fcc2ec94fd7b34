"""Steps that combine many elements: reductions, products, windows, sorts and transforms."""

import math
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from values import COMPLEXES, F32, I32, Builder, Step, Value, computed, convert, require, summed, tame

# Multiply-adds for each element that a value may have, which keeps the interpreter and the emulator quick.
WORK_PER_ELEMENT = 20


def summable(b: Builder, kinds: str = "ifc", rank: int = 1) -> Value:
    """A long sum of 16-bit floats has too large an error to check anything."""
    x = b.pick(kinds, rank=rank)
    return convert(x, F32) if x.kind == "f" and x.dtype.itemsize == 2 else x


def total(b: Builder) -> Value:
    x = summable(b)
    axes = b.axes(len(x.shape), 1) if b.chance(0.4) else [b.axis(x)]
    array = jnp.sum(x.array, axes, x.dtype, keepdims=b.chance(0.2))
    return summed(array, x.bound, x.error, math.prod(x.shape[axis] for axis in axes))


def shrunk(b: Builder, x: Value) -> Value:
    """Folds away one of the axes of a large value, to which every element contributes."""
    if x.array.size <= 2_000:
        return x
    x = convert(x, I32 if x.kind == "b" else F32) if x.kind == "b" or x.kind == "f" and x.dtype.itemsize == 2 else x
    axis = b.axis(x)
    return shrunk(b, summed(jnp.sum(x.array, axis, x.dtype), x.bound, x.error, x.shape[axis]))


def extreme(b: Builder) -> Value:
    x = b.pick("bif", exact=b.differentiable, rank=1)
    require(x.array.size)
    if x.kind == "i" and b.chance(0.4):
        fold = b.choice([lax.reduce_xor, lax.reduce_or, lax.reduce_and, lax.reduce_prod])
        return Value(fold(x.array, b.axes(len(x.shape), 1)))
    if not x.error and b.chance(0.4):
        return Value(b.choice([lax.argmax, lax.argmin])(x.array, b.axis(x), I32))
    return x.moved(b.choice([jnp.max, jnp.min])(x.array, b.axes(len(x.shape), 1)))


def several_folds(b: Builder) -> list[Value]:
    """One reduction with several operands, whose combiner is no single operation."""
    require(not b.differentiable)
    keys = b.pick("i", rank=1)
    other, counts = b.like(keys.shape, keys.dtype), b.like(keys.shape, I32)

    def combine(x: tuple[jax.Array, ...], y: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        tied = lax.select(x[0] == y[0], x[1] ^ y[1], lax.select(x[0] > y[0], x[1], y[1]))
        return lax.max(x[0], y[0]), tied, x[2] + y[2]

    inits = keys.dtype.type(np.iinfo(keys.dtype).min), keys.dtype.type(0), I32.type(0)
    arrays = lax.reduce((keys.array, other.array, counts.array), inits, combine, b.axes(len(keys.shape), 1))
    return [Value(array) for array in arrays[b.between(0, 1) :]]


def wide_window(b: Builder) -> Value:
    x = b.pick("i", rank=1)
    require(x.array.size and len(x.shape) <= 3)
    window = [b.choice([1, size, b.between(1, min(size, 12))]) for size in x.shape]
    require(x.array.size * math.prod(window) <= WORK_PER_ELEMENT * b.most_elements)
    strides, spread, dilation = ([b.choice([1, 1, 1, 1, 2, 3]) for _ in window] for _ in range(3))
    padding = [b.choice([(0, 0), (size - 1, 0), (0, size - 1), (size // 2, size // 2)]) for size in window]
    fold, init = b.choice([(lax.add, 0), (lax.max, np.iinfo(x.dtype).min)])
    array = lax.reduce_window(x.array, x.dtype.type(init), fold, window, strides, padding, spread, dilation)
    require(math.prod(b.fits(array.shape)))
    return Value(array)


def finds_its_maximum(b: Builder) -> Value:
    """True only if every copy of a recomputed value rounds alike."""
    x = b.pick("f", rank=1)
    require(x.array.size)
    axis = b.axis(x)
    return Value(jnp.any(x.array == jnp.max(x.array, axis, keepdims=True), axis))


def softmax(b: Builder) -> Value:
    x = tame(summable(b, "f"))
    axis = b.axis(x)
    require(x.array.size and x.error < 0.01)
    scores = x.array
    if b.chance(0.3):
        # The last of each line stays, so a masked run comes first.
        last = lax.broadcasted_iota(I32, x.shape, axis) == x.shape[axis] - 1
        scores = jnp.where(last | b.like(x.shape, np.dtype(bool)).array, scores, -jnp.inf)
    roundings = 16 + math.sqrt(x.shape[axis])
    if b.chance(0.3):
        return computed(jax.nn.logsumexp(scores, axis), 20, x.error, roundings, whole=False)
    return computed(jax.nn.softmax(scores, axis), 1, 3 * x.error, roundings, whole=False)


def contracted(array: jax.Array, x: Value, y: Value, terms: int) -> Value:
    return summed(array, x.bound * y.bound, x.error * (y.bound + y.error) + y.error * x.bound, terms)


def dot(b: Builder) -> Value:
    x = tame(b.pick("ifc", rank=1))
    roles = [b.choice("cccffffb") for _ in x.shape]
    shared = [axis for axis, role in enumerate(roles) if role != "f"]
    free = b.shape(b.choice([0, 1, 1, 1, 2]))
    b.fits([*free, *(size for size, role in zip(x.shape, roles, strict=True) if role != "c")])
    require(x.array.size * math.prod(free) <= WORK_PER_ELEMENT * b.most_elements)
    order = b.random.sample(range(len(shared) + len(free)), len(shared) + len(free))
    sizes = [*(x.shape[axis] for axis in shared), *free]
    y = tame(b.like(tuple(sizes[i] for i in order), x.dtype))
    left = [[axis for axis in shared if roles[axis] == role] for role in "cb"]
    right = [[order.index(shared.index(axis)) for axis in axes] for axes in left]
    if b.chance(0.3):
        x, y, left, right = y, x, right, left
    wide = F32 if x.kind == "f" and x.dtype.itemsize == 2 else x.dtype
    array = lax.dot_general(x.array, y.array, ((left[0], right[0]), (left[1], right[1])), preferred_element_type=wide)
    return contracted(array, x, y, math.prod(x.shape[axis] for axis in left[0]))


def matrix_product(b: Builder) -> Value:
    """With all three sides long, in any float type and either layout."""
    rows, columns, depth = (b.choice([16, 40, 64, 100, 128, 257, 512, 1000]) for _ in range(3))
    require(rows * columns * depth <= WORK_PER_ELEMENT * b.most_elements)
    dtype, left, right = b.dtype("f"), b.between(0, 1), b.between(0, 1)
    x = tame(b.like((rows, depth) if left else (depth, rows), dtype))
    y = tame(b.like((columns, depth) if right else (depth, columns), dtype))
    wide = F32 if dtype.itemsize == 2 else dtype
    array = lax.dot_general(x.array, y.array, (([left], [right]), ([], [])), preferred_element_type=wide)
    return contracted(array, x, y, depth)


def one_hot_product(b: Builder) -> Value:
    x = summable(b, "f", rank=2)
    rows, columns = x.shape[-1], b.choice(b.sizes)
    b.fits([rows, columns])
    b.fits([*x.shape[:-1], columns])
    require(x.array.size * columns <= WORK_PER_ELEMENT * b.most_elements)
    if b.chance(0.5):
        return x.moved(x.array @ jax.nn.one_hot(b.indices((columns,), rows), rows, dtype=x.dtype).T)
    return summed(x.array @ jax.nn.one_hot(b.indices((rows,), columns), columns, dtype=x.dtype), x.bound, x.error, rows)


def convolution(b: Builder) -> Value:
    x = tame(summable(b, "f", rank=3))
    rank = len(x.shape)
    require(x.array.size and rank <= 5)
    image, kernel, result = (tuple(b.random.sample(range(rank), rank)) for _ in range(3))
    features = x.shape[image[1]]
    groups = b.choice([1, 1, *(g for g in (2, 3, features) if features % g == 0)])
    sizes = [groups * b.choice([1, 2, 3, 8, 17]), features // groups, *(b.between(1, 3) for _ in image[2:])]
    y = tame(b.like(tuple(sizes[kernel.index(axis)] for axis in range(rank)), x.dtype))
    strides, spread, dilation = ([b.choice([1, 1, 1, 2]) for _ in image[2:]] for _ in range(3))
    padding = [(b.between(-(x.shape[axis] > 1), 2), b.between(0, 2)) for axis in image[2:]]
    # XLA:CPU mistakes a one-element window for a dot when its paddings cancel.
    require(all(low + high or not low for low, high in padding))
    numbers = lax.ConvDimensionNumbers(image, kernel, result)
    array = lax.conv_general_dilated(x.array, y.array, strides, padding, spread, dilation, numbers, groups)
    terms = math.prod(sizes[1:])
    require(0 < math.prod(b.fits(array.shape)) * terms <= WORK_PER_ELEMENT * b.most_elements)
    return contracted(array, x, y, terms)


def pooling(b: Builder) -> Value:
    x = summable(b, "f")
    require(x.array.size and len(x.shape) <= 4)
    window = [b.between(1, min(size, 3)) for size in x.shape]
    strides, padding = [b.between(1, size) for size in window], b.choice(["SAME", "VALID"])
    if b.chance(0.4):
        array = lax.reduce_window(x.array, 0.0, lax.add, window, strides, padding)
        return summed(array, x.bound, x.error, math.prod(window))
    require(not (x.error and b.differentiable))
    array, transposed = jax.vjp(lambda a: lax.reduce_window(a, -np.inf, lax.max, window, strides, padding), x.array)
    if x.error or b.differentiable or b.chance(0.5):
        return x.moved(array)
    weights = b.like(array.shape, x.dtype)
    return summed(transposed(weights.array)[0], weights.bound, weights.error, math.prod(window))


def cumulative(b: Builder) -> Value:
    x = summable(b, "if")
    axis, reverse = b.axis(x), b.chance(0.3)
    require(x.array.size * x.shape[axis] <= WORK_PER_ELEMENT * b.most_elements)
    if not b.differentiable and b.chance(0.4):
        return x.moved(b.choice([lax.cummax, lax.cummin])(x.array, axis, reverse))
    return summed(lax.cumsum(x.array, axis, reverse), x.bound, x.error, x.shape[axis])


def sort(b: Builder) -> list[Value]:
    x = b.pick("if", exact=True, rank=1)
    axis = b.axis(x)
    require(x.array.size)
    if b.chance(0.3):
        # top_k tells -0 from +0, and the sign of a zero sum depends on its order.
        largest, where = lax.top_k(jnp.where(x.array == 0, 1, x.array), b.between(1, min(x.shape[-1], 40)))
        return [x.moved(largest), Value(where)]
    values = [x, *(b.like(x.shape, b.dtype("bif"), exact=True) for _ in range(b.between(0, 2)))]
    arrays = lax.sort([v.array for v in values], axis, num_keys=b.between(1, len(values)))
    if b.chance(0.3):
        count = b.between(1, x.shape[axis])
        arrays = tuple(lax.slice_in_dim(array, 0, count, axis=axis) for array in arrays)
    return [replace(value, array=array) for value, array in zip(values, arrays, strict=True)]


def fourier(b: Builder) -> Value:
    x = tame(summable(b, "fc"))
    axes = list(range(-b.between(1, min(3, len(x.shape))), 0))
    require(x.array.size and x.shape[-1] > 1)
    points = math.prod(x.shape[axes[0] :])
    if x.dtype in COMPLEXES:
        array = b.choice([jnp.fft.fftn, jnp.fft.ifftn, jnp.fft.irfftn])(x.array, axes=axes)
    else:
        array = jnp.fft.rfftn(x.array, axes=axes)
    # A GPU sums a large prime factor term by term, which takes the emulator minutes.
    require(not b.everyday or math.factorial(30) % max(points, math.prod(array.shape[axes[0] :])) == 0)
    # Random signs make the error of a transform grow as the root of its length.
    return computed(array, 2 * x.bound * points, 2 * x.error * points, 8, whole=False)


def linear_solve(b: Builder) -> Value:
    x = tame(summable(b, "fc", rank=2))
    left = b.chance(0.5)
    size = x.shape[-2 if left else -1]
    # Each right-hand side takes a warp, and so the emulator's time.
    require(x.array.size and size <= 130 and x.array.size <= 150_000 * size)
    entries = tame(b.like((*x.shape[:-2], size, size), x.dtype, exact=True))
    if x.kind == "f" and b.chance(0.3):
        halves = entries.array / (4 * size * entries.bound)
        factor = jnp.linalg.cholesky(halves + halves.mT + jnp.eye(size, dtype=x.dtype) * 1.5)
        return computed(factor, 2, 0, 8 + size, whole=False)
    # A dominant diagonal keeps the solution within twice the right-hand side.
    matrix = entries.array / (2 * size * entries.bound) + jnp.eye(size, dtype=x.dtype) * 1.5
    array = lax.linalg.triangular_solve(
        matrix, x.array, left_side=left, lower=b.chance(0.5), transpose_a=b.chance(0.5), unit_diagonal=b.chance(0.3)
    )
    return computed(array, 2 * x.bound, 2 * x.error, 8 + size, whole=False)


STEPS: list[Step] = [
    *[total, dot] * 6,
    *[extreme] * 3,
    *[softmax, sort, convolution] * 2,
    *[finds_its_maximum, one_hot_product, pooling, cumulative, fourier, linear_solve, several_folds, wide_window],
]
