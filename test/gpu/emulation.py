"""Where the emulator is, and how tests run things on it."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from conftest import ROOT

EMULATOR = os.environ.get("SNUG_EMULATOR_DIR", str(ROOT / "build/test/emulator"))
CUDA = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))
LAUNCHER = ROOT / "lib/Codegen/Gpu/Launcher"


@pytest.fixture(autouse=True)
def emulated(monkeypatch, tmp_path):
    """For the processes that a test starts."""
    monkeypatch.setenv("LD_LIBRARY_PATH", EMULATOR)
    monkeypatch.chdir(tmp_path)


def compile_c(*words):
    compiler = shutil.which("cc") or shutil.which("clang-22") or "clang"
    subprocess.run([compiler, "-Werror", "-I", CUDA / "include", *map(str, words)], check=True)


def calls_in(trace):
    """The driver's calls in a file that SNUG_EMULATOR_TRACE named, each with its stream."""
    return [(name, int(stream)) for name, stream in map(str.split, Path(trace).read_text().splitlines())]
