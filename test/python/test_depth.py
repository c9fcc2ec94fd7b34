"""Training steps of deep networks: what they hold, and that their values are XLA's."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import snug

ROWS, WIDTH = 512, 256
STATE, MATRIX = 4 * ROWS * WIDTH, 4 * WIDTH * WIDTH


def layer(x, pair):
    return x + jax.nn.gelu(jax.nn.standardize(x) @ pair[0]) @ pair[1]


def step(weights, x, *, form="unrolled", clips=False):
    def loss(weights):
        if form == "scan":
            return jnp.square(lax.scan(lambda x, pair: (layer(x, pair), None), x, weights)[0]).mean()
        y = x
        for pair in weights:
            y = (jax.checkpoint(layer) if form == "checkpointed" else layer)(y, pair)
        return jnp.square(y).mean()

    gradient = jax.grad(loss)(weights)
    rate = 1 / jnp.sqrt(sum(jnp.sum(g * g) for g in jax.tree.leaves(gradient))) if clips else 0.1
    return jax.tree.map(lambda w, g: w - rate * g, weights, gradient)


def arguments(depth, form, rows=ROWS):
    numbers = np.random.default_rng(0)
    stacked = tuple(numbers.normal(0, 0.02, (2, depth, WIDTH, WIDTH)).astype(np.float32))
    x = numbers.standard_normal((rows, WIDTH), np.float32)
    return stacked if form == "scan" else list(zip(*stacked, strict=True)), x


def run_within(limit, depth, form, rows=ROWS, **options):
    plain = partial(step, form=form, **options)
    planned = snug.jit(plain, temp_limit=limit, donate_argnums=0, threads=2)
    weights, x = arguments(depth, form, rows)
    report = snug.report(planned, weights, x)
    changes = [jax.tree.map(np.subtract, f(weights, x), weights) for f in (planned, jax.jit(plain))]
    for ours, theirs in zip(*map(jax.tree.leaves, changes), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-3 * abs(theirs).max())
    assert report.temp_bytes <= limit


@pytest.mark.parametrize("form", ["unrolled", "checkpointed", "scan"])
def test_fewer_states_are_held_than_there_are_layers(form):
    run_within(16 * STATE, 24, form)


@pytest.mark.parametrize("clips", [False, True])
@pytest.mark.parametrize("form", ["unrolled", "scan"])
def test_the_gradient_is_never_whole(form, clips):
    run_within(8 * MATRIX, 16, form, rows=32, clips=clips)


def test_equal_layers_share_their_kernels(snug, tmp_path):
    def kernels(depth):
        module = tmp_path / "module.mlir"
        module.write_text(jax.jit(step, donate_argnums=0).lower(*arguments(depth, "unrolled")).as_text())
        plan = snug("compile", module, "--temp-limit", (depth + 8) * STATE, "--emit", "plan", "-o", "-").stdout
        return len({word for word in plan.split() if word[0] == "k" and word[1:].isdigit()})

    assert 0 < kernels(48) < 1.5 * kernels(12)


def test_a_checkpoint_makes_no_plan_slower():
    def seconds(form):
        planned = snug.jit(partial(step, form=form), temp_limit=12 * STATE, donate_argnums=0, threads=2)
        return snug.report(planned, *arguments(8, form)).data["estimate"]["seconds"]

    assert seconds("checkpointed") <= 1.02 * seconds("unrolled")


def test_outputs_are_scratch_until_they_are_written():
    weights, x = arguments(4, "unrolled", rows=32)
    assert snug.report(snug.jit(step, threads=1), weights, x).temp_bytes < MATRIX
