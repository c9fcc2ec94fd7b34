"""The workspace that a plan holds for cuSOLVER, against what the real library asks for."""

import ctypes
import json
import os
import subprocess
import sys
from itertools import product

import pytest
from emulation import CUDA
from gpu_check.kernels import hlo

# SNUG_TEST_CUSOLVER may name another release, which is then tried with every type.
LIBRARY = os.environ.get("SNUG_TEST_CUSOLVER") or next(map(str, CUDA.glob("lib*/libcusolver.so.1?")), None)
TYPES = {"S": ("f32", "f32", 4), "D": ("f64", "f64", 8), "C": ("c64", "f32", 8), "Z": ("c128", "f64", 16)}
LETTERS = TYPES if "SNUG_TEST_CUSOLVER" in os.environ else "SZ"
EXTENTS = [1, 2, 8, 33, 100, 128, 257, 512, 700, 1024, 1500, 2048, 4097, 9000, 16384, 100000]
ROUTINES = ["getrf", "geqrf", "orgqr", "syevd", "gesvd"]


def name_of(routine, letter):
    return {"orgqr": "ungqr", "syevd": "heevd"}.get(routine, routine) if letter in "CZ" else routine


def shapes_for(routine):
    takes = {"orgqr": int.__ge__, "gesvd": int.__ge__, "syevd": int.__eq__}.get(routine, lambda m, n: True)
    return [(m, n) for m, n in product(EXTENTS, repeat=2) if takes(m, n) and m * n <= 1 << 28]


def print_needs(routine, letter):
    """With no GPU there is no handle. The sizes need only one that says it has been set up."""
    ask = ctypes.CDLL(LIBRARY)[f"cusolverDn{letter}{name_of(routine, letter)}_bufferSize"]
    handle, elements = (ctypes.c_int * 4096)(1, *[148] * 4095), ctypes.c_int()
    for m, n in shapes_for(routine):
        arguments = {"orgqr": (m, n, n, None, m, None), "syevd": (1, 0, n, None, n, None), "gesvd": (m, n)}
        if os.fork() == 0:
            if ask(handle, *arguments.get(routine, (m, n, None, m)), ctypes.byref(elements)) == 0:
                print(json.dumps([m, n, elements.value]), flush=True)
            os._exit(0)
        os.wait()


def module_for(routine, letter, m, n):
    element, real, _ = TYPES[letter]
    a, least = f"{element}[{m},{n}]", min(m, n)
    results, options = {
        "getrf": (f"({a}, s32[{least}], s32[])", ""),
        "geqrf": (f"({a}, {element}[{least}])", ""),
        "orgqr": (a, ""),
        "syevd": (f"({a}, {real}[{n}], s32[])", "lower = true"),
        "gesvd": (f"({a}, {real}[{n}], {element}[], {element}[], s32[])", "compute_uv = false"),
    }[routine]
    parameters = [a, f"{element}[{n}]"] if routine == "orgqr" else [a]
    operands = ", ".join(f"arg{i}" for i in range(len(parameters)))
    target = f'custom_call_target="cusolver_{routine}_ffi", backend_config={{{options}}}'
    return hlo(" ".join(parameters), f"r = {results} custom-call({operands}), {target}")


@pytest.mark.skipif(not LIBRARY, reason="needs the toolkit's cuSOLVER")
@pytest.mark.parametrize(("routine", "letter"), list(product(ROUTINES, LETTERS)))
def test_the_plan_holds_what_cusolver_asks_for(snug, routine, letter):
    script = f"import sys; sys.path = {sys.path}; import test_solver; test_solver.print_needs('{routine}', '{letter}')"
    needs = subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()
    assert len(needs) >= 10
    short = []
    for m, n, elements in map(json.loads, needs):
        buffers = snug.json("report", "-", "--target", "sm_90", input=module_for(routine, letter, m, n))["buffers"]
        held = max([b["bytes"] for b in buffers if b["origin"] == "workspace"], default=0) // TYPES[letter][2]
        is_expanded = routine in ROUTINES[:3] and min(m, n) <= 4 and max(m, n) <= 128
        if not is_expanded and elements > held - (m * n if routine == "gesvd" else 0):
            short.append((m, n, elements, held))
    assert not short


@pytest.mark.skipif(not LIBRARY, reason="needs the toolkit's cuSOLVER")
@pytest.mark.parametrize(("n", "batch"), list(product([1, 7, 32], [2, 1024])))
def test_the_plan_holds_what_the_batched_methods_ask_for(snug, n, batch):
    script = f"""import ctypes as c
library, handle, elements, settings = c.CDLL({LIBRARY!r}), (c.c_int * 4096)(1, *[148] * 4095), c.c_int(), c.c_void_p()
for kind, name, arguments in [
    ("Syevj", "heevj", (1, 0, {n}, None, {n}, None)),
    ("Gesvdj", "gesvdj", (1, {n}, {n}, None, {n}, None, *[None, {n}] * 2))
]:
    library[f"cusolverDnCreate{{kind}}Info"](c.byref(settings))
    ask = library[f"cusolverDnZ{{name}}Batched_bufferSize"]
    assert not ask(handle, *arguments, c.byref(elements), settings, {batch})
    print(elements.value)"""
    for_eigh, for_svd = map(int, subprocess.check_output([sys.executable, "-c", script]).split())
    a, values, info = f"c128[{batch},{n},{n}]", f"f64[{batch},{n}]", f"s32[{batch}]"
    calls = [
        (f"({a}, {values}, {info})", "syevd", "lower = true", for_eigh),
        (f"({a}, {values}, {a}, {a}, {info})", "gesdd", "compute_uv = true", for_svd + 3 * batch * n * n),
    ]
    for results, routine, options, elements in calls:
        target = f'custom_call_target="cusolver_{routine}_ffi", backend_config={{{options}}}'
        report = snug.json(
            "report", "-", "--target", "sm_90", input=hlo(a, f"r = {results} custom-call(arg0), {target}")
        )
        assert max(b["bytes"] for b in report["buffers"] if b["origin"] == "workspace") >= 16 * elements
