"""What the package needs of C in its own process: files in memory, Ctrl-C, and the memory that is free."""

import atexit
import ctypes
import functools
import os
import signal
from typing import IO, Any, NamedTuple

from snug._installation import find_library

_MFD_CLOEXEC = 1
# Some builds of Python, conda-forge's among them, have no `os.memfd_create`.
libc = ctypes.CDLL(None, use_errno=True)
libc.dlclose.argtypes = [ctypes.c_void_p]


class Room(NamedTuple):
    """The bytes that a device can give now, and at best."""

    free: int
    most: int


class _Room(ctypes.Structure):
    _fields_ = [("free", ctypes.c_int64), ("most", ctypes.c_int64)]


def memory_file(contents: bytes = b"") -> IO[bytes]:
    if (descriptor := libc.memfd_create(b"snug-module", _MFD_CLOEXEC)) < 0:
        raise OSError(ctypes.get_errno(), f"cannot make a file in memory: {os.strerror(ctypes.get_errno())}")
    file = open(descriptor, "w+b")
    file.write(contents)
    file.seek(0)
    return file


@ctypes.CFUNCTYPE(ctypes.c_int)  # type: ignore[untyped-decorator]
def _raises_interrupt() -> int:
    return signal.getsignal(signal.SIGINT) is signal.default_int_handler


@functools.cache
def library() -> ctypes.CDLL:
    host = ctypes.CDLL(str(find_library("libsnug_host.so")))
    host.snug_host_room.restype = _Room
    host.snug_run_interruptibly.argtypes = [ctypes.c_void_p] * 4 + [ctypes.c_int] * 2
    host.snug_watch_interrupts(_raises_interrupt)
    # A call on another thread that has seen one Ctrl-C must not keep the process from ending.
    atexit.register(host.snug_interrupt_calls)
    atexit.register(host.snug_watch_interrupts, None)
    return host


def run_interruptibly(run_until: Any, *arguments: Any) -> int:
    return int(library().snug_run_interruptibly(run_until, *arguments, True))


def room() -> Room:
    found = library().snug_host_room()
    return Room(found.free, found.most)
