"""Arrays that know how far a correct compiler's answer may stray.

Most floats in a random program are small integers, whose sums and products are exact in any order. Only those may
reach a comparison, a sort or a rounding, so no result hangs on a last bit. Each other float carries a bound on its
error, which becomes the tolerance of an output.
"""

import itertools
import math
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from numpy.typing import NDArray

Shape = tuple[int, ...]
DType = np.dtype[Any]
T = TypeVar("T")

BOOL, I32, F32, F64 = np.dtype(bool), np.dtype(np.int32), np.dtype(np.float32), np.dtype(np.float64)
FLOATS: list[DType] = [F32, F32, F32, F32, F32, F64, np.dtype(np.float16), np.dtype(jnp.bfloat16)]
INTEGERS: list[DType] = [I32, I32, *(np.dtype(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64))]
COMPLEXES: list[DType] = [np.dtype(np.complex64), np.dtype(np.complex128)]

# Empty, single, prime, and on both sides of the widths of vectors, warps and tiles.
SMALL_SIZES = [0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 6, 7, 8, 8, 9, 12, 13, 15, 16, 17, 24, 31, 32, 33, 48, 63, 64, 65]
LARGE_SIZES = [96, 100, 127, 128, 129, 192, 251, 256, 257, 300, 384, 512, 521, 1000, 1024, 1031, 2049, 4096, 5003]
# Long enough for a softmax to keep a running maximum.
LONG_ROWS = [16_384, 17_000, 20_011]
# These programs are short, and their arrays have 10^4 to 10^7 elements.
EVERYDAY_SEEDS = range(1_000_000, 2_000_000)
INPUT_BOUND = 4
# Small enough that the product of two such is exact in bf16.
TAME_BOUND = 11


def kind_of(dtype: DType) -> str:
    """One of b, i, f and c."""
    return {"u": "i", "V": "f"}.get(dtype.kind, dtype.kind)


def epsilon(dtype: DType) -> float:
    return float(jnp.finfo(dtype).eps)  # type: ignore[no-untyped-call]


@dataclass(frozen=True, eq=False)
class Value:
    array: jax.Array
    bound: float = math.inf
    """On a float's magnitude."""
    error: float = 0.0
    """Zero for integers and for floats that are integers."""

    @property
    def shape(self) -> Shape:
        return self.array.shape

    @property
    def dtype(self) -> DType:
        return self.array.dtype

    @property
    def kind(self) -> str:
        return kind_of(self.dtype)

    def moved(self, array: jax.Array, *others: "Value") -> "Value":
        """For an array whose elements all come from this one or the others."""
        return Value(array, max(v.bound for v in (self, *others)), max(v.error for v in (self, *others)))


def computed(array: jax.Array, bound: float, error: float, roundings: float = 1, whole: bool = True) -> Value:
    """`error` is what the operands contribute; `whole` says that integers in give integers out."""
    if kind_of(array.dtype) in "bi":
        return Value(array)
    bound = max(bound, 1)
    exact = whole and error == 0 and bound * epsilon(array.dtype) <= 1
    return Value(array, bound, 0 if exact else error + 2 * roundings * epsilon(array.dtype) * bound)


def summed(array: jax.Array, term_bound: float, term_error: float, terms: int) -> Value:
    return computed(array, term_bound * max(terms, 1), term_error * terms, 2 + math.sqrt(terms))


def tame(value: Value) -> Value:
    """Brings a float back within TAME_BOUND, exactly if it is exact."""
    if value.kind in "bi" or value.bound <= TAME_BOUND:
        return value
    if value.error:
        scale = 2.0 ** -math.ceil(math.log2(value.bound / INPUT_BOUND))
        return computed(value.array * scale, value.bound * scale, value.error * scale)
    if value.kind == "c":
        real, imaginary = (lax.rem(part, part.dtype.type(7)) for part in (value.array.real, value.array.imag))
        return Value(lax.complex(real, imaginary), TAME_BOUND)
    return Value(lax.rem(value.array, jnp.asarray(TAME_BOUND, value.dtype)), TAME_BOUND)


def convert(value: Value, dtype: DType) -> Value:
    """An inexact value must stay a float."""
    kind = kind_of(dtype)
    if value.dtype == dtype:
        return value
    if value.kind == "c" and kind != "c":
        return convert(replace(value, array=value.array.real), dtype)
    if kind in "bi":
        return Value(value.array.astype(dtype))
    if value.kind == "i":
        return Value(lax.rem(value.array, value.dtype.type(INPUT_BOUND + 1)).astype(dtype), INPUT_BOUND)
    if value.kind == "b":
        return Value(value.array.astype(dtype), 1)
    value = tame(value) if dtype.itemsize == 2 else value
    return computed(value.array.astype(dtype), value.bound, value.error)


class Unsuitable(Exception):
    """The step that was drawn does not apply to the values at hand."""


def require(condition: object) -> None:
    if not condition:
        raise Unsuitable


Step = Callable[["Builder"], Value | Sequence[Value]]


class Builder:
    """The state of a program being drawn. The same seed draws the same program."""

    def __init__(self, seed: int, arguments: Sequence[jax.Array] | None = None) -> None:
        """Without `arguments`, it only finds out which inputs the program needs."""
        self.random = random.Random(seed)
        self.numbers = np.random.default_rng(seed)
        self.arguments = arguments
        self.steps: Sequence[Step] = []
        self.inputs: list[NDArray[Any]] = []
        self.pool: list[Value] = []
        self.used: list[Value] = []
        self.depth = 0
        # A streaming program makes large values from small ones, and returns little of them.
        self.streaming = self.chance(0.4)
        self.differentiable = self.chance(0.35 if self.streaming else 0.1)
        large = self.chance(0.25)
        self.most_elements = self.choice([20_000, 100_000, 300_000]) if large else 5_000
        # With few sizes, unrelated values often fit together.
        self.sizes = [self.choice(LARGE_SIZES if large and i < 2 else SMALL_SIZES) for i in range(4)]
        if self.streaming:
            self.most_elements = self.choice([30_000, 100_000, 200_000])
            fitting = [size for size in LARGE_SIZES if size**2 <= self.most_elements]
            self.sizes = [self.choice(fitting), self.choice(fitting), self.between(2, 9), self.between(1, 20)]
            if self.chance(0.3):
                long = self.choice([*LARGE_SIZES[-6:], *LONG_ROWS])
                self.most_elements = max(self.most_elements, 10 * long)
                self.sizes[:2] = long, self.between(2, 10)
        self.everyday = seed in EVERYDAY_SEEDS
        if self.everyday:
            self.streaming = False
            self.sizes = self.everyday_sizes()
            self.most_elements = 2 * math.prod(self.sizes)
        self.floats = [F64] if self.differentiable else FLOATS

    def everyday_sizes(self) -> list[int]:
        """Sides of any proportions, half of them round numbers."""
        digits = self.random.triangular(4, 7, 4.5)
        cuts = sorted([0, digits, *(self.random.uniform(0, digits) for _ in range(self.choice([0, 1, 1, 1, 2, 2, 3])))])
        sides = [10 ** (high - low) for low, high in itertools.pairwise(cuts)]
        return [2 ** round(math.log2(side)) if self.chance(0.5) else round(side) for side in sides]

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def choice(self, options: Sequence[T]) -> T:
        require(options)
        return self.random.choice(options)

    def between(self, low: int, high: int) -> int:
        require(low <= high)
        return self.random.randint(low, high)

    def axis(self, value: Value) -> int:
        return self.between(0, len(value.shape) - 1)

    def axes(self, rank: int, least: int = 0) -> list[int]:
        return sorted(self.random.sample(range(rank), self.between(least, rank)))

    def fits(self, shape: Sequence[int]) -> Shape:
        require(math.prod(max(size, 1) for size in shape) <= self.most_elements and len(shape) <= 6)
        return tuple(shape)

    def shape(self, rank: int) -> Shape:
        return self.fits([self.choice(self.sizes) for _ in range(rank)])

    def dtype(self, kinds: str = "bifc") -> DType:
        options = [BOOL, *INTEGERS, *self.floats * (24 // len(self.floats)), *COMPLEXES * (not self.differentiable)]
        return self.choice([dtype for dtype in options if kind_of(dtype) in kinds])

    def argument(self, data: NDArray[Any]) -> jax.Array:
        self.inputs.append(data)
        return jnp.zeros_like(data) if self.arguments is None else self.arguments[len(self.inputs) - 1]

    def data(self, shape: Shape, dtype: DType) -> NDArray[Any]:
        small = self.numbers.integers(-INPUT_BOUND, INPUT_BOUND + 1, shape)
        if kind_of(dtype) == "c":
            return np.asarray(small // 2 + 1j * self.numbers.integers(-2, 3, shape), dtype)
        if kind_of(dtype) == "i" and self.chance(0.5):
            wild = self.numbers.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
            edge = np.asarray(small).astype(dtype) ^ dtype.type(np.iinfo(dtype).min)
            return np.asarray(np.choose(self.numbers.integers(0, 3, shape), [wild, edge, small.astype(dtype)]))
        return np.asarray(small > 0 if dtype == BOOL else small).astype(dtype)

    def fresh(self, shape: Shape, dtype: DType) -> Value:
        """An argument, or now and then a constant."""
        data = self.data(self.fits(shape), dtype)
        array = jnp.asarray(data) if data.size <= 64 and self.chance(0.2) else self.argument(data)
        return computed(array, INPUT_BOUND, 0)

    def pick(self, kinds: str = "bifc", exact: bool = False, rank: int = 0) -> Value:
        """A value of at least that rank, most likely a recent one."""
        options = [v for v in self.pool if v.kind in kinds and not (exact and v.error) and len(v.shape) >= rank]
        if not options and self.everyday and rank <= len(self.sizes):
            return self.fresh(tuple(self.sizes), self.dtype(kinds))
        if not options:
            return self.fresh(self.shape(max(rank, self.between(1, 3))), self.dtype(kinds))
        return self.use(options[-1] if self.chance(0.6) else self.choice(options))

    def use(self, value: Value) -> Value:
        self.used.append(value)
        return tame(value) if value.dtype.itemsize == 2 or value.bound > 100 else value

    def like(self, shape: Shape, dtype: DType, exact: bool = False) -> Value:
        """A value of this type, made from an earlier one if any can be broadcast to it."""
        exact = exact or kind_of(dtype) in "bi"
        options = [
            v
            for v in self.pool
            if not (exact and v.error) and all(v.shape.count(size) <= shape.count(size) for size in v.shape)
        ]
        if options and self.chance(0.7):
            value = convert(self.use(self.choice(options)), dtype)
        elif shape and self.chance(0.15):
            return convert(Value(lax.broadcasted_iota(I32, shape, self.between(0, len(shape) - 1))), dtype)
        else:
            value = self.fresh(shape if self.chance(0.7) else tuple(shape[i] for i in self.axes(len(shape))), dtype)
        free = self.random.sample(range(len(shape)), len(shape))
        places = [free.pop([shape[i] for i in free].index(size)) for size in value.shape]
        ordered = lax.transpose(value.array, [int(i) for i in np.argsort(places)])
        return value.moved(lax.broadcast_in_dim(ordered, self.fits(shape), sorted(places)))

    def indices(self, shape: Shape, size: int) -> jax.Array:
        """Positions along an axis of this size; a few lie outside it."""
        dtype = self.choice([I32, I32, I32, np.dtype(np.int64), np.dtype(np.uint32), np.dtype(np.int16)])
        if self.chance(0.5):
            return self.like(shape, dtype).array % (min(size, 30_000) + 1)
        return self.argument(np.asarray(self.numbers.integers(-2, size + 2, self.fits(shape))).astype(dtype))

    def grow(self, count: int) -> None:
        for _ in range(count):
            while not self._try_step():
                pass

    def _try_step(self) -> bool:
        used = len(self.used)
        try:
            results = self.choice(self.steps)(self)
        except Unsuitable:
            del self.used[used:]
            return False
        self.pool += [results] if isinstance(results, Value) else results
        return True

    def nested(self, parameters: Sequence[Value], finish: Callable[[], T]) -> T:
        """Draws the body of a loop or branch, which sees the values around it."""
        outer = self.pool
        self.pool, self.depth = [*outer, *parameters], self.depth + 1
        try:
            self.grow(self.between(1, 4))
            return finish()
        finally:
            self.pool, self.depth = outer, self.depth - 1

    def unused(self) -> list[Value]:
        return [value for value in self.pool if not any(value is used for used in self.used)]
