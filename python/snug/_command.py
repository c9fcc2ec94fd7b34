"""Finds and runs the `snug` command. The compiler has its own process, so its memory goes when it is done."""

import dataclasses
import functools
import math
import os
import shutil
import subprocess
from pathlib import Path

from snug._errors import BadInput, DoesNotFit, SnugError, Unsupported
from snug._wording import Wording

Size = int | str
_PACKAGE = Path(__file__).resolve().parent
_ERROR_BY_EXIT_CODE = {2: BadInput, 3: DoesNotFit, 4: Unsupported}


@dataclasses.dataclass(frozen=True)
class Options:
    """The keyword options of `jit`, `report` and the rest. Each is the command's flag of the same name."""

    memory_limit: Size | None = None
    temp_limit: Size | None = None
    max_buffer: Size | None = None
    max_slowdown: float | None = None
    threads: int | None = None
    strict_math: bool = False

    def flags(self) -> list[str]:
        values = dataclasses.asdict(self)
        if self.threads is None:
            values["threads"] = "auto"
        flags = ["--strict-math"] if values.pop("strict_math") else []
        for name, value in values.items():
            is_bytes = isinstance(value, float) and math.isfinite(value) and name != "max_slowdown"
            if value is not None:
                flags += ["--" + name.replace("_", "-"), str(int(value) if is_bytes else value)]
        return flags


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


def find_xla_bridge() -> Path:
    return _find("lib/snug/libsnug_xla.so", os.environ.get("SNUG"))


def run(command: str, text: str, *flags: str, wording: Wording | None = None) -> bytes:
    """Gives `text` to `snug COMMAND` and returns what it prints."""
    words = [find_command(), command, "-", "--error-format", "json", *flags]
    done = subprocess.run(words, input=text.encode(), capture_output=True)
    if done.returncode != 0:
        message = (wording or Wording()).diagnostic(done.stderr.decode(errors="replace"))
        raise _ERROR_BY_EXIT_CODE.get(done.returncode, SnugError)(message or f"snug ended with {done.returncode}")
    return done.stdout
