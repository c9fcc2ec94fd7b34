"""What the comparisons of `snug.jit` with `jax.jit` on real libraries share."""

import argparse
import time
from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np

Case = tuple[Callable[..., Any], tuple[Any, ...]]
# A compiled function's result, the cells of its times, and its temporaries in bytes.
Measured = tuple[Any, str, int]


def normal(*shape: int) -> jax.Array:
    return jax.random.normal(jax.random.key(sum(shape)), shape)


def time_calls(function: Callable[..., Any], arguments: tuple[Any, ...]) -> tuple[Any, str]:
    """The result, and table cells for the first call and the quickest of the next three."""
    seconds = []
    for _ in range(4):
        start = time.perf_counter()
        result = jax.block_until_ready(function(*arguments))
        seconds.append(time.perf_counter() - start)
    return result, f"{seconds[0]:.1f} | {min(seconds[1:]) * 1e3:.1f}"


def largest_error(actual: Any, expected: Any) -> float:
    """Each result is one vector, since a gradient's smallest parts are only rounding noise."""
    errors = []
    for ours, theirs in zip(*(x if isinstance(x, tuple) else (x,) for x in (actual, expected)), strict=True):
        ours, theirs = (np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(x)]) for x in (ours, theirs))
        is_exact = theirs.dtype.kind != "f"
        errors.append(np.any(ours != theirs) if is_exact else np.abs(ours - theirs).max() / np.abs(theirs).max())
    return float(np.max(errors))


def compare(
    description: str | None,
    cases: Mapping[str, Callable[[], Case]],
    measure: Callable[..., tuple[Measured, Measured]],
    tolerance: float,
) -> int:
    """Prints a row for each case that the command line names. `measure` gives XLA's side, then snug's."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("names", nargs="*", help=", ".join(cases))
    print("| Program | Error | XLA temp MiB | first s | later ms | snug temp MiB | first s | later ms |")
    print("|---" * 8 + "|")
    all_agree = True
    for name in parser.parse_args().names or cases:
        theirs, ours = measure(*cases[name]())
        error = largest_error(ours[0], theirs[0])
        cells = " | ".join(f"{temp_bytes / 2**20:.1f} | {times}" for _, times, temp_bytes in (theirs, ours))
        print(f"| {name} | {error:.0e} | {cells} |", flush=True)
        all_agree &= error <= tolerance
    return 0 if all_agree else 1
