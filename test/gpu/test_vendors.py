"""Large plain products and convolutions go to cuBLASLt and cuDNN, here stand-ins, and else to snug's own kernels."""

import json
import os
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from emulation import emulated  # noqa: F401
from gpu_check.programs import Program, gradient

SQUARES = "bf16[1024,1024] bf16[1024,1024]"


def wide(a, b):
    return jnp.matmul(a, b, preferred_element_type=jnp.float32)


def through_layers(x, weights):
    return jax.lax.scan(lambda x, w: (x @ w, None), x, weights, reverse=True)[0]


def run(snug, program, *flags, **settings):
    """Checks the values, and returns the report and the kernels that were launched."""
    np.savez("in.npz", **program.inputs())
    environment = os.environ | {"SNUG_EMULATOR_STATS": "counts.json"} | settings
    command = "run", "-", "--inputs", "in.npz", "-o", "out.npz", "--target", "sm_89"
    report = snug.json(*command, *flags, input=program.module, env=environment)
    for number, expected in enumerate(jax.tree.leaves(jax.jit(program.function)(*program.arguments()))):
        actual = np.load("out.npz")[f"out{number}"].view(expected.dtype).astype("f8")
        tolerance = 1e-2 if expected.dtype.itemsize == 2 else 1e-5
        np.testing.assert_allclose(actual, expected.astype("f4"), atol=tolerance * np.abs(actual).max())
    return report, [json.loads(line)["kernel"] for line in Path("counts.json").read_text().splitlines()]


@pytest.mark.parametrize(
    ("function", "parameters", "maps"),
    [
        (jnp.matmul, "f32[1100,1000] f32[1000,1204]", 0),
        (lambda a, b: a.T @ b, "f16[1000,1104] f16[1000,1208]", 0),
        (lambda a, b: wide(a, b.T), "bf16[1104,1000] bf16[1208,1000]", 0),
        (lambda a, b: jnp.einsum("ik,kj->ji", a, b), "f32[1100,1000] f32[1000,1204]", 0),
        (jnp.matmul, "f32[3,700,800] f32[3,800,900]", 0),
        (jnp.matmul, "f32[3,400,1000] f32[1000,1204]", 0),
        (lambda a, b: a[8:, 16:1040] @ b, "f32[1100,1100] f32[1024,1024]", 0),
        (lambda a, b, c: c + wide(a, b), f"{SQUARES} f32[1024,1024]", 0),
        (lambda a, b, c: jnp.maximum(a @ b + c, 0), f"{SQUARES} bf16[1024]", 1),
        (lambda a, b, c: (a @ b + c, a @ b * c), "f32[1024,1024] f32[1024,1024] f32[1024]", 1),
        (through_layers, "f32[1024,1024] f32[3,1024,1024]", None),
    ],
)
def test_plain_products_go_to_the_library(snug, function, parameters, maps):
    _, launched = run(snug, Program(function, parameters))
    assert not any("contraction" in name for name in launched)
    assert maps is None or len(launched) == maps


def test_bytes_go_with_their_terms_side_by_side(snug):
    def kinds(function):
        module = jax.jit(function).lower(*[np.zeros((1024, 1024), np.int8)] * 2).as_text()
        return [kernel["kind"] for kernel in snug.json("report", "-", "--target", "sm_89", input=module)["kernels"]]

    assert kinds(lambda a, b: jnp.matmul(a, b.T, preferred_element_type=jnp.int32))[0].startswith("cuBLASLt or")
    assert kinds(lambda a, b: jnp.matmul(a, b, preferred_element_type=jnp.int32))[0].startswith("contraction")


@pytest.mark.parametrize("setting", [{"SNUG_CUBLAS": "0"}, {"SNUG_EMULATOR_REFUSE": "cublasLtMatmulAlgoGetHeuristic"}])
def test_snugs_own_kernel_serves_otherwise(snug, setting):
    _, [launched] = run(snug, Program(lambda a, b, c: a @ b + c, f"{SQUARES} bf16[1024]"), **setting)
    assert "mma" in launched


def test_a_fused_factor_keeps_its_kernel(snug):
    module = Program(lambda a, b: -a @ b, SQUARES).module
    assert "cuBLASLt" not in str(snug.json("report", "-", "--target", "sm_89", input=module)["kernels"])


def test_the_workspace_shrinks_with_the_budget(snug):
    program = Program(wide, SQUARES)
    assert run(snug, program)[0]["temp_bytes"] > 512 << 10
    report, launched = run(snug, program, "--temp-limit", "100KiB")
    assert report["temp_bytes"] <= 100 << 10 and launched == []


def convolution(strides=(1, 1), padding="SAME", dilation=(1, 1), layout="HWIO"):
    numbers = "NHWC", layout, "NHWC"
    return lambda x, w: jax.lax.conv_general_dilated(x, w, strides, padding, None, dilation, numbers)


IMAGES = "bf16[4,60,66,64] bf16[3,3,64,128]"


@pytest.mark.parametrize(
    ("function", "parameters", "flags"),
    [
        (convolution(), IMAGES, []),
        (convolution(layout="OHWI"), "f32[4,60,66,64] f32[128,3,5,64]", ["--tf32"]),
        (convolution((2, 1), [(1, 1), (4, 4)], (1, 2)), "f16[5,61,66,64] f16[3,5,64,128]", []),
        (lambda x, w, b: jax.nn.relu(convolution()(x, w / 4) + b), f"{IMAGES} bf16[128]", []),
        (gradient(convolution()), f"{IMAGES} bf16[4,60,66,128]", []),
        (
            lambda *xs: gradient(convolution((2, 2)))(*xs)[1],
            "bf16[4,121,131,64] bf16[3,3,64,128] bf16[4,61,66,128]",
            [],
        ),
    ],
)
def test_plain_convolutions_go_to_the_library(snug, function, parameters, flags):
    _, launched = run(snug, Program(function, parameters), *flags)
    assert launched and not any("contraction" in name for name in launched)


@pytest.mark.parametrize(
    ("function", "parameters"),
    [
        (convolution(), "f32[4,60,66,64] f32[3,3,64,128]"),
        (convolution((2, 2)), "bf16[4,120,132,64] bf16[3,3,64,128]"),
        (lambda x, w: convolution()(x[:, :, 1:], w), IMAGES),
        (lambda x, w: convolution()(x[:, :-1], w), IMAGES),
        (lambda x, w: convolution()(x[:, ::-1], w), IMAGES),
        (lambda x, w: convolution()(x.transpose(0, 2, 1, 3), w), IMAGES),
        (lambda x, w: convolution()(jnp.where(jnp.arange(66)[:, None] < 50, x, 0), w), IMAGES),
    ],
    ids=["exact", "padded unevenly", "fewer columns", "fewer rows", "reversed", "transposed", "masked"],
)
def test_other_convolutions_keep_their_kernel(snug, function, parameters):
    kernels = snug.json("report", "-", "--target", "sm_89", input=Program(function, parameters).module)["kernels"]
    assert [kernel["kind"].split()[0] for kernel in kernels] == ["contraction"]


def test_snugs_own_convolution_serves_otherwise(snug):
    refusal = {"SNUG_EMULATOR_REFUSE": "cudnnGetConvolutionForwardWorkspaceSize"}
    _, [launched] = run(snug, Program(convolution(), IMAGES), **refusal)
    assert "mma" in launched
