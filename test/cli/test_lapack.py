"""Which LAPACK a compiled module calls, and what it hands to it."""

import os
import platform
import subprocess
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from conftest import Snug
from sample_modules import write

# Reads a page past its matrix, and gives the number of threads that it was allowed as its first element.
CARELESS_LAPACK = """static int threads = 64;
int openblas_get_num_threads(void) { return threads; }
void openblas_set_num_threads(int count) { threads = count; }
void sgetrf_(int *m, int *n, volatile float *a, int *lda, int *pivots, int *info) {
  a[*m * *n + 63];
  a[0] = threads, *info = 0;
  for (int i = 0; i < *m; ++i) pivots[i] = i + 1;
}"""


@pytest.fixture(autouse=True)
def in_scratch(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)


def run(snug: Snug, function: Any, x: Any, *options: object, **environment: str) -> Any:
    np.savez("in.npz", arg0=x)
    words = "run", "-", "--inputs", "in.npz", "-o", "out.npz", "--guard", *options
    snug(*words, input=jax.jit(function).lower(x).as_text(), env=os.environ | environment)
    return np.load("out.npz")["out0"]


@pytest.mark.parametrize("threads", [1, 2])
def test_it_gets_room_after_its_arrays_and_no_more_threads_than_were_asked_for(snug: Snug, threads: int) -> None:
    subprocess.run(["cc", "-shared", "-fPIC", write(Path("l.c"), CARELESS_LAPACK), "-o", "l.so"], check=True)
    x = np.zeros((512, 512), np.float32)
    factors = run(snug, lambda x: jax.lax.linalg.lu(x)[0], x, "--threads", threads, SNUG_LAPACK="./l.so")
    assert 1 <= factors[0, 0] <= threads


@pytest.mark.skipif(platform.machine() != "x86_64", reason="names an x86 processor")
@pytest.mark.parametrize("size", [7, 33])
def test_the_oldest_kernels_of_the_systems_openblas(snug: Snug, size: int) -> None:
    def reconstruct(x: Any) -> Any:
        (q, r), (u, s, vt), (w, v) = jnp.linalg.qr(x), jnp.linalg.svd(x), jnp.linalg.eigh(x + x.T)
        return jnp.stack([q @ r, u * s @ vt, v * w @ v.T - x.T, x @ jnp.linalg.solve(x, x)])

    x = np.random.default_rng(0).standard_normal((size, size), np.float32)
    actual = run(snug, reconstruct, x, SNUG_LAPACK="liblapack.so.3", OPENBLAS_CORETYPE="Prescott")
    np.testing.assert_allclose(actual, [x] * 4, atol=1e-4)
