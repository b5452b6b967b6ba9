"""Follows the directives, and gives every bundle, datum and label its place in a section."""

import codecs
import re
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from aieplug.arch.assembler.packing import Packing, pack, padding, widened
from aieplug.arch.assembler.source import Line, blame, count_of, read_lines
from aieplug.arch.assembler.statement import evaluate
from aieplug.arch.isa import Isa
from aieplug.arch.objects import (
    CODE_ALIGNMENT,
    Binding,
    Definition,
    SourceLine,
)
from aieplug.errors import FormatError

_ADDRESS_LIMIT = 1 << 20
_WIDEST_BITS = 64
WORD = 4
_NUMBER_SIZES = {".byte": 1, ".short": 2, ".half": 2, ".word": WORD, ".long": WORD, ".quad": 8}
_BINDINGS: Mapping[str, Binding] = {".globl": "global", ".global": "global", ".weak": "weak"}
_IGNORED_DIRECTIVES = (".size", ".extern", ".ident", ".addrsig", ".addrsig_sym")
_ESCAPE = r"""\\(?:[abfnrtuvx'"\\]|[0-3][0-7]{2}|[0-7]{1,2}(?![0-7]))"""
_STRING = re.compile(rf'"((?:[^"\\]|{_ESCAPE})*)"')


class Number(NamedTuple):
    size: int
    expression: str


Item = Packing | Number | bytes


@dataclass
class Section:
    name: str
    number: int
    is_code: bool
    alignment: int
    end: int = 0
    items: list[tuple[Line, Item]] = field(default_factory=list)
    lines: list[SourceLine] = field(default_factory=list)


class Placement:
    """Places everything when made. With no `origin`, addresses are left to the linker."""

    def __init__(self, text: str, isa: Isa, origin: int | None = None, path: str = "") -> None:
        self.isa, self.origin, self._path = isa, origin, path
        self.sections: dict[str, Section] = {}
        self.offsets: dict[str, int] = {}
        self.homes: dict[str, Section | None] = {}  # None for a constant
        self.bindings: dict[str, Binding] = {}
        self._constants: dict[str, int] = {}
        self._functions: set[str] = set()
        self._files: dict[str, str] = {}
        self._enter(".text")
        self._section.end = self._size = origin or 0
        lines = read_lines(text)
        self._bundles = deque(self._packed(lines))  # those yet to be placed
        for line in lines:
            with blame(line):
                self._read(line)

    def _packed(self, lines: Iterable[Line]) -> Iterator[Packing]:
        for line in lines:
            if line.text and not line.text.startswith("."):
                with blame(line):
                    yield pack(line.text, self.isa)

    def _next_bundle(self) -> Packing:
        """A call returns to a multiple of 16, so its bundles are widened, which costs no cycle."""
        bundles = self._bundles
        calls = any(each.form.mnemonic == "jl" for each in bundles[0].statements.values())
        if calls and self.origin is None:
            call = list(islice(bundles, 1 + self.isa.branch_delay))
            for number, bundle in enumerate(widened(call, self._section.end, self.isa)):
                bundles[number] = bundle
        return bundles.popleft()

    def _read(self, line: Line) -> None:
        section = self._section
        for label in line.labels:
            self._define(label, section, section.end)
        if line.text.startswith("."):
            items = self._run_directive(*line.directive)
        elif not line.text:
            return
        elif section.is_code:
            items = [self._next_bundle()]
            if self._path:
                section.lines.append(SourceLine(section.end, self._path, line.number))
        else:
            raise FormatError(f"{section.name!r} is for data; put .text before instructions")
        for item in items:
            section.items.append((line, item))
            section.end += _size(item)
            self._size += _size(item)
        if self._size > _ADDRESS_LIMIT:
            raise FormatError(f"the program passes the last address, {_ADDRESS_LIMIT - 1:#x}")

    def _define(self, name: str, home: Section | None, offset: int) -> None:
        if name in self.offsets:
            raise FormatError(f"the label {name!r} is defined twice")
        self.homes[name], self.offsets[name] = home, offset

    def _set(self, name: str, expression: str) -> None:
        value = self._constants[name] = evaluate(expression, self._constants)
        if value.bit_length() > _WIDEST_BITS:
            raise FormatError(f"{expression!r} does not fit {_WIDEST_BITS} bits")
        self._define(name, None, value)

    def _enter(self, name: str, flags: str = "") -> None:
        is_code = name.startswith(".text") or "x" in flags
        new = Section(name, len(self.sections), is_code, CODE_ALIGNMENT if is_code else WORD)
        self._section = self.sections.setdefault(name, new)

    def _run_directive(self, name: str, argument: str) -> list[Item]:
        """The items that it places."""
        words = [word.strip() for word in argument.split(",")]
        if name in _NUMBER_SIZES:
            return [Number(_NUMBER_SIZES[name], word) for word in words]
        match name, words:
            case ".zero" | ".space", [size]:
                return [bytes(count_of(size, _ADDRESS_LIMIT))]
            case ".ascii", _:
                return [_string(argument)]
            case ".asciz" | ".string", _:
                return [_string(argument) + b"\0"]
            case ".p2align", [power, *_]:
                return self._align(1 << count_of(power, _ADDRESS_LIMIT.bit_length() - 1))
            case ".align" | ".balign", [size]:
                return self._align(count_of(size, _ADDRESS_LIMIT))
        self._declare(name, argument, words)
        return []

    def _declare(self, name: str, argument: str, words: list[str]) -> None:
        if name in _BINDINGS:
            self.bindings.update(dict.fromkeys(words, _BINDINGS[name]))
            return
        match name, words:
            case ".text" | ".data" | ".rodata" | ".bss", [""]:
                self._enter(name)
            case ".section", [section, *flags] if section:
                self._enter(section.strip('"'), "".join(flags[:1]))
            case ".type", [symbol, kind]:
                self._functions.update([symbol] if kind.endswith("function") else [])
            case ".set" | ".equ", [symbol, value]:
                self._set(symbol, value)
            case ".file", _:
                number, quote, rest = argument.partition('"')
                self._files[number.strip()] = _string(quote + rest).decode(errors="replace")
            case ".loc", _:
                file, line = [*argument.split(), "", ""][:2]
                if file not in self._files:
                    raise FormatError(f"no .file has the number {file!r}")
                place = SourceLine(self._section.end, self._files[file], count_of(line, 1 << 30))
                self._section.lines.append(place)
                self._path = ""
            case _ if name not in _IGNORED_DIRECTIVES:
                raise FormatError(f"{f'{name} {argument}'.strip()!r} is not a directive")

    def _align(self, boundary: int) -> list[Item]:
        if boundary.bit_count() != 1:
            raise FormatError(f".align takes a number of bytes, a power of two, not {boundary}")
        section = self._section
        section.alignment = max(section.alignment, boundary)
        gap = -section.end % boundary
        return [*padding(gap, self.isa)] if section.is_code else [bytes(gap)]

    def definitions(self) -> tuple[Definition, ...]:
        found = []
        for name, home in self.homes.items():
            binding = self.bindings.get(name, "local")
            is_function = bool(home and home.is_code) and (
                name in self._functions or binding != "local"
            )
            number = home.number if home else None
            found.append(Definition(name, number, self.offsets[name], 0, binding, is_function))
        return tuple(found)


def _size(item: Item) -> int:
    if isinstance(item, bytes):
        return len(item)
    return item.size if isinstance(item, Number) else item.layout.size


def _string(argument: str) -> bytes:
    """The bytes of quoted text, which is UTF-8 with C's escapes."""
    quoted = _STRING.fullmatch(argument.strip())
    if not quoted:
        raise FormatError(f"{argument!r} is not one string in double quotes, with C's escapes")
    try:
        return codecs.decode(quoted[1].encode(), "unicode_escape").encode("latin-1")
    except UnicodeError:
        raise FormatError(f"{argument!r} has an escape that is not a byte") from None
