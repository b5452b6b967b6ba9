"""Assembles text in llvm-aie's syntax. docs/assembly.md describes it."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from aieplug.arch.encoding import Pattern
from aieplug.arch.isa import Isa
from aieplug.arch.statement import SYMBOL, Statement, evaluate, parse_statement
from aieplug.arch.table import BundleFormat
from aieplug.errors import FormatError

_LABEL = re.compile(rf"\s*({SYMBOL}):")
_IGNORED_DIRECTIVES = (".text", ".globl", ".global", ".type", ".size")
# Far beyond any program memory: these only stop a slip in a count from running away.
_ADDRESS_LIMIT = 1 << 20
_LINE_LIMIT = 1 << 18


@dataclass(frozen=True, slots=True)
class Assembly:
    code: bytes
    symbols: dict[str, int]


class _Line(NamedTuple):
    number: int
    labels: Sequence[str]
    text: str

    @property
    def directive(self) -> tuple[str, str]:
        name, argument = [*self.text.split(None, 1), "", ""][:2]
        return name.lower(), argument


class _Packing(NamedTuple):
    layout: BundleFormat
    statements: Mapping[str, Statement]  # by slot; no-ops fill the rest


def assemble(text: str, isa: Isa, origin: int = 0) -> Assembly:
    """The machine code of `text`, for loading at the address `origin`."""
    symbols: dict[str, int] = {}
    placed: list[tuple[_Line, _Packing]] = []
    packings: dict[str, _Packing] = {}
    address = origin
    for line in _repeat(_read_lines(text)):
        with _blame(line):
            for label in line.labels:
                if label in symbols:
                    raise FormatError(f"the label {label!r} is defined twice")
                symbols[label] = address
            if line.text.startswith("."):
                bundles = _run_directive(line, address, isa)
            elif line.text:
                if line.text not in packings:
                    packings[line.text] = _pack(line.text, isa)
                bundles = [packings[line.text]]
            else:
                continue
            placed += [(line, bundle) for bundle in bundles]
            address += sum(bundle.layout.size for bundle in bundles)
            if address > _ADDRESS_LIMIT:
                raise FormatError(f"the program passes the last address, {_ADDRESS_LIMIT - 1:#x}")
    code = bytearray()
    for line, (layout, statements) in placed:
        with _blame(line):
            words = {slot: statement.encode(symbols) for slot, statement in statements.items()}
            code += layout.pack({**isa.no_ops, **words})
    return Assembly(bytes(code), symbols)


@contextmanager
def _blame(line: _Line) -> Iterator[None]:
    try:
        yield
    except FormatError as error:
        raise FormatError(f"line {line.number}: {error}") from None


def _read_lines(text: str) -> Iterator[_Line]:
    for number, raw in enumerate(text.removeprefix("\ufeff").splitlines(), 1):
        source = raw.partition("//")[0]
        labels, position = [], 0
        while label := _LABEL.match(source, position):
            labels.append(label[1])
            position = label.end()
        yield _Line(number, labels, source[position:].strip())


def _repeat(lines: Iterable[_Line]) -> list[_Line]:
    """Writes out each `.rept` block."""
    result: list[_Line] = []
    opened: list[tuple[_Line, int, int]] = []
    for line in lines:
        name, argument = line.directive
        result.append(line._replace(text="") if name in (".rept", ".endr") else line)
        with _blame(line):
            if name == ".rept":
                opened.append((line, _count(argument, _LINE_LIMIT), len(result)))
            elif name == ".endr":
                if not opened:
                    raise FormatError(".endr has no .rept")
                _, count, start = opened.pop()
                if start + count * (len(result) - start) > _LINE_LIMIT:
                    raise FormatError(f".rept makes more than {_LINE_LIMIT} lines")
                result[start:] *= count
    if opened:
        raise FormatError(f"line {opened[-1][0].number}: .rept has no .endr")
    return result


def _count(expression: str, limit: int) -> int:
    value = evaluate(expression, {})
    if not 0 <= value <= limit:
        raise FormatError(f"{expression!r} must be from 0 to {limit}")
    return value


def _run_directive(line: _Line, address: int, isa: Isa) -> list[_Packing]:
    name, argument = line.directive
    if name in _IGNORED_DIRECTIVES:
        return []
    if name == ".short":
        return [_Packing(BundleFormat(2, Pattern(f"{_count(argument, 0xFFFF):016b}"), {}), {})]
    if name == ".p2align":
        boundary = 1 << _count(argument, _ADDRESS_LIMIT.bit_length() - 1)
    elif name == ".align":
        boundary = _count(argument, _ADDRESS_LIMIT)
        if boundary.bit_count() != 1:
            raise FormatError(f".align takes a number of bytes, a power of two, not {boundary}")
    else:
        raise FormatError(f"{name!r} is not a directive")
    return _padding(-address % boundary, isa)


def _padding(size: int, isa: Isa) -> list[_Packing]:
    """The fewest no-op bundles that fill `size` bytes, since each takes a cycle."""
    bundles = []
    for layout in reversed(isa.formats):
        count, size = divmod(size, layout.size)
        bundles += [_Packing(layout, {})] * count
    if size:
        raise FormatError("no-ops cannot pad an odd number of bytes")
    return bundles


def _pack(text: str, isa: Isa) -> _Packing:
    statements: dict[str, Statement] = {}
    for part in filter(None, map(str.strip, text.split(";"))):
        statement = parse_statement(part, isa)
        slot = statement.form.slot
        if slot in statements:
            raise FormatError(f"{statements[slot].text!r} and {part!r} both need the {slot} slot")
        statements[slot] = statement
    for layout in isa.formats:
        if statements.keys() <= layout.slots.keys():
            return _Packing(layout, statements)
    raise FormatError(f"no bundle has the slots {', '.join(statements)} together")
