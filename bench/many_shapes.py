"""Compiles and calls one function for many shapes in one process, and prints its resident memory as it goes."""

import argparse
import time
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import snug


def log_sum_exp(x: jax.Array) -> jax.Array:
    return jnp.log(jnp.exp(x - x.max()).sum()) + x.max()


def resident_mib() -> float:
    return int(Path("/proc/self/status").read_text().partition("VmRSS:")[2].split()[0]) / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", type=int, default=2000)
    parser.add_argument("--xla", action="store_true", help="use jax.jit instead")
    options = parser.parse_args()
    function: Any = jax.jit(log_sum_exp) if options.xla else snug.jit(log_sum_exp)
    start = time.perf_counter()
    for length in range(1, options.shapes + 1):
        assert np.isclose(np.asarray(function(np.zeros(length, np.float32))), np.log(length))
        if length % 250 == 0:
            print(f"{length:5} shapes: {resident_mib():6.1f} MiB, {time.perf_counter() - start:5.1f} s", flush=True)


if __name__ == "__main__":
    main()
