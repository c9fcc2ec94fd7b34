"""`scripts/gpu-check` runs `snug.jit` with the compiler that its bundle holds."""

import os
import subprocess
import sys

from conftest import ROOT


def test_the_bundle_checks_snug_jit(snug, tmp_path):
    # The others are sized for a real GPU.
    names = ["jit.tf32", "jit.composed", "jit.donated", "jit.conditions", "jit.factorizations"]
    pack = ROOT / "scripts/gpu-check", "pack", tmp_path / "bundle", "--snug", snug.path, "--target", "sm_89"
    subprocess.run([sys.executable, *pack, "--only", *names], check=True)
    search_path = [folder for folder in os.environ["PYTHONPATH"].split(":") if not folder.endswith("/python")]
    environment = os.environ | {"SNUG": "/nowhere", "PYTHONPATH": ":".join(search_path)}
    printed = subprocess.check_output(
        [sys.executable, tmp_path / "bundle/gpu-check", "run"], env=environment, text=True
    )
    assert "5 passed, 0 failed" in printed
