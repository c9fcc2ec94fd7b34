"""With no budget, or with `auto`, a plan fits the memory that is there."""

import resource

import jax
import pytest

MIB = 1 << 20
# Its fastest plan stores the product, and the others make it twice.
MODULE = """HloModule m
max { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT r = f32[] maximum(a, b) }
ENTRY e {
  x = f32[8192,256] parameter(0)
  p = f32[8192,8192] dot(x, x), lhs_contracting_dims={1}, rhs_contracting_dims={1}
  z = f32[] constant(-inf)
  top = f32[] reduce(p, z), dimensions={0,1}, to_apply=max
  tops = f32[8192,8192] broadcast(top), dimensions={}
  d = f32[8192,8192] subtract(p, tops)
  ROOT r = f32[8192] reduce(d, z), dimensions={1}, to_apply=max
}"""
GPU = "--target", "sm_89"


def temp_bytes(snug, *flags):
    return snug.json("report", "-", *GPU, *flags, input=MODULE)["temp_bytes"]


def entries(snug):
    return snug.json("cache", "stats")["entries"]


def test_the_plan_is_the_fastest_that_fits(snug):
    assert temp_bytes(snug, "--free-memory", "10GiB") == temp_bytes(snug) > 100 * MIB
    assert 10 * MIB < temp_bytes(snug, "--free-memory", "100MiB") < 90 * MIB


def test_a_little_more_or_less_memory_finds_the_same_code(snug, tmp_path):
    def compile_with(*flags):
        snug("compile", "-", *GPU, "-o", tmp_path / "m.so", *flags, input=MODULE)
        return entries(snug), (tmp_path / "m.so").read_bytes()

    roomy = compile_with("--free-memory", "10GiB")
    assert compile_with("--free-memory", "3GiB") == compile_with() == roomy and roomy[0] == 1
    tight = compile_with("--free-memory", "100MiB")
    assert compile_with("--free-memory", "93MiB") == tight != roomy and tight[0] == 2


def test_the_smallest_plan_may_use_what_is_not_free(snug):
    smallest = snug.json("report", "-", *GPU, "--sweep", input=MODULE)["sweep"][-1]["temp_bytes"]
    assert temp_bytes(snug, "--free-memory", "1KiB,1GiB") == smallest
    assert (
        "only 2 KiB can be had here" in snug("report", "-", "--free-memory", "1KiB,2KiB", input=MODULE, expect=3).stderr
    )


@pytest.mark.parametrize("value", ["lots", "2GiB,1GiB", ","])
def test_a_bad_figure_is_refused(snug, value):
    assert "--free-memory takes" in snug("report", "-", "--free-memory", value, input=MODULE, expect=2).stderr


def test_only_run_and_auto_look_at_the_machine(snug, tmp_path):
    def loss(x):
        return jax.lax.scan(lambda x, _: (jax.numpy.sin(jax.numpy.sort(x)), None), x, length=600)[0].sum()

    (tmp_path / "m.mlir").write_text(jax.jit(jax.grad(loss)).lower(jax.ShapeDtypeStruct([1 << 16], "f4")).as_text())

    def limit():
        resource.setrlimit(resource.RLIMIT_DATA, (200 * MIB, 200 * MIB))

    def planned(*words):
        return snug.json(*words, tmp_path / "m.mlir", "--threads", 2, preexec_fn=limit)["temp_bytes"]

    assert planned("report") > 200 * MIB
    assert planned("report", "--memory-limit", "auto") < 200 * MIB
    assert planned("run", "--random", 0) < 200 * MIB
