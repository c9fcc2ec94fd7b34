"""Seeded programs of products, maps, masks and folds over a plane, in any layout."""

import random

import jax
import jax.numpy as jnp
from gpu_check.programs import Program

MAPS = [
    lambda x, row, column: x * 0.3,
    lambda x, row, column: jnp.tanh(x / 4) * 3 + column,
    lambda x, row, column: x / 4 - row * column,
    lambda x, row, column: -abs(x + row) / 3,
    lambda x, row, column: jax.nn.softplus(x / 2) - column**2,
]
MASKS = [
    None,
    lambda i, j, marks: j <= i,
    lambda i, j, marks: j >= i - 30,
    lambda i, j, marks: (i - j < 25) & (j - i < 9),
    lambda i, j, marks: (j // 40 == i // 40) | (j < 3),
    lambda i, j, marks: (j == 0) | (j < marks[i]),
    lambda i, j, marks: (i + j) % 3 != 1,
]
SMOOTH_FOLDS = [
    lambda x, v, labels: jax.nn.softmax(x).astype(v.dtype) @ v,
    lambda x, v, labels: jnp.exp(x / 8).astype(v.dtype) @ v,
    lambda x, v, labels: jnp.exp(x / 8).sum(-1),
    lambda x, v, labels: jnp.exp(x / 8).sum(-2),
    lambda x, v, labels: jax.nn.logsumexp(x, -1),
    lambda x, v, labels: (jax.nn.softmax(x) ** 2).sum(-1),
    lambda x, v, labels: (jax.nn.softmax(x) * v[..., None, :, 0]).sum(-1),
    lambda x, v, labels: jax.nn.sigmoid(x).var(-1),
    lambda x, v, labels: jnp.take_along_axis(jax.nn.softmax(x), jnp.broadcast_to(labels, (*x.shape[:-1], 1)), -1),
]
OTHER_FOLDS = [
    lambda x, v, labels: x.max(-1),
    lambda x, v, labels: jnp.exp(x / 8).min(-2),
    lambda x, v, labels: jax.lax.top_k(x, 5)[0],
    lambda x, v, labels: jax.lax.top_k(x, 18)[0],
]


def random_chain(seed):
    rng = random.Random(seed)
    batch = rng.choice(["", "b", "b", "bh"])
    extents = {"b": rng.randint(1, 3), "h": 2, "i": rng.randint(60, 200), "j": rng.randint(140, 270)}
    extents |= {"d": rng.choice([9, 16, 20, 32, 33, 64]), "w": rng.choice([2, 8, 13, 32, 48])}
    left = "".join(rng.sample(batch + "id", len(batch) + 2))
    shared = batch[: rng.randint(1, 2)]
    right = "".join(rng.sample(shared + "jd", len(shared) + 2))
    dtype, fill = rng.choice(["f32", "f32", "bf16", "f16"]), rng.choice([-jnp.inf, -1e30, -1e4])
    mapped, mask, differentiates = rng.choice(MAPS), rng.choice(MASKS), rng.random() < 0.4
    folds = rng.sample(SMOOTH_FOLDS + OTHER_FOLDS * (not differentiates), rng.randint(1, 3))

    def forward(q, k, v, row, column, marks):
        x = jnp.einsum(f"{left},{right}->{batch}ij", q, k, preferred_element_type=jnp.float32)
        x = mapped(x, row[:, None], column)
        if mask:
            x = jnp.where(mask(jnp.arange(extents["i"])[:, None], jnp.arange(extents["j"]), marks), x, fill)
        return [fold(x, v, marks[:, None]) for fold in folds]

    def backward(*xs):
        return jax.grad(lambda *xs: sum((y.astype("f4") ** 2).sum() for y in forward(*xs)), (0, 1, 2))(*xs)

    def array(element_type, labels):
        return f"{element_type}[{','.join(str(extents[label]) for label in labels)}]"

    arrays = [array(dtype, labels) for labels in (left, right, batch + "jw")]
    arrays += array("f32", "i"), array("f32", "j"), array("s32", "i")
    tolerance = {"f32": 0, "f16": 4e-3, "bf16": 3e-2}[dtype]
    return Program(backward if differentiates else forward, " ".join(arrays), least_tolerance=tolerance)
