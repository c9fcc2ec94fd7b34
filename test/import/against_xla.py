"""Runs a module on snug and on XLA."""

from pathlib import Path

import jax
import numpy as np
from jax.extend.backend import get_backend
from jaxlib import _jax, xla_client

jax.config.update("jax_enable_x64", True)
TOLERANCES = {"float16": 4e-3, "float32": 1e-4, "complex64": 1e-4, "float64": 1e-9, "complex128": 1e-9}


def normal(*shape, dtype=np.float32, seed=0):
    real, imaginary = np.random.default_rng([seed, *shape]).standard_normal((2, *shape))
    return np.asarray(real + 1j * imaginary if np.dtype(dtype).kind == "c" else real).astype(dtype)


def run_on_xla(text, arguments):
    backend = get_backend("cpu")
    if text.startswith("HloModule"):
        hlo = _jax if hasattr(_jax, "hlo_module_from_text") else xla_client.hlo
        text = _jax.mlir.hlo_to_stablehlo(hlo.hlo_module_from_text(text).as_serialized_hlo_module_proto())
    executable = backend.compile_and_load(text, backend.devices()[:1])
    return [np.asarray(result) for result in executable.execute([jax.device_put(x) for x in arguments])]


def assert_close(actual, expected):
    assert [(x.dtype, x.shape) for x in actual] == [(x.dtype, x.shape) for x in expected]
    for number, (got, wanted) in enumerate(zip(actual, expected, strict=True)):
        if tolerance := TOLERANCES.get(wanted.dtype.name):
            scale = float(np.abs(wanted[np.isfinite(wanted)]).max(initial=0))
            np.testing.assert_allclose(got, wanted, rtol=0, atol=tolerance * scale, err_msg=f"out{number}")
        else:
            np.testing.assert_array_equal(got, wanted, err_msg=f"out{number}")


class Runner:
    def __init__(self, snug, folder: Path):
        self.snug, self.folder = snug, folder

    def run(self, text, arguments, engine="reference", *options):
        module, inputs, outputs = (self.folder / name for name in ("module.txt", "in.npz", "out.npz"))
        module.write_text(text)
        np.savez(inputs, **{f"arg{i}": x for i, x in enumerate(arguments)})
        self.snug("run", module, "--inputs", inputs, "-o", outputs, "--engine", engine, *options)
        with np.load(outputs) as results:
            return [results[f"out{i}"] for i in range(len(results))]

    def exported(self, text):
        self.snug("compile", "-", "--emit", "hlo", "-o", self.folder / "exported.hlo", input=text)
        return (self.folder / "exported.hlo").read_text()

    def check(self, text, arguments, expected):
        """Both engines give `expected`, and so does the HLO that snug writes."""
        for engine in ("reference", "compiled"):
            assert_close(self.run(text, arguments, engine), expected)
        assert_close(self.run(self.exported(text), arguments), expected)

    def check_function(self, function, *arguments, platform="cpu"):
        """Lowers `function` for `platform`, and expects what it gives on XLA:CPU, from both formats."""
        traced = jax.jit(function, keep_unused=True).trace(*arguments)
        expected = [np.asarray(x) for x in jax.tree.leaves(traced.lower().compile()(*arguments))]
        lowered = traced.lower(lowering_platforms=(platform,))
        self.check(lowered.as_text(debug_info=True), arguments, expected)
        assert_close(self.run(lowered.as_text("hlo"), arguments), expected)
        return lowered.as_text(), expected
