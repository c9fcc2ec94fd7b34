"""`.trace()`, `.lower()` and `.compile()`."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax_helpers import assert_close, density, normal, two_sorts

import snug


def test_the_stages_answer_as_jaxs_do():
    def function(x, power, *, shift):
        return {"y": density(x) ** power + shift}

    shape = jax.ShapeDtypeStruct((300,), np.float32)
    ours, theirs = (jit(function, static_argnums=1).trace(shape, 2, shift=1.0) for jit in (snug.jit, jax.jit))
    assert ours.jaxpr.out_avals == theirs.jaxpr.out_avals and ours.out_info["y"].shape == (300,)
    assert "stablehlo.exponential" in ours.lower().as_text()
    ours, theirs = ours.lower().compile(), theirs.lower().compile()
    assert_close(ours(normal(300), shift=2.0), theirs(normal(300), shift=2.0))
    for size in "argument_size_in_bytes", "alias_size_in_bytes":
        assert getattr(ours.memory_analysis(), size) == getattr(theirs.memory_analysis(), size)
    assert ours.cost_analysis()["flops"] >= 300 * 300 and "snug's plan" in ours.as_text()


def test_the_analysis_is_the_plans():
    jitted, x = snug.jit(lambda x: two_sorts(x)[:, None] + x, donate_argnums=0, temp_limit="8MiB"), normal(200, 200)
    analysis, report = (compiled := jitted.lower(x).compile()).memory_analysis(), compiled.report()
    assert analysis.temp_size_in_bytes == report.temp_bytes >= x.nbytes == analysis.alias_size_in_bytes
    assert analysis.peak_memory_in_bytes == report.total_bytes
    misses = snug.cache_info().misses
    jitted(x)
    assert snug.cache_info().misses == misses


def test_compiling_is_what_refuses():
    lowered = snug.jit(two_sorts, temp_limit=1000).lower(jax.ShapeDtypeStruct((2000, 2000), np.float32))
    with pytest.raises(snug.DoesNotFit):
        lowered.compile()


def test_compiled_code_takes_only_its_own_arguments():
    compiled = snug.jit(jnp.add).lower(normal(3), normal(3)).compile()
    with pytest.raises(TypeError, match=r"compiled for float32\[3\] as array 1 .* given float32\[4\]"):
        compiled(normal(3), normal(4))
    with pytest.raises(TypeError, match="compiled for arguments"):
        compiled(normal(3))
