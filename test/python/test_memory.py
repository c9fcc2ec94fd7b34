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


WITH_NO_BUDGET = """
import resource
f = snug.jit(lambda x: jnp.sort(jnp.sort(x[:, None] * x, axis=1), axis=0).sum(axis=1))
step = snug.jit(jax.grad(lambda x: jax.lax.scan(lambda x, _: (jnp.sin(jnp.sort(x)), None), x, length=1000)[0].sum()))
x = jnp.ones(1 << 16)
print(snug.report(step, x).temp_bytes >> 20)
def leave(count):
    resource.setrlimit(resource.RLIMIT_DATA, (resident("VmData") + count, resource.RLIM_INFINITY))
expected = np.asarray(step(x))
leave(300 << 20)
print(np.array_equal(step(x), expected), snug.cache_info().misses)
try:
    f(x)
except snug.DoesNotFit as error:
    print("can be had here" in str(error))
"""


def test_with_no_budget_a_plan_follows_the_memory_that_is_free() -> None:
    fastest, rest = run(WITH_NO_BUDGET).split("\n", 1)
    assert int(fastest) > 400 and rest == "True 2\nTrue\n"
