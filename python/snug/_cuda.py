"""The little of the CUDA driver that the package calls itself."""

import contextlib
import ctypes
import functools
import os
import weakref
from collections.abc import Iterator

from snug._errors import DoesNotFit, Unsupported
from snug._installation import find_wheel_libraries

_OUT_OF_MEMORY = 2


@functools.cache
def _driver() -> ctypes.CDLL:
    try:
        return ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        raise Unsupported(f"no CUDA driver: {error}") from None


def call(function: str, *arguments: object) -> None:
    if status := _driver()[function](*arguments):
        text = ctypes.c_char_p()
        _driver().cuGetErrorString(status, ctypes.byref(text))
        kind = DoesNotFit if status == _OUT_OF_MEMORY else Unsupported
        raise kind(f"the CUDA driver failed in {function}: {(text.value or b'unknown error').decode()}")


def copy(direction: str, to: int, source: int, nbytes: int, stream: int | None) -> None:
    """Waits for the stream's work, and for the copy. `direction` is "HtoD", "DtoH" or "DtoD"."""
    if nbytes:
        words = ctypes.c_uint64(to), ctypes.c_uint64(source), ctypes.c_size_t(nbytes), ctypes.c_void_p(stream)
        call(f"cuMemcpy{direction}Async_v2", *words)
    wait_for(stream)


def wait_for(stream: int | None) -> None:
    call("cuStreamSynchronize", ctypes.c_void_p(stream))


@functools.cache
def _primary_context(ordinal: int) -> ctypes.c_void_p:
    """The one that JAX, PyTorch and CuPy share."""
    device, context = ctypes.c_int(), ctypes.c_void_p()
    call("cuInit", 0)
    call("cuDeviceGet", ctypes.byref(device), ordinal)
    call("cuDevicePrimaryCtxRetain", ctypes.byref(context), device)
    return context


@contextlib.contextmanager
def on_device(ordinal: int) -> Iterator[None]:
    call("cuCtxPushCurrent_v2", _primary_context(ordinal))
    try:
        yield
    finally:
        call("cuCtxPopCurrent_v2", ctypes.byref(ctypes.c_void_p()))


def free_bytes(ordinal: int) -> int:
    free, total = ctypes.c_size_t(), ctypes.c_size_t()
    with on_device(ordinal):
        call("cuMemGetInfo_v2", ctypes.byref(free), ctypes.byref(total))
    return free.value


def _free(ordinal: int, address: ctypes.c_uint64) -> None:
    with on_device(ordinal):
        # Another library may still be reading it, on a stream of its own.
        _driver().cuCtxSynchronize()
        _driver().cuMemFree_v2(address)


class Allocation:
    """Memory on the current device, whose number is `ordinal`. It is freed when this is collected."""

    def __init__(self, ordinal: int, nbytes: int) -> None:
        address = ctypes.c_uint64()
        try:
            call("cuMemAlloc_v2", ctypes.byref(address), ctypes.c_size_t(max(nbytes, 1)))
        except DoesNotFit:
            raise DoesNotFit(
                f"the call needs {nbytes} more bytes on GPU {ordinal}, which has {free_bytes(ordinal)} free: compile "
                "with a smaller budget, or empty your array library's cache, as with torch.cuda.empty_cache()"
            ) from None
        self.ordinal, self.address = ordinal, address.value
        self.free = weakref.finalize(self, _free, ordinal, address)
        self.free.atexit = False


@functools.cache
def provide_library(wheel: str, *names: str) -> None:
    """Compiled code takes a library that is loaded already, and otherwise looks only on the loader's path."""
    in_wheels = [path for name in names for path in find_wheel_libraries(wheel, name)]
    for name in *names, *in_wheels:
        with contextlib.suppress(OSError):
            ctypes.CDLL(str(name), os.RTLD_NOLOAD if isinstance(name, str) else 0)
            return
