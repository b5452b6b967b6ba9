"""The debugging metadata in LLVM's text."""

import re

from aieplug.compiler.ir.tokens import unquote
from aieplug.compiler.ir.values import SourceLine


class Metadata:
    def __init__(self, text: str) -> None:
        self.nodes: dict[str, str] = dict(re.findall(r"^(!\d+) = (.*)$", text, re.MULTILINE))

    def field(self, node: str, key: str) -> str:
        found = re.search(rf'\b{key}: ("[^"]*"|[!\w]+)', self.nodes.get(node, ""))
        return found[1] if found else ""

    def source_line(self, location: str) -> SourceLine | None:
        number = self.field(location, "line")
        if number in ("", "0"):
            caller = self.field(location, "inlinedAt")
            return self.source_line(caller) if caller else None
        file = self.field(self.field(self.field(location, "scope"), "file"), "filename")
        return SourceLine(unquote(file).decode(errors="replace"), int(number))
