"""A compiled program, and the two ways to call it: from an XLA program, or straight from Python."""

import ctypes
import functools
import weakref
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.extend import core
from jax.interpreters import mlir

from snug import _command
from snug._constants import freeze
from snug._library import ALIGNMENT, Library
from snug._program import Program

_TARGET = "snug_call"
# What loaded code holds beyond its own bytes: its threads' stacks, and XLA's executable that calls it.
_OVERHEAD_BYTES = 2 << 20
# JAX copies most numpy arrays on their way in. Above this size that costs more than its quick dispatch saves.
_LARGE_NUMPY_BYTES = 256 << 10


@functools.cache
def _register_handler() -> None:
    bridge = ctypes.CDLL(str(_command.find_xla_bridge()))
    state: Any = {part: jax.ffi.pycapsule(bridge[f"snug_xla_{part}"]) for part in ("type_id", "type_info")}
    handler = jax.ffi.pycapsule(bridge.snug_xla_handler)
    # Registrations wait until the backend starts, and the handler needs its type to have an id by then.
    jax.devices("cpu")
    jax.ffi.register_ffi_type("snug_library", state, platform="cpu")
    jax.ffi.register_ffi_target(_TARGET, {"instantiate": handler, "execute": handler}, platform="cpu")


def _is_plain(aval: Any) -> bool:
    return aval.dtype != jax.dtypes.float0 and not jax.numpy.issubdtype(aval.dtype, jax.dtypes.extended)


class Executable:
    def __init__(self, program: Program) -> None:
        lowered, constants = program.lower()
        self.constants = list(map(freeze, constants))
        text = lowered.as_text(debug_info=True)
        flags = "-o", "-", *program.options.flags()
        self.code = _command.run("compile", text, *flags, wording=program.wording(constants))
        self.library = Library(self.code, program.name)
        self.aliases = {alias["argument"]: alias["output"] for alias in self.library.description["aliases"]}
        self.in_avals = [*map(jax.typeof, self.constants), *program.jaxpr.in_avals]
        self.out_avals = program.jaxpr.out_avals
        # Only XLA can tell whether a donated buffer is shared, and only it makes weakly typed arrays and keys.
        self._can_bypass_xla = (
            not self.aliases
            and all(map(_is_plain, self.in_avals + self.out_avals))
            and not any(aval.weak_type for aval in self.out_avals)
        )
        # JAX's caches hold on to this function and its parameters, so neither may keep the executable alive.
        reference = weakref.ref(self)
        self._jitted = jax.jit(lambda *args: _stage(reference, args), donate_argnums=tuple(self.aliases))

    @staticmethod
    def of(program: Program) -> "Executable":
        def make() -> tuple[Executable, int]:
            executable = Executable(program)
            # The code is held here, loaded here, and loaded by XLA.
            return executable, 3 * len(executable.code) + _OVERHEAD_BYTES

        return program.memo.get("executable", make, is_code=True)

    def run(self, *arguments: Any) -> list[Any]:
        arrays = [*self.constants, *arguments]
        if self._can_bypass_xla and any(map(_is_large_numpy, arguments)) and not any(map(_is_committed, arrays)):
            inputs = [np.asarray(array, aval.dtype) for array, aval in zip(arrays, self.in_avals, strict=True)]
            return list(jax.device_put(self.library.run(inputs), may_alias=True))
        if jax.default_backend() == "cpu":
            return list(self._jitted(*arrays))
        return list(self._jitted(*jax.device_put(arrays, jax.devices("cpu")[0])))

    def stage(self, *arguments: Any) -> list[Any]:
        """Adds the call to the XLA program that is being lowered."""
        return _stage(weakref.ref(self), [*self.constants, *arguments])


def _is_large_numpy(value: Any) -> bool:
    return not isinstance(value, jax.Array) and getattr(value, "nbytes", 0) >= _LARGE_NUMPY_BYTES


def _is_committed(value: Any) -> bool:
    """Such an argument decides where the results go, by rules that XLA's dispatch knows."""
    return isinstance(value, jax.Array) and bool(value.committed)


def _stage(reference: "weakref.ref[Executable]", arrays: Sequence[Any]) -> list[Any]:
    # JAX wants a parameter to which it can itself make a weak reference.
    *outputs, _arena = _custom_call_p.bind(*arrays, executable=lambda: reference())
    return list(outputs)


def _results(*_avals: Any, executable: Any) -> list[Any]:
    arena = jax.core.ShapedArray((executable().library.temp_bytes + ALIGNMENT,), np.uint8)
    return [*executable().out_avals, arena]


def _lower(context: Any, *operands: Any, executable: Any) -> Any:
    _register_handler()
    rule = jax.ffi.ffi_lowering(_TARGET, operand_output_aliases=executable().aliases)
    return rule(context, *operands, library=executable().code)


_custom_call_p = core.Primitive("snug_custom_call")
_custom_call_p.multiple_results = True
_custom_call_p.def_abstract_eval(_results)
mlir.register_lowering(_custom_call_p, _lower, platform="cpu")
