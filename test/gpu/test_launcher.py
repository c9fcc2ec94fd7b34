"""The launcher in a host object: its declarations, its graphs, and what it holds in each context."""

import ctypes
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from cuda_driver import Driver
from emulation import CUDA, EMULATOR, LAUNCHER, calls_in, compile_c, emulated  # noqa: F401
from gpu_check.kernels import KERNEL_CASES, counted_loop

WAITS = {"cuStreamSynchronize", "cuCtxSynchronize", "cuEventSynchronize"}


def test_the_declarations_match_the_toolkits():
    Path("check.c").write_text("""#include <cuda.h>
#include <cusolverDn.h>
#include <cublasLt.h>
#include <cudnn.h>
#include "Cusolver.h"
#include "CublasLt.h"
#include "Cudnn.h"
#define CHECK_DNN(name, ...) cudnnStatus_t (*checked_##name)(__VA_ARGS__) = name;
SNUG_DNN_CALLS(CHECK_DNN)
#define CHECK_BLAS(name, ...) cublasStatus_t (*checked_##name)(__VA_ARGS__) = name;
SNUG_BLAS_CALLS(CHECK_BLAS)
#define CHECK(name, ...) CUresult (*checked_##name)(__VA_ARGS__) = name;
SNUG_DRIVER_CALLS(CHECK)
SNUG_CONDITIONAL_CALLS(CHECK)
#define CHECK_SOLVER(name, ...) cusolverStatus_t (*checked_##name)(__VA_ARGS__) = name;
SNUG_SOLVER_CALLS(CHECK_SOLVER)
#define BOTH(name, sizes, rest) \\
  cusolverStatus_t (*sized_##name) SNUG_AFTER_HANDLE sizes = cusolverDn##name##_bufferSize; \\
  cusolverStatus_t (*called_##name) SNUG_AFTER_HANDLE rest = cusolverDn##name;
#define AS_S(real, complex, ...) BOTH(S##real, __VA_ARGS__)
#define AS_D(real, complex, ...) BOTH(D##real, __VA_ARGS__)
#define AS_C(real, complex, ...) BOTH(C##complex, __VA_ARGS__)
#define AS_Z(real, complex, ...) BOTH(Z##complex, __VA_ARGS__)
SNUG_SOLVER_ROUTINES(AS_S, float, float)
SNUG_SOLVER_ROUTINES(AS_D, double, double)
SNUG_SOLVER_ROUTINES(AS_C, cuComplex, float)
SNUG_SOLVER_ROUTINES(AS_Z, cuDoubleComplex, double)
""")
    compile_c("-fsyntax-only", "-I", LAUNCHER, "check.c")


def test_the_constants_and_structures_match_the_toolkits():
    own = "".join((LAUNCHER / name).read_text() for name in ("Driver.h", "Cusolver.h", "CublasLt.h", "Cudnn.h"))
    facts = re.findall(r"(CU[A-Z_\d]+) = \d", own) + re.findall(r"(CU[A-Z_]+_MODE_\w+)", own)
    members = {
        "CUDA_KERNEL_NODE_PARAMS": ["func", "gridDimX", "blockDimX", "sharedMemBytes", "kernelParams", "ctx"],
        "CUgraphNodeParams": ["type", *(f"conditional.{m}" for m in ("handle", "type", "size", "phGraph_out", "ctx"))],
        "cublasLtMatmulHeuristicResult_t": ["algo", "state"],
    }
    for structure, names in members.items():
        facts += f"sizeof({structure})", *(f"offsetof({structure}, {name})" for name in names)
    lines = "".join(f'printf("{fact} %d\\n", (int){fact});' for fact in facts)
    includes = '#include <stdio.h>\n#include "Cusolver.h"\n#include "CublasLt.h"\n#include "Cudnn.h"'
    Path("facts.c").write_text(f"{includes}\nint main(void) {{ {lines} }}")
    printed = []
    for headers in (
        [],
        ["-include", "cuda.h", "-include", "cusolverDn.h", "-include", "cublasLt.h", "-include", "cudnn.h"],
    ):
        compile_c("-I", LAUNCHER, *headers, "facts.c", "-o", "facts")
        printed.append(subprocess.check_output(["./facts"], text=True))
    assert printed[0] == printed[1] and len(facts) > 25


def test_the_conditions_assemble():
    subprocess.run([CUDA / "bin/ptxas", "-arch=sm_75", LAUNCHER / "Conditions.ptx", "-o", "out.cubin"], check=True)


def second_call(snug, module, **settings):
    """Checks the values of two calls, and returns what the second asked of the driver."""
    run = "run", "-", "--random", 0
    snug(*run, "-o", "expected.npz", input=module)
    environment = os.environ | {"SNUG_EMULATOR_TRACE": "trace.txt"} | settings
    snug(*run, "-o", "actual.npz", "--target", "sm_89", "--repeat", 2, input=module, env=environment)
    for name, expected in np.load("expected.npz").items():
        np.testing.assert_allclose(np.load("actual.npz")[name], expected, atol=1e-4 * np.abs(expected).max())
    names = [name for name, _ in calls_in("trace.txt")]
    start = len(names) - names[::-1].index("cuStreamIsCapturing")
    return names[start : names.index("cuEventRecord", start)]


GRAPHS = ["layers", "loop_in_a_graph", "loop_unrolled_in_a_graph", "loop_counted_in_a_graph"]


@pytest.mark.parametrize("name", GRAPHS)
def test_a_call_is_one_graph(snug, name):
    assert second_call(snug, KERNEL_CASES[name].module) == ["cuGraphLaunch"]
    names = [name for name, _ in calls_in("trace.txt")]
    assert ("cuGraphAddNode_v2" in names) == (name in ("loop_in_a_graph", "loop_counted_in_a_graph"))
    assert names.count("cuGraphAddKernelNode_v2") < 100


@pytest.mark.parametrize("name", GRAPHS)
def test_graphs_can_be_turned_off(snug, name):
    calls = second_call(snug, KERNEL_CASES[name].module, SNUG_CUDA_GRAPHS="0")
    assert "cuGraphLaunch" not in calls and calls.count("cuLaunchKernel") > 6


def test_an_older_driver_runs_conditions_on_the_host(snug):
    calls = second_call(snug, KERNEL_CASES["loop_in_a_graph"].module, SNUG_EMULATOR_VERSION="12020")
    assert "cuStreamSynchronize" in calls and "cuGraphLaunch" not in calls


@pytest.mark.parametrize(
    "function", ["cuGraphAddNode_v2", "cuGraphInstantiateWithFlags", "cuGraphExecKernelNodeSetParams_v2"]
)
def test_plain_launches_serve_if_the_driver_refuses_a_graph(snug, function):
    calls = second_call(snug, KERNEL_CASES["loop_in_a_graph"].module, SNUG_EMULATOR_REFUSE=function)
    assert "cuLaunchKernel" in calls and not any("Graph" in name for name in calls)


def test_a_long_loop_of_few_launches_stays_on_the_host(snug):
    calls = second_call(snug, counted_loop(4200, 1, 701))
    assert calls.count("cuLaunchKernel") >= 8400 and not WAITS.intersection(calls)


def test_the_driver_is_left_alone_when_the_process_exits(snug):
    snug("compile", "-", "--target", "sm_89", "-o", "step.so", input=counted_loop(20, 2))
    script = "import ctypes; assert ctypes.CDLL('./step.so').step_prepare() == 0"
    subprocess.run([sys.executable, "-c", script], env=os.environ | {"SNUG_EMULATOR_TRACE": "trace.txt"}, check=True)
    assert calls_in("trace.txt")[-1][0] == "cuGraphInstantiateWithFlags"


class Loaded:
    """A library in this process, on the emulator's first device."""

    def __init__(self, snug, module):
        self.driver = Driver(f"{EMULATOR}/libcuda.so.1")
        self.driver.library.cuEmulatorLiveObjects.restype = ctypes.c_uint64
        snug("compile", "-", "--target", "sm_89", "-o", "step.so", input=module)
        self.library = ctypes.CDLL(str(Path("step.so").resolve()))
        text = ctypes.string_at(self.library.snug_description)
        self.arena_bytes = json.loads(text)["temp_bytes"] + 1

    def live_objects(self):
        return self.driver.library.cuEmulatorLiveObjects()

    def stream(self):
        stream = ctypes.c_void_p()
        self.driver.call("cuStreamCreate", ctypes.byref(stream), 1)
        return stream

    def start(self, x, stream=None):
        """Queues a call of `counted_loop`'s, and returns where its array will be."""
        outputs = self.driver.allocate(4), self.driver.allocate(x.nbytes)
        tables = [(ctypes.c_uint64 * len(t))(*t) for t in ([self.driver.upload(x)], outputs)]
        assert self.library.step_run(*tables, self.driver.allocate(self.arena_bytes), stream) == 0
        return outputs[1]

    def check(self, address, x):
        self.driver.call("cuCtxSynchronize")
        self.driver.download(address, result := np.empty_like(x))
        np.testing.assert_array_equal(result, x - x.min() + 19)

    def close(self):
        assert ctypes.CDLL(None).dlclose(ctypes.c_void_p(self.library._handle)) == 0


X = np.arange(5000, dtype=np.int32)


@pytest.fixture
def loaded(snug):
    return Loaded(snug, counted_loop(20, 2))


def test_queued_calls_keep_their_own_arrays(loaded):
    results = [(loaded.start(X * n, loaded.stream()), X * n) for n in range(3)]
    for address, x in results:
        loaded.check(address, x)
    loaded.close()


@pytest.mark.parametrize("how", ["release", "dlclose"])
def test_unloading_waits_for_calls_and_leaves_nothing(loaded, how):
    streams = loaded.stream(), loaded.stream()
    before = loaded.live_objects()
    addresses = [loaded.start(X, stream) for stream in streams]
    assert loaded.live_objects() > before + 2 * 4
    loaded.library.step_release() if how == "release" else loaded.close()
    assert loaded.live_objects() == before + 2 * 4
    for address in addresses:
        loaded.check(address, X)
    if how == "release":
        loaded.check(loaded.start(X), X)
        loaded.close()


def test_any_number_of_contexts_may_come_and_go(loaded):
    for _ in range(40):
        context = ctypes.c_void_p()
        loaded.driver.call("cuCtxCreate_v4", ctypes.byref(context), None, 0, 0)
        loaded.check(loaded.start(X), X)
        loaded.driver.call("cuCtxDestroy_v2", context)
    loaded.close()


def test_a_caller_can_capture_a_call_in_a_graph_of_its_own(loaded):
    stream, graph, executable = loaded.stream(), ctypes.c_void_p(), ctypes.c_void_p()
    loaded.driver.call("cuStreamBeginCapture_v2", stream, 2)
    address = loaded.start(X, stream)
    loaded.driver.call("cuStreamEndCapture", stream, ctypes.byref(graph))
    loaded.driver.call("cuGraphInstantiateWithFlags", ctypes.byref(executable), graph, ctypes.c_uint64(0))
    loaded.driver.call("cuGraphLaunch", executable, stream)
    loaded.check(address, X)
    loaded.close()
