"""Runs compiled modules for processors that this machine need not have."""

import os
import subprocess
from pathlib import Path

import jax
import numpy as np
import pytest

HERE = Path(__file__).parent
ARM_ROOT = Path("/usr/aarch64-linux-gnu")
HOST_FLAGS = set(Path("/proc/cpuinfo").read_text().split())
# The flag that each x86 processor's code needs of this machine.
NEEDS = {"haswell": "avx2", "alderlake": "avx_vnni", "znver4": "avx512_bf16", "graniterapids": "avx512bw"}
MISSING_FEATURE = 2


class Processor:
    """Arm runs under qemu, and AMX in a model unless this machine has it. `emulated` is a model for qemu to be."""

    def __init__(self, name, folder, emulated=None):
        self.name, self.folder = name, folder
        runner, sources = folder / "runner", [HERE / "runner.c"]
        self.models_amx = name == "graniterapids" and not emulated
        if self.models_amx and "amx_tile" in HOST_FLAGS:
            self.name, self.models_amx = "native", False
        if name.startswith("neoverse"):
            sources += ["--target=aarch64-linux-gnu", "-fuse-ld=lld-22", "-nostdlib", "-isystem", ARM_ROOT / "include"]
            sources += [ARM_ROOT / "lib/Scrt1.o", ARM_ROOT / "lib/libc.so.6"]
            self.command = ["qemu-aarch64", "-L", ARM_ROOT, "-cpu", emulated or "max", runner]
        elif emulated:
            self.command = ["qemu-x86_64", "-cpu", emulated, runner]
        elif NEEDS[name] in HOST_FLAGS:
            sources += [HERE / "amx_model.c", "-O2", "-march=x86-64-v3"] if self.models_amx else []
            self.command = [runner]
        else:
            pytest.skip(f"this machine lacks {NEEDS[name]}")
        subprocess.run(["clang-22", *sources, "-o", runner], check=True)
        self.library = folder / "module.so"

    def run(self, snug, lowered, inputs, status=0):
        module, report = self.folder / "module.mlir", self.folder / "module.json"
        module.write_text(lowered.as_text())
        snug("compile", module, "-o", self.library, "--cpu", self.name, "--report", report)
        outputs = [np.empty(x.shape, x.dtype) for x in jax.tree.leaves(lowered.out_info)]
        sizes = [snug.json("report", report)["temp_bytes"], len(inputs), *(x.nbytes for x in [*inputs, *outputs])]
        environment = {"FOUND_EXTENSIONS": self.symbols()["snug_found_extensions"]} if self.models_amx else {}
        done = subprocess.run(
            [*self.command, self.library, *map(str, sizes)],
            input=b"".join(x.tobytes() for x in inputs),
            stdout=subprocess.PIPE,
            env=os.environ | environment,
        )
        assert done.returncode == status
        starts = np.cumsum([0, *(x.nbytes for x in outputs)])
        return [
            np.frombuffer(done.stdout, x.dtype, x.size, start).reshape(x.shape)
            for x, start in zip(outputs, starts, strict=False)
        ]

    def symbols(self):
        """The address of each that the last library defines."""
        lines = subprocess.check_output(["llvm-nm-22", "--defined-only", self.library], text=True).splitlines()
        return {line.split()[-1]: line.split()[0] for line in lines}
