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
    sources += runtime / "PoolSharing.c", ROOT / "lib/Support/ControlGroup.c"
    flags = "-fno-builtin", f"-I{ROOT}/include", f"-I{runtime}", "-pthread", "-lm"
    subprocess.run(["clang-22", *sources, *flags, "-o", program], check=True)
    return program


def measure(probe: Path, situation: str, **options) -> int:
    return int(subprocess.check_output([probe, situation], **options))


def control_groups(folder: Path, membership: str, files: dict) -> Path:
    (folder / "membership").write_text(membership + "\n")
    for name, text in files.items():
        path = folder / "groups" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text + "\n")
    return folder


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
        ("2:cpuacct,cpu:/", {"cpuacct,cpu/cpu.cfs_quota_us": "20", "cpuacct,cpu/cpu.cfs_period_us": "10"}, 2),
        pytest.param(f"9:pids:/{'x' * 3000}\n0::/pod", {"pod/cpu.max": "300000 100000"}, 3, id="long file"),
    ],
)
def test_the_tightest_quota_counts(probe: Path, tmp_path: Path, membership: str, files: dict, processors: int) -> None:
    assert measure(probe, "quota", cwd=control_groups(tmp_path, membership, files)) == processors


@pytest.mark.parametrize(
    ("membership", "files", "allowance"),
    [
        ("0::/pod/job", {"pod/job/memory.max": "max", "pod/memory.max": "900", "pod/memory.swap.max": "0"}, 900),
        ("0::/", {"memory.max": "900", "memory.stat": "file 700\nanon 100\nanon_thp 9"}, 850),
        ("4:memory:/a", {"memory/a/memory.limit_in_bytes": "900", "memory/a/memory.memsw.limit_in_bytes": "910"}, 910),
        ("4:memory:/", {"memory/memory.limit_in_bytes": "9223372036854771712"}, 2**63 - 1),
    ],
)
def test_memory_is_what_is_left_with_swap(
    probe: Path, tmp_path: Path, membership: str, files: dict, allowance: int
) -> None:
    assert measure(probe, "memory", cwd=control_groups(tmp_path, membership, files)) == allowance


def test_idle_workers_use_no_processor_time(probe: Path) -> None:
    assert measure(probe, "idle") < 10


def test_workers_round_as_the_caller_does(probe: Path) -> None:
    assert measure(probe, "rounding") == 2


def test_parent_and_child_both_have_workers_after_a_fork(probe: Path) -> None:
    assert measure(probe, "fork") == 0
