"""Reports, dumps, budgets in tests, and libraries loaded with numpy alone."""

import os
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from conftest import Snug
from jax_helpers import assert_close, density, normal, two_sorts
from sample_modules import ROOT, axpy, identity, write

import snug as package


def test_a_report_needs_only_shapes_and_has_xlas_figure() -> None:
    x = jax.ShapeDtypeStruct((30_000, 8), jnp.float32)
    report = package.report(jax.grad(lambda x: jnp.sum(jax.nn.softmax(x @ x.T) @ x)), x, memory_limit="16MiB")
    assert report.total_bytes <= 16 << 20
    assert "read xla_temp_bytes" in str(report) + report._repr_html_() and "xla_temp_bytes" not in vars(report)
    assert report.xla_temp_bytes > 3 << 30
    assert "GiB with XLA:CPU" in str(report)
    assert "&lt;html" in report._repr_html_()


def test_a_report_takes_a_jitted_functions_settings() -> None:
    with pytest.raises(package.DoesNotFit):
        package.report(package.jit(two_sorts, temp_limit=100), normal(256, 256))


def test_assert_fits() -> None:
    package.testing.assert_fits(two_sorts, normal(256, 256), limit="2MiB")
    with pytest.raises(AssertionError, match=r"f32\[256,256\]"):
        package.testing.assert_fits(two_sorts, normal(256, 256), limit="300KiB")


def test_largest_finds_the_last_size_that_fits() -> None:
    # The argument and the output take 4 KiB a row each, and nothing else is needed.
    assert package.largest(jnp.negative, lambda n: jnp.zeros((n, 1024)), limit=37 * 8192 + 100) == 37
    assert package.largest(jnp.negative, lambda n: (jnp.zeros(n),), limit="1GiB", most=5) == 5
    with pytest.raises(package.DoesNotFit):
        package.largest(jnp.negative, lambda n: jnp.zeros((n, 1024)), limit=100)


@pytest.mark.parametrize("name", ["m.mlir", "m.hlo"])
def test_a_dump_has_its_constants_and_loads_once_compiled(snug: Snug, tmp_path: Path, name: str) -> None:
    table = normal(40, 50)
    module = package.dump(lambda unused, x: density(x @ table), 0.0, normal(40), tmp_path / name)
    snug("compile", module, "-o", tmp_path / "m.so")
    assert_close(package.load(tmp_path / "m.so")(0.0, normal(40)), density(normal(40) @ table))


def test_load_checks_arrays_and_sees_a_rebuilt_file(snug: Snug, tmp_path: Path) -> None:
    path, x, libraries = tmp_path / "m.so", np.arange(6, dtype=np.float32).reshape(3, 2).T, []
    for text in axpy(scale=2), axpy(scale=5), identity("f32[2,3]{0,1}"):
        snug("compile", write(tmp_path / "m.hlo", text), "-o", path)
        libraries.append(package.load(path))
    assert_close([libraries[0](x, x), libraries[1](x, x), libraries[2](x)], [3 * x, 6 * x, x])
    with pytest.raises(package.BadInput, match=r"argument 1 is float64\[2, 3\], but the module takes float32\[2, 3\]"):
        libraries[0](x, x.astype(float))
    with pytest.raises(package.BadInput, match="takes 2 arguments, not 1"):
        libraries[0](x)
    path.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(package.BadInput, match="truncated"):
        package.load(path)


def test_load_does_not_import_jax(snug: Snug, tmp_path: Path) -> None:
    snug("compile", write(tmp_path / "m.hlo", axpy("f32[]")), cwd=tmp_path)
    script = "import snug, sys; print(snug.load('m.so')(1.0, 2.0), 'jax' in sys.modules)"
    environment = os.environ | {"PYTHONPATH": str(ROOT / "python")}
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=environment) == b"4.0 False\n"
