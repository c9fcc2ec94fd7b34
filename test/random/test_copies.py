"""Under every budget, all copies of a recomputed value have the same bits."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from agrees import HAS_EMULATOR
from engines import Trial
from generator import Program
from jax import lax

ROWS, COLUMNS, DEPTH = 203, 150, 70
NEEDS_EMULATOR = pytest.mark.skipif(not HAS_EMULATOR, reason="needs the emulator")


def outer(x: Any, y: Any) -> Any:
    return jnp.sin(x[:, :1] * y[:, 0])


def in_a_loop(x: Any, y: Any) -> Any:
    return lax.fori_loop(0, 3, lambda i, z: z / z.sum(1, keepdims=True) + outer(x, y) + 2, outer(x, y) + 2)


PRODUCERS: dict[str, Callable[[Any, Any], Any]] = {
    "product": lambda x, y: x @ y.T,
    "long product": lambda x, y: jnp.tile(x, 20) @ jnp.tile(y, 20).T,
    "product and sum": lambda x, y: outer(x, y) * x[:, 1:2] + y[:, 1],
    "distances": lambda x, y: abs(x[:, None] - y).sum(2),
    "row sums": lambda x, y: outer(x, y) + outer(x, y).sum(1, keepdims=True),
    "matrix by vector": lambda x, y: outer(x, y) * (outer(x, y) @ y[:, 1])[:, None],
    "running sums": lambda x, y: outer(x, y).cumsum(1),
    "window": lambda x, y: lax.reduce_window(outer(x, y), 0.0, lax.add, (5, 5), (1, 1), "SAME"),
    "softmax": lambda x, y: jax.nn.softmax(x @ y.T / 9),
    "fourier": lambda x, y: abs(jnp.fft.fft(outer(x, y))),
    "solve": lambda x, y: lax.linalg.triangular_solve(y @ y.T + 99 * jnp.eye(COLUMNS, dtype=y.dtype), outer(x, y)),
    "scatter": lambda x, y: outer(x, y).at[:, jnp.arange(COLUMNS) % 7].add(outer(x, y) ** 2),
    "loop": in_a_loop,
}


def column_maxima_found(z: Any) -> Any:
    """No comparison of two copies: the exponential of a difference of one bit is not 1."""
    return jnp.exp(1e6 * (z - z.max(0))).max(0)


def found_in_a_branch(z: Any, flag: Any) -> Any:
    return lax.cond(flag, lambda top: (z == top).max(0).astype(z.dtype), jnp.zeros_like, z.max(0))


@pytest.mark.parametrize("target", ["cpu", pytest.param("sm_89", marks=NEEDS_EMULATOR)])
@pytest.mark.parametrize("name", PRODUCERS)
def test_a_maximum_is_found_again(name: str, target: str, tmp_path: Path) -> None:
    def main(x: Any, y: Any) -> Any:
        z = PRODUCERS[name](x, y)
        return found_in_a_branch(z, x[0, 0] < 99) if name == "long product" else column_maxima_found(z)

    # Its smallest plan runs a whole tile's product for each pair of elements, which is slow to emulate.
    sides = (21, 11) if (name, target) == ("long product", "sm_89") else (ROWS, COLUMNS)
    inputs = [np.random.default_rng(side).standard_normal((side, DEPTH), np.float32) for side in sides]
    program = Program(0, 1, jax.jit(main).lower(*inputs), inputs, [0], exact=[np.ones(sides[1])])
    Trial(program, tmp_path).check_plans(4 if target == "cpu" else 2, "--target", target)
