"""A `jax.Ref` from outside a function: the program takes its array, and returns the new one."""

from collections.abc import Callable, Sequence
from typing import Any

import jax

from snug._primitive import call
from snug._program import Program


def returning_references(function: Callable[..., Any], positions: Sequence[int]) -> Callable[..., Any]:
    """Takes arrays at those positions, and returns the function's results and what it left in them."""

    def pure(*values: Any) -> Any:
        references = {position: jax.new_ref(values[position]) for position in positions}
        results = function(*(references.get(position, value) for position, value in enumerate(values)))
        return results, [jax.freeze(reference) for reference in references.values()]

    return pure


def call_with_references(program: Program, arguments: Sequence[Any], positions: Sequence[int]) -> Any:
    references = [arguments[position] for position in positions]
    if len(set(map(id, references))) < len(references):
        raise ValueError(f"{program.name} is given one jax.Ref twice, or is given one that it also closes over")
    results, finals = call(program, [x[...] if position in positions else x for position, x in enumerate(arguments)])
    for reference, final in zip(references, finals, strict=True):
        reference[...] = final
    return results
