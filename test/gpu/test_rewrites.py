"""What the rewrites for GPUs promise beside their values: repeatable sums, quick FFTs and few steps."""

import json
import os
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from emulation import emulated  # noqa: F401


def run(snug, function, *arguments, flags=()):
    """Returns the first result, and the count of warp instructions."""
    np.savez("in.npz", **{f"arg{number}": x for number, x in enumerate(arguments)})
    environment = os.environ | {"SNUG_EMULATOR_STATS": "counts.json"}
    module = jax.jit(function).lower(*arguments).as_text()
    snug("run", "-", "--inputs", "in.npz", "-o", "out.npz", "--target", "sm_89", *flags, input=module, env=environment)
    counts = map(json.loads, Path("counts.json").read_text().splitlines())
    return np.load("out.npz")["out0"], sum(count["warp_instructions"] for count in counts)


def class_sums(classes, x):
    return jax.nn.one_hot(classes, 20, dtype=x.dtype).T @ x


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_sum_that_became_a_scatter_has_no_order(snug, dtype):
    """The emulator always runs threads in one order, so the terms are shuffled instead. Each class has its own scale,
    and terms that cancel."""
    random = np.random.RandomState(0)
    classes = random.randint(-1, 21, 1500).astype(np.int32)
    x = random.normal(size=(1500, 3)) * 10.0 ** (3 * classes[:, None] - 32) * 10.0 ** random.uniform(-9, 0, (1500, 3))
    classes, x = np.tile(classes, 2), np.concatenate([x, -x * (abs(x) > np.median(abs(x)))]).astype(dtype)
    x[classes == 3, 0], x[np.argmax(classes == 4), 1] = np.inf, np.nan
    order = random.permutation(len(x))
    with jax.enable_x64(dtype == np.float64):
        first, second = run(snug, class_sums, classes, x)[0], run(snug, class_sums, classes[order], x[order])[0]
    np.testing.assert_array_equal(first, second)
    for number, sums in enumerate(first):
        terms = x[classes == number].astype(np.longdouble)
        allowed = np.finfo(dtype).eps * np.nan_to_num(abs(terms), posinf=0).sum(0).max()
        np.testing.assert_allclose(sums, terms.sum(0), rtol=0, atol=float(allowed))


def test_a_prime_fft_takes_n_log_n(snug):
    x = np.random.RandomState(0).normal(size=(2, 8192)).astype(np.complex64)
    spectrum, prime = run(snug, jnp.fft.fft, x[:, :8191])
    np.testing.assert_allclose(spectrum, np.fft.fft(x[:, :8191]), atol=1e-5 * abs(spectrum).max())
    assert prime < 16 * run(snug, jnp.fft.fft, x)[1]


def test_a_generators_rounds_are_one_step_in_a_loop(snug):
    def split_often(key):
        return jax.lax.fori_loop(0, 50, lambda _, key: jax.random.split(key)[0], key)

    key, instructions = run(snug, split_often, np.uint32([1, 2]))
    np.testing.assert_array_equal(key, split_often(np.uint32([1, 2])))
    assert instructions < 50 * 1000


def test_a_split_sum_gives_up_its_workspace_to_the_budget(snug):
    arrays = np.ones((64, 20000), np.float32), np.ones((20000, 64), np.float32)
    module = jax.jit(jnp.matmul).lower(*arrays).as_text()
    fastest, small = (
        snug.json("report", "-", "--target", "sm_89", *flags, input=module)
        for flags in ([], ["--temp-limit", "100KiB"])
    )
    assert fastest["temp_bytes"] > 100 << 10 >= small["temp_bytes"] > 0
    assert len(small["kernels"]) == len(fastest["kernels"])
