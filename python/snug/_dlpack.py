"""GPU arrays from and for other libraries, by DLPack."""

import ctypes
import dataclasses
import sys
from types import SimpleNamespace
from typing import Any

import numpy as np

from snug._ports import Port

_CUDA, _CUDA_MANAGED = 2, 13
_LEGACY_STREAM = 1
# By DLPack's code for each.
_TYPE_NAMES = (
    *("int", "uint", "float", "a handle", "bfloat", "complex", "bool", "f8e3m4", "f8e4m3", "f8e4m3b11fnuz", "f8e4m3fn"),
    *("f8e4m3fnuz", "f8e5m2", "f8e5m2fnuz", "f8e8m0fnu", "f6e2m3fn", "f6e3m2fn", "f4e2m1fn"),
)
_KINDS = {"s": "int", "u": "uint", "f": "float", "b": "bfloat", "c": "complex", "p": "bool"}


def _code_of(port: Port) -> int:
    return _TYPE_NAMES.index(port.type if port.type in _TYPE_NAMES else _KINDS[port.type[0]])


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


def address_of(value: Any) -> int:
    """Of an array that is ready, and that someone else keeps in place."""
    capsule = value.__dlpack__()
    tensor = _tensor_in(capsule)
    return int((tensor.data or 0) + tensor.byte_offset)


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
        name = dict(enumerate(_TYPE_NAMES)).get(self._tensor.code, "an unknown type of ")
        return f"{name}{'' if name[1].isdigit() else self._tensor.bits}{list(self.shape)}"

    def has_type_and_shape_of(self, port: Port) -> bool:
        wanted = _code_of(port), port.bits, 1, port.shape
        return (self._tensor.code, self._tensor.bits, self._tensor.lanes, self.shape) == wanted

    def has_layout_of(self, port: Port) -> bool:
        row_major = dataclasses.replace(port, major_to_minor=tuple(range(len(port.shape))))
        strides = self._tensor.strides or row_major.strides
        return not port.nbytes or all(
            strides[d] == port.strides[d] for d, extent in enumerate(port.shape) if extent > 1
        )


class GpuArray:
    """An array on a GPU, for any library's `from_dlpack`. `owner` lives as long as anything shares it."""

    def __init__(self, port: Port, ordinal: int, address: int, owner: object = None) -> None:
        self.shape, self.dtype = port.shape, port.dtype
        self._port, self._ordinal, self._address, self._owner = port, ordinal, address, owner

    def __dlpack_device__(self) -> tuple[int, int]:
        return _CUDA, self._ordinal

    def __dlpack__(
        self, *, stream: Any = None, max_version: Any = None, dl_device: Any = None, copy: bool | None = None
    ) -> Any:
        """The array is complete, so no stream need wait for it."""
        if copy or (dl_device is not None and tuple(dl_device) != self.__dlpack_device__()):
            raise BufferError("snug's outputs can be shared, but not copied or moved")
        # numpy makes the capsule and its deleter, for an array at this address that it never reads.
        interface = {
            "version": 3,
            "data": (self._address, False),
            "shape": self.shape,
            "strides": tuple(stride * self.dtype.itemsize for stride in self._port.strides),
            "typestr": f"<u{self.dtype.itemsize}" if self.dtype.itemsize <= 2 else self.dtype.str,
        }
        capsule = np.asarray(SimpleNamespace(__array_interface__=interface, owner=self._owner)).__dlpack__()
        tensor = _tensor_in(capsule)
        tensor.device_type, tensor.device_id = self.__dlpack_device__()
        tensor.code, tensor.bits = _code_of(self._port), self._port.bits
        return capsule

    def like(self, other: Any) -> Any:
        """As an array of `other`'s library, if that has a `from_dlpack`."""
        libraries = [sys.modules.get(base.__module__.partition(".")[0]) for base in type(other).__mro__]
        if hasattr(other, "__array_namespace__"):
            libraries.insert(0, other.__array_namespace__())
        convert = next(filter(None, (getattr(library, "from_dlpack", None) for library in libraries)), None)
        return convert(self) if convert else self
