"""Finds snug's command and libraries, and what NVIDIA's wheels hold."""

import functools
import os
import shutil
import sys
from pathlib import Path

from snug._errors import SnugError

_PACKAGE = Path(__file__).resolve().parent


@functools.cache
def _find(path: str, command: str | None) -> Path:
    """A file under the prefix of `command`, of this package's checkout or installation, or of the snug on the PATH."""

    def prefix_of(name: str) -> list[Path]:
        return [Path(found).resolve().parent.parent] if (found := shutil.which(name)) else []

    for prefix in (
        *prefix_of(command or ""),
        _PACKAGE.parent.parent / "build",
        *_PACKAGE.parents[:4],
        *prefix_of("snug"),
    ):
        if (prefix / path).is_file():
            return prefix / path
    raise SnugError(f"cannot find snug's {path}: put the snug command on the PATH, or set SNUG to its path")


def find_command() -> str:
    return os.environ.get("SNUG") or str(_find("bin/snug", None))


def find_library(name: str) -> Path:
    return _find(f"lib/snug/{name}", os.environ.get("SNUG"))


def _in_nvidia_wheels(*patterns: str) -> list[Path]:
    """CUDA 13's wheels share the folder `cu13`; CUDA 12's have one each."""
    return [path for pattern in patterns for folder in sys.path for path in Path(folder, "nvidia").glob(pattern)]


def find_wheel_toolkit() -> Path | None:
    """The folder with `libdevice` and `ptxas`."""
    found = _in_nvidia_wheels("cu13/nvvm/libdevice/libdevice.10.bc", "cuda_nvcc/nvvm/libdevice/libdevice.10.bc")
    return found[0].parents[2] if found else None


def find_wheel_libraries(wheel: str, name: str) -> list[Path]:
    return _in_nvidia_wheels(f"cu13/lib/{name}", f"{wheel}/lib/{name}")
