"""`snug.filter_jit`, which traces arrays and holds all else static, as equinox's does."""

import contextlib
import dataclasses
import functools
import logging
import sys
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from snug._adapted import Adapted
from snug._jit import Function, jit

_DONATED = {"none": (), "all": (0, 1, 2), "warn": (0, 1, 2), "all-except-first": (2,), "warn-except-first": (2,)}


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class _Rest:
    """A pytree without its arrays. Each other leaf is kept with its type, since 1, 1.0 and True are equal."""

    tree: Any
    leaves: tuple[tuple[type, Any] | None, ...]


def _split(value: Any) -> tuple[list[Any], _Rest]:
    leaves, tree = jax.tree.flatten(value)
    are_arrays = [isinstance(leaf, jax.Array | np.ndarray | np.generic | jax.ShapeDtypeStruct) for leaf in leaves]
    others = tuple(None if is_array else (type(x), x) for x, is_array in zip(leaves, are_arrays, strict=True))
    return [leaf for leaf, is_array in zip(leaves, are_arrays, strict=True) if is_array], _Rest(tree, others)


def _join(arrays: list[Any], rest: _Rest) -> Any:
    remaining = iter(arrays)
    return jax.tree.unflatten(rest.tree, [next(remaining) if leaf is None else leaf[1] for leaf in rest.leaves])


@functools.cache
def _filtered(name: str) -> Function:
    """One for each name, so that wrapping a function again finds its code."""

    def filtered(function: Any, first: Any, others: Any) -> Any:
        args, kwargs = _join(*others)
        return _split(_join(*function)(*_join(*first), *args, **kwargs))

    filtered.__name__ = name
    return filtered


@contextlib.contextmanager
def _as_equinox_raises() -> Iterator[None]:
    """A failed `error_if` is raised as equinox's own exception, and JAX does not log it as well."""

    def is_news(record: logging.LogRecord) -> bool:
        return not (record.exc_info and type(record.exc_info[1]).__name__ == "_EquinoxRuntimeError")

    logger = logging.getLogger("jax._src.callback")
    logger.addFilter(is_news)
    try:
        yield
    except Exception as error:
        if type(error.__cause__).__name__ != "_EquinoxRuntimeError":
            raise
        message = str(error.__cause__).partition("\n\n\n---")[0]
        raise sys.modules["equinox"].EquinoxRuntimeError(message) from None
    finally:
        logger.removeFilter(is_news)


def filter_jit(function: Any = None, /, *, donate: str = "none", **options: Any) -> Any:
    """Like `equinox.filter_jit`: arrays are traced, and all other leaves of the arguments and results are static.

    The function may itself be a pytree, such as a model. `donate` is "none", "all" or "all-except-first", and `options`
    are `snug.jit`'s.
    """
    if function is None:
        return functools.partial(filter_jit, donate=donate, **options)
    if donate not in _DONATED:
        raise ValueError(f"donate is {donate!r}, and must be one of {', '.join(map(repr, _DONATED))}")
    if chosen := [name for name in options if name.startswith(("static_", "donate_"))]:
        raise TypeError(f"snug.filter_jit has no option {chosen[0]}: all but arrays is static, and it takes donate=")

    def pass_arguments(inner: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return inner(_split(function), _split(args[:1]), _split((args[1:], kwargs)))

    def around(inner: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        with _as_equinox_raises():
            return _join(*pass_arguments(inner, args, kwargs))

    name = getattr(function, "__name__", type(function).__name__)
    inner = jit(_filtered(name), donate_argnums=_DONATED[donate], **options)
    return functools.update_wrapper(Adapted(inner, around, pass_arguments), function, updated=())
