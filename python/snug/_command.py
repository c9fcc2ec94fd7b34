"""Runs the `snug` command. The compiler has its own process, so its memory goes when it is done."""

import dataclasses
import math
import os
import re
import subprocess
import sys

from snug._errors import BadInput, DoesNotFit, SnugError, Unsupported
from snug._host import memory_file
from snug._installation import find_command, find_wheel_toolkit
from snug._wording import Wording

Size = int | str
_PROGRESS = re.compile(rb"\r(?:snug: [^\r\n]*? \(\d+ s\) *| *\r)")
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

    @property
    def is_bounded(self) -> bool:
        return self.memory_limit not in (None, "auto") or self.temp_limit is not None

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


def target_flags(target: str) -> list[str]:
    """On a GPU, products follow their precision as they do in XLA, whose libraries heed NVIDIA's variable too."""
    allows_tf32 = target != "cpu" and os.environ.get("NVIDIA_TF32_OVERRIDE") != "0"
    return ["--target", target, *["--tf32"] * allows_tf32]


def _is_watched() -> bool:
    """Whether standard error is a terminal or a notebook's."""
    return type(sys.stderr).__module__.startswith("ipykernel.") or (sys.stderr is not None and sys.stderr.isatty())


def _relay_progress(child: "subprocess.Popen[bytes]") -> str:
    """Returns the rest of its standard error, once that ends."""
    rest = b""
    while child.stderr and (chunk := os.read(child.stderr.fileno(), 1 << 16)):
        rest += _PROGRESS.sub(b"", chunk)
        for line in _PROGRESS.findall(chunk):
            print(line.decode(), end="", file=sys.stderr, flush=True)
    return rest.decode(errors="replace")


def run(command: str, text: str, *flags: str, wording: Wording | None = None) -> bytes:
    """Gives `text` to `snug COMMAND` and returns what it prints."""
    words = [find_command(), command, "-", "--error-format", "json", *["--progress"] * _is_watched(), *flags]
    toolkit = find_wheel_toolkit()
    environment = os.environ | {"CUDA_HOME": str(toolkit)} if toolkit else None
    with (
        memory_file(text.encode()) as given,
        memory_file() as printed,
        subprocess.Popen(words, stdin=given, stdout=printed, stderr=subprocess.PIPE, env=environment) as child,
    ):
        try:
            errors = _relay_progress(child)
        except BaseException:
            child.terminate()
            raise
        if child.wait() != 0:
            message = (wording or Wording()).diagnostic(errors)
            raise _ERROR_BY_EXIT_CODE.get(child.returncode, SnugError)(message or f"snug ended with {child.returncode}")
        printed.seek(0)
        return printed.read()
