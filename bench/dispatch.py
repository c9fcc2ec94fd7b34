"""Times a call of a function that is already compiled, through `snug.jit` and `jax.jit`."""

import timeit
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

import snug

CALLS = 200
LEAVES = {f"w{number}": jnp.full(8, number, jnp.float32) for number in range(200)}
CASES: dict[str, tuple[Callable[[Any], Any], Any]] = {
    "1 leaf in, 1 out": (lambda x: 2 * x, LEAVES["w0"]),
    "200 leaves in, 1 out": (lambda tree: sum(tree.values()), LEAVES),
    "200 leaves in, 200 out": (lambda tree: jax.tree.map(lambda x: 2 * x, tree), LEAVES),
}


def microseconds(function: Callable[[Any], Any], argument: Any) -> float:
    def calls() -> None:
        for _ in range(CALLS):
            result = function(argument)
        jax.block_until_ready(result)

    return min(timeit.repeat(calls, number=1, repeat=20)) / CALLS * 1e6


def main() -> None:
    print("| Call | jax.jit, µs | snug.jit, µs | Ratio |\n|---|---|---|---|")
    for name, (function, argument) in CASES.items():
        theirs, ours = (microseconds(jit(function), argument) for jit in (jax.jit, snug.jit))
        print(f"| {name} | {theirs:.0f} | {ours:.0f} | {ours / theirs:.2f} |")


if __name__ == "__main__":
    main()
