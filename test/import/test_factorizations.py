"""The LAPACK and cuSOLVER calls that JAX emits."""

import importlib

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from against_xla import assert_close, normal, run_on_xla
from jax import lax
from jax.experimental import sparse


def factorize(a):
    """Only results that do not depend on a library's choice of signs."""
    square = a @ a.conj().mT + jnp.eye(3, dtype=a.dtype)
    results = [jnp.linalg.cholesky(square), jnp.linalg.cholesky(-square), jnp.linalg.solve(square, a)]
    results.append(lax.linalg.triangular_solve(square, a.mT, transpose_a=True, conjugate_a=True))
    values, vectors = lax.linalg.eigh(jnp.triu(square), lower=False, symmetrize_input=False)[::-1]
    results += [values, vectors * values[..., None, :] @ vectors.conj().mT]
    for x in (a, a.mT):
        u, s, vt = jnp.linalg.svd(x, full_matrices=False)
        results += [lax.linalg.lu(x), jnp.linalg.qr(x), s, u @ vt, jnp.linalg.svd(x, compute_uv=False)]
    u, _, vt = jnp.linalg.svd(a)
    return results, u @ vt[..., :3, :], vt @ vt.conj().mT


@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
def test_lapack(runner, dtype):
    a = normal(2, 3, 5, dtype=dtype)
    text, expected = runner.check_function(factorize, a)
    assert_close(run_on_xla(runner.exported(text), [a]), expected)


@pytest.mark.parametrize(
    ("file", "case"),
    [
        ("cuda_cholesky_solver_potrf", "c64"),
        ("cuda_lu_cusolver_getrf", "f32"),
        ("cuda_lu_pivots_to_permutation", None),
        ("cuda_qr_cusolver_geqrf", "f64"),
        ("cuda_tridiagonal_solve", "f32"),
        ("rocm_lu_rocsolver_getrf", "c128"),
    ],
)
def test_modules_that_jax_recorded_on_gpus(runner, file, case):
    data = vars(importlib.import_module(f"jax._src.internal_test_util.export_back_compat_test_data.{file}"))
    latest = data[max(name for name in data if name.startswith("data_"))]
    record = latest[case] if case else latest
    actual = runner.run(record["mlir_module_text"], record["inputs"])
    assert_close(actual, [np.asarray(x) for x in record["expected_outputs"]])


@pytest.mark.parametrize(
    ("target", "results", "product"),
    [
        ("gesvdj", "f64[3,3], f64[5,5]", lambda u, s, v: u * s @ v.T[:3]),
        ("gesvd", "f64[3,5], f64[3,3]", lambda vt, s, u: u * s @ vt),
    ],
)
def test_cusolver_orders_singular_vectors_its_own_way(runner, target, results, product):
    a = normal(3, 5, dtype=np.float64)
    text = f"""a = f64[3,5] parameter(0)
    r = (f64[3,5], f64[3], {results}, s32[]) custom-call(a), custom_call_target="cusolver_{target}_ffi",
      backend_config={{compute_uv = true}}"""
    _, s, first, second, status = runner.run(text, [a])
    assert_close([product(first, s, second), status], [a, np.int32(0)])


@pytest.mark.parametrize("rows", [1, 6])
def test_tridiagonal_solve(runner, rows):
    """A zero on the diagonal needs pivoting, and the singular system gives NaNs."""
    lower, diagonal, upper = (normal(3, rows, dtype=np.float64, seed=seed) for seed in range(3))
    diagonal[0, 0] = lower[1] = diagonal[1] = 0
    runner.check_function(lax.linalg.tridiagonal_solve, lower, diagonal, upper, normal(3, rows, 2, dtype=np.float64))


@pytest.mark.parametrize(("batch", "rows", "sides"), [(0, 4, 2), (3, 0, 2), (3, 4, 0)])
def test_an_empty_tridiagonal_solve(runner, batch, rows, sides):
    diagonal, b = normal(batch, rows), normal(batch, rows, sides)
    text = f"""d = f32[{batch},{rows}] parameter(0)
    b = f32[{batch},{rows},{sides}] parameter(1)
    x = f32[{batch},{rows},{sides}] custom-call(d, d, d, b), custom_call_target="cusparse_gtsv2_ffi\""""
    runner.check(text, [diagonal, b], [b])


def test_older_lapack_calls_take_their_options_as_operands(runner):
    x = normal(3, 3)
    a = x @ x.T + np.eye(3, dtype=np.float32)
    text = """a = f32[3,3] parameter(0)
    no = s32[] constant(0)
    one = s32[] constant(1)
    n = s32[] constant(3)
    alpha = f32[] constant(2)
    factored = (f32[3,3], s32[]) custom-call(no, one, n, a), custom_call_target="lapack_spotrf"
    u = f32[3,3] get-tuple-element(factored), index=0
    x = f32[3,3] custom-call(one, no, one, no, n, n, one, alpha, u, a), custom_call_target="blas_strsm"
    r = tuple(u, x)"""
    upper = np.linalg.cholesky(a).T
    runner.check(text, [a], [upper, 2 * upper])


def reduce_and_find_eigenvalues(a):
    square = a[..., :4, :4]
    results = [
        lax.linalg.eig(square, compute_left_eigenvectors=left, compute_right_eigenvectors=right)
        for left in (False, True)
        for right in (False, True)
    ]
    # Each Schur vector's phase is free, and builds of LAPACK choose differently.
    results += map(jnp.abs, [*lax.linalg.schur(square), *lax.linalg.schur(square, compute_schur_vectors=False)])
    results += [jnp.linalg.eigvals(square.at[0, 1, 2].set(np.inf))]
    for x in square, square[..., :1, :1]:
        results += [lax.linalg.hessenberg(x), *(lax.linalg.tridiagonal(x, lower=lower) for lower in (False, True))]
    results += [lax.linalg.qr(x, pivoting=True) for x in (a, a.mT)]
    reflectors, scales = a, a[..., 0, :3]
    for transpose in False, True:
        results.append(lax.linalg.ormqr(reflectors, scales, a[..., :2], transpose=transpose))
        results.append(lax.linalg.ormqr(reflectors, scales, a.mT, left=False, transpose=transpose))
    return results


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex64, np.complex128])
def test_eigenvalues_and_reductions(runner, dtype):
    a = normal(2, 6, 4, dtype=dtype)
    text, expected = runner.check_function(reduce_and_find_eigenvalues, a)
    assert_close(run_on_xla(runner.exported(text), [a]), expected)


@pytest.mark.parametrize("dtype", [np.float64, np.complex128])
def test_matrices_large_enough_for_blocked_algorithms(runner, dtype):
    def residuals(a):
        values, vectors = jnp.linalg.eig(a)
        form, basis = lax.linalg.schur(a)
        q, r, columns = lax.linalg.qr(a, pivoting=True)
        factors, scales = jnp.linalg.qr(a, mode="raw")
        others = lax.linalg.hessenberg(a), lax.linalg.tridiagonal(a), lax.linalg.ormqr(factors.mT, scales, a)
        return a @ vectors / values - vectors + 1, basis @ form @ basis.conj().T, q @ r - a[:, columns] + 1, others

    runner.check_function(residuals, normal(200, 200, dtype=dtype))


def test_a_gpu_has_no_general_eigenvalues(snug):
    text = jax.jit(jnp.linalg.eigvals).lower(normal(3, 3)).as_text()
    assert (
        "LAPACK's geev for a GPU" in snug("compile", "-", "--target", "sm_89", "--check", input=text, expect=4).stderr
    )
    assert snug.json("report", "-", "--target", "sm_89", input=text)["output_bytes"] == 24


@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
@pytest.mark.parametrize("rows", [1, 2, 9])
def test_a_perturbed_tridiagonal_solve(runner, dtype, rows):
    lower, diagonal, upper = (normal(3, rows, dtype=dtype, seed=seed) for seed in range(3))
    # One system is singular, and one is badly scaled.
    lower[0, -1] = diagonal[0, -1] = 0
    lower[1, ::2] *= 1e4
    diagonal[1, ::2] *= 1e4

    def solve(*arrays):
        x = lax.linalg.tridiagonal_solve(*arrays, perturb_singular=True)
        return x[0] / abs(x[0]).max(), x[1], x[2]

    runner.check_function(solve, lower, diagonal, upper, normal(3, rows, 2, dtype=dtype))


@pytest.mark.parametrize("dtype", [np.float32, np.complex128, np.int32])
def test_csr_products(runner, dtype):
    dense = (3 * normal(40, 30, dtype=np.complex128 if dtype == np.complex128 else np.float32)).astype(dtype)
    dense[np.abs(dense) < 3] = dense[[0, 7, 8, 39]] = 0
    matrix = sparse.BCSR.fromdense(dense, nse=np.count_nonzero(dense) + 5)

    def multiply(data, columns, starts, x):
        matrix = sparse.BCSR((data, columns, starts), shape=dense.shape)
        return matrix @ x, matrix @ x[:, 0]

    x = dense.T[:, 1:6].copy()
    text, expected = runner.check_function(multiply, matrix.data, matrix.indices, matrix.indptr, x)
    assert "cpu_csr_sparse_dense" in text
    assert_close(expected[:1], [dense @ x])
