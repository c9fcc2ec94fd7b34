"""Words the compiler's diagnostics for someone who calls it from Python."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Wording:
    # What errors call the module.
    name: str = "<stdin>"
    # For each of the module's arguments, the position or keyword that it was passed by, if any.
    passed_by: Sequence[int | str | None] = ()

    def diagnostic(self, printed: str) -> str:
        """From the command's standard error. A crash is not in JSON, and is kept as it is."""
        *earlier, last = printed.strip().split("\n")
        if last.startswith("{"):
            last = "\n".join(map(self._message, json.loads(last)["messages"]))
        return "\n".join([*earlier, last]).replace("<stdin>", self.name)

    def option(self, name: str, value: str) -> str:
        if name == "donate":
            return self._donation(value)
        if name == "sweep":
            return "the command line's --sweep"
        keyword = name.replace("-", "_")
        if not value:
            return keyword
        return f"{keyword}={value}" if value.replace(".", "").isdigit() else f'{keyword}="{value}"'

    def advice(self, line: str) -> str:
        """A report's advice starts with the flag that it recommends, if with any."""
        if not line.startswith("--"):
            return line
        flag, value, rest = line.partition(";")[0].split(" ", 2)
        return f"{self.option(flag[2:], '' if value == 'SIZE' else value)} {rest}"

    def _message(self, message: dict[str, Any]) -> str:
        text = ""
        parts = [part for part in message["parts"] if part]
        for part, following in zip(parts, [*parts[1:], ""], strict=True):
            if isinstance(part, dict):
                text += self.option(part["option"], part["value"])
            else:
                # Only options are separated by a bare space.
                text += ", " if part == " " and isinstance(following, dict) else part
        place = message["place"] + ": " if message["place"] else ""
        return f"{place}{message['severity']}: {text}\n{message['excerpt']}".rstrip("\n")

    def _donation(self, ranges: str) -> str:
        ends = [[int(end) for end in part.split("-")] for part in ranges.split(",")]
        passed = dict.fromkeys(by for first, *last in ends for by in self.passed_by[first : max([first, *last]) + 1])
        keywords = {
            "donate_argnums": tuple(by for by in passed if isinstance(by, int)),
            "donate_argnames": tuple(by for by in passed if isinstance(by, str)),
        }
        return ", ".join(f"{keyword}={value}" for keyword, value in keywords.items() if value) or "donate_argnums"
