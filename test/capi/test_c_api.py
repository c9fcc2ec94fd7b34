"""Compiled modules in C and C++ programs."""

import json
import os
import shutil
import subprocess
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import pytest
from conftest import Snug
from sample_modules import PAIRWISE, ROOT, axpy, identity, write

import snug as package

HERE = Path(__file__).parent
STRICT = "-Wall", "-Wextra", "-pedantic", "-Werror", "-I."


@pytest.fixture(autouse=True)
def in_scratch(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)


def output(*command: object) -> str:
    return subprocess.check_output(list(map(str, command)), text=True)


def test_the_header_describes_each_array(snug: Snug) -> None:
    snug("compile", write(Path("m.hlo"), identity("s16[2,3]{0,1}")), "--donate", 0)
    source = """#include "m.h"
#include <stdio.h>
int main(void) {
  const snug_array *a = &m_arguments[0];
  printf("%d %s %zu %d %d %d %d\\n", M_ARGUMENT_COUNT, a->type, a->bytes, a->rank, (int)a->dims[1], (int)a->strides[1],
         m_outputs[0].alias);
  return m_description[0] != '{';
}"""
    output("cc", "-std=c99", *STRICT, write(Path("main.c"), source), "./m.so")
    assert output("./a.out") == "1 s16 12 2 3 2 0\n"


def test_an_awkward_name_stays_text_in_the_header(snug: Snug) -> None:
    module = (
        r"""func.func @main(%x: tensor<f32> loc("a*/\22\\??/\0A#error")) -> tensor<f32> { return %x : tensor<f32> }"""
    )
    snug("compile", write(Path("1 odd.mlir"), module))
    output("cc", "-std=c99", *STRICT, "-fsyntax-only", write(Path("main.c"), '#include "1 odd.h"\n'))


def test_names_in_other_scripts_get_symbols_of_their_own(snug: Snug) -> None:
    for name in "模型", "損失":
        snug("compile", write(Path("m.hlo"), axpy()), "-o", f"{name}.o")
    source = '#include "模型.h"\n#include "損失.h"\nint main(void) { return 0; }\n'
    output("cc", *STRICT, write(Path("main.c"), source), "模型.o", "損失.o", "-pthread")
    assert output("nm", "a.out").count("_run\n") == 2


def test_two_modules_link_into_one_program_and_are_reentrant(snug: Snug) -> None:
    snug("compile", write(Path("p.hlo"), PAIRWISE.read_text().replace("16384", "4096")), "-o", "pairwise.o")
    snug("compile", write(Path("t.hlo"), axpy("f32[4096]")), "-o", "twice.o")
    output("c++", "-std=c++17", *STRICT, HERE / "two_modules.cpp", "pairwise.o", "twice.o", "-pthread")
    assert output("./a.out") == "1 1 1 1\n"


def test_the_thread_pool_is_clean_under_thread_sanitizer() -> None:
    runtime = ROOT / "lib/Codegen/CpuRuntime"
    sources = HERE / "busy_pool.c", *runtime.glob("Pool*.c"), runtime / "Machine.c", ROOT / "lib/Support/ControlGroup.c"
    output("clang-22", "-O1", "-fsanitize=thread", "-fno-builtin", f"-I{ROOT}/include", f"-I{runtime}", *sources)
    assert output("./a.out") == "0 wrong\n"


def adam_step(state: Any, images: jax.Array) -> Any:
    def loss(kernels: list[jax.Array]) -> jax.Array:
        x = images
        for kernel in kernels:
            x = x + jax.nn.relu(jax.lax.conv(x, kernel, (1, 1), "SAME"))
        return jnp.mean((x - 1) ** 2)

    kernels, means, squares = state
    gradients = jax.grad(loss)(kernels)
    means = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, means, gradients)
    squares = jax.tree.map(lambda s, g: 0.999 * s + 0.001 * g * g, squares, gradients)
    return jax.tree.map(lambda k, m, s: k - 1e-3 * m / (jnp.sqrt(s) + 1e-8), kernels, means, squares), means, squares


def test_a_training_step_never_allocates_or_grows(snug: Snug) -> None:
    kernels = [jax.ShapeDtypeStruct((16, 16, 3, 3), jnp.float32)] * 3
    images = jax.ShapeDtypeStruct((4, 16, 16, 16), jnp.float32)
    snug("compile", package.dump(adam_step, (kernels,) * 3, images, path="step.mlir", donate_argnums=0), "-o", "step.o")
    output("cc", "-O1", "-I.", HERE / "steady_training.c", "step.o", "-pthread", "-lm")
    figures = json.loads(output("./a.out", 1000))
    assert figures["allocations_before"] > 0
    assert figures["allocations_in_calls"] == 0
    # A thread may first touch a page of its stack in any call.
    assert figures["resident_growth_bytes"] <= 256 << 10


def test_the_c_example_builds_with_find_package_and_trains(snug: Snug) -> None:
    shutil.copytree(ROOT / "examples/train-in-c", "source dir")
    output("cmake", "-S", "source dir", "-B", "build", f"-DCMAKE_PREFIX_PATH={snug.path.parent.parent}")
    output("cmake", "--build", "build")
    losses = [float(line.split()[-1]) for line in output("build/train").splitlines()]
    assert losses[-1] < losses[0] / 10

    lists = Path("source dir/CMakeLists.txt")
    lists.write_text(lists.read_text().replace("512KiB", "1KiB"))
    os.utime("source dir/step.mlir")
    refused = subprocess.run(["cmake", "--build", "build"], capture_output=True, text=True)
    assert refused.returncode != 0
    assert "--memory-limit" in refused.stdout + refused.stderr


CALLER = """#include "m.h"
#include <stdio.h>
#include <string.h>
static int handle(void *calls, int number, void *const *arguments, void *const *results, void *stream) {
  const snug_call *call = &m_calls[number];
  const float *x = arguments[0];
  printf("%s %d %d %s %g;", call->target, (int)call->index, call->has_effect, call->arguments[0].type, x[1]);
  for (int i = 0; i < call->result_count * 2; ++i)
    ((float *)results[0])[i] = 10 * x[i];
  return stream || ++*(int *)calls == 6;
}
int main(void) {
  static _Alignas(64) char arena[M_ARENA_BYTES + 1];
  float x[] = {1, 2}, y[2];
  void *arguments[] = {x}, *outputs[] = {y};
  int calls = 0, status = m_run_calling(arguments, outputs, arena, 0, NULL, handle, &calls);
  printf(" %d %g %d %s\\n", status, y[1], M_CALL_COUNT, m_calls[1].config);
  puts(m_error(m_run_calling(arguments, outputs, arena, 0, NULL, handle, &calls)));
  puts(m_error(m_run(arguments, outputs, arena, 0)));
}"""


def test_a_c_program_supplies_the_calls_that_the_header_lists(snug: Snug) -> None:
    def step(_: Any, x: Any) -> Any:
        jax.debug.callback(print, x)
        return jax.ffi.ffi_call("scale", jax.ShapeDtypeStruct(x.shape, x.dtype))(x + 1, mode='a "b"')

    package.dump(lambda x: jax.lax.fori_loop(0, 2, step, x), jnp.ones(2, jnp.float32), path="m.mlir")
    assert "--call" in snug("compile", "m.mlir", expect=4).stderr
    snug("compile", "m.mlir", "--call", "scale", "-o", "m.o")
    output("cc", "-std=c11", *STRICT, write(Path("main.c"), CALLER), "m.o", "-pthread", "-lm", "-ldl")
    printing, scaling = "xla_ffi_python_cpu_callback 0 1 f32", "scale -1 0 f32"
    assert output("./a.out").splitlines() == [
        f'{printing} 2;{scaling} 3;{printing} 30;{scaling} 31; 0 310 2 {{mode = "a \\22b\\22"}}',
        f"{printing} 2;{scaling} 3;the handler of one of the module's calls failed",
        "the module makes calls: run it with a handler for them, through its run_calling",
    ]
