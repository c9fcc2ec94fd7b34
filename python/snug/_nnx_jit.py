"""`snug.nnx_jit`, which updates flax's modules in place."""

import dataclasses
import functools
from typing import Any

import jax

from snug._adapted import Adapted
from snug._jit import Function, jit


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class _Updates:
    """For each leaf of the updated arguments, the leaf of the given ones that it still is, if any."""

    tree: Any
    unchanged: tuple[int | None, ...]


def nnx_jit(function: Any = None, /, **options: Any) -> Any:
    """Like `flax.nnx.jit`: modules and variables among the arguments are updated in place.

    `options` are `snug.jit`'s. An array that the function leaves alone is not returned, and so counts only once.
    """
    if function is None:
        return functools.partial(nnx_jit, **options)
    from flax import nnx

    tag = object()
    # A donated array may be overwritten even if the function leaves it alone.
    donates = any(options.get(name) not in (None, (), []) for name in ("donate_argnums", "donate_argnames"))

    def is_stateful(value: Any) -> bool:
        return isinstance(value, nnx.Variable) or nnx.graph.is_graph_node(value)

    def as_pytree(value: Any) -> Any:
        return nnx.to_tree(value, ctxtag=tag, check_aliasing=False)

    @functools.wraps(function, updated=())
    def pure(*args: Any, **kwargs: Any) -> Any:
        places = {} if donates else {id(leaf): i for i, leaf in enumerate(arrays_in((args, kwargs)))}
        given = nnx.from_tree((args, kwargs), ctxtag=tag, is_inner=True)
        stateful = [value for value in jax.tree.leaves(given, is_leaf=is_stateful) if is_stateful(value)]
        updated, results = as_pytree((stateful, function(*given[0], **given[1])))
        leaves, tree = jax.tree.flatten(updated)
        unchanged = tuple(places.get(id(leaf)) for leaf in leaves)
        changed = [leaf for leaf, place in zip(leaves, unchanged, strict=True) if place is None]
        return changed, _Updates(tree, unchanged), results

    def arrays_in(given: Any) -> list[Any]:
        """Of the modules and variables."""
        states = jax.tree.leaves(given, is_leaf=lambda value: isinstance(value, nnx.NodeStates))
        return jax.tree.leaves([value for value in states if isinstance(value, nnx.NodeStates)])

    def pass_arguments(inner: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        with nnx.update_context(tag):
            args, kwargs = as_pytree((args, kwargs))
            return inner(*args, **kwargs)

    def around(inner: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        with nnx.update_context(tag):
            args, kwargs = given = as_pytree((args, kwargs))
            changed, updates, results = inner(*args, **kwargs)
            old, new = arrays_in(given), iter(changed)
            updated = jax.tree.unflatten(updates.tree, [next(new) if i is None else old[i] for i in updates.unchanged])
            return nnx.from_tree((updated, results), ctxtag=tag, is_inner=False)[1]

    return functools.update_wrapper(Adapted(jit(pure, **options), around, pass_arguments), function, updated=())
