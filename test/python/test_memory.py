"""What a process really takes, measured in a fresh one."""

import os
import subprocess
import sys

from sample_modules import ROOT

PRELUDE = """
import jax, jax.numpy as jnp, numpy as np, snug
def resident(field="VmRSS"):
    return next(int(line.split()[1]) << 10 for line in open("/proc/self/status") if line.startswith(field))
"""

WITHOUT_COPIES = """
table = jnp.ones(1 << 25).block_until_ready()
arrays = np.ones(1 << 25, np.float32), jnp.ones(1 << 25).block_until_ready()
snug.jit(jnp.sum)(arrays[0][:9])
before = resident()
result = snug.jit(lambda x, y: x + y + table)(*arrays).block_until_ready()
print(round((resident("VmHWM") - before) / table.nbytes), np.asarray(result)[-1])
"""


def run(script: str) -> str:
    environment = os.environ | {"PYTHONPATH": str(ROOT / "python")}
    return subprocess.check_output([sys.executable, "-c", PRELUDE + script], env=environment, text=True)


def test_a_call_allocates_its_result_and_copies_nothing() -> None:
    assert run(WITHOUT_COPIES) == "1 3.0\n"
