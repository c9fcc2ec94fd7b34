"""A compiled library's arguments and outputs, as numpy arrays."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from snug._errors import BadInput

Array = np.ndarray[Any, Any]
ALIGNMENT = 64
_KINDS = {"s": "i", "u": "u", "f": "f", "c": "c"}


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

    @property
    def strides(self) -> tuple[int, ...]:
        """In elements."""
        order = self.major_to_minor
        return tuple(math.prod(self.shape[d] for d in order[order.index(dim) + 1 :]) for dim in range(len(order)))

    def refuse(self, position: int, given: str) -> BadInput:
        return BadInput(f"argument {position} is {given}, but the module takes {self.dtype}{list(self.shape)}")

    def accept(self, position: int, value: Any) -> Array:
        """The value as the library reads it. It is copied only if it does not lie so in memory already."""
        is_python_number = type(value) in (bool, int, float, complex)
        takes_number = is_python_number and np.result_type(value, self.dtype) == self.dtype
        array = np.asarray(value, self.dtype if takes_number else None)
        is_raw_bf16 = self.dtype.kind == "V" and array.dtype.name == "void16"
        if array.shape != self.shape or (array.dtype != self.dtype and not is_raw_bf16):
            raise self.refuse(position, f"{array.dtype}{list(array.shape)}")
        array = array.transpose(self.major_to_minor)
        return array if array.flags.c_contiguous and array.flags.aligned else array.copy()
