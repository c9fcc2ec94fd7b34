"""The thread pool beside the rest of a process: affinity, quotas, idleness, rounding and fork."""

import os
import subprocess
from pathlib import Path

import pytest
from sample_modules import ROOT


@pytest.fixture(scope="module")
def probe(tmp_path_factory: pytest.TempPathFactory) -> Path:
    runtime, program = ROOT / "lib/Codegen/CpuRuntime", tmp_path_factory.mktemp("pool") / "probe"
    sources = Path(__file__).with_name("pool_probe.c"), runtime / "Pool.c", runtime / "Machine.c"
    sources += (ROOT / "lib/Support/ControlGroup.c",)
    flags = "-fno-builtin", f"-I{ROOT}/include", f"-I{runtime}", "-pthread", "-lm"
    subprocess.run(["clang-22", *sources, *flags, "-o", program], check=True)
    return program


def measure(probe: Path, situation: str, **options) -> int:
    return int(subprocess.check_output([probe, situation], **options))


def test_the_pool_stays_within_the_affinity_mask(probe: Path) -> None:
    assert measure(probe, "threads", preexec_fn=lambda: os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])) == 1


@pytest.mark.parametrize(
    ("membership", "files", "processors"),
    [
        ("0::/pod/job", {"pod/job/cpu.max": "250000 100000"}, 3),
        ("0::/pod/job", {"pod/job/cpu.max": "max 100000", "pod/cpu.max": "200000 100000"}, 2),
        ("0::/", {"cpu.max": "50000 100000"}, 1),
        ("0::/pod", {"pod/cpu.max": "max 100000"}, 0),
        ("3:cpuset:/\n2:cpu,cpuacct:/a", {"cpu/a/cpu.cfs_quota_us": "400000", "cpu/a/cpu.cfs_period_us": "100000"}, 4),
        ("2:cpu:/a", {"cpu/a/cpu.cfs_quota_us": "-1", "cpu/a/cpu.cfs_period_us": "100000"}, 0),
    ],
)
def test_the_tightest_quota_counts(probe: Path, tmp_path: Path, membership: str, files: dict, processors: int) -> None:
    (tmp_path / "membership").write_text(membership + "\n")
    for name, text in files.items():
        path = tmp_path / "groups" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text + "\n")
    assert measure(probe, "quota", cwd=tmp_path) == processors


def test_idle_workers_use_no_processor_time(probe: Path) -> None:
    assert measure(probe, "idle") < 10


def test_workers_round_as_the_caller_does(probe: Path) -> None:
    assert measure(probe, "rounding") == 2


def test_parent_and_child_both_have_workers_after_a_fork(probe: Path) -> None:
    assert measure(probe, "fork") == 0
