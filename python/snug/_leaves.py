"""Questions about all the leaves of a call, answered without a step of Python for each one.

A model has hundreds, and `isinstance(leaf, jax.Array)` alone costs as much as `jax.jit` spends on a leaf.
"""

import functools
import operator
from collections.abc import Sequence
from typing import Any

import jax
from jax.extend import core


@functools.cache
def _is_concrete_array(kind: type) -> bool:
    return issubclass(kind, jax.Array) and not issubclass(kind, jax.core.Tracer)


def are_concrete_arrays(leaves: Sequence[Any]) -> bool:
    return all(map(_is_concrete_array, set(map(type, leaves))))


def is_traced(leaves: Sequence[Any]) -> bool:
    """Whether a call with these would be staged or transformed, and not run."""
    if type(core.find_top_trace(())).__name__ != "EvalTrace":
        return True
    return any(issubclass(kind, jax.core.Tracer) for kind in set(map(type, leaves)))


def others_among(leaves: Sequence[Any]) -> list[Any]:
    """Those that are not JAX's concrete arrays."""
    kinds = {kind for kind in set(map(type, leaves)) if not _is_concrete_array(kind)}
    return [leaf for leaf in leaves if type(leaf) in kinds] if kinds else []


def type_of(leaf: Any) -> Any:
    try:
        return jax.typeof(leaf)
    except TypeError:
        raise TypeError(
            f"an argument holds a {type(leaf).__name__}, which is not an array; "
            "mark it with static_argnums or static_argnames"
        ) from None


def signature_of(leaves: Sequence[Any]) -> tuple[Any, ...]:
    """Under the same settings, leaves with equal signatures have equal types."""
    kinds = set(map(type, leaves))
    if (concrete := set(filter(_is_concrete_array, kinds))) == kinds:
        return tuple(map(operator.attrgetter("aval"), leaves))
    return tuple([leaf.aval if type(leaf) in concrete else type_of(leaf) for leaf in leaves])
