"""Random training steps of deep networks, in f64: unrolled or under `scan`, with skips, checkpoints and optimisers."""

import random
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

Layer = Callable[[Any, Any, Any], Any]
"""From the activations, a square matrix and a vector."""


def normalised(x: Any, axis: int) -> Any:
    return (x - x.mean(axis, keepdims=True)) * lax.rsqrt(x.var(axis, keepdims=True) + 0.1)


def attention(x: Any, w: Any, b: Any) -> Any:
    scores = jnp.where(jnp.tri(len(x), dtype=bool), (x @ w) @ x.T / len(b), -1e30)
    return x + jax.nn.softmax(scores) @ x * b


def convolution(x: Any, w: Any, b: Any) -> Any:
    kernel = jnp.stack([w, w.T, w * b]) / 2
    return jnp.tanh(lax.conv_general_dilated(x[None], kernel, (1,), "SAME", dimension_numbers=("NWC", "WIO", "NWC"))[0])


def upsampled(x: Any, w: Any, b: Any) -> Any:
    coarse = jnp.tanh(x[: len(x) // 2 * 2].reshape(-1, 2, len(b)).mean(1) @ w)
    return x + jnp.pad(coarse.repeat(2, 0), ((0, len(x) % 2), (0, 0))) * b


def experts(x: Any, w: Any, b: Any) -> Any:
    # Saturated activations would tie.
    sizes = jnp.bincount(jnp.argmax(x[:, :6] + jnp.arange(6) / 97, 1), length=6).astype(np.int32)
    return jnp.tanh(lax.ragged_dot(x, w * jnp.linspace(0.5, 1, 6)[:, None, None], sizes) + b)


LAYERS: list[Layer] = [
    lambda x, w, b: jnp.tanh(x @ w + b),
    lambda x, w, b: x + jax.nn.gelu(normalised(x, 1) @ w + b) @ w.T / 2,
    lambda x, w, b: jax.nn.relu(normalised(x @ w, 0) + b),
    lambda x, w, b: jax.nn.sigmoid(x @ w) * x + jnp.sin(jnp.roll(x, 1, 0) * b),
    lambda x, w, b: jnp.tanh(x @ w) * jax.random.bernoulli(jax.random.key(1), 0.8, x.shape) + b,
    lambda x, w, b: lax.fori_loop(0, 3, lambda i, y: jnp.tanh(y @ w + b * i), x),
    lambda x, w, b: lax.cond(x[0, 0] > 0, lambda: jnp.sin(x @ w), lambda: x * b + 1),
    lambda x, w, b: jnp.tanh(jnp.cumsum(x @ w, 0) / 4 + b),
    attention,
    convolution,
    upsampled,
    experts,
]


def updated(kind: str, weights: Any, moments: Any, gradient: Any) -> Any:
    if kind == "clipped":
        norm = jnp.sqrt(sum(jnp.sum(g * g) for g in jax.tree.leaves(gradient)))
        gradient = jax.tree.map(lambda g: g / jnp.maximum(norm, 0.01), gradient)
    moments = jax.tree.map(lambda m, g: 0.9 * m + g, moments, gradient)
    if kind == "trust ratio":
        return jax.tree.map(lambda w, m: w - m * jnp.linalg.norm(w) / jnp.linalg.norm(m), weights, moments), moments
    return jax.tree.map(lambda w, m: w - m, weights, moments), moments


def draw_network(seed: int) -> tuple[jax.stages.Lowered, list[Any]]:
    choices, numbers = random.Random(seed), np.random.default_rng(seed)
    # The larger matrices are big enough to be lent, and their stacks to be updated inside a loop.
    rows, width = choices.choice([(96, 16), (131, 24), (256, 8), (24, 96), (64, 96)])
    depth, kinds = choices.randint(4, 14), choices.sample(LAYERS, choices.choice([1, 1, 2]))
    form = choices.choice(["unrolled", "unrolled", "scan", "scan", "u-net", "shared", "own constants"])
    goal = choices.choice(["forward", "gradient", "momentum", "momentum", "clipped", "trust ratio"])
    checkpoints, keeps_statistics, donates = (choices.random() < chance for chance in (0.25, 0.3, 0.7))

    def block(x: Any, pair: Any) -> Any:
        for kind in kinds:
            x = kind(x, *pair)
        return x, x.mean(0) if keeps_statistics else None

    def loss(weights: Any, x: Any) -> Any:
        step = jax.checkpoint(block) if checkpoints else block
        if form == "scan":
            x, statistics = lax.scan(step, x, weights)
            return jnp.square(x).mean(), statistics
        first, skips, statistics = x, [], []
        for number in range(depth):
            if form == "u-net":
                skips.append(x)
                x = x + skips[depth - 1 - number] if 2 * number > depth else x
            elif form == "own constants":
                x = x * (1 + number / 100) + first[number]
            x, statistic = step(x, weights[0 if form == "shared" else number])
            statistics.append(statistic)
        return jnp.square(x).mean(), statistics

    def main(weights: Any, moments: Any, x: Any) -> Any:
        if goal == "forward":
            return jax.tree.leaves(loss(weights, x))
        value, gradient = jax.value_and_grad(loss, has_aux=True)(weights, x)
        return jax.tree.leaves((gradient if goal == "gradient" else updated(goal, weights, moments, gradient), value))

    def draw_weights() -> Any:
        stacked = numbers.normal(0, width**-0.5, (depth, width, width)), numbers.normal(0, 0.3, (depth, width))
        return stacked if form == "scan" else list(zip(*stacked, strict=True))[: 1 if form == "shared" else depth]

    arguments = draw_weights(), draw_weights(), numbers.standard_normal((rows, width))
    donated = () if not donates or goal == "forward" else (0,) if goal == "gradient" else (0, 1)
    with jax.enable_x64(True):
        return jax.jit(main, donate_argnums=donated, keep_unused=True).lower(*arguments), jax.tree.leaves(arguments)
