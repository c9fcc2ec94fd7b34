"""Programs whose structure a rewrite or a layered plan relies on: plans from all along the sweep keep their values."""

from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from agrees import HAS_EMULATOR
from engines import Trial, difference
from generator import NETWORK_SEEDS, Program, generate
from jax import lax
from jax.flatten_util import ravel_pytree

NEEDS_EMULATOR = pytest.mark.skipif(not HAS_EMULATOR, reason="needs the emulator")
ROUNDINGS = 64


def graded(*shape: int) -> Any:
    """Positive, so that each result's own size bounds its error; and of many sizes along the first dimension."""
    numbers = np.random.default_rng(shape)
    scales = 10.0 ** numbers.uniform(-4, 4, (shape[0],) + (1,) * (len(shape) - 1))
    return (numbers.uniform(0.5, 1, shape) * scales).astype(np.float32)


def trial_of(function: Any, inputs: list[Any], folder: Path) -> Trial:
    """Each element must be within a few roundings of what the interpreter makes of the program in f64."""

    def main(*arguments: Any) -> Any:
        return jax.tree.leaves(function(*arguments))

    wide = [x.astype(np.float64) if x.dtype.kind == "f" else x for x in inputs]
    with jax.enable_x64(True):
        oracle = Trial(Program(0, 1, jax.jit(main, keep_unused=True).lower(*wide), wide, []), folder)
    # The interpreter takes a scan as written, in quadratic time.
    exact = oracle.run_xla() if function in (long_scans, close_pairs) else oracle.expected()
    tolerances = [ROUNDINGS * np.finfo(np.float32).eps * abs(x) for x in exact]
    lowered = jax.jit(main, keep_unused=True).lower(*inputs)
    return Trial(Program(0, 1, lowered, inputs, tolerances, exact=exact), folder)


def with_gradient(f: Any) -> Any:
    def both(*arguments: Any) -> Any:
        y, pull_back = jax.vjp(lambda *floats: f(*floats, *arguments[2:]), *arguments[:2])
        return y, pull_back(jnp.ones_like(y))

    return both


def windows(x: Any, y: Any) -> Any:
    framed = jnp.pad(x, ((5, 9), (0, 0)))
    return jnp.stack([framed[7 * i : 7 * i + 20] for i in range(40)]) ** 2 * y


def windows_of_columns(x: Any, y: Any) -> Any:
    return jnp.concatenate([x[1:, 270 - 9 * i : 290 - 9 * i] for i in range(30)], 1) ** 2 * y[0, 0]


def pooled_and_resized(x: Any, kernel: Any) -> Any:
    def convolve(x: Any, stride: int = 1) -> Any:
        return lax.conv_general_dilated(x, kernel, (stride, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC"))

    fine = convolve(x)
    coarse = convolve(lax.reduce_window(fine, -np.inf, lax.max, (1, 2, 3, 1), (1, 2, 3, 1), "VALID"), 2)
    return convolve(fine + jax.image.resize(coarse, fine.shape, "nearest"))


def two_ragged_products(x: Any, w: Any, choice: Any) -> Any:
    sizes = jnp.bincount(choice, length=len(w)).astype(np.int32)
    return lax.ragged_dot(jnp.sqrt(lax.ragged_dot(x, w, sizes) + 1) * x[0], w, sizes)


def tangent_kernel(first: Any, second: Any, x: Any) -> Any:
    flat, unravel = ravel_pytree((first, second))
    jacobian = jax.vmap(jax.jacrev(lambda flat, x: x @ unravel(flat)[0] @ unravel(flat)[1]), (None, 0))(flat, x)
    return jnp.einsum("aop,bop->ab", jacobian, jacobian)


def mirrored(a: Any, b: Any) -> Any:
    m = jnp.sqrt(a @ b.T)
    return (m + m.T).max(1), (m * m.T).sum(0)


def long_scans(x: Any, y: Any) -> Any:
    flat = (x * y.T).ravel()
    return jnp.cumsum(flat)[::997], lax.cummax(flat[3:], reverse=True)[::991]


def close_pairs(x: Any, y: Any) -> Any:
    return jnp.nonzero(abs(x - y.T) < 1e-4, size=9000)


def nested_batched_loops(x: Any, limits: Any) -> Any:
    def grow(row: Any, limit: Any) -> Any:
        def is_small(state: Any) -> Any:
            level = state[0]
            for step in range(12):
                level = jnp.maximum(level, state[0] - step)
            return (level < limit) & (limit < 99)

        inner = lambda m: lax.while_loop(is_small, lambda s: (s[0] + 1, s[1] * 2), (0, m))[1]  # noqa: E731
        outer = lax.while_loop(lambda s: s[0] < limit, lambda s: (s[0] + 2, inner(s[1])), (0, jnp.outer(row, row)))
        return outer[1].sum(0)

    return jax.vmap(grow)(x, limits)


def thinned(x: Any) -> Any:
    steps = lax.scan(lambda x, _: (x * 2, x), x, length=40)[1]
    return steps[3:30:9], lax.scan(lambda x, _: (x * 2, x), x, length=40, reverse=True)[1][1::13, 5:]


def switched(x: Any, indices: Any) -> Any:
    branches = [lambda x, i=i: jnp.sqrt(x) + i if i % 7 == 0 else x * (i + 2) + 1 for i in range(30)]
    return lax.map(lambda index: lax.switch(index, branches, x), indices)


def integers(least: int, end: int, count: int) -> Any:
    return np.random.default_rng(count).integers(least, end, count, np.int32)


CASES = {
    "windows": (with_gradient(windows), [graded(280, 24), graded(20, 24)]),
    "windows of columns": (with_gradient(windows_of_columns), [graded(9, 300), graded(2, 2)]),
    "pooled and resized": (with_gradient(pooled_and_resized), [graded(1, 192, 12, 4), graded(3, 3, 4, 4)]),
    # Some rows choose no group, and some groups have no rows.
    "ragged products": (
        with_gradient(two_ragged_products),
        [graded(401, 12), graded(9, 12, 12), integers(2, 11, 401)],
    ),
    "tangent kernel": (tangent_kernel, [graded(24, 40), graded(40, 5), graded(30, 24)]),
    "mirror": (mirrored, [graded(530, 12), graded(530, 12)[::-1]]),
    "long scans": (long_scans, [graded(701, 1), graded(401, 1)]),
    "close pairs": (close_pairs, [graded(701, 1), graded(401, 1)]),
    "nested batched loops": (nested_batched_loops, [graded(50, 30), integers(0, 5, 50)]),
    "thinned steps": (thinned, [graded(4000)]),
    "alike branches": (switched, [graded(5), np.arange(-2, 33, dtype=np.int32)]),
}


@pytest.mark.parametrize("name", CASES)
def test_plans_keep_their_values(name: str, tmp_path: Path) -> None:
    trial_of(*CASES[name], tmp_path).check_plans(4)


@NEEDS_EMULATOR
@pytest.mark.parametrize("name", CASES)
def test_a_gpu_plan_keeps_its_values(name: str, tmp_path: Path) -> None:
    trial, target = trial_of(*CASES[name], tmp_path), ("--target", "sm_89")
    # The smallest plans have too many launches to emulate.
    limit = trial.report("--sweep", *target)["sweep"][:2][-1]["temp_bytes"]
    assert difference(trial.program, trial.run("--temp-limit", limit, *target)[0], trial.expected()) is None


@pytest.mark.parametrize(
    ("name", "whole"), [("mirror", 530 * 530), ("close pairs", 701 * 401), ("nested batched loops", 50 * 900)]
)
def test_the_largest_value_is_never_whole(name: str, whole: int, tmp_path: Path) -> None:
    assert trial_of(*CASES[name], tmp_path).report("--temp-limit", whole, "--threads", 1)["temp_bytes"] <= whole


@pytest.mark.parametrize(
    "sizes", [[100, 0, 300, 1, 111, 88], [0, 0, 0, 0, 0, 0], [50, 900, 7, 0, 0, 3], [400, -250, 100, 200, -30, 9]]
)
def test_ragged_products_take_any_sizes(sizes: list[int], tmp_path: Path) -> None:
    inputs = [graded(600, 20), graded(6, 20, 12), np.array(sizes, np.int32)]
    trial_of(with_gradient(lax.ragged_dot), inputs, tmp_path).check_plans(2)


def test_sizes_from_a_later_result_are_not_taken_for_counts(tmp_path: Path) -> None:
    def product(x: Any, w: Any, keys: Any, sizes: Any) -> Any:
        return lax.ragged_dot(x, w, lax.sort((keys, sizes))[1])

    sizes = np.array([600, -600, 600, -600, 600, -9], np.int32)
    inputs = [graded(600, 20), graded(6, 20, 12), np.arange(6, dtype=np.float32), sizes]
    trial_of(with_gradient(product), inputs, tmp_path).check_plans(2)


def test_ragged_products_skip_other_groups(tmp_path: Path) -> None:
    trial = trial_of(*CASES["ragged products"], tmp_path)
    assert 3 * trial.report()["estimate"]["flops"] < trial.report("--strict-math")["estimate"]["flops"]


@pytest.mark.parametrize("dtype", [np.float32, np.int16, np.uint8])
def test_a_long_sort_is_stable_in_eight_bytes_an_element(dtype: Any, tmp_path: Path) -> None:
    keys = integers(-3, 4, 2 * 20011).reshape(-1, 2).astype(dtype)
    keys[::5] = -keys[::5]

    def main(keys: Any) -> Any:
        return [jnp.argsort(keys, 0), lax.bitcast_convert_type(jnp.sort(keys[:, 0]), f"uint{8 * keys.itemsize}")]

    trial = Trial(Program(0, 1, jax.jit(main).lower(keys), [keys], [0, 0]), tmp_path)
    trial.check_plans(1, "--threads", "8")
    workspaces = [b["bytes"] for b in trial.report("--threads", 8)["buffers"] if b["origin"] == "workspace"]
    assert max(workspaces) < 2 * 8.5 * len(keys)


@pytest.mark.parametrize("seed", NETWORK_SEEDS[:6])
def test_the_plans_of_a_network(seed: int, tmp_path: Path) -> None:
    Trial(generate(seed), tmp_path).check_plans(2, "--threads", str(1 + seed % 2))
