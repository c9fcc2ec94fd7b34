"""A traced function of flat arrays, and its way to StableHLO."""

import contextvars
import dataclasses
import threading
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax.extend import core, linear_util
from jax.interpreters import mlir

from snug._cache import Memo
from snug._command import Options
from snug._constants import lift_constants
from snug._devices import host_device
from snug._wording import Wording

# What a jaxpr takes in memory, with the tracebacks of its equations.
_BYTES_PER_EQUATION = 2048

# While one program is lowered, the programs that it calls become part of it.
is_lowering = contextvars.ContextVar("is_lowering", default=False)


_token_lock = threading.Lock()
_new_token: Any = linear_util.cache(lambda _function: object())
_TOKEN_OWNER = linear_util.wrap_init(lambda: None, debug_info=jax.make_jaxpr(lambda: ())().jaxpr.debug_info)


def trace_context() -> object:
    """Differs whenever JAX would trace again: its cache knows the settings, named axes and user contexts."""
    with _token_lock:
        return _new_token(_TOKEN_OWNER)


def placeholder(aval: Any) -> Any:
    return jax.ShapeDtypeStruct(aval.shape, aval.dtype, weak_type=aval.weak_type)


@dataclasses.dataclass(eq=False, repr=False)
class Program:
    name: str
    jaxpr: Any
    out_tree: Any
    options: Options
    donated: tuple[int, ...] = ()
    # The position or keyword by which each argument was passed, where a user passed it.
    passed_by: tuple[int | str | None, ...] = ()
    # Its compiled code, and the programs derived from it.
    memo: Memo = dataclasses.field(default_factory=Memo)

    def __repr__(self) -> str:
        return self.name

    def __call__(self, *arguments: Any) -> list[Any]:
        """Applies its operations one by one, in the current trace."""
        return list(core.jaxpr_as_fun(self.jaxpr)(*arguments))

    @property
    def effects(self) -> frozenset[Any]:
        """Those that a caller can see. A `jax.Ref` of the program's own is not one."""
        return frozenset(e for e in self.jaxpr.effects if type(e).__name__ != "InternalMutableArrayEffect")

    @property
    def nbytes(self) -> int:
        return _BYTES_PER_EQUATION * (len(self.jaxpr.eqns) + 1)

    def wording(self, constants: Sequence[Any]) -> Wording:
        return Wording(self.name, (None,) * len(constants) + self.passed_by)

    def derive(self, key: tuple[Any, ...], function: Callable[..., Any], avals: Sequence[Any]) -> "Program":
        """The program of `function`, under the same budget. `key` starts with the transformation's name."""

        def trace() -> tuple[Program, int]:
            jaxpr, shapes = jax.make_jaxpr(function, return_shape=True)(*map(placeholder, avals))
            derived = Program(f"{key[0]}({self.name})", jaxpr, jax.tree.structure(shapes), self.options)
            return derived, derived.nbytes

        return self.memo.get((key, tuple(avals), trace_context()), trace)

    def without_donation(self) -> "Program":
        return self.derive(("copying",), lambda *values: self(*values), self.jaxpr.in_avals) if self.donated else self

    def lower(self, keep_constants: bool = False) -> tuple[Any, list[Any]]:
        """Returns JAX's `Lowered`, and the closed-over arrays that it takes before the program's own arguments."""
        body, constants = (self.__call__, []) if keep_constants else lift_constants(self.jaxpr)
        # JAX's caches hold on to a primitive's parameters, and must not keep the program or its arrays alive.
        inlined = _Inlined(body, self)
        reference = weakref.ref(inlined)

        def function(*args: Any) -> Any:
            return _inline_p.bind(*args, inlined=lambda: reference())

        function.__name__ = self.name
        jitted = jax.jit(function, donate_argnums=[len(constants) + i for i in self.donated], keep_unused=True)
        avals = *map(jax.typeof, constants), *self.jaxpr.in_avals
        token = is_lowering.set(True)
        try:
            # For a GPU too: the CPU's rules give plain operations where CUDA's call JAX's own kernels.
            with jax.default_device(host_device()):
                return jitted.trace(*map(placeholder, avals)).lower(lowering_platforms=("cpu",)), constants
        finally:
            is_lowering.reset(token)


@dataclasses.dataclass
class _Inlined:
    body: Callable[..., Any]
    program: Program


def _lower_inline(context: Any, *operands: Any, inlined: Callable[[], _Inlined]) -> Any:
    return mlir.lower_fun(lambda *values: inlined().body(*values), multiple_results=True)(context, *operands)


# JAX makes arguments of the constants that it can see, unasked. Those inside a lowering rule stay in the module.
_inline_p = core.Primitive("snug_inline")
_inline_p.multiple_results = True
_inline_p.def_effectful_abstract_eval(
    lambda *_, inlined: (inlined().program.jaxpr.out_avals, inlined().program.effects)
)
mlir.register_lowering(_inline_p, _lower_inline, cacheable=False)
