"""`snug.filter_jit` and `snug.nnx_jit`, beside the wrappers that they stand in for."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax_helpers import assert_close, density, normal

import snug


@pytest.fixture
def eqx():
    return pytest.importorskip("equinox")


@pytest.fixture
def nnx():
    return pytest.importorskip("flax.nnx")


def test_filter_jit_holds_all_but_arrays_static():
    traces = []

    @snug.filter_jit(temp_limit="1MiB")
    def function(x, settings, *, name):
        traces.append(settings["power"])
        return name, settings["apply"](x) ** settings["power"], [len(name), None]

    for power in 2, 2, 2.0, 3:
        name, y, rest = function(normal(4), {"apply": jnp.sin, "power": power}, name="wave")
        assert (name, rest) == ("wave", [4, None])
        assert_close(y, jnp.sin(normal(4)) ** power)
    assert list(map(repr, traces)) == ["2", "2.0", "3"] and function.__name__ == "function"


@pytest.mark.parametrize("donate, deleted", [("none", [0, 0]), ("all-except-first", [0, 1]), ("all", [1, 1])])
def test_filter_jit_donates(donate, deleted):
    arrays = jnp.ones(3), jnp.ones(4)
    snug.filter_jit(lambda x, y: (x + 1, y + 1), donate=donate)(*arrays)
    assert [array.is_deleted() for array in arrays] == deleted


def test_filter_jit_refuses_what_it_does_not_take():
    with pytest.raises(ValueError, match="all-except-first"):
        snug.filter_jit(abs, donate=True)
    with pytest.raises(TypeError, match="static_argnums"):
        snug.filter_jit(abs, static_argnums=0)
    with pytest.raises(snug.DoesNotFit):
        snug.filter_jit(density, memory_limit=100)(normal(100))


def test_an_equinox_model_is_trained_compiled_and_reported(eqx):
    model, x = eqx.nn.MLP(4, 2, 8, 2, key=jax.random.key(0)), normal(5, 4)

    def step(model, x):
        gradient = eqx.filter_grad(lambda model: (jax.vmap(model)(x) ** 2).sum())(model)
        return eqx.apply_updates(model, gradient)

    jitted, expected = snug.filter_jit(step), eqx.filter_jit(step)(model, x)
    for trained in jitted(model, x), jitted.lower(model, x).compile()(model, x):
        assert trained.activation is model.activation
        assert_close(*eqx.filter((trained, expected), eqx.is_array))
    assert_close(snug.filter_jit(model)(x[0]), model(x[0]))
    assert snug.report(jitted, model, x).output_bytes == 4 * (40 + 72 + 18)


def test_a_method_of_a_model_and_its_error(eqx):
    class Root(eqx.Module):
        offset: jax.Array

        @snug.filter_jit
        def __call__(self, x):
            return jnp.sqrt(eqx.error_if(x + self.offset, x + self.offset < 0, "no real root"))

    assert Root(jnp.float32(3))(jnp.float32(1)) == 2
    assert eqx.filter_grad(lambda root: root(jnp.float32(1)))(Root(jnp.float32(3))).offset == 0.25
    with pytest.raises(eqx.EquinoxRuntimeError, match="no real root"):
        Root(jnp.float32(3))(jnp.float32(-4))


def test_a_refusal_names_the_users_line_and_then_the_librarys(eqx):
    attend = eqx.filter_jit(eqx.nn.MultiheadAttention(1, 8, key=jax.random.key(0)))
    with pytest.raises(snug.DoesNotFit) as caught:
        snug.jit(lambda x: attend(x, x, x), temp_limit=0)(normal(256, 8))
    notes = [line for line in str(caught.value).splitlines() if "alive at the peak" in line]
    assert notes and all(line.startswith(__file__ + ":") for line in notes)
    assert any(", made in equinox/" in line for line in notes)


@pytest.mark.parametrize("options", [{}, {"donate_argnums": 0}])
def test_nnx_state_is_updated_as_by_flax(nnx, options):
    class Model(nnx.Module):
        def __init__(self, rngs):
            self.linear, self.norm = nnx.Linear(4, 4, rngs=rngs), nnx.BatchNorm(4, rngs=rngs)
            self.dropout = nnx.Dropout(0.5, rngs=rngs)

    def step(model, x, times, *, shared):
        assert shared is model.linear
        model.calls = nnx.Variable(model.calls[...] + times if hasattr(model, "calls") else jnp.int32(times))
        return model.dropout(model.norm(shared(x))), model

    found = []
    for jit in nnx.jit, snug.nnx_jit:
        model, jitted = Model(nnx.Rngs(0)), jit(step, static_argnums=2, **options)
        outputs = [jitted(model, normal(6, 4), 3, shared=model.linear) for _ in range(2)]
        assert outputs[0][1] is model and model.calls[...] == 6
        found.append(([y for y, _ in outputs], model.norm.mean[...], model.linear.kernel[...]))
    assert_close(*found)


def test_weights_that_nnx_leaves_alone_are_not_copied(nnx):
    model, x = nnx.Linear(64, 64, rngs=nnx.Rngs(0)), normal(64)
    apply, kernel = snug.nnx_jit(lambda model, x: model(x), memory_limit="20KiB"), model.kernel.get_raw_value()
    assert_close(apply(model, x), model(x))
    assert model.kernel.get_raw_value() is kernel
    compiled = apply.lower(model, x).compile()
    assert compiled.memory_analysis().output_size_in_bytes == x.nbytes
    np.testing.assert_array_equal(compiled(model, x), apply(model, x))
    assert_close(nnx.grad(lambda model: snug.nnx_jit(lambda m: m(x).sum())(model))(model).bias[...], jnp.ones(64))
