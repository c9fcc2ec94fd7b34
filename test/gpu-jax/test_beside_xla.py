"""On a GPU: what stays with XLA, and the small types."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import pallas
from jax.experimental.pallas import triton
from jax.extend import core
from jax.interpreters import mlir
from test_on_cuda import GPUS, assert_as_on_the_cpu, attend, normal

import snug

# As cuDNN's attention, it has a rule for CUDA alone.
doubled_p = core.Primitive("doubled")
doubled_p.def_abstract_eval(lambda x: x)
mlir.register_lowering(doubled_p, mlir.lower_fun(lambda x: x + x, False), platform="cuda")


def around(kernel):
    return lambda x: lax.fori_loop(0, 2, lambda _, x: kernel(x + attend(x)[:, None].astype(x.dtype) / 100), x)


@pytest.mark.parametrize("wrap", [lambda f: f, jax.jit], ids=["eager", "in jit"])
def test_a_primitive_for_cuda_alone(wrap):
    x = jax.device_put(normal(128, 8) / 4, GPUS[1])
    result = wrap(snug.jit(around(doubled_p.bind), temp_limit="48KiB"))(x)
    assert result.devices() == {GPUS[1]}
    assert_as_on_the_cpu(result, around(lambda x: 2 * x), x)


def test_a_pallas_kernel():
    def kernel(x, y):
        y[...] = 2 * x[...]

    shape = jax.ShapeDtypeStruct((128, 8), np.float32)
    function = around(pallas.pallas_call(kernel, shape, compiler_params=triton.CompilerParams()))
    assert_as_on_the_cpu(snug.jit(function)(normal(128, 8) / 4), around(lambda x: 2 * x), normal(128, 8) / 4)
    [call] = snug.report(function, shape, target="sm_89").calls
    assert call["name"].startswith("XLA's pallas_call") and call["working_bytes"] >= 4096


def test_the_index_of_a_loop_reaches_a_callback():
    seen = []

    def step(number, x):
        jax.debug.callback(lambda number: seen.append(int(number)), number)
        return x + 1

    with jax.enable_x64():
        snug.jit(lambda x: lax.fori_loop(0, 3, step, x))(normal(5000)).block_until_ready()
    jax.effects_barrier()
    assert seen == [0, 1, 2]


@pytest.mark.parametrize("dtype", [jnp.int4, jnp.uint2, jnp.float4_e2m1fn, jnp.float8_e4m3fn, jnp.float8_e5m2])
def test_a_product_reads_small_weights(dtype):
    def function(x, weights):
        y = jnp.matmul(x, weights.astype(np.float32), precision="highest")
        return y, x.astype(dtype).astype(np.float32)

    x, weights = normal(40, 64), np.abs(normal(64, 48)).astype(dtype)
    assert_as_on_the_cpu(snug.jit(function)(x, weights), function, x, weights)
