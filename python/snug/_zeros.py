"""Tells which derivatives are symbolic zeros.

`jax.jvp` and `jax.linear_transpose` return arrays of zeros for them. Handed on, such an array turns into NaNs when it
meets an infinite derivative, which a symbolic zero never does.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend import core
from jax.interpreters import ad, mlir


class Watcher:
    """Wraps values in an identity that notes when a derivative passes through it."""

    def __init__(self) -> None:
        self._reached: set[int] = set()

    def watch(self, values: Sequence[Any]) -> list[Any]:
        return [
            _watch_p.bind(value, note=lambda position=position: self._reached.add(position))
            if jnp.issubdtype(jax.typeof(value).dtype, jnp.inexact)
            else value
            for position, value in enumerate(values)
        ]

    def without_zeros(self, derivatives: Sequence[Any]) -> list[Any]:
        """The derivatives of the watched values, with None for each symbolic zero."""
        return [each if position in self._reached else None for position, each in enumerate(derivatives)]


def _pass_on(derivative: Any, note: Callable[[], None]) -> Any:
    if not isinstance(derivative, ad.Zero):
        note()
    return derivative


_watch_p = core.Primitive("snug_watch")
_watch_p.def_impl(lambda value, note: value)
_watch_p.def_abstract_eval(lambda aval, note: aval)
ad.primitive_jvps[_watch_p] = lambda primals, tangents, note: (primals[0], _pass_on(tangents[0], note))
ad.primitive_transposes[_watch_p] = lambda cotangent, _value, note: [_pass_on(cotangent, note)]
mlir.register_lowering(_watch_p, lambda _context, value, note: [value])
