"""Assembles text in llvm-aie's syntax. docs/assembly.md describes it."""

import codecs
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from itertools import islice
from typing import NamedTuple

from aieplug.arch.isa import Isa
from aieplug.arch.objects import (
    CODE_ALIGNMENT,
    LONG_SLOT,
    Binding,
    Definition,
    ObjectFile,
    ObjectSection,
    Relocation,
    SourceLine,
)
from aieplug.arch.source import Line, blame, count_of, read_lines
from aieplug.arch.statement import Statement, evaluate, parse_statement, terms
from aieplug.arch.table import BundleFormat
from aieplug.errors import FormatError

_ADDRESS_LIMIT = 1 << 20
_WORD = 4
_NUMBER_SIZES = {".byte": 1, ".short": 2, ".half": 2, ".word": _WORD, ".long": _WORD, ".quad": 8}
_BINDINGS: Mapping[str, Binding] = {".globl": "global", ".global": "global", ".weak": "weak"}
_IGNORED_DIRECTIVES = (".size", ".extern", ".ident", ".addrsig", ".addrsig_sym")
_STRING = re.compile(r'"((?:[^"\\]|\\.)*)"')


@dataclass(frozen=True, slots=True)
class Assembly:
    code: bytes
    symbols: dict[str, int]


class _Packing(NamedTuple):
    layout: BundleFormat
    statements: Mapping[str, Statement]  # by slot; no-ops fill the rest


class _Number(NamedTuple):
    size: int
    expression: str


_Item = _Packing | _Number | bytes


@dataclass
class _Section:
    name: str
    number: int
    is_code: bool
    alignment: int
    end: int = 0
    items: list[tuple[Line, int, _Item]] = field(default_factory=list)
    lines: list[SourceLine] = field(default_factory=list)
    relocations: list[Relocation] = field(default_factory=list)


def assemble(text: str, isa: Isa, origin: int = 0) -> Assembly:
    """The machine code of `text`, which has only code, for loading at the address `origin`."""
    assembler = _Assembler(text, isa, origin=origin)
    if len(assembler.sections) > 1:
        raise FormatError("text with several sections must be assembled as an object, and linked")
    return Assembly(assembler.encode(assembler.sections[".text"]).data, assembler.offsets)


def assemble_object(text: str, isa: Isa, name: str = "assembly", path: str = "") -> ObjectFile:
    """An object for the linker. Until a `.loc`, code is put down to the lines of `path`, if any."""
    try:
        assembler = _Assembler(text, isa, path=path)
        sections = tuple(map(assembler.encode, assembler.sections.values()))
    except FormatError as error:
        raise FormatError(f"{name}: {error}") from None
    return ObjectFile(name, isa.name, sections, assembler.definitions())


class _Assembler:
    """Places everything when made. With no `origin`, addresses are left to the linker."""

    def __init__(self, text: str, isa: Isa, origin: int | None = None, path: str = "") -> None:
        self._isa, self._origin, self._path = isa, origin, path
        self.sections: dict[str, _Section] = {}
        self.offsets: dict[str, int] = {}
        self._homes: dict[str, _Section | None] = {}  # None for a constant
        self._bindings: dict[str, Binding] = {}
        self._functions: set[str] = set()
        self._files: dict[str, str] = {}
        self._enter(".text")
        self._section.end = origin or 0
        lines = read_lines(text)
        self._bundles = deque(self._packed(lines))  # those yet to be placed
        for line in lines:
            with blame(line):
                self._read(line)

    def _packed(self, lines: Iterable[Line]) -> Iterator[_Packing]:
        for line in lines:
            if line.text and not line.text.startswith("."):
                with blame(line):
                    yield _pack(line.text, self._isa)

    def _next_bundle(self) -> _Packing:
        """A call returns to a multiple of 16, so its bundles are widened, which costs no cycle."""
        bundles = self._bundles
        calls = any(each.form.mnemonic == "jl" for each in bundles[0].statements.values())
        if calls and self._origin is None:
            call = list(islice(bundles, 1 + self._isa.branch_delay))
            for number, bundle in enumerate(_widened(call, self._section.end, self._isa)):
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
            section.items.append((line, section.end, item))
            section.end += _size(item)
        if sum(each.end for each in self.sections.values()) > _ADDRESS_LIMIT:
            raise FormatError(f"the program passes the last address, {_ADDRESS_LIMIT - 1:#x}")

    def _define(self, name: str, home: _Section | None, offset: int) -> None:
        if name in self.offsets:
            raise FormatError(f"the label {name!r} is defined twice")
        self._homes[name], self.offsets[name] = home, offset

    def _enter(self, name: str, flags: str = "") -> None:
        is_code = name.startswith(".text") or "x" in flags
        new = _Section(name, len(self.sections), is_code, CODE_ALIGNMENT if is_code else _WORD)
        self._section = self.sections.setdefault(name, new)

    def _run_directive(self, name: str, argument: str) -> list[_Item]:
        """The items that it places."""
        words = [word.strip() for word in argument.split(",")]
        if name in _NUMBER_SIZES:
            return [_Number(_NUMBER_SIZES[name], word) for word in words]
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
            self._bindings.update(dict.fromkeys(words, _BINDINGS[name]))
            return
        match name, words:
            case ".text" | ".data" | ".rodata" | ".bss", [""]:
                self._enter(name)
            case ".section", [section, *flags] if section:
                self._enter(section.strip('"'), "".join(flags[:1]))
            case ".type", [symbol, kind]:
                self._functions.update([symbol] if kind.endswith("function") else [])
            case ".set" | ".equ", [symbol, value]:
                known = {key: self.offsets[key] for key, home in self._homes.items() if not home}
                self._define(symbol, None, evaluate(value, known))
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

    def _align(self, boundary: int) -> list[_Item]:
        if boundary.bit_count() != 1:
            raise FormatError(f".align takes a number of bytes, a power of two, not {boundary}")
        section = self._section
        section.alignment = max(section.alignment, boundary)
        gap = -section.end % boundary
        return [*_padding(gap, self._isa)] if section.is_code else [bytes(gap)]

    def encode(self, section: _Section) -> ObjectSection:
        data = bytearray()
        for line, offset, item in section.items:
            with blame(line):
                data += self._encode_item(item, section, offset)
        return ObjectSection(
            *(section.name, bytes(data), section.is_code, section.alignment),
            *(tuple(section.relocations), tuple(section.lines)),
        )

    def _encode_item(self, item: _Item, section: _Section, offset: int) -> bytes:
        if isinstance(item, bytes):
            return item
        value_of = partial(self._value, section, offset)
        if isinstance(item, _Packing):
            words = {
                slot: statement.encode(partial(value_of, slot == LONG_SLOT, True))
                for slot, statement in item.statements.items()
            }
            return item.layout.pack({**self._isa.no_ops, **words})
        value = value_of(item.size == _WORD, False, item.expression)
        try:
            return value.to_bytes(item.size, "little", signed=value < 0)
        except OverflowError:
            raise FormatError(f"{item.expression!r} does not fit {8 * item.size} bits") from None

    def _value(
        self, section: _Section, offset: int, holds_address: bool, in_bundle: bool, expression: str
    ) -> int:
        """What to encode now. An address is noted as a relocation, and 0 stands in for it."""
        if self._origin is not None:
            return evaluate(expression, self.offsets)
        total, bases = 0, Counter[str | int]()
        for sign, term in terms(expression):
            if isinstance(term, int):
                total += sign * term
            elif term not in self.offsets or self._bindings.get(term) == "weak":
                bases[term] += sign
            else:
                total += sign * self.offsets[term]
                if home := self._homes[term]:
                    bases[home.number] += sign
        unknown = {base: count for base, count in bases.items() if count}
        if not unknown:
            return total
        if not holds_address or [*unknown.values()] != [1]:
            raise FormatError(
                f"{expression!r} is not known before linking, "
                "and only a jump, movxm or .word can wait for one address plus a number"
            )
        section.relocations.append(Relocation(offset, next(iter(unknown)), total, in_bundle))
        return 0

    def definitions(self) -> tuple[Definition, ...]:
        found = []
        for name, home in self._homes.items():
            binding = self._bindings.get(name, "local")
            is_function = bool(home and home.is_code) and (
                name in self._functions or binding != "local"
            )
            number = home.number if home else None
            found.append(Definition(name, number, self.offsets[name], 0, binding, is_function))
        return tuple(found)


def _size(item: _Item) -> int:
    if isinstance(item, bytes):
        return len(item)
    return item.size if isinstance(item, _Number) else item.layout.size


def _string(argument: str) -> bytes:
    """The bytes of quoted text, which is UTF-8 with C's escapes."""
    quoted = _STRING.fullmatch(argument.strip())
    if not quoted:
        raise FormatError(f"{argument!r} is not one string in double quotes")
    try:
        return codecs.decode(quoted[1].encode(), "unicode_escape").encode("latin-1")
    except UnicodeError:
        raise FormatError(f"{argument!r} has an escape that is not a byte") from None


def _padding(size: int, isa: Isa) -> list[_Packing]:
    """The fewest no-op bundles that fill `size` bytes, since each takes a cycle."""
    bundles = []
    for layout in reversed(isa.formats):
        count, size = divmod(size, layout.size)
        bundles += [_Packing(layout, {})] * count
    if size:
        raise FormatError("no-ops cannot pad an odd number of bytes")
    return bundles


def _widened(bundles: Sequence[_Packing], address: int, isa: Isa) -> list[_Packing]:
    """The same bundles, in the smallest formats that end them on a boundary."""
    ways: dict[int, list[_Packing]] = {address: []}  # by where they end
    for bundle in bundles:
        statements = {
            slot: each for slot, each in bundle.statements.items() if each.form.mnemonic != "nop"
        }
        ways = {
            end + layout.size: [*way, _Packing(layout, statements)]
            for end, way in ways.items()
            for layout in isa.formats
            if statements.keys() <= layout.slots.keys()
        }
    ends = [end for end in ways if end % CODE_ALIGNMENT == 0]
    if not ends:
        raise FormatError(f"this call needs .align {CODE_ALIGNMENT} before it, to return to one")
    return ways[min(ends)]


@lru_cache(1 << 12)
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
