"""Libraries in one process share their workers, whichever is unloaded first."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from conftest import Snug
from sample_modules import PAIRWISE, write

import snug as package

POINTS = np.zeros(2048, np.float32)


@pytest.fixture
def path(snug: Snug, tmp_path: Path) -> Path:
    module = write(tmp_path / "m.hlo", PAIRWISE.read_text().replace("16384", "2048"))
    snug("compile", module, "--threads", 3, "-o", tmp_path / "m.so")
    return tmp_path / "m.so"


def threads() -> set[str]:
    return set(os.listdir("/proc/self/task"))


def call(library: package.Library) -> None:
    assert np.all(library(POINTS, threads=3) == len(POINTS))


def test_many_libraries_start_one_set_of_workers(path: Path) -> None:
    libraries = [package.load(path) for _ in range(20)]
    before = threads()
    for library in libraries:
        call(library)
    assert len(threads() - before) <= 2


def test_libraries_come_and_go_while_another_runs(path: Path) -> None:
    def stay() -> None:
        library = package.load(path)
        for _ in range(300):
            call(library)

    def come_and_go() -> None:
        for _ in range(150):
            call(package.load(path))

    with ThreadPoolExecutor(3) as callers:
        for done in [callers.submit(task) for task in (stay, come_and_go, come_and_go)]:
            done.result()
