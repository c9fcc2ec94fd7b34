"""JAX programs, at awkward sizes, that reach chains and the rewrites for GPUs. The emulator's tests run them too."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .bundle import Array


@dataclass(frozen=True)
class Program:
    function: Callable[..., Any]
    # As in "f32[2,70,24] s32[70]". Integers are from 0 to 99.
    parameters: str
    # How many kernels of the plan are chains.
    chains: int = 1
    tf32: bool = False
    least_tolerance: float = 0
    # Of each argument.
    scales: tuple[float, ...] = ()

    def arguments(self) -> list[Array]:
        random, arrays = np.random.RandomState(0), []
        for number, word in enumerate(self.parameters.split()):
            name, dims = word[:-1].split("[")
            shape = [int(dim) for dim in dims.split(",")]
            values = random.randint(100, size=shape) if name == "s32" else random.normal(size=shape)
            arrays.append((values * (*self.scales, *[1] * 8)[number]).astype(TYPES[name]))
        return arrays

    def inputs(self) -> dict[str, Array]:
        return {f"arg{n}": x.view("V2") if x.dtype == jnp.bfloat16 else x for n, x in enumerate(self.arguments())}

    @property
    def flags(self) -> tuple[str, ...]:
        """So small a plane is often faster to store, so it gets no room."""
        return ("--tf32",) * self.tf32 + ("--temp-limit", "128KiB") * bool(self.chains)

    @property
    def module(self) -> str:
        return str(
            jax.jit(self.function, keep_unused=True)
            .trace(*self.arguments())
            .lower(lowering_platforms=("cpu",))
            .as_text()
        )


TYPES = {"f32": np.float32, "f16": np.float16, "bf16": jnp.bfloat16, "s32": np.int32}


def scores(q: Any, k: Any) -> Any:
    return jnp.einsum("...id,...jd->...ij", q, k, preferred_element_type=jnp.float32)


def attention(q: Any, k: Any, v: Any, keeps: Any = None, fill: float = -jnp.inf) -> Any:
    x = scores(q, k) / q.shape[-1] ** 0.5
    if keeps:
        x = jnp.where(keeps(jnp.arange(q.shape[-2])[:, None], jnp.arange(k.shape[-2])), x, fill)
    return jax.nn.softmax(x).astype(v.dtype) @ v


causal = partial(attention, keeps=lambda i, j: j <= i)


def padded(q: Any, k: Any, v: Any, lengths: Any) -> Any:
    return attention(q, k, v, lambda i, j: j < 2 * lengths[:, None, None] + 1, -1e9)


def in_segments(q: Any, k: Any, v: Any, marks: Any) -> Any:
    segments = jnp.sort(marks) // 30
    return attention(q, k, v, lambda i, j: segments[i] == segments[j])


def biased(q: Any, k: Any, v: Any, bias: Any) -> Any:
    return jax.nn.softmax(jnp.tanh(scores(q, k) / 8) * 8 + bias) @ v


def gradient(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *xs: jax.vjp(function, *xs[:-1])[1](xs[-1])


def cross_entropy(x: Any, words: Any, labels: Any) -> Any:
    return -jnp.take_along_axis(jax.nn.log_softmax(scores(x, words)), labels[:, None], 1).mean()


def distances(x: Any, y: Any) -> Any:
    return (x * x).sum(1)[:, None] - 2 * scores(x, y) + (y * y).sum(1)


def rounded(x: Any) -> Any:
    """Products of these are exact, and often tie."""
    return jnp.round(2 * x)


def layers_in_a_scan(x: Any, weights: Any) -> Any:
    return jax.lax.scan(lambda x, w: (x + causal(x @ w / 4, x, x), None), x, weights)[0]


def small_product(dtype: Any) -> Callable[..., Any]:
    return lambda a, b: jnp.matmul(a.astype(dtype), b.astype(dtype), preferred_element_type=jnp.float32)


def heads(dtype: str, count: int = 3) -> str:
    return " ".join([f"{dtype}[2,150,24]"] * count)


RAGGED = "f32[2,70,19] f32[2,203,19] f32[2,203,35]"
PROGRAMS = {
    "attention": Program(attention, RAGGED),
    "attention_gradient": Program(gradient(attention), f"{RAGGED} f32[2,70,35]", 2),
    "attention_steep": Program(attention, RAGGED, scales=(6, 6, 1e36)),
    "attention_gradient_steep": Program(gradient(attention), heads("f32", 4), 2, scales=(4, 4, 1e-15, 1e-15)),
    "attention_tf32": Program(attention, RAGGED, 1, True, 4e-3),
    "attention_biased": Program(biased, f"{RAGGED} f32[70,203]"),
    "attention_grouped": Program(
        partial(jax.nn.dot_product_attention, is_causal=True), "f32[2,90,4,16] f32[2,90,2,16] f32[2,90,2,16]"
    ),
    "causal": Program(causal, heads("f32")),
    "causal_f16": Program(causal, heads("f16")),
    "causal_bf16": Program(causal, heads("bf16")),
    "causal_gradient": Program(gradient(causal), heads("f32", 4), 2),
    "causal_gradient_bf16": Program(gradient(causal), heads("bf16", 4), 2),
    "causal_gradient_tf32": Program(gradient(causal), heads("f32", 4), 2, True, 4e-3),
    "causal_in_a_scan": Program(layers_in_a_scan, "f32[150,16] f32[3,16,16]"),
    "sliding_window": Program(partial(attention, keeps=lambda i, j: abs(i - j) < 20), heads("f32")),
    "empty_rows": Program(partial(attention, keeps=lambda i, j: j < i - 40), heads("f32")),
    "empty_rows_filled": Program(partial(attention, keeps=lambda i, j: j < i - 40, fill=-1e9), heads("f32")),
    "fill_above_scores": Program(partial(causal, fill=-2000), heads("f32"), 1, False, 2e-3, (60, 60)),
    "padded_keys": Program(padded, f"{RAGGED} s32[2]"),
    "segments": Program(in_segments, f"{heads('f32')} s32[150]"),
    "cross_entropy": Program(cross_entropy, "f32[130,24] f32[301,24] s32[130]"),
    "cross_entropy_gradient": Program(jax.grad(cross_entropy, (0, 1)), "f32[130,24] f32[301,24] s32[130]", 2),
    "log_sum_exp": Program(lambda x, y: jax.nn.logsumexp(scores(x, y), 1), "f32[130,24] f32[301,24]", scales=(30,)),
    "kernel_product": Program(lambda x, y, v: jnp.exp(-distances(x, y) / 40) @ v, "f32[130,20] f32[301,20] f32[301,9]"),
    "nearest": Program(lambda x, y: distances(rounded(x), rounded(y)).argmin(1), "f32[130,12] f32[301,12]"),
    "neighbours": Program(lambda x, y: jax.lax.top_k(-distances(rounded(x), rounded(y)), 7), "f32[130,12] f32[301,12]"),
    "scan_gradient": Program(gradient(layers_in_a_scan), "bf16[400,16] bf16[2,16,16] bf16[400,16]", 4),
    "product_f8": Program(small_product(jnp.float8_e4m3fn), "f32[392,40] f32[40,376]", 0),
    "product_f8_wide_range": Program(small_product(jnp.float8_e5m2), "f32[392,40] f32[40,376]", 0, scales=(1e4, 1e-4)),
    "fft_large_prime": Program(lambda x: jnp.fft.ifft(jnp.fft.fft(x, axis=0)[::-1], axis=0), "f32[1009,3]", 0),
    "rfft_twice_a_prime": Program(jnp.fft.rfft, "f32[3,1318]", 0),
    "one_hot_sums": Program(lambda i, x: jax.nn.one_hot(i, 90).T @ x, "s32[700] f32[700,5]", 0),
}
