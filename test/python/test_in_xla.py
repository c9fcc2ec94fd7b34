"""What snug cannot compile stays with XLA, inside the budget."""

import ctypes
import subprocess

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.extend import core
from jax.interpreters import mlir
from jax_helpers import assert_close, density, normal

import snug

KERNEL = """
#include <xla/ffi/api/ffi.h>
namespace ffi = xla::ffi;
static ffi::Error scale(float factor, ffi::Buffer<ffi::F32> x, ffi::ResultBuffer<ffi::F32> y) {
  if (x.typed_data()[0] > 1e6)
    return ffi::Error::InvalidArgument("too large to scale");
  for (size_t i = 0; i < x.element_count(); ++i)
    y->typed_data()[i] = factor * x.typed_data()[i];
  return ffi::Error::Success();
}
XLA_FFI_DEFINE_HANDLER_SYMBOL(
    Scale, scale, ffi::Ffi::Bind().Attr<float>("factor").Arg<ffi::Buffer<ffi::F32>>().Ret<ffi::Buffer<ffi::F32>>());
"""


@pytest.fixture(scope="module", autouse=True)
def kernel(tmp_path_factory):
    path = tmp_path_factory.mktemp("kernel") / "scale.so"
    command = "c++", "-std=c++17", "-w", "-shared", "-fPIC", "-I", jax.ffi.include_dir(), "-xc++", "-", "-o", path
    subprocess.run(command, input=KERNEL, text=True, check=True)
    jax.ffi.register_ffi_target("scale", jax.ffi.pycapsule(ctypes.CDLL(path).Scale))


def scale(x, factor=2):
    call = jax.ffi.ffi_call("scale", jax.ShapeDtypeStruct(x.shape, x.dtype), vmap_method="broadcast_all")
    return call(x, factor=np.float32(factor))


def around_a_kernel(x):
    return density(scale(density(x)) / 1000)


@pytest.mark.parametrize("wrap", [lambda f: f, jax.jit, snug.jit], ids=["eager", "in jit", "in snug"])
def test_the_parts_around_a_kernel_are_tiled(wrap):
    x = normal(2048)
    assert_close(wrap(snug.jit(around_a_kernel, temp_limit="64KiB"))(x), around_a_kernel(x))


def test_kernels_in_loops_branches_calls_and_batches():
    def function(x):
        step = lambda i, x: lax.cond(i % 2, lambda: scale(x, 3), lambda: jax.jit(scale)(x) + 1)  # noqa: E731
        return snug.jit(lambda x: lax.fori_loop(0, 4, step, x))(x), jax.checkpoint(scale)(x)

    assert_close(jax.vmap(snug.jit(function))(normal(3, 5)), jax.vmap(function)(normal(3, 5)))


def test_a_kernel_with_its_own_derivative_and_a_choice_of_platform():
    @jax.custom_vjp
    def double(x):
        return lax.platform_dependent(x, cpu=scale, default=lambda x: 2 * x)

    double.defvjp(lambda x: (double(x), None), lambda _, cotangent: (scale(cotangent),))
    gradient = jax.grad(lambda x: jnp.sin(double(x)).sum())
    assert_close(snug.jit(gradient)(normal(9)), 2 * jnp.cos(2 * normal(9)))


def test_a_kernels_error_reaches_the_caller():
    with pytest.raises(Exception, match="too large to scale"):
        snug.jit(scale)(jnp.full(3, 1e7)).block_until_ready()


def test_an_operation_that_snug_lacks():
    drawn = snug.jit(lambda low: lax.rng_uniform(low, low + 1, (1000,)) * 2)(jnp.float32(3))
    assert 6 <= drawn.min() < 6.1 and 7.9 < drawn.max() <= 8


def test_what_xla_cannot_run_either_raises_jaxs_error():
    nowhere_p = core.Primitive("nowhere")
    nowhere_p.def_abstract_eval(lambda x: x)
    with pytest.raises(NotImplementedError, match="nowhere"):
        snug.jit(nowhere_p.bind)(1.0)


def test_the_report_and_the_budget_count_what_xla_allocates():
    # One primitive, in which XLA holds a matrix for the kernel.
    wasteful_p = core.Primitive("wasteful")
    wasteful_p.def_abstract_eval(lambda x: x)
    mlir.register_lowering(wasteful_p, mlir.lower_fun(lambda x: scale(x[:, None] - x).max(axis=1), False))

    def function(x):
        return density(wasteful_p.bind(density(x) / 100))

    x, matrix = normal(512), 4 * 512 * 512
    report = snug.report(function, x)
    [call] = report.calls
    assert call["name"] == "XLA's wasteful" and call["source"]["file"] == __file__
    assert (call["argument_bytes"], call["result_bytes"]) == (x.nbytes, x.nbytes)
    assert 2 * matrix < call["working_bytes"] <= report.temp_bytes < 2.1 * matrix
    assert "XLA's wasteful" in repr(report) and report.xla_temp_bytes >= 2 * matrix
    with pytest.raises(snug.DoesNotFit, match="left for what XLA's wasteful allocates"):
        snug.jit(function, temp_limit=2 * matrix)(x)

    fitted = snug.jit(function, temp_limit=report.temp_bytes)
    assert_close(fitted(x), jax.jit(function)(x))
    # The arena does not hold those bytes too.
    assert jax.jit(fitted).lower(x).compile().memory_analysis().temp_size_in_bytes < matrix
