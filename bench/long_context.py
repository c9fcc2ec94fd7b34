"""Fine-tunes GPT-2 on one long sequence, written the plain way, and compares the process's peak with snug's report.

Needs: pip install huggingface_hub safetensors "tokenizers<1".
The 1,024 published positions are repeated to fill the context.
"""

import argparse
import os
import sys
import time
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file
from tokenizers import Tokenizer

import snug

Weights = dict[str, Any]
GIB, HEAD_SIZE, RATE = 1 << 30, 64, 5e-5
ROOT = Path(__file__).resolve().parents[1]


def norm(x: jax.Array, w: Weights, name: str) -> Any:
    return jax.nn.standardize(x, epsilon=1e-5) * w[f"{name}.weight"] + w[f"{name}.bias"]


def linear(x: jax.Array, w: Weights, name: str) -> Any:
    return x @ w[f"{name}.weight"] + w[f"{name}.bias"]


def block(x: jax.Array, w: Weights, name: str) -> Any:
    projected = linear(norm(x, w, f"{name}.ln_1"), w, f"{name}.attn.c_attn")
    q, k, v = (part.reshape(len(x), -1, HEAD_SIZE) for part in jnp.split(projected, 3, -1))
    scores = jnp.where(jnp.tri(len(x), dtype=bool), jnp.einsum("qhd,khd->hqk", q, k) * HEAD_SIZE**-0.5, -1e30)
    x = x + linear(jnp.einsum("hqk,khd->qhd", jax.nn.softmax(scores), v).reshape(x.shape), w, f"{name}.attn.c_proj")
    return x + linear(jax.nn.gelu(linear(norm(x, w, f"{name}.ln_2"), w, f"{name}.mlp.c_fc")), w, f"{name}.mlp.c_proj")


def loss(w: Weights, tokens: jax.Array) -> Any:
    x = w["wte.weight"][tokens[:-1]] + w["wpe.weight"]
    for layer in range(sum(name.endswith("ln_1.bias") for name in w)):
        x = block(x, w, f"h.{layer}")
    logits = norm(x, w, "ln_f") @ w["wte.weight"].T
    return -jnp.take_along_axis(jax.nn.log_softmax(logits), tokens[1:, None], 1).mean()


def adam_step(w: Weights, mean: Weights, variance: Weights, count: jax.Array, tokens: jax.Array) -> Any:
    value, gradient = jax.value_and_grad(loss)(w, tokens)
    mean = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, mean, gradient)
    variance = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, variance, gradient)
    rate = RATE * jnp.sqrt(1 - 0.999**count) / (1 - 0.9**count)
    return jax.tree.map(lambda w, m, v: w - rate * m / (jnp.sqrt(v) + 1e-8), w, mean, variance), mean, variance, value


def published_weights(model: str, context: int) -> Weights:
    stored = load_file(hf_hub_download(model, "model.safetensors"))
    w = {name.removeprefix("transformer."): array for name, array in stored.items() if not name.endswith(".attn.bias")}
    w["wpe.weight"] = np.resize(w["wpe.weight"], (context, w["wpe.weight"].shape[1]))
    return {name: jnp.array(array) for name, array in w.items()}


def resident_bytes(field: str) -> int:
    return int(Path("/proc/self/status").read_text().partition(f"{field}:")[2].split()[0]) << 10


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="openai-community/gpt2")
    parser.add_argument("--context", type=int, default=12288)
    parser.add_argument("--steps", type=int, default=3)
    parser.add_argument("--temp-limit", default="2GiB", metavar="SIZE")
    options = parser.parse_args()
    jax.config.update("jax_platforms", "cpu")

    manual = "".join(page.read_text() for page in sorted((ROOT / "docs").glob("*.md")))
    ids = Tokenizer.from_file(hf_hub_download(options.model, "tokenizer.json")).encode(manual).ids
    tokens = jnp.array(np.resize(ids, options.context + 1), np.int32)
    w = published_weights(options.model, options.context)
    state = [w, jax.tree.map(jnp.zeros_like, w), jax.tree.map(jnp.zeros_like, w)]
    step = snug.jit(adam_step, temp_limit=options.temp_limit, donate_argnums=(0, 1, 2))
    report = snug.report(step, *state, np.float32(1), tokens)
    machine = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    print(f"XLA wants {report.xla_temp_bytes / GIB:.1f} GiB of temporaries; this machine has {machine / GIB:.1f} GiB")
    print(f"snug reports {report.temp_bytes / GIB:.3f} GiB of them, and {report.total_bytes / GIB:.3f} GiB in all")

    held = sum(array.nbytes for array in jax.tree.leaves(jax.block_until_ready(state)))
    idle, losses = resident_bytes("VmRSS") - held, []
    for count in range(1, options.steps + 1):
        Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
        start = time.perf_counter()
        *state, value = step(*state, np.float32(count), tokens)
        losses.append(float(value))
        peak, seconds = resident_bytes("VmHWM") - idle, time.perf_counter() - start
        print(f"step {count}: loss {losses[-1]:.4f}, {seconds:.0f} s, peak {peak / GIB:.3f} GiB", end="")
        print(f" above the {idle / GIB:.2f} GiB of Python and JAX", flush=True)
    return 0 if losses[-1] < losses[0] else 1


if __name__ == "__main__":
    sys.exit(main())
