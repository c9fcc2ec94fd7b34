"""Answers about a function's memory that need only a plan: nothing here generates or runs code."""

import functools
import html
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax

from snug import _command
from snug._adapted import Adapted
from snug._attempts import attempt
from snug._command import Size
from snug._devices import site_of_target
from snug._errors import DoesNotFit, Unsupported
from snug._jit import Function, jit
from snug._lowering import Lowering
from snug._program import Program, placeholder

_FORMAT_BY_SUFFIX = {".json": "json", ".md": "markdown", ".html": "html", ".htm": "html"}


def _format_size(count: int) -> str:
    power = min(max(count.bit_length() - 1, 0) // 10, 4)
    return f"{count / 1024**power:.4g} {('B', 'KiB', 'MiB', 'GiB', 'TiB')[power]}"


class Report:
    """Where the memory goes in snug's plan. Prints as text, and shows as HTML in a notebook.

    Each key of the JSON report is an attribute: `temp_bytes`, `total_bytes`, `buffers` and so on.
    """

    temp_bytes: int
    total_bytes: int

    def __init__(self, program: Program, target: str = "cpu") -> None:
        self._program, target_flags = program, _command.target_flags(target)

        def plan(lowering: Lowering) -> bytes:
            return lowering.run("report", "--json", *target_flags, *program.options.flags())

        def plan_if_compilable(lowering: Lowering) -> bytes:
            lowering.run("compile", "--check", *target_flags)
            return plan(lowering)

        try:
            lowering, printed = attempt(program, site_of_target(target), plan_if_compilable)
        except Unsupported:
            # What nothing can run can still be planned.
            printed = plan(lowering := Lowering(program))
        self.data: dict[str, Any] = json.loads(printed)
        self.data["advice"] = list(map(lowering.wording.advice, self.data["advice"]))
        vars(self).update(self.data)

    @functools.cached_property
    def xla_temp_bytes(self) -> int:
        """XLA:CPU's temporaries for the same module. XLA compiles it when this is first read."""
        return int(Lowering(self._program).lowered.compile().memory_analysis().temp_size_in_bytes)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes text, or by the extension JSON, Markdown or HTML."""
        Path(path).write_text(self._render(_FORMAT_BY_SUFFIX.get(Path(path).suffix, "text")), encoding="utf-8")

    def _render(self, form: str) -> str:
        return _command.run("report", json.dumps(self.data), "--format", form).decode()

    def _comparison(self) -> str:
        ours = f"Temporaries: {_format_size(self.temp_bytes)} with snug"
        if "xla_temp_bytes" not in vars(self):
            return f"{ours}. For XLA:CPU's, read xla_temp_bytes, which waits for its compiler"
        return f"{ours}, {_format_size(self.xla_temp_bytes)} with XLA:CPU (which does not count its libraries' scratch)"

    def __repr__(self) -> str:
        return f"{self._comparison()}\n\n{self._render('text')}"

    def _repr_html_(self) -> str:
        # A frame keeps the page's style and script apart from the notebook's.
        page, style = html.escape(self._render("html")), "width:100%;height:40em;border:0"
        frame = f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{page}"></iframe>'
        return f"<p><b>{self._comparison()}</b></p>{frame}"


def _program_of(function: Function, args: Any, kwargs: dict[str, Any] | None, options: dict[str, Any]) -> Program:
    jitted = function.with_options(**options) if isinstance(function, Adapted) else jit(function, **options)
    program: Program = jitted.program(*args, **kwargs or {})
    return program


def report(
    function: Function, /, *args: Any, kwargs: dict[str, Any] | None = None, target: str = "cpu", **options: Any
) -> Report:
    """Plans `function(*args, **kwargs)`. Any array may be a `jax.ShapeDtypeStruct`; `options` are `snug.jit`'s."""
    return Report(_program_of(function, args, kwargs, options), target)


def dump(
    function: Function,
    /,
    *args: Any,
    path: str | os.PathLike[str] | None = None,
    kwargs: dict[str, Any] | None = None,
    **options: Any,
) -> Path:
    """Writes a module for the command line, with its constants: HLO text to a `.hlo` path, and otherwise StableHLO.

    The path may also be given as the last positional argument. The module's arguments are the leaves of `args` and then
    of `kwargs`, used or not.
    """
    if path is None:
        if not args or not isinstance(args[-1], str | os.PathLike):
            raise TypeError("snug.dump needs a path: snug.dump(f, x, path='module.mlir')")
        args, path = args[:-1], args[-1]
    program = _program_of(function, args, kwargs, options)
    text, file = Lowering(program, keep_constants=True).text, Path(path)
    file.write_bytes(_command.run("compile", text, "--emit", "hlo") if file.suffix == ".hlo" else text.encode())
    return file


def largest(
    function: Function, make_args: Callable[[int], Any], /, *, limit: Size, most: int = 1 << 30, **options: Any
) -> int:
    """The largest n, up to `most`, for which `function(*make_args(n))` has a plan within `limit` bytes in all.

    `make_args` is only traced, so the arrays it makes take no memory. The search doubles n and then bisects: n fits and
    n + 1 does not. Raises `DoesNotFit` if even 1 does not.
    """

    def plan(n: int) -> None:
        report(function, *_shapes_of(make_args, n), memory_limit=limit, **options)

    plan(1)
    fits, too_large = 1, most + 1
    while fits + 1 < too_large:
        n = min(2 * fits, most) if too_large > most else (fits + too_large) // 2
        try:
            plan(n)
            fits = n
        except DoesNotFit:
            too_large = n
    return fits


def _shapes_of(make_args: Callable[[int], Any], n: int) -> tuple[Any, ...]:
    shapes: list[Any] = []

    def trace() -> None:
        def abstract(leaf: Any) -> Any:
            return placeholder(leaf.aval) if isinstance(leaf, jax.core.Tracer) else leaf

        made = make_args(n)
        shapes.extend(jax.tree.map(abstract, made if isinstance(made, tuple | list) else (made,)))

    jax.eval_shape(trace)
    return tuple(shapes)
