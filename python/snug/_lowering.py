"""From a program to StableHLO."""

import contextvars
import functools
import os
import weakref
from collections.abc import Callable
from typing import Any

import jax

# JAX keeps ten frames of each operation, and a user's own line can lie deeper than that under a library.
from jax._src.config import traceback_in_locations_limit
from jax.extend import core, source_info_util
from jax.interpreters import mlir

from snug import _command
from snug._constants import lift_constants
from snug._devices import host_device
from snug._program import Program, placeholder
from snug._wording import Wording

_MOST_FRAMES = 100
source_info_util.register_exclusion(os.path.dirname(__file__) + os.sep)

# While one program is lowered, the programs that it calls become part of it.
is_lowering = contextvars.ContextVar("is_lowering", default=False)


class Lowering:
    """The module takes a token for each ordered effect, then `constants`, then the program's own arguments. It returns
    as many tokens first. The index of each call that it makes is into `callbacks`."""

    def __init__(self, program: Program, keep_constants: bool = False) -> None:
        self.program = program
        self.body: Callable[..., Any]
        self.body, self.constants = (program.__call__, []) if keep_constants else lift_constants(program.jaxpr)
        self.callbacks: list[Callable[..., Any]] = []
        self.token_count = 0
        # JAX's caches hold on to a primitive's parameters, and must not keep the program or its arrays alive.
        reference = weakref.ref(self)

        def function(*args: Any) -> Any:
            return _inline_p.bind(*args, lowering=lambda: reference())

        function.__name__ = program.name
        donated = [len(self.constants) + i for i in program.donated]
        jitted = jax.jit(function, donate_argnums=donated, keep_unused=True)
        avals = *map(jax.typeof, self.constants), *program.jaxpr.in_avals
        token = is_lowering.set(True)
        try:
            # For a GPU too: the CPU's rules give plain operations where CUDA's call JAX's own kernels.
            with jax.default_device(host_device()), traceback_in_locations_limit(_MOST_FRAMES):
                self.lowered = jitted.trace(*map(placeholder, avals)).lower(lowering_platforms=("cpu",))
        finally:
            is_lowering.reset(token)

    @functools.cached_property
    def text(self) -> str:
        return str(self.lowered.as_text(debug_info=True))

    @property
    def wording(self) -> Wording:
        return Wording(self.program.name, (None,) * (self.token_count + len(self.constants)) + self.program.passed_by)

    def run(self, command: str, *flags: str) -> bytes:
        """Gives the module to `snug COMMAND`."""
        return _command.run(command, self.text, *flags, wording=self.wording)


def _lower_inline(context: Any, *operands: Any, lowering: Callable[[], Lowering]) -> Any:
    results = mlir.lower_fun(lambda *values: lowering().body(*values), multiple_results=True)(context, *operands)
    lowering().callbacks = list(context.module_context.host_callbacks)
    lowering().token_count = len(context.tokens_in.effects())
    return results


# JAX makes arguments of the constants that it can see, unasked. Those inside a lowering rule stay in the module.
_inline_p = core.Primitive("snug_inline")
_inline_p.multiple_results = True
_inline_p.def_effectful_abstract_eval(
    lambda *_, lowering: (lowering().program.jaxpr.out_avals, lowering().program.effects)
)
mlir.register_lowering(_inline_p, _lower_inline, cacheable=False)
