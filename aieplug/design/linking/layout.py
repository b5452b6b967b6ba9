"""Gives the sections that a program needs their addresses, and fills those in."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache

from aieplug.arch.devices import NPU1
from aieplug.arch.encoding import Field, Immediate
from aieplug.arch.isa import load_isa
from aieplug.arch.objects import CODE_ALIGNMENT, LONG_SLOT, Definition, ObjectFile, SourceLine
from aieplug.design.linking.firmware import STACK, start_up
from aieplug.design.linking.resolution import Library, LinkError, Part, Resolver
from aieplug.design.linking.stack import stack_needed
from aieplug.design.memory import rounded
from aieplug.formats.code.elf import Elf, Section, Symbol, write_elf

DATA_START = 0x70000  # a tile's own memory, as its core addresses it
_PROGRAM_LIMIT, _DATA_LIMIT = NPU1.program_memory_size, NPU1.data_memory_size  # NPU2's too
_DEFAULT_PRIORITY = 65535  # of a constructor
_WORD = 4, Field(((0, 32),)), Immediate.parse("s32")  # as `_long_immediate` describes a bundle


@dataclass(frozen=True, slots=True)
class Program:
    """`code` is for address 0. All of `data` must be loaded, zeros too."""

    isa: str
    code: bytes = field(repr=False)
    data_address: int
    data: bytes = field(repr=False)
    stack: range
    symbols: Mapping[str, int] = field(repr=False, compare=False)
    elf: bytes = field(repr=False)
    variables: frozenset[str] = frozenset()  # the names of the sections that a run may change

    @property
    def contents(self) -> dict[int, bytes]:
        """What to load into the tile's data memory, by offset."""
        return {self.data_address - DATA_START: self.data} if self.data else {}


class Layout:
    """A program whose size is known, while the values of the symbols in `given` are not.

    Start-up code calls constructors and then `entry`. From `data_address`, the program takes
    `memory_size` bytes of data memory: its stack, and then its data.
    """

    def __init__(
        self,
        objects: Sequence[ObjectFile],
        entry: str = "main",
        *,
        given: Collection[str] = (),
        library: Library | None = None,
        stack_size: int | None = None,
        data_address: int = DATA_START,
    ) -> None:
        if not objects:
            raise LinkError("there is no object to link")
        self.isa = objects[0].isa
        objects, constructors = _with_constructors(list(dict.fromkeys(objects)))
        first = start_up(self.isa, [*constructors, entry])
        self._resolver = Resolver([first, *objects], self.isa, {*given, STACK}, library)
        parts = self._resolver.needed(Part(0, 0))
        self._code = self._place([x for x in parts if self._resolver.section(x).is_code], 0)
        self.code_size = self._end(self._code, 0)
        if self.code_size > _PROGRAM_LIMIT:
            raise LinkError(self._too_large("code", self.code_size, _PROGRAM_LIMIT, self._code))
        if stack_size is None:
            stack_size = stack_needed(self._resolver, parts, self.isa)
        elif stack_size < 0:
            raise LinkError(f"a stack cannot have {stack_size} bytes")
        self.stack = range(data_address, data_address + rounded(stack_size))
        self._data = self._place([x for x in parts if x not in self._code], self.stack.stop)
        self.memory_size = rounded(self._end(self._data, self.stack.stop)) - data_address
        if self.memory_size > _DATA_LIMIT:
            what = f"data, with a stack of {len(self.stack):,},"
            raise LinkError(self._too_large(what, self.memory_size, _DATA_LIMIT, self._data))

    def _place(self, parts: Sequence[Part], address: int) -> dict[Part, int]:
        places = {}
        for part in parts:
            section = self._resolver.section(part)
            alignment = max(section.alignment, CODE_ALIGNMENT if section.is_code else 1)
            places[part] = rounded(address, alignment)
            address = places[part] + len(section.data)
        return places

    def _end(self, places: Mapping[Part, int], start: int) -> int:
        ends = (at + len(self._resolver.section(part).data) for part, at in places.items())
        return max(ends, default=start)

    def _too_large(self, what: str, size: int, limit: int, parts: Collection[Part]) -> str:
        sizes = {part: len(self._resolver.section(part).data) for part in parts}
        largest = sorted(sizes, key=sizes.__getitem__, reverse=True)[:3]
        listed = "".join(
            f"\n{sizes[part]:>9,} {self._resolver.section(part).name!r}"
            f" of {self._resolver.objects[part.file].name}"
            for part in largest
        )
        return f"the {what} takes {size:,} bytes, and a core has {limit >> 10} KB for it{listed}"

    def link(self, symbols: Mapping[str, int] | None = None) -> Program:
        given = {**(symbols or {}), STACK: self.stack.start}
        code = self._section(".text", self._code, 0, given)
        data = self._section(".data", self._data, self.stack.stop, given)
        absolute = [Symbol(name, value % (1 << 32)) for name, value in (symbols or {}).items()]
        absolute.append(Symbol(STACK, self.stack.start))
        elf = Elf(self.isa, (code, data) if data.data else (code,), tuple(absolute))
        values = {symbol.name: symbol.address for symbol in elf.symbols}
        written = write_elf(elf, list(self._lines()))
        names = (self._resolver.section(part).name for part in self._data)
        variables = frozenset(name for name in names if not name.startswith(".rodata"))
        return Program(
            self.isa, code.data, data.address, data.data, self.stack, values, written, variables
        )

    def _section(
        self, name: str, places: Mapping[Part, int], start: int, given: Mapping[str, int]
    ) -> Section:
        is_code = places is self._code
        isa = load_isa(self.isa)
        filler = isa.formats[0].pack(isa.no_ops) if is_code else bytes(2)
        size = rounded(self._end(places, start) - start, CODE_ALIGNMENT)
        image, symbols = bytearray(filler * (size // len(filler))), list[Symbol]()
        for part, address in places.items():
            content = self._relocated(part, given)
            image[address - start : address - start + len(content)] = content
            symbols += self._symbols(part, address)
        return Section(name, start, bytes(image), is_code, tuple(symbols))

    def _symbols(self, part: Part, address: int) -> Iterator[Symbol]:
        """A function or a variable with no size reaches to the next, or to its section's end."""
        section = self._resolver.section(part)
        end = len(section.data)
        for each in sorted(self._resolver.symbols(part), key=lambda each: -each.offset):
            has_extent = each.is_function or not section.is_code
            size = each.size or (end - each.offset if has_extent else 0)
            end = each.offset if has_extent else end
            yield Symbol(each.name, address + each.offset, size, each.is_function)

    def _relocated(self, part: Part, given: Mapping[str, int]) -> bytearray:
        section = self._resolver.section(part)
        content = bytearray(section.data)
        for each in section.relocations:
            base, value = self._resolver.target(part, each)
            if isinstance(base, Part):
                value += self._code[base] if base in self._code else self._data[base]
            elif base is not None:
                value += given[base]
            size, place, kind = _WORD
            if each.in_bundle:
                size, place, kind = _long_immediate(section.data[each.offset :][:16], self.isa)
            if not kind.values.start <= value < 1 << kind.width:
                raise LinkError(f"{each.target!r} is {value:#x}, too much for {kind.width} bits")
            old = int.from_bytes(content[each.offset : each.offset + size], "little")
            new = old & ~place.deposit(-1) | place.deposit(value)
            content[each.offset : each.offset + size] = new.to_bytes(size, "little")
        return content

    def _lines(self) -> Iterator[SourceLine]:
        last = None
        for part, address in self._code.items():
            lines = {each.address: each for each in self._resolver.section(part).lines}
            if last and 0 not in lines:
                yield SourceLine(address, last.file, 0)
            for last in lines.values():
                yield last._replace(address=address + last.address)


def link(
    objects: Sequence[ObjectFile],
    entry: str = "main",
    *,
    symbols: Mapping[str, int] | None = None,
    library: Library | None = None,
    stack_size: int | None = None,
) -> Program:
    """A core's whole program. `symbols` are absolute ones, such as buffers' addresses."""
    layout = Layout(objects, entry, given=symbols or (), library=library, stack_size=stack_size)
    return layout.link(symbols)


@lru_cache(1 << 10)
def _long_immediate(code: bytes, name: str) -> tuple[int, Field, Immediate]:
    """The size of the bundle that starts `code`, and the bits of its jump's or movxm's number."""
    isa = load_isa(name)
    bundle, word = isa.decode(code, 0), int.from_bytes(code, "little")
    for layout in isa.formats:
        slot = layout.slots.get(LONG_SLOT)
        if slot is None or word & layout.pattern.mask != layout.pattern.value:
            continue
        (instruction,) = (each for each in bundle.instructions if each.slot == LONG_SLOT)
        for form in isa.forms_by_mnemonic[instruction.mnemonic]:
            for operand in form.operands if form.slot == LONG_SLOT else ():
                if isinstance(operand.kind, Immediate) and operand.role != "step":
                    bits = range(operand.kind.width - 1, -1, -1)
                    masks = (slot.deposit(operand.field.deposit(1 << bit)) for bit in bits)
                    runs = tuple((mask.bit_length() - 1, 1) for mask in masks)
                    return bundle.size, Field(runs), operand.kind
    raise LinkError(f"a relocation names the bundle {code[: bundle.size].hex()}, which has no room")


def _with_constructors(objects: Sequence[ObjectFile]) -> tuple[list[ObjectFile], list[str]]:
    """The objects, with a global name for each constructor, and those names in calling order."""
    named, ranked = [], list[tuple[int, int, str]]()
    for file in objects:
        added = []
        for section in file.sections:
            _, kind, rank = [*section.name.split("."), "", ""][:3]
            if kind not in ("init_array", "ctors"):
                continue
            priority = int(rank) if rank.isdecimal() else None
            backwards = kind == "ctors"
            if priority is not None and backwards:
                priority = _DEFAULT_PRIORITY - priority
            for _, target, addend, _ in sorted(section.relocations, reverse=backwards):
                if isinstance(target, int):
                    name = f"__constructor_{len(ranked)}"
                    added.append(Definition(name, target, addend, 0, "global", True))
                    target = name
                order = _DEFAULT_PRIORITY if priority is None else priority
                ranked.append((order, len(ranked), target))
        named.append(replace(file, symbols=(*file.symbols, *added)))
    return named, [name for *_, name in sorted(ranked)]
