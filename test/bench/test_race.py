"""The benchmark runs, and fails when snug does. Its times are not judged here."""

import json
import subprocess
import sys
from pathlib import Path

from sample_modules import ROOT


def test_a_race_gives_figures_and_reports_a_refusal(tmp_path: Path) -> None:
    flags = "--repeat=1", "--scaling", "--temp-limit=1KiB", f"--json={tmp_path}/figures.json"
    command = sys.executable, ROOT / "bench/run.py", "tiny_loop", "recurrent_grad", *flags
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1, done.stderr
    assert "but --temp-limit is 1 KiB" in done.stdout
    (result,) = json.loads((tmp_path / "figures.json").read_text())["workloads"].values()
    assert result["snug"]["seconds"] > 0 and result["xla"]["seconds"] > 0
    assert result["ratio"] == result["xla"]["seconds"] / result["snug"]["seconds"]
