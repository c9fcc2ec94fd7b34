"""Checks of `snug.jit` and `snug.load` on the GPU, with the bundle's own compiler, against JAX on the CPU."""

import dataclasses
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from .bundle import Check, difference, numbered

Function = Callable[..., Any]


def use_compiler_in(contents: Path) -> None:
    os.environ["SNUG"] = str(contents / "compiler/bin/snug")
    os.environ["SNUG_CACHE_DIR"] = str(contents / "cache")
    os.environ["LD_LIBRARY_PATH"] = os.pathsep.join(
        filter(None, [os.environ.get("LD_LIBRARY_PATH"), str(contents / "compiler/lib/snug")])
    )
    sys.path.insert(0, str(contents / "compiler/python"))


def normal(*shape: int) -> Any:
    return np.random.RandomState(0).normal(size=shape).astype(np.float32)


def agree(ours: Function, plain: Function, *arguments: Any, tolerance: float = 1e-4) -> None:
    """On the last GPU, and twice, so that a graph is replayed on other addresses."""
    gpu = jax.devices("cuda")[-1]
    with jax.default_device(jax.devices("cpu")[0]):
        expected = jax.tree.leaves(jax.jit(plain)(*arguments))
    for results in [ours(*jax.device_put(arguments, gpu)) for _ in range(2)]:
        for actual, wanted in zip(jax.tree.leaves(results), map(np.asarray, expected), strict=True):
            assert actual.devices() == {gpu}, f"a result is on {actual.devices()}"
            problem = difference(np.asarray(actual), wanted, "f32", tolerance)
            assert not problem, problem


def loss(x: Any) -> Any:
    return (jax.nn.softmax(x @ x.T) @ x).sum()


def readme(snug: Any) -> None:
    gradient = snug.jit(jax.grad(loss), memory_limit="64MiB")
    mean = np.asarray(gradient(jnp.ones((16384, 8)))).mean()
    assert abs(mean - 1) < 5e-3, f"the mean is {mean}"


def tf32(snug: Any) -> None:
    agree(snug.jit(jnp.matmul), jnp.matmul, normal(400, 40), normal(40, 400), tolerance=2e-3)


def composed(snug: Any) -> None:
    def around(f: Function) -> Function:
        return lambda xs: lax.scan(lambda total, x: (total + jax.grad(f)(x), f(x)), xs[0], jax.vmap(jax.grad(f))(xs))

    agree(jax.jit(around(snug.jit(loss))), around(loss), normal(3, 100, 8) / 4)


def donated(snug: Any) -> None:
    agree(snug.jit(jnp.cumsum, donate_argnums=0), jnp.cumsum, normal(5000))


def conditions(snug: Any) -> None:
    def f(x: Any) -> Any:
        def step(x: Any) -> Any:
            return lax.cond(x[0] > x[1], lambda: 1.5 * x[::-1], lambda: 1.2 * x - x.min())

        return lax.while_loop(lambda x: x.max() < 1000, step, x)

    agree(snug.jit(f), f, normal(20000))


def factorizations(snug: Any) -> None:
    def f(a: Any) -> Any:
        square = a @ a.conj().mT + 40 * jnp.eye(a.shape[-2])
        results = [jnp.linalg.solve(square, a), jnp.linalg.eigh(square)[0], jnp.abs(jnp.linalg.qr(a.mT)[0])]
        for x in a, a.mT:
            u, s, vt = jnp.linalg.svd(x, full_matrices=False)
            results += [s, u @ vt]
        return results

    for a in normal(3, 20, 50), normal(20, 50) + 1j * normal(50, 20).T, normal(1100, 2, 5):
        agree(snug.jit(f), f, a)


def free_memory(snug: Any) -> None:
    """With all but a little of XLA's pool taken, the fastest plan no longer fits."""
    gpu = jax.devices("cuda")[0]
    stats = gpu.memory_stats()
    taken = jnp.empty(stats["bytes_limit"] - stats["bytes_in_use"] - (200 << 20), np.uint8)
    x = np.linspace(0, 1, 16384, dtype=np.float32)
    result = snug.jit(lambda x: jnp.sort(x[:, None] * x, axis=1)[:, -1])(x)
    assert np.array_equal(result, x), "wrong values"
    del taken


def call_through_xla(library: Any, code: bytes, inputs: list[Any]) -> list[Any]:
    from snug._executable import _TARGET, _register_handler

    _register_handler("cuda")
    ports = [*library.outputs, dataclasses.replace(library.outputs[0], shape=(library.temp_bytes + 64,), dtype="u1")]
    aliases = {alias["argument"]: alias["output"] for alias in library.description["aliases"]}
    results = [jax.ShapeDtypeStruct(port.shape, port.dtype) for port in ports]
    return list(jax.ffi.ffi_call(_TARGET, results, input_output_aliases=aliases)(*inputs, library=code))[:-1]


def compare_library(snug: Any, contents: Path, check: Check) -> None:
    arrays, library = dict(np.load(contents / check.arrays)), snug.load(contents / check.library)
    inputs = [array.view(port.dtype) for array, port in zip(numbered(arrays, "arg"), library.arguments, strict=True)]
    by_dlpack = library.run(jax.device_put(inputs))
    for outputs in call_through_xla(library, (contents / check.library).read_bytes(), inputs), by_dlpack:
        for number, port in enumerate(library.description["outputs"]):
            problem = difference(np.asarray(outputs[number]), arrays[f"out{number}"], port["type"], 0)
            assert not problem, f"out{number}: {problem}"


def perform(contents: Path, check: Check) -> dict[str, Any]:
    import snug

    start, problem = time.perf_counter(), ""
    is_exact = check.name not in ("jit.readme", "jit.tf32")
    try:
        with jax.enable_x64(bool(check.library)), jax.default_matmul_precision("highest" if is_exact else None):
            compare_library(snug, contents, check) if check.library else globals()[check.name.removeprefix("jit.")](
                snug
            )
    except Exception as error:
        problem = f"{type(error).__name__}: {error}"[:500]
    return {"problem": problem, "wall_seconds": time.perf_counter() - start}
