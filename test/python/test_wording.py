"""Errors and advice name what a caller from Python can type."""

import re

import jax.numpy as jnp
import pytest
from jax_helpers import normal, two_sorts

import snug


def test_the_budget_of_a_refusal_works_as_keywords() -> None:
    x = normal(128, 128)
    with pytest.raises(snug.DoesNotFit) as refusal:
        snug.jit(two_sorts, temp_limit=64, max_buffer=64)(x)
    message = str(refusal.value)
    assert "but temp_limit is 64" in message and "--" not in message
    keywords = eval(f"dict({message.rpartition('snug found is ')[2]})")
    assert set(keywords) == {"temp_limit", "max_buffer"}
    assert snug.jit(two_sorts, **keywords)(x).shape == two_sorts(x).shape


def test_donation_is_advised_by_argument_and_not_by_leaf() -> None:
    table = normal(3000)

    def step(scale, weights, *, state):
        return {name: w * scale for name, w in weights.items()}, state + table.sum()

    args, kwargs = (jnp.ones(()), {"a": normal(500), "b": normal(600)}), {"state": normal(700)}
    wanted = re.escape("donate_argnums=(1,), donate_argnames=('state',) lets outputs overwrite")
    with pytest.raises(snug.DoesNotFit, match=wanted):
        snug.jit(step, memory_limit=100)(*args, **kwargs)
    assert re.match(wanted, snug.report(step, *args, kwargs=kwargs).data["advice"][0])


def test_a_bad_option_is_named_as_a_keyword() -> None:
    with pytest.raises(snug.BadInput, match="temp_limit takes a size .* not '--much'"):
        snug.jit(jnp.exp, temp_limit="--much")(1.0)
