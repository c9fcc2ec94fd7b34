"""Loads a compiled library and calls it on numpy arrays."""

import ctypes
import functools
import itertools
import json
import os
import struct
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from snug._errors import BadInput, Unsupported

Array = np.ndarray[Any, Any]
ALIGNMENT = 64
_FORMAT_VERSION = 1
_MFD_CLOEXEC = 1
_KINDS = {"s": "i", "u": "u", "f": "f", "c": "c"}
_serials = itertools.count(1)
# Some builds of Python, conda-forge's among them, have no `os.memfd_create`.
_libc = ctypes.CDLL(None, use_errno=True)
_dlclose = _libc.dlclose
_dlclose.argtypes = [ctypes.c_void_p]


def _dtype(name: str) -> np.dtype[Any]:
    if name == "bf16":
        try:
            import ml_dtypes
        except ImportError:
            return np.dtype("V2")
        bfloat16: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
        return bfloat16
    return np.dtype(bool if name == "pred" else f"{_KINDS[name[0]]}{int(name[1:]) // 8}")


def aligned_bytes(count: int) -> Array:
    block = np.empty(count + ALIGNMENT, np.uint8)
    start = -block.ctypes.data % ALIGNMENT
    return block[start : start + count]


@dataclass(frozen=True)
class Port:
    """One argument or output."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    nbytes: int
    major_to_minor: tuple[int, ...]

    @staticmethod
    def from_json(port: dict[str, Any]) -> "Port":
        order = tuple(reversed(port["layout"])) or tuple(range(len(port["dims"])))
        return Port(port["name"], _dtype(port["type"]), tuple(port["dims"]), port["bytes"], order)

    def allocate(self) -> Array:
        stored = aligned_bytes(self.nbytes).view(self.dtype).reshape([self.shape[d] for d in self.major_to_minor])
        return stored.transpose([self.major_to_minor.index(d) for d in range(len(self.shape))])

    def accept(self, position: int, value: Any) -> Array:
        """The value as the library reads it. It is copied only if it does not lie so in memory already."""
        is_python_number = type(value) in (bool, int, float, complex)
        takes_number = is_python_number and np.result_type(value, self.dtype) == self.dtype
        array = np.asarray(value, self.dtype if takes_number else None)
        is_raw_bf16 = self.dtype.kind == "V" and array.dtype.name == "void16"
        if array.shape != self.shape or (array.dtype != self.dtype and not is_raw_bf16):
            given, wanted = f"{array.dtype}{list(array.shape)}", f"{self.dtype}{list(self.shape)}"
            raise BadInput(f"argument {position} is {given}, but the module takes {wanted}")
        array = array.transpose(self.major_to_minor)
        return array if array.flags.c_contiguous and array.flags.aligned else array.copy()


def _open(code: bytes, shown_as: str) -> ctypes.CDLL:
    if len(code) < 64 or not code.startswith(b"\x7fELF"):
        raise BadInput(f"{shown_as} is not a shared library: make one with `snug compile`")
    # The section headers come last, and the loader would die touching whatever is missing before them.
    offset, header_bytes, headers = struct.unpack_from("<Q10xHH", code, 40)
    if offset + header_bytes * headers > len(code):
        raise BadInput(f"{shown_as} is truncated: compile the module again")
    if (descriptor := _libc.memfd_create(b"snug-module", _MFD_CLOEXEC)) < 0:
        raise OSError(ctypes.get_errno(), f"cannot load {shown_as}: {os.strerror(ctypes.get_errno())}")
    with open(descriptor, "wb") as file:
        file.write(code)
        file.flush()
        # The loader takes two libraries with one path to be the same, so each load spells its path differently.
        spelling = f"{next(_serials):b}".replace("1", "./").replace("0", "/")
        try:
            return ctypes.CDLL(f"/proc/self/fd/{spelling}{file.fileno()}")
        except OSError as error:
            raise BadInput(f"cannot load {shown_as}: {str(error).partition(': ')[2]}") from None


@functools.cache
def _provide_lapack() -> None:
    """Compiled code prefers the OpenBLAS of NumPy's wheel, which is loaded already, if its symbols are global."""
    for library in Path(np.__file__).parent.with_name("numpy.libs").glob("libscipy_openblas*"):
        ctypes.CDLL(str(library), ctypes.RTLD_GLOBAL)


class Library:
    """A compiled module. Call it with its arguments; it returns its one output, or else a tuple of them.

    Calls may run at once from several threads. The code is unloaded when this object is collected.
    """

    def __init__(self, code: bytes, shown_as: str) -> None:
        library = _open(code, shown_as)
        weakref.finalize(self, _dlclose, library._handle).atexit = False
        try:
            text = ctypes.string_at(ctypes.addressof(ctypes.c_char.in_dll(library, "snug_description")))
        except ValueError:
            raise BadInput(f"{shown_as} was not made by `snug compile`") from None
        self.description: dict[str, Any] = json.loads(text)
        if self.description["format_version"] != _FORMAT_VERSION:
            raise BadInput(f"{shown_as} was made by an incompatible version of snug: compile the module again")
        if self.description["target"] != "cpu":
            raise Unsupported(f"{shown_as} is for {self.description['target']}; from Python, snug runs on the CPU only")
        if self.description.get("calls_lapack"):
            _provide_lapack()
        self.arguments = [Port.from_json(port) for port in self.description["arguments"]]
        self.outputs = [Port.from_json(port) for port in self.description["outputs"]]
        self.temp_bytes: int = self.description["temp_bytes"]
        self.total_bytes: int = self.description["total_bytes"]
        self._run, self._error = (library[f"{self.description['name']}_{part}"] for part in ("run", "error"))
        self._run.argtypes = [ctypes.c_void_p] * 3 + [ctypes.c_int]
        self._error.restype = ctypes.c_char_p

    def __call__(self, *arguments: Any, threads: int = 0) -> Any:
        outputs = self.run(arguments, threads)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def run(self, arguments: Sequence[Any], threads: int = 0) -> list[Array]:
        """Returns new arrays and never writes to an argument. `threads` of 0 means all that are available."""
        if len(arguments) != len(self.arguments):
            raise BadInput(f"the module takes {len(self.arguments)} arguments, not {len(arguments)}")
        inputs = [port.accept(i, arguments[i]) for i, port in enumerate(self.arguments)]
        outputs = [port.allocate() for port in self.outputs]
        arena = aligned_bytes(self.temp_bytes)
        pointers = [(ctypes.c_void_p * len(arrays))(*(a.ctypes.data for a in arrays)) for arrays in (inputs, outputs)]
        if status := self._run(*pointers, arena.ctypes.data, threads):
            raise Unsupported(self._error(status).decode())
        return outputs


def load(path: str | os.PathLike[str]) -> Library:
    """Loads a library that `snug compile` made. A later load of the same path sees the file as it is then."""
    return Library(Path(path).read_bytes(), os.fspath(path))
