"""Badly scaled float programs, each element with its exact value and the error that the program as written allows.

The bounds are those of running error analysis: every operation passes on its operands' errors and adds a rounding,
and a sum adds a few roundings of its terms' magnitudes. Where the written program may overflow, nothing is expected.
"""

import random
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from numpy.typing import NDArray

Numbers = NDArray[np.float64]
# Nearly equal terms round the same way all through a block.
SUM_ROUNDINGS = 64
FUNCTION_ROUNDINGS = 4
SIDES = [2, 3, 8, 16, 31, 64, 100, 257, 512, 1000, 2048, 5003, 20_000, 100_000]
SINGLE = jnp.finfo(np.float32)


@dataclass(frozen=True)
class Bounded:
    compute: Callable[[Any], jax.Array]
    """From the program's arguments."""
    exact: Numbers
    error: Numbers

    @property
    def most(self) -> Numbers:
        return abs(self.exact) + self.error

    def moved(self, move: Callable[[Any], Any]) -> "Bounded":
        return Bounded(lambda args: move(self.compute(args)), move(self.exact), move(self.error))


class Drawing:
    """The same seed draws the same program."""

    def __init__(self, seed: int) -> None:
        self.random, self.numbers = random.Random(seed), np.random.default_rng(seed)
        self.dtype = np.dtype(self.random.choice([np.float32] * 6 + [np.float16, jnp.bfloat16]))
        self.info = jnp.finfo(self.dtype)
        self.most_elements = int(10 ** self.random.uniform(4, 6.5))
        self.inputs: list[NDArray[Any]] = []
        self.offset = 0.01 / float(self.info.eps)

    def side(self, beside: int) -> int:
        return self.random.choice([side for side in SIDES if side * beside <= self.most_elements] or [1])

    def argument(self, data: Any) -> Bounded:
        number = len(self.inputs)
        self.inputs.append(np.asarray(data).astype(self.dtype))
        exact = self.inputs[-1].astype(np.float64)
        return Bounded(lambda args: args[number], exact, np.zeros_like(exact))

    def fresh(self, *shape: int) -> Bounded:
        noise, widest = self.numbers.standard_normal(shape), np.log10(float(self.info.max)) - 1
        signs = 1 - 2 * (np.arange(shape[self.random.randrange(len(shape))]) % 2)
        styles = [
            lambda: noise,
            lambda: self.offset + noise,
            lambda: self.offset * np.resize(signs, shape) + noise,
            lambda: noise * 10 ** self.random.uniform(-widest, widest),
            lambda: abs(noise) * 10 ** (widest * self.random.choice([-0.5, 0.5, 1])),
            lambda: noise * 10 ** self.numbers.uniform(-widest / 4, widest / 4, shape),
        ]
        return self.argument(self.random.choice(styles)())

    def rounded(self, compute: Any, exact: Numbers, error: Numbers, roundings: float = 1) -> Bounded:
        # Subnormal f32 numbers may be flushed by a function of them.
        floor = max(float(SINGLE.tiny), float(self.info.smallest_subnormal))
        error = error + roundings * (float(self.info.eps) * (abs(exact) + error) + floor)
        known = abs(exact) + error < float(self.info.max)
        return Bounded(compute, np.where(known, exact, 0), np.where(known, error, np.inf))

    def sum(self, compute: Any, exact: Numbers, error: Numbers, most: Numbers, terms: int) -> Bounded:
        """`most` is the sum of the terms' magnitudes. Whatever the type, sums are carried in f32 or better."""
        error = error + SUM_ROUNDINGS * float(SINGLE.eps) * most + terms * float(SINGLE.smallest_subnormal)
        return self.rounded(compute, exact, np.where(most < float(SINGLE.max), error, np.inf))

    def add(self, x: Bounded, y: Bounded) -> Bounded:
        return self.rounded(lambda args: x.compute(args) + y.compute(args), x.exact + y.exact, x.error + y.error)

    def subtract(self, x: Bounded, y: Bounded) -> Bounded:
        return self.rounded(lambda args: x.compute(args) - y.compute(args), x.exact - y.exact, x.error + y.error)

    def multiply(self, x: Bounded, y: Bounded) -> Bounded:
        error = x.error * y.most + y.error * abs(x.exact)
        return self.rounded(lambda args: x.compute(args) * y.compute(args), x.exact * y.exact, error)

    def divide(self, x: Bounded, y: Bounded) -> Bounded:
        exact = x.exact / y.exact
        error = (x.error + abs(exact) * y.error) / np.maximum(abs(y.exact) - y.error, 0)
        return self.rounded(lambda args: x.compute(args) / y.compute(args), exact, error, 2)

    def increasing(self, x: Bounded, name: str) -> Bounded:
        function = getattr(np, name)
        exact = function(x.exact)
        error = np.maximum(function(x.exact + x.error) - exact, exact - function(x.exact - x.error))
        error = np.where(np.isfinite(x.error), error, np.inf)
        return self.rounded(lambda args: getattr(jnp, name)(x.compute(args)), exact, error, FUNCTION_ROUNDINGS)

    def total(self, x: Bounded, axis: int | None) -> Bounded:
        exact, error, most = (part.sum(axis, keepdims=True) for part in (x.exact, x.error, x.most))
        return self.sum(lambda args: x.compute(args).sum(axis, keepdims=True), exact, error, most, x.exact.size)

    def product(self, x: Bounded, y: Bounded) -> Bounded:
        error = x.error @ y.most + abs(x.exact) @ y.error
        most = x.most @ y.most
        return self.sum(lambda args: x.compute(args) @ y.compute(args), x.exact @ y.exact, error, most, len(y.exact))


def scaled_back(d: Drawing, x: Bounded) -> Bounded:
    """A scale that keeps what follows in range."""
    largest = np.clip(abs(x.exact).max(), float(d.info.tiny), 1 / float(d.info.tiny))
    divides = d.random.random() < 0.5
    number = d.dtype.type(largest if divides else 1 / largest)
    constant = Bounded(lambda _: number, np.float64(number), np.float64(0))
    return (d.divide if divides else d.multiply)(x, d.random.choice([constant, d.argument(number)]))


def with_vector(d: Drawing, x: Bounded) -> Bounded:
    rows, columns = (side if side > 1 else d.side(x.exact.size) for side in x.exact.shape)
    other = d.fresh(*d.random.choice([(rows, 1), (1, columns)]))
    return d.random.choice([d.add, d.subtract, d.subtract, d.multiply, d.multiply, d.divide])(x, other)


def times_matrix(d: Drawing, x: Bounded) -> Bounded:
    return d.product(x, d.fresh(x.exact.shape[1], d.random.choice([1, *[d.side(max(x.exact.shape))] * 2])))


def times_one_hot(d: Drawing, x: Bounded) -> Bounded:
    count, number = d.side(max(x.exact.shape)), len(d.inputs)
    d.inputs.append(d.numbers.integers(-1, d.random.choice([2, count + 1]), x.exact.shape[1], np.int32))
    marks = (d.inputs[-1][:, None] == np.arange(count)).astype(np.float64)
    return d.product(x, Bounded(lambda args: jax.nn.one_hot(args[number], count, dtype=d.dtype), marks, 0 * marks))


def transposed(d: Drawing, x: Bounded) -> Bounded:
    return x.moved(lambda array: array.T)


def squared(d: Drawing, x: Bounded) -> Bounded:
    return d.multiply(x, x)


def summed(d: Drawing, x: Bounded) -> Bounded:
    return d.total(x, d.random.choice([0, 1, None]))


def centred(d: Drawing, x: Bounded) -> Bounded:
    count = d.dtype.type(min(x.exact.shape[1], float(d.info.max)))
    return d.subtract(x, d.divide(d.total(x, 1), Bounded(lambda _: count, np.float64(count), np.float64(0))))


def norm(d: Drawing, x: Bounded) -> Bounded:
    return d.increasing(summed(d, squared(d, x)), "sqrt")


def softmax(d: Drawing, x: Bounded) -> Bounded:
    tops, error = (part.max(1, keepdims=True) for part in (x.exact, x.error))
    top = Bounded(lambda args: x.compute(args).max(1, keepdims=True), tops, error)
    exponentials = d.increasing(d.subtract(x, top), "exp")
    return d.divide(exponentials, d.total(exponentials, 1))


def running_sum(d: Drawing, x: Bounded) -> Bounded:
    exact, error, most = (part.cumsum(1) for part in (x.exact, x.error, x.most))
    return d.sum(lambda args: lax.cumsum(x.compute(args), 1), exact, error, most, x.exact.shape[1])


def recurrence(d: Drawing, x: Bounded) -> Bounded:
    """As a prefix tree, which rounds each term twice at each of its levels, and each gate once."""
    gates = d.numbers.uniform(0.9, 1, x.exact.shape)
    gates[:, 0] = d.random.choice([1, np.inf])
    gate = d.argument(gates)
    parts = np.stack([x.exact, x.error, x.most])
    for step in range(1, parts.shape[2]):
        parts[..., step] += gate.exact[:, step] * parts[..., step - 1]

    def compute(args: Any) -> jax.Array:
        items = gate.compute(args), x.compute(args)
        return lax.associative_scan(lambda a, b: (a[0] * b[0], a[1] * b[0] + b[1]), items, axis=1)[1]

    slack = 64 * (float(d.info.eps) * parts[2] + float(d.info.smallest_subnormal))
    return d.rounded(compute, parts[0], np.where(parts[2] < float(d.info.max), parts[1] + slack, np.inf))


STEPS = [*[with_vector, times_matrix, scaled_back, transposed] * 3, times_one_hot, squared, summed]
STEPS += [centred, norm, softmax, running_sum, recurrence]


def draw(seed: int, steps: int | None) -> tuple[Bounded, list[NDArray[Any]], int]:
    """The result, the inputs and the number of steps. Fewer `steps` give the beginning of the same program."""
    d = Drawing(seed)
    length, rows = d.random.randint(2, 6), d.side(2)
    x = d.fresh(rows, d.random.choice([1, d.side(rows)]))
    with np.errstate(all="ignore"):
        for step in range(steps or length):
            x = d.random.choice([summed, summed, norm, *STEPS[:2]] if step == length - 1 else STEPS)(d, x)
    return x, d.inputs, steps or length
