"""Times a product with 4096 x 4096 quantised weights and a scale for each column, through `snug.jit` and `jax.jit`."""

import timeit
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import snug

SIZE = 4096


def layer(x: jax.Array, weights: jax.Array, scales: jax.Array) -> jax.Array:
    return x @ (weights.astype(jnp.float32) * scales)


def cells(jitted: Any, *arguments: jax.Array) -> str:
    compiled = jitted.lower(*arguments).compile()
    seconds = min(timeit.repeat(lambda: compiled(*arguments).block_until_ready(), number=1, repeat=10))
    return f"{seconds * 1e3:.1f} | {compiled.memory_analysis().temp_size_in_bytes / 2**20:.1f}"


def main() -> None:
    values = np.random.default_rng(0).integers(-2, 2, (SIZE, SIZE), np.int8)
    print("| Weights | Rows | XLA, ms | Temporaries, MiB | snug, ms | Temporaries, MiB |\n" + "|---" * 6 + "|")
    for name in "float32", "int8", "float8_e4m3fn", "int4", "float4_e2m1fn", "int2":
        for rows in 1, 128:
            arguments = jnp.ones((rows, SIZE)), jnp.asarray(values.astype(getattr(jnp, name))), jnp.ones(SIZE)
            np.testing.assert_array_equal(snug.jit(layer)(*arguments)[0], values.sum(axis=0))
            print(f"| {name} | {rows} | {cells(jax.jit(layer), *arguments)} | {cells(snug.jit(layer), *arguments)} |")


if __name__ == "__main__":
    main()
