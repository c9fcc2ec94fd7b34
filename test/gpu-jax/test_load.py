"""`snug.load` of a GPU's library, with JAX as the other side of DLPack."""

import ctypes
import gc

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gpu_check.kernels import hlo
from gpu_check.through_jax import call_through_xla

import snug as package

GPUS = jax.devices("cuda")
X = np.arange(600, dtype=np.float32).reshape(20, 30)


@pytest.fixture
def load(snug, tmp_path):
    def compile_and_load(parameters="f32[20,30] f32[]", body=None):
        body = body or "b = f32[20,30] broadcast(arg1), dimensions={}; r = f32[20,30] multiply(arg0, b)"
        snug("compile", "-", "--target", "sm_89", "-o", tmp_path / "m.so", input=hlo(parameters, body))
        return package.load(tmp_path / "m.so")

    return compile_and_load


class Foreign:
    """An array that only speaks DLPack. `edit` may change what its capsule says."""

    def __init__(self, array, edit=lambda tensor: None):
        self.array, self.edit, self.__dlpack_device__ = array, edit, array.__dlpack_device__

    def __dlpack__(self, **options):
        capsule = self.array.__dlpack__(**options)
        self.edit(package._dlpack._tensor_in(capsule))
        return capsule


@pytest.mark.parametrize("device", GPUS, ids=str)
def test_results_are_of_the_arguments_kind_and_device(load, device):
    result = load()(jax.device_put(X, device), 2.0)
    assert isinstance(result, jax.Array) and result.devices() == {device}
    np.testing.assert_array_equal(result, 2 * X)


def test_numpy_arguments_give_numpy_results(load):
    result = load()(X, 3.0)
    assert isinstance(result, np.ndarray)
    np.testing.assert_array_equal(result, 3 * X)


def test_a_result_can_be_passed_on_and_is_freed_with_its_last_user(load):
    live = ctypes.CDLL("libcuda.so.1").cuEmulatorLiveObjects
    library = load()
    result = library(library(Foreign(jax.device_put(X)), 2.0), 2.0)
    shared = jax.dlpack.from_dlpack(result)
    del result
    gc.collect()
    np.testing.assert_array_equal(shared, 4 * X)
    before, address = live(), shared.unsafe_buffer_pointer()
    del shared, library
    gc.collect()
    assert live() < before
    buffer_id = ctypes.c_uint64()
    assert ctypes.CDLL("libcuda.so.1").cuPointerGetAttribute(ctypes.byref(buffer_id), 7, ctypes.c_uint64(address)) != 0


@pytest.mark.parametrize(("name", "dtype"), [("bf16", jnp.bfloat16), ("pred", bool), ("s8", "i1"), ("c64", "c8")])
def test_each_kind_of_element(load, name, dtype):
    x = (X % 3).astype(dtype)
    result = load(f"{name}[20,30]", f"r = {name}[30,20] transpose(arg0), dimensions={{1,0}}")(jax.device_put(x))
    assert result.dtype == x.dtype
    np.testing.assert_array_equal(result, x.T)


def test_a_misaligned_view_is_copied(load):
    def skip_one(tensor):
        tensor.byte_offset, tensor.shape[0] = 4, 99

    result = load("f32[99]", "r = f32[99] negate(arg0)")(Foreign(jax.device_put(X.ravel()[:100]), skip_one))
    np.testing.assert_array_equal(jax.dlpack.from_dlpack(result), -X.ravel()[1:100])


def test_xlas_handler_refuses_a_library_of_another_name(load, tmp_path):
    library = load()
    with pytest.raises(jax.errors.JaxRuntimeError, match="no module_run"):
        call_through_xla(library, (tmp_path / "m.so").read_bytes(), [X, np.float32(2)])


def test_wrong_arguments_are_explained(load):
    def transpose(tensor):
        tensor.strides[0], tensor.strides[1] = 1, 20

    library = load()
    with pytest.raises(package.BadInput, match=r"argument 0 is int32\[20, 30\], but the module takes float32"):
        library(jax.device_put(X.astype(np.int32)), 1.0)
    with pytest.raises(package.BadInput, match="argument 0 is not contiguous"):
        library(Foreign(jax.device_put(X), transpose), 1.0)
    with pytest.raises(package.BadInput, match=r"on GPUs \[0, 1\]"):
        library(jax.device_put(X, GPUS[0]), jax.device_put(np.float32(1), GPUS[1]))
