"""`snug.jit` under XLA's CUDA plug-in. `with-emulated-gpus` runs these, and the CPU's tests of `snug.jit` too."""

import ctypes
import gc
import os
import re
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import snug

GPUS = jax.devices("cuda")
MIB = 1 << 20


def normal(*shape, dtype=np.float32):
    real, imaginary = np.random.default_rng(0).normal(size=(2, *shape))
    return (real + 1j * imaginary if np.dtype(dtype).kind == "c" else real).astype(dtype)


def assert_as_on_the_cpu(actual, function, *arguments, tolerance=1e-4):
    with jax.default_device(jax.devices("cpu")[0]):
        expected = jax.jit(function)(*map(np.asarray, arguments))
    for ours, theirs in zip(jax.tree.leaves(actual), map(np.asarray, jax.tree.leaves(expected)), strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance * np.abs(theirs).max(initial=0))


def attend(x):
    return jax.nn.softmax(jnp.matmul(x, x.T, precision="highest")).cumsum(axis=1).sum(axis=0)


def run(script, **settings):
    prelude = "import jax, jax.numpy as jnp, numpy as np, snug\n"
    return subprocess.check_output([sys.executable, "-c", prelude + script], env=os.environ | settings, text=True)


@pytest.mark.parametrize("device", [*GPUS, *jax.devices("cpu")], ids=str)
@pytest.mark.parametrize("wrap", [lambda f: f, jax.jit], ids=["eager", "in jit"])
def test_it_runs_where_its_arguments_are(device, wrap):
    table = jax.device_put(normal(2000))
    function = lambda x: attend(x) + table[:100]  # noqa: E731
    result = wrap(snug.jit(function))(jax.device_put(normal(100, 8), device))
    assert result.devices() == {device}
    np.testing.assert_allclose(result, np.asarray(snug.jit(attend)(normal(100, 8))) + normal(2000)[:100], atol=1e-3)


def test_uncommitted_arguments_follow_the_default_device():
    f = snug.jit(attend)
    assert f(normal(100, 8)).devices() == {GPUS[0]}
    with jax.default_device(GPUS[1]):
        assert_as_on_the_cpu(result := f(normal(100, 8)), attend, normal(100, 8))
    assert result.devices() == {GPUS[1]} and not result.committed


def test_a_donated_array_is_updated_in_place():
    x = jax.device_put(normal(5000), GPUS[1])
    address = x.unsafe_buffer_pointer()
    y = snug.jit(lambda x: 2 * x, donate_argnums=0)(x)
    assert x.is_deleted() and y.unsafe_buffer_pointer() == address
    np.testing.assert_array_equal(y, 2 * normal(5000))


ONE_CALL = """
f = snug.jit(lambda x: jax.lax.while_loop(lambda x: x.max() < 100, lambda x: x.cumsum(axis=0) / 50 + x, x))
x = jax.device_put(np.ones((100, 300), np.float32))
f(x).block_until_ready()
open("{0}", "w").close()
f(x).block_until_ready()
print(open("{0}").read().replace("\\0", ""))
"""


def test_a_call_is_one_graph_on_xlas_stream_with_no_copy_or_wait(tmp_path):
    trace = tmp_path / "trace.txt"
    calls = [line.split() for line in run(ONE_CALL.format(trace), SNUG_EMULATOR_TRACE=str(trace)).split("\n") if line]
    names = [name for name, _ in calls]
    start = names.index("cuStreamIsCapturing")
    own = calls[start : names.index("cuEventRecord", start)]
    assert [call for call in own if "SetParams" not in call[0]][1:] == [["cuGraphLaunch", calls[start][1]]]
    assert calls[start][1] != "0" and not any(name.startswith(("cuMem", "cuLaunchKernel")) for name in names)


@pytest.mark.parametrize(
    ("default", "own", "uses_tf32"),
    [(None, None, True), ("tensorfloat32", None, True), ("highest", None, False), (None, "highest", False)]
    + [("highest", "default", True)],
)
@pytest.mark.parametrize("kind", ["dot", "convolution"])
def test_products_follow_jaxs_precision(kind, default, own, uses_tf32):
    a, b = normal(400, 40), normal(40, 400)

    def product(a, b):
        if kind == "dot":
            return jnp.matmul(a, b, precision=own)
        return lax.conv(a.T[None], b.T[..., None], [1], "VALID", precision=own)[0].T

    with jax.default_matmul_precision(default):
        error = np.abs(np.asarray(snug.jit(product)(a, b)) - a.astype(float) @ b).max()
    assert 1e-3 < error < 5e-2 if uses_tf32 else error < 5e-5


def test_a_product_with_an_algorithm_is_exact():
    a, b = normal(400, 40), normal(40, 400)
    product = snug.jit(lambda a, b: jnp.matmul(a, b, precision=lax.DotAlgorithmPreset.F32_F32_F32))
    assert np.abs(np.asarray(product(a, b)) - a.astype(float) @ b).max() < 5e-5


def factorize(a):
    """Only results that do not depend on a library's choice of signs."""
    square = a @ a.conj().mT + jnp.eye(a.shape[-2], dtype=a.dtype)
    values, vectors = lax.linalg.eigh(jnp.triu(square), lower=False, symmetrize_input=False)[::-1]
    results = [jnp.linalg.solve(square, a), values, vectors * values[..., None, :] @ vectors.conj().mT]
    for x in a, a.mT:
        u, s, vt = jnp.linalg.svd(x, full_matrices=False)
        results += [
            lax.linalg.lu(x),
            jnp.linalg.qr(x),
            s,
            u * s[..., None, :] @ vt,
            jnp.linalg.svd(x, compute_uv=False),
        ]
        u, s, vt = jnp.linalg.svd(x)
        results += [u[..., : s.shape[-1]] @ vt[..., : s.shape[-1], :], u @ u.conj().mT, vt @ vt.conj().mT]
    return results


@pytest.mark.parametrize(
    ("shape", "dtype"),
    [((2, 3, 5), "f4"), ((20, 33), "f8"), ((1, 2), "c8"), ((2, 3, 5), "c16"), ((2, 9, 33), "c8"), ((2, 1, 1), "c8")]
    + [((1030, 2, 3), "f8"), ((2, 3, 4, 4), "f8"), ((0, 2, 3), "f4"), ((0, 3), "f4")],
)
def test_factorizations(shape, dtype):
    with jax.enable_x64(), jax.default_matmul_precision("highest"):
        a = normal(*shape, dtype=dtype)
        assert_as_on_the_cpu(snug.jit(factorize)(a), factorize, a)


@pytest.mark.parametrize("dtype", ["f4", "c8"])
@pytest.mark.parametrize("shape", [(7, 4), (4, 7), (30, 30)])
def test_small_lu_and_qr_agree_with_lapack_at_any_scale(shape, dtype):
    a = normal(8, *shape, dtype=dtype)
    a[1] *= 1e30
    a[2] *= 1e-30
    a[3] *= np.logspace(-12, 12, shape[1], dtype="f4")
    a[4, :, 1] = a[5] = 0
    a[6] = np.triu(a[6])
    a[7, 2, 2] = np.nan
    function = lambda a: (*lax.linalg.lu(a), *lax.linalg.qr(a))  # noqa: E731
    assert not any(b["origin"] == "workspace" for b in snug.report(function, a, target="sm_89").buffers)
    ours = [np.asarray(x) for x in snug.jit(function)(a)]
    with jax.default_device("cpu"), jax.enable_x64():
        exact = [np.asarray(x) for x in function(a.astype(np.result_type(a, np.float64)))]
    assert np.isnan(ours[0][7]).any() and np.isnan(ours[4][7]).any()
    factors, _, order, q, r = (x[:7] for x in ours)
    least, by_column = min(shape), np.abs(a[:7]).max(axis=1, keepdims=True)
    lower, upper = np.tril(factors, -1)[..., :least] + np.eye(shape[0], least), np.triu(factors)[:, :least]
    assert np.all(np.abs(lower @ upper - np.take_along_axis(a[:7], order[..., None], 1)) <= 1e-5 * by_column)
    assert np.array_equal(ours[1][:7], exact[1][:7])
    assert np.all(np.abs(q - exact[3][:7]) <= 1e-4) and np.all(np.abs(r - exact[4][:7]) <= 1e-4 * by_column)


def test_a_factorization_in_a_loop():
    def iterate(a):
        step = lambda a, x: (jnp.linalg.qr(a + x)[0], jnp.linalg.slogdet(a)[1])  # noqa: E731
        return lax.scan(step, a, jnp.arange(5.0))

    with jax.default_matmul_precision("highest"):
        assert_as_on_the_cpu(snug.jit(iterate)(normal(40, 40)), iterate, normal(40, 40))


def live_objects():
    gc.collect()
    for device in GPUS:
        jax.device_put(np.zeros(1), device).block_until_ready()
    return ctypes.CDLL("libcuda.so.1").cuEmulatorLiveObjects()


@pytest.mark.parametrize("how", ["collected", "cleared"])
def test_kernels_and_constants_are_freed(how):
    x = jax.device_put(normal(100, 8))
    snug.jit(attend)(x)
    snug.clear_cache()
    before = live_objects()
    f = snug.jit(lambda x: attend(x) * normal(100))
    f(x).block_until_ready()
    # A stream, an event, a module, the constants and a graph in two forms.
    assert live_objects() >= before + 6
    if how == "collected":
        del f
    else:
        snug.clear_cache()
    assert live_objects() <= before + 2 and snug.cache_info().bytes == 0


def test_what_the_gpu_holds_counts_in_the_cache():
    def bytes_for(length):
        snug.clear_cache()
        f = snug.jit(lambda x: lax.fori_loop(0, length, lambda i, x: x + i - x.min(), x))
        f(normal(701))
        return snug.cache_info().bytes

    assert bytes_for(1100) - bytes_for(100) >= 1000 * 8192


FITS_WHAT_IS_FREE = """
def arena_of(call):
    call().block_until_ready()
    return jax.devices()[0].memory_stats()["largest_alloc_size"] >> 20
f = snug.jit(lambda x, y: jnp.sort(x[:, None] * y, axis=1)[:, 70])
x, y = np.ones(4096, np.float32), np.arange(512, dtype=np.float32)
print(arena_of(lambda: f(x, y)), np.asarray(f(x, y)).mean())
try:
    snug.jit(lambda x: jnp.sort(jnp.sort(x[:, None] * x, axis=1), axis=0).sum(axis=1))(x)
except snug.DoesNotFit as error:
    print(error)
"""


def test_with_no_budget_it_fits_what_is_free():
    first, second = run(FITS_WHAT_IS_FREE, SNUG_EMULATOR_MEMORY=str(8 * MIB)).split("\n")[:2]
    arena, mean = first.split()
    assert 1 <= int(arena) < 6 and mean == "70.0"
    assert re.search("needs 64 MiB in total, but only [68] MiB can be had here", second)


def test_it_needs_no_cpu_back_end():
    script = "print(np.asarray(snug.jit(lambda x: jnp.linalg.eigvalsh(x + jnp.eye(2)))(1.0)))"
    assert run(script, JAX_PLATFORMS="cuda") == "[1. 3.]\n"


@pytest.mark.parametrize(("sm", "target"), [(75, "sm_75"), (130, "sm_121"), (70, "cpu")])
def test_each_gpu_gets_code_that_it_runs(sm, target):
    script = """
from snug import _executable
build = _executable.Library
_executable.Library = lambda *given: print((library := build(*given)).description["target"]) or library
print(np.asarray(snug.jit(jnp.exp)(jax.device_put(np.zeros(3, np.float32)))))"""
    assert run(script, SNUG_EMULATOR_SM=str(sm)) == f"{target}\n[1. 1. 1.]\n"


def test_xlas_own_cache_on_disk_keeps_the_call(tmp_path):
    script = "print(np.asarray(jax.jit(snug.jit(lambda x: x.cumsum()))(np.ones(3, np.float32))))"
    settings = {"JAX_COMPILATION_CACHE_DIR": str(tmp_path), "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}
    assert [run(script, **settings) for _ in range(2)] == ["[1. 2. 3.]\n"] * 2
    assert list(tmp_path.iterdir())
