"""The forms in which a program is offered to the compiler, until it takes one."""

from collections.abc import Callable
from typing import TypeVar

from snug._devices import Site
from snug._errors import DoesNotFit, Unsupported
from snug._guards import with_guards_bypassed
from snug._in_xla import with_rest_in_xla
from snug._lowering import Lowering
from snug._program import Program

T = TypeVar("T")


def attempt(program: Program, site: Site, use: Callable[[Lowering], T]) -> tuple[Lowering, T]:
    """`use` raises `Unsupported` or `DoesNotFit` if the compiler does."""
    try:
        return _attempt_to_fit(program, use)
    except _NotCompilable as refusal:
        first = refusal.error
    divided = with_rest_in_xla(program, site)
    if divided is program:
        raise first
    try:
        return _attempt_to_fit(divided, use)
    except _NotCompilable as refusal:
        raise refusal.error from None


class _NotCompilable(Exception):
    def __init__(self, error: Exception) -> None:
        self.error = error


def _attempt_to_fit(program: Program, use: Callable[[Lowering], T]) -> tuple[Lowering, T]:
    try:
        lowering = Lowering(program)
    except Exception as error:
        # A primitive may have no rule for the CPU, as a GPU's kernels do not.
        raise _NotCompilable(error) from None
    try:
        return lowering, use(lowering)
    except Unsupported as error:
        raise _NotCompilable(error) from None
    except DoesNotFit:
        if (bypassed := with_guards_bypassed(program)) is program:
            raise
    lowering = Lowering(bypassed)
    return lowering, use(lowering)
