"""GPU arrays from and for other libraries, by DLPack."""

import ctypes
import sys
from types import SimpleNamespace
from typing import Any

import numpy as np

from snug._cuda import Allocation
from snug._ports import Port

_CUDA, _CUDA_MANAGED = 2, 13
_LEGACY_STREAM = 1
# DLPack's codes, by the kind of a numpy type. bfloat16 has the kind of raw bytes.
_TYPE_CODES = {"i": 0, "u": 1, "f": 2, "V": 4, "c": 5, "b": 6}
_TYPE_NAMES = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex", 6: "bool"}


class _Tensor(ctypes.Structure):
    """`DLTensor`, with which an unversioned `DLManagedTensor` starts."""

    _fields_ = [
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    ]


_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _tensor_in(capsule: Any) -> _Tensor:
    return _Tensor.from_address(_capsule_pointer(capsule, b"dltensor"))


def gpu_of(value: Any) -> int | None:
    kind, ordinal = value.__dlpack_device__() if hasattr(value, "__dlpack_device__") else (None, 0)
    return int(ordinal) if kind in (_CUDA, _CUDA_MANAGED) else None


class Borrowed:
    """Another library's array, ready for work on the legacy default stream. It stays in place while this lives."""

    def __init__(self, value: Any) -> None:
        # A capsule that is not marked as used gives the array back when it is collected.
        self._capsule = value.__dlpack__(stream=_LEGACY_STREAM)
        self._tensor = tensor = _tensor_in(self._capsule)
        self.shape = tuple(tensor.shape[dim] for dim in range(tensor.ndim))
        self.address: int = (tensor.data or 0) + tensor.byte_offset

    def __str__(self) -> str:
        return f"{_TYPE_NAMES.get(self._tensor.code, 'an unknown type of ')}{self._tensor.bits}{list(self.shape)}"

    def has_type_and_shape_of(self, port: Port) -> bool:
        wanted = _TYPE_CODES[port.dtype.kind], 8 * port.dtype.itemsize, 1, port.shape
        return (self._tensor.code, self._tensor.bits, self._tensor.lanes, self.shape) == wanted

    def has_layout_of(self, port: Port) -> bool:
        row_major = Port(port.name, port.dtype, port.shape, port.nbytes, tuple(range(len(port.shape))))
        strides = self._tensor.strides or row_major.strides
        return not port.nbytes or all(
            strides[d] == port.strides[d] for d, extent in enumerate(port.shape) if extent > 1
        )


class GpuArray:
    """An output on a GPU, for any library's `from_dlpack`."""

    def __init__(self, port: Port, memory: Allocation) -> None:
        self.shape, self.dtype, self._port, self._memory = port.shape, port.dtype, port, memory

    def __dlpack_device__(self) -> tuple[int, int]:
        return _CUDA, self._memory.ordinal

    def __dlpack__(
        self, *, stream: Any = None, max_version: Any = None, dl_device: Any = None, copy: bool | None = None
    ) -> Any:
        """The array is complete, so no stream need wait for it."""
        if copy or (dl_device is not None and tuple(dl_device) != self.__dlpack_device__()):
            raise BufferError("snug's outputs can be shared, but not copied or moved")
        # numpy makes the capsule and its deleter, for an array at this address that it never reads.
        interface = {
            "version": 3,
            "data": (self._memory.address, False),
            "shape": self.shape,
            "strides": tuple(stride * self.dtype.itemsize for stride in self._port.strides),
            "typestr": "<u2" if self.dtype.kind == "V" else self.dtype.str,
        }
        capsule = np.asarray(SimpleNamespace(__array_interface__=interface, memory=self._memory)).__dlpack__()
        tensor = _tensor_in(capsule)
        tensor.device_type, tensor.device_id = self.__dlpack_device__()
        tensor.code = _TYPE_CODES[self.dtype.kind]
        return capsule

    def like(self, other: Any) -> Any:
        """As an array of `other`'s library, if that has a `from_dlpack`."""
        libraries = [sys.modules.get(base.__module__.partition(".")[0]) for base in type(other).__mro__]
        if hasattr(other, "__array_namespace__"):
            libraries.insert(0, other.__array_namespace__())
        convert = next(filter(None, (getattr(library, "from_dlpack", None) for library in libraries)), None)
        return convert(self) if convert else self
