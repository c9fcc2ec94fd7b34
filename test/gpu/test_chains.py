"""Chains compute what the interpreter does, under the emulator, and are as lean as a flash kernel."""

import json
import os
import re
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from emulation import emulated  # noqa: F401
from gpu_check.bundle import difference
from gpu_check.programs import PROGRAMS, TYPES, Program, attention, causal, gradient
from random_chains import random_chain

TYPE_NAMES = {"f4": "f32", "f2": "f16", "V2": "bf16", "c8": "c64"}


def check(snug, program, sm):
    """Returns the report, and the emulator's counts. It fails on any race."""
    np.savez("in.npz", **program.inputs())
    run, module = ["run", "-", "--inputs", "in.npz"], program.module
    snug(*run, "-o", "expected.npz", "--engine", "reference", input=module)
    environment = os.environ | {"SNUG_EMULATOR_STATS": "counts.json"}
    report = snug.json(*run, "-o", "actual.npz", "--target", f"sm_{sm}", *program.flags, input=module, env=environment)
    for output, expected in np.load("expected.npz").items():
        name = TYPE_NAMES.get(expected.dtype.str[1:], "integer")
        assert not difference(np.load("actual.npz")[output], expected, name, program.least_tolerance)
    return report, [json.loads(line) for line in Path("counts.json").read_text().splitlines()]


def counted(snug, function, parameters):
    """The kernels of a program too large for the interpreter, each with its counts."""
    environment = os.environ | {"SNUG_EMULATOR_STATS": "counts.json"}
    module = Program(function, parameters).module
    snug("run", "-", "--random", 0, "--target", "sm_89", "--temp-limit", "1MiB", input=module, env=environment)
    return [json.loads(line) for line in Path("counts.json").read_text().splitlines()]


def total(counts, *keys):
    return sum(count[key] for count in counts for key in keys)


@pytest.mark.parametrize("sm", [75, 89])
@pytest.mark.parametrize("name", PROGRAMS)
def test_agrees_with_the_interpreter(snug, name, sm):
    report, _ = check(snug, PROGRAMS[name], sm)
    assert sm != 89 or sum("chain" in kernel["kind"] for kernel in report["kernels"]) == PROGRAMS[name].chains


@pytest.mark.parametrize("seed", range(int(os.environ.get("SNUG_RANDOM_CHAINS", 12))))
def test_random_programs_agree_with_the_interpreter(snug, seed):
    check(snug, random_chain(seed), [75, 86, 89, 90][seed % 4])


@pytest.mark.parametrize("sm", [75, 86, 89, 90])
@pytest.mark.parametrize("dtype", ["f32", "f16", "bf16"])
@pytest.mark.parametrize(("function", "count", "launches"), [(attention, 3, 1), (gradient(causal), 4, 2)])
def test_attention_at_full_size(snug, function, count, launches, dtype, sm):
    module = jax.jit(function).lower(*[jax.ShapeDtypeStruct((8, 4096, 64), TYPES[dtype])] * count).as_text()
    compile_for = "compile", "-", "--target", f"sm_{sm}", *["--temp-limit", "1MiB"] * (sm != 89)
    snug(*compile_for, "-o", "out.cubin", "--report", "report.json", input=module)
    report = json.loads(Path("report.json").read_text())
    assert report["temp_bytes"] < 1 << 20 and len(report["kernels"]) == launches
    assert all(kernel["kind"].startswith("chain") and kernel["spill_bytes"] == 0 for kernel in report["kernels"])
    ptx = snug(*compile_for, "--emit", "ptx", input=module).stdout
    assert ("mma.sync" in ptx and "ldmatrix" in ptx) == (dtype == "f16" or (dtype == "bf16" and sm > 75))
    assert ("cp.async" in ptx) == (sm > 75)


@pytest.mark.parametrize("dtype", ["f32", "bf16"])
def test_traffic_is_that_of_a_flash_kernel(snug, dtype):
    """FlashAttention-2 reads K and V for each tile of queries. Its gradient has a forward pass, and then for each tile
    of keys reads Q and dO, and reads and writes dQ in f32."""
    length, width, size = 1024, 64, np.dtype(TYPES[dtype]).itemsize
    array, matrix = f"{dtype}[{length},{width}]", length * width

    def tiles(count):
        return length // int(re.match(r"chain_(\d+)x", count["kernel"])[1])

    [forward] = counted(snug, attention, " ".join([array] * 3))
    assert total([forward], "bytes_read", "bytes_written") <= 1.01 * matrix * size * (2 + 2 * tiles(forward))
    both = along_keys, along_queries = counted(snug, gradient(attention), " ".join([array] * 4))
    flash = matrix * (size * (2 + 2 * tiles(along_keys)) + size * 4 + (2 * size + 8) * tiles(along_queries))
    assert total(both, "bytes_read", "bytes_written") <= 1.5 * flash
    assert total([forward, *both], "bank_conflicts") == 0


def test_masked_tiles_are_skipped(snug):
    dense, masked = (counted(snug, f, "bf16[2048,32] bf16[2048,32] bf16[2048,32]") for f in (attention, causal))
    assert total(masked, "bytes_read") < 0.6 * total(dense, "bytes_read")


def test_small_types_use_tensor_cores(snug):
    for dtype, result in (jnp.float8_e4m3fn, jnp.float32), (jnp.int8, jnp.int32), (jnp.uint8, jnp.int32):
        array = jax.ShapeDtypeStruct((512, 512), dtype)
        module = jax.jit(lambda a, b, result=result: jnp.matmul(a, b, preferred_element_type=result)).lower(
            array, array
        )
        for sm in 75, 89:
            report = snug.json("report", "-", "--target", f"sm_{sm}", input=module.as_text())
            assert any(kernel["kind"].endswith("mma") for kernel in report["kernels"])
