"""`snug.jit` inside JAX's own transformations."""

from typing import Any

import jax
import jax.numpy as jnp
import pytest
from jax_helpers import assert_close, density, normal, two_sorts

import snug


@jax.custom_vjp
def doubled_gradient(x: Any) -> Any:
    return x


doubled_gradient.defvjp(lambda x: (x, None), lambda _, g: (2 * g,))


def recurrence(x: Any) -> Any:
    return jax.lax.scan(lambda c, y: (jnp.sin(c * y) + 1, c), jnp.ones(()), doubled_gradient(x))[1]


def total(f: Any) -> Any:
    return lambda x: jnp.sum(f(x) ** 2)


TRANSFORMATIONS: dict[str, Any] = {
    "jit": lambda f: jax.jit(lambda x: jnp.cos(f(x + 1))),
    "scan": lambda f: lambda x: jax.lax.scan(lambda c, _: (f(c) / 9, c), x, length=3),
    "grad": lambda f: jax.grad(total(f)),
    "jit of grad": lambda f: jax.jit(jax.value_and_grad(total(f))),
    "grad of scan": lambda f: jax.grad(total(lambda x: jax.lax.scan(lambda c, _: (f(c) / 9, c), x, length=2)[0])),
    "jvp": lambda f: lambda x: jax.jvp(f, (x,), (x + 1,)),
    "vmap": lambda f: lambda x: jax.vmap(f, 1, 1)(jnp.stack([x, 2 * x], axis=1)),
    "hessian": lambda f: jax.hessian(total(f)),
    "checkpoint": lambda f: jax.grad(total(jax.checkpoint(f))),
}


@pytest.mark.parametrize("name", TRANSFORMATIONS)
def test_it_matches_jax(name: str) -> None:
    transform, x = TRANSFORMATIONS[name], normal(9)
    assert_close(transform(snug.jit(density))(x), transform(jax.jit(density))(x))


def test_custom_derivatives_and_loops_inside() -> None:
    assert_close(jax.grad(total(snug.jit(recurrence)))(normal(6)), jax.grad(total(recurrence))(normal(6)))


def test_integers_keys_and_closures_are_not_differentiated() -> None:
    def loss(jit: Any, w: Any, index: Any, key: Any) -> Any:
        y, best = jit(lambda x, i: ((x * w)[i] * jax.random.uniform(key), jnp.argmax(x)))(normal(5), index)
        return y.sum() * best

    values = normal(5, seed=1), jnp.array([0, 3]), jax.random.key(0)
    gradient = jax.jit(jax.grad(loss, argnums=1), static_argnums=0)
    assert_close(gradient(snug.jit, *values), gradient(jax.jit, *values))


def test_donation_does_not_spoil_a_gradient() -> None:
    assert_close(jax.grad(total(snug.jit(jnp.sin, donate_argnums=0)))(normal(4)), jax.grad(total(jnp.sin))(normal(4)))


def test_a_nested_call_joins_the_outer_plan() -> None:
    snug.clear_cache()
    inner = snug.jit(density)
    outer = snug.jit(lambda x: inner(x) + 1)
    assert_close(outer(normal(7)), density(normal(7)) + 1)
    assert snug.cache_info().misses == 1


def test_xla_never_holds_the_intermediates_of_a_gradient() -> None:
    x = jax.ShapeDtypeStruct((4096,), jnp.float32)
    compiled = jax.jit(jax.grad(total(snug.jit(density, memory_limit="2MiB")))).lower(x).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 4 << 20  # type: ignore[union-attr]


def test_a_transformed_program_has_the_same_budget() -> None:
    f = snug.jit(two_sorts, memory_limit="1MiB")
    f(normal(128, 128))
    with pytest.raises(snug.DoesNotFit, match="vmap"):
        jax.vmap(f)(normal(32, 128, 128))


def test_an_outer_program_keeps_its_code() -> None:
    outer = jax.jit(lambda x: snug.jit(lambda y: y * 3)(x))
    outer(1.0)
    snug.clear_cache()
    assert outer(2.0) == 6


def test_an_output_that_does_not_vary_need_not_be_mapped():
    def function(x, w):
        return x * w, 2 * w, jax.lax.psum(x, "i"), x + jax.lax.axis_index("i"), jax.lax.axis_size("i") * w

    mapped = lambda f: jax.vmap(f, (0, None), (0, None, None, 0, None), axis_name="i")  # noqa: E731
    assert_close(mapped(snug.jit(function))(normal(3, 4), normal(4)), mapped(function)(normal(3, 4), normal(4)))
    counted = jax.vmap(snug.jit(lambda: jax.lax.axis_index("i")), axis_size=3, axis_name="i")
    assert_close(counted(), jnp.arange(3))
    assert_close(jax.jit(counted)(), jnp.arange(3))
