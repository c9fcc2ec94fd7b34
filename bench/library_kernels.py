#!/usr/bin/env python3
"""Times single library kernels beside XLA:CPU and numpy (OpenBLAS, pocketfft and x86-simd-sort), on the same cores.

Each figure is the best of many calls. XLA runs with and without its YNNPACK fusions, and the faster counts.
Run it from the project's root, after `cmake --build build --target bench`.
"""

import argparse
import json
import math
import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

Function = Callable[..., Any]
Shape = tuple[int, ...]

BINARIES = Path("build/bin")
XLA_OPTIONS: tuple[dict[str, Any], ...] = ({}, {"xla_cpu_experimental_ynn_fusion_type": ""})
MOST_CALLS = 2000


@dataclass
class Case:
    name: str
    function: Function
    shapes: list[Shape]
    dtype: str = "float32"
    flops: float = 0
    in_numpy: Function | None = None


def products() -> Iterator[Case]:
    def product(kind: str, m: int, k: int, n: int, flipped: str = "", batch: Shape = (), bits: int = 32) -> Case:
        def multiply(a: Any, b: Any) -> Any:
            return (a.mT if "a" in flipped else a) @ (b.mT if "b" in flipped else b)

        shapes = [(*batch, *((k, m) if "a" in flipped else (m, k))), (*batch, *((n, k) if "b" in flipped else (k, n)))]
        name = f"{kind} f{bits} {'x'.join(map(str, (*batch, m, k, n)))}{''.join(f' {x}.T' for x in flipped)}"
        return Case(name, multiply, shapes, f"float{bits}", 2 * math.prod((*batch, m, k, n)), multiply)

    yield product("large", 2048, 2048, 2048)
    yield product("large", 2000, 2000, 2000, "ab")
    yield product("large", 1024, 1024, 1024, bits=64)
    yield product("large", 1500, 1500, 1500, "a", bits=64)
    yield product("skinny", 1, 2048, 2048)
    yield product("skinny", 2048, 2048, 1)
    yield product("skinny", 4, 2048, 2000)
    yield product("skinny", 8, 2048, 2000)
    yield product("skinny", 8, 2048, 2048)
    yield product("skinny", 32, 2048, 2048)
    yield product("skinny", 8, 2048, 2048, "b")
    yield product("skinny", 8192, 512, 10)
    yield product("skinny", 2048, 16, 2048)
    yield product("skinny", 64, 50000, 64, "a")
    yield product("skinny", 256, 4096, 1024, "a")
    yield product("batched", 4, 4, 4, batch=(100000,))
    yield product("batched", 8, 8, 8, batch=(20000,))
    yield product("batched", 16, 16, 16, batch=(4096,))
    yield product("batched", 50, 50, 50, batch=(512,))
    yield product("batched", 512, 64, 512, "b", batch=(16,))
    yield product("tile", 64, 64, 1024, "b")
    yield product("tile", 64, 1024, 64)
    yield product("tile", 1024, 64, 64, "a")
    yield product("tile", 96, 512, 2048)
    yield product("tile", 256, 256, 256)


def convolutions() -> Iterator[Case]:
    import jax

    def three_passes(
        layout: str, batch: int, side: int, inputs: int, outputs: int, stride: int = 1, groups: int = 1
    ) -> Iterator[Case]:
        def shape_of(order: str, **extents: int) -> Shape:
            return tuple(extents[letter] for letter in order)

        order = "HWIO" if layout == "NHWC" else "OIHW"
        forward = partial(
            jax.lax.conv_general_dilated,
            window_strides=(stride, stride),
            padding="SAME",
            feature_group_count=groups,
            dimension_numbers=(layout, order, layout),
        )
        x = shape_of(layout, N=batch, H=side, W=side, C=inputs)
        w = shape_of(order, H=3, W=3, I=inputs // groups, O=outputs)
        y = shape_of(layout, N=batch, H=side // stride, W=side // stride, C=outputs)
        name = f"conv {layout} {batch}x{side}x{side} {inputs}>{outputs}"
        name += f" stride {stride}" * (stride > 1) + f" groups {groups}" * (groups > 1)
        flops = 2 * math.prod(y) * 9 * inputs // groups
        zeros = jax.numpy.zeros

        def input_gradient(dy: Any, weights: Any) -> Any:
            return jax.vjp(lambda image: forward(image, weights), zeros(x, "float32"))[1](dy)[0]

        def filter_gradient(dy: Any, image: Any) -> Any:
            return jax.vjp(partial(forward, image), zeros(w, "float32"))[1](dy)[0]

        yield Case(f"{name} forward", forward, [x, w], flops=flops)
        yield Case(f"{name} input", input_gradient, [y, w], flops=flops)
        yield Case(f"{name} filter", filter_gradient, [y, x], flops=flops)

    yield from three_passes("NHWC", 1, 200, 16, 16)
    yield from three_passes("NHWC", 8, 56, 64, 64)
    yield from three_passes("NHWC", 8, 14, 256, 256)
    yield from three_passes("NHWC", 8, 56, 64, 128, stride=2)
    yield from three_passes("NHWC", 8, 112, 3, 32)
    yield from three_passes("NHWC", 8, 28, 256, 256, groups=8)
    yield from three_passes("NHWC", 8, 56, 128, 128, groups=128)
    yield from three_passes("NCHW", 8, 56, 64, 64)


def orders() -> Iterator[Case]:
    import jax
    import jax.numpy as jnp
    import numpy as np

    for rows, length in (20000, 25), (10000, 81), (2000, 500), (128, 8192), (1, 1 << 20):
        yield Case(f"sort {rows}x{length}", jnp.sort, [(rows, length)], in_numpy=np.sort)
    yield Case("sort f64 64x8192", jnp.sort, [(64, 8192)], "float64", in_numpy=np.sort)
    yield Case("argsort 64x8192", jnp.argsort, [(64, 8192)], in_numpy=partial(np.argsort, kind="stable"))
    for rows, length, keep in (128, 32000, 8), (128, 32000, 500), (20000, 64, 2):
        yield Case(f"top-{keep} {rows}x{length}", partial(jax.lax.top_k, k=keep), [(rows, length)])
    for shape, axis in ((512, 8192), 1), ((8192, 512), 0), ((1, 1 << 22), 1), ((200000, 10), 1):
        name = f"cumsum {shape[0]}x{shape[1]} axis {axis}"
        yield Case(name, partial(jnp.cumsum, axis=axis), [shape], in_numpy=partial(np.cumsum, axis=axis))


def numerics() -> Iterator[Case]:
    import jax
    import jax.numpy as jnp
    import numpy as np

    for rows, length in (1024, 1024), (1, 1 << 20), (256, 1009), (1, 4096):
        yield Case(f"fft {rows}x{length}", jnp.fft.fft, [(rows, length)], "complex64", in_numpy=np.fft.fft)
    yield Case("fft2 4x768x768", jnp.fft.fft2, [(4, 768, 768)], "complex64", in_numpy=np.fft.fft2)
    yield Case("rfft 1024x1024", jnp.fft.rfft, [(1024, 1024)], in_numpy=np.fft.rfft)

    def dominant(a: Any) -> Any:
        return a + a.shape[-1] * jnp.eye(a.shape[-1])

    def cholesky(a: Any) -> Any:
        return jnp.linalg.cholesky(dominant(a))

    def solve(a: Any, b: Any) -> Any:
        return jax.scipy.linalg.solve_triangular(dominant(a), b, lower=True)

    yield Case("cholesky f64 1000", cholesky, [(1000, 1000)], "float64", 1000**3 / 3)
    yield Case("cholesky f64 2000x16", cholesky, [(2000, 16, 16)], "float64")
    yield Case("solve f64 1000x2000", solve, [(1000, 1000), (1000, 2000)], "float64", 1000**2 * 2000)
    yield Case("solve f64 1000x1", solve, [(1000, 1000), (1000, 1)], "float64")


def best_seconds(call: Callable[[], Any], budget: float) -> float:
    times: list[float] = []
    while len(times) < 2 or (sum(times) < budget and len(times) < MOST_CALLS):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def output_of(*command: object) -> Any:
    return json.loads(subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE).stdout)


def run_snug(module: Path, options: argparse.Namespace) -> Any:
    command = [BINARIES / "snug", "run", module, "--json", "--no-cache", "--threads", options.threads]
    command += ["--cpu", options.cpu, "--inputs", module.with_name("in.npz")]
    first = output_of(*command, "-o", module.with_name("out.npz"), "--repeat", 2)
    return output_of(*command, "--repeat", min(MOST_CALLS, 3 + int(options.seconds / min(first["run_seconds"]))))


def measure(case: Case, folder: Path, peak: float, options: argparse.Namespace) -> str:
    import jax
    import numpy as np

    random = np.random.default_rng(0)
    inputs = [random.standard_normal(shape, np.float32).astype(case.dtype) for shape in case.shapes]
    np.savez(folder / "in.npz", allow_pickle=False, **{f"arg{i}": x for i, x in enumerate(inputs)})
    lowered = jax.jit(case.function).lower(*inputs)
    (folder / "module.mlir").write_text(lowered.as_text())
    result = run_snug(folder / "module.mlir", options)
    seconds = min(result["run_seconds"])
    share = f"{case.flops * (2 if case.dtype == 'float64' else 1) / seconds / peak:.0%}" if case.flops else ""
    cells = [f"{seconds * 1e3:.3f}", share, f"{result['temp_bytes'] / 1024:.0f}"]
    if not options.alone:
        on_device = jax.device_put(inputs)
        calls = [partial(lowered.compile(choice), *on_device) for choice in XLA_OPTIONS]
        with np.load(folder / "out.npz") as outputs:
            for name, expected in zip(outputs, jax.tree.leaves(calls[0]()), strict=True):
                np.testing.assert_allclose(outputs[name], expected, 0, 1e-4 * float(abs(expected).max()))
        xla = min(best_seconds(lambda f=f: jax.block_until_ready(f()), options.seconds) for f in calls)  # type: ignore[misc]
        cells.append(f"{xla / seconds:.2f}x")
        if case.in_numpy:
            cells.append(f"{best_seconds(partial(case.in_numpy, *inputs), options.seconds) / seconds:.2f}x")
    return f"{case.name:42}" + "".join(f"{cell:>10}" for cell in cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="only the cases whose name contains one of these")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--seconds", type=float, default=0.2, help="how long each side repeats a case")
    parser.add_argument("--cpu", default="native", help="what snug compiles for")
    parser.add_argument("--alone", action="store_true", help="time only snug")
    options = parser.parse_args()
    # The peers size their pools when they are imported, so that comes after this.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-options.threads :])
    # This one would hold OpenBLAS to the kernels of an older processor.
    os.environ.pop("OPENBLAS_CORETYPE", None)
    import jax

    jax.config.update("jax_enable_x64", True)
    peak = output_of(BINARIES / "bench-roofline", options.threads)["f32_flops_per_second"]
    print(f"{options.threads} threads; FMA peak {peak / 1e9:.0f} f32 Gflop/s")
    print(f"{'':42}" + "".join(f"{title:>10}" for title in ("ms", "of peak", "temp KiB", "vs XLA", "vs numpy")))
    with tempfile.TemporaryDirectory() as folder:
        for case in (*products(), *convolutions(), *orders(), *numerics()):
            if not options.names or any(name in case.name for name in options.names):
                print(measure(case, Path(folder), peak, options), flush=True)


if __name__ == "__main__":
    main()
