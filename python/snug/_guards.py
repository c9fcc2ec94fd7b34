"""Lets a check that raises from a callback stand beside the arrays that it guards, and not in their way.

`equinox.error_if` and its kin are `cond(failed, lambda: pure_callback(raises, x's shape), lambda: x)`. That needs all
of `x` at once, and room for a result that never comes. If the program does not fit so, the callback is taken to raise:
`x` passes by, and the call becomes an effect that reads only its few arguments. One that returns after all ends the
run with an error.
"""

from typing import Any

import jax
import numpy as np
from jax.extend import core
from jax.interpreters import mlir, partial_eval

from snug._equations import lowered_by, rewrite
from snug._errors import DoesNotFit
from snug._program import Program

_MOST_ARGUMENT_ELEMENTS = 64


def _only_passes(branch: Any) -> bool:
    return not branch.eqns and all(isinstance(v, core.Literal) or v in branch.invars for v in branch.outvars)


def _may_only_raise(branch: Any) -> bool:
    first = branch.eqns[0] if branch.eqns else None
    return (
        first is not None
        and first.primitive.name == "pure_callback"
        and all(isinstance(v, core.Literal) or v in branch.invars for v in first.invars)
        and sum(v.aval.size for v in first.invars) <= _MOST_ARGUMENT_ELEMENTS
    )


def _bypass(eqn: Any) -> Any:
    if eqn.primitive.name != "cond" or eqn.effects or all(variable.aval.size <= 1 for variable in eqn.outvars):
        return None
    branches = [branch.jaxpr for branch in eqn.params["branches"]]
    passing = [number for number, branch in enumerate(branches) if _only_passes(branch)]
    if len(branches) != 2 or len(passing) != 1 or not _may_only_raise(failing := branches[1 - passing[0]]):
        return None
    callback = failing.eqns[0].params["callback"]

    def fail(*arguments: Any) -> None:
        callback(*arguments)
        raise DoesNotFit(
            "a pure_callback in a branch returned arrays, and the budget has no room for them: the program fits only "
            "as long as that callback raises or is not reached"
        )

    def guard(index: Any, *operands: Any) -> list[Any]:
        def read(branch: Any, atoms: Any) -> list[Any]:
            values = dict(zip(branch.invars, operands, strict=True))
            return [np.asarray(v.val, v.aval.dtype) if isinstance(v, core.Literal) else values[v] for v in atoms]

        arguments = read(failing, failing.eqns[0].invars)
        jax.lax.cond(index == passing[0], lambda: None, lambda: jax.debug.callback(fail, *arguments))
        return read(branches[passing[0]], branches[passing[0]].outvars)

    return [lowered_by(mlir.lower_fun(guard, multiple_results=True), eqn)]


def with_guards_bypassed(program: Program) -> Program:
    """The same object, if it has no such check."""
    if rewrite(program, _bypass) is program:
        return program
    # A check whose results are unused never runs, but an effect would.
    closed = program.jaxpr
    live, _, _ = partial_eval.dce_jaxpr_consts(closed.jaxpr, [True] * len(closed.out_avals), instantiate=True)
    return rewrite(program.with_jaxpr(core.ClosedJaxpr(live, closed.consts)), _bypass)
