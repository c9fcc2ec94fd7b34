"""What XLA is given when it compiles for a GPU that is not there."""

import os
import subprocess
import sys

SCRIPT = r"""
import re, jax, jax.numpy as jnp, numpy as np, snug
from jax.experimental import topologies
config = '''gpu_device_info { threads_per_block_limit: 1024 threads_per_warp: 32 core_count: 40 fpus_per_core: 64
  shared_memory_per_block: 49152 memory_bandwidth: 320000000000 clock_rate_ghz: 1.5 l2_cache_size: 4194304
  cuda_compute_capability { major: 8 minor: 6 } } platform_name: "CUDA" dnn_version_info { major: 9 minor: 10 }'''
[device] = topologies.get_topology_desc("t", "cuda", target_config=config, topology="1x1x1").devices
x = jax.ShapeDtypeStruct((4096, 64), np.float32, sharding=jax.sharding.SingleDeviceSharding(device))
f = snug.jit(lambda x: jnp.sort(x @ x.T) @ x, temp_limit="8MiB")
lowered = jax.jit(f).lower(x)
compiled = lowered.compile()
print(re.search(r"\.target (sm_\d+)", lowered.as_text())[1])
print(sorted(set(re.findall(r"^ +(?:ROOT )?\S+ = .*? ([a-z-]+)\(", compiled.as_text(), re.MULTILINE))))
print(1 << 20 < compiled.memory_analysis().temp_size_in_bytes < (8 << 20) + 4096)
"""


def test_it_is_one_custom_call_whose_arena_is_a_temporary():
    environment = os.environ | {"JAX_PLATFORMS": "cpu"}
    environment.pop("LD_LIBRARY_PATH", None)
    printed = subprocess.check_output([sys.executable, "-c", SCRIPT], env=environment, text=True)
    assert printed.splitlines() == ["sm_86", "['custom-call', 'get-tuple-element', 'parameter']", "True"]
