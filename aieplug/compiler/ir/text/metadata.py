"""The debugging metadata in LLVM's text."""

import re
from functools import cache

from aieplug.compiler.ir.text.tokens import unquote
from aieplug.compiler.ir.values import SourceLine


class Metadata:
    def __init__(self, text: str) -> None:
        self.nodes: dict[str, str] = dict(re.findall(r"^(!\d+) = (.*)$", text, re.MULTILINE))
        self.source_line = cache(self._find_source_line)

    def field(self, node: str, key: str) -> str:
        found = re.search(rf'\b{key}: ("[^"]*"|[!\w]+)', self.nodes.get(node, ""))
        return found[1] if found else ""

    def text(self, node: str, key: str) -> str:
        return unquote(self.field(node, key)).decode(errors="replace")

    def line_of(self, row: str) -> SourceLine | None:
        """Where an instruction, a function or a global was written."""
        found = re.search(r"!dbg (!\d+)", row)
        return self.source_line(found[1]) if found else None

    def _find_source_line(self, node: str) -> SourceLine | None:
        seen = set()
        while node and node not in seen:
            seen.add(node)
            number = self.field(node, "line")
            if number.isdecimal() and number != "0":
                file = self.field(node, "file") or self.field(self.field(node, "scope"), "file")
                return SourceLine(self.text(file, "filename"), int(number))
            node = self.field(node, "inlinedAt") or self.field(node, "var")
        return None
