"""The ELF files that aiebu makes of instruction streams.

An instruction ELF holds one stream, for an xclbin. A full ELF holds named streams and the PDIs that
they load. In both, relocations say where addresses go, and the streams' own patches do not count.
The layout is that of aiebu's files, and the meaning that which XRT's xrt_elf.cpp gives it.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property

from aieplug.arch.devices import NPU1, NPU2, Device
from aieplug.errors import FormatError, UsageError
from aieplug.formats.code.elf_tables import (
    GLOBAL_OBJECT,
    MAGIC,
    RELOCATION,
    SYMBOL,
    WEAK_FUNCTION,
    WEAK_OBJECT,
    RawSection,
    SectionKind,
    Strings,
    entry_at,
    read_sections,
    write_sections,
)
from aieplug.formats.code.relocations import read_relocations, read_symbols
from aieplug.formats.containers.cdo import write_cdo
from aieplug.formats.containers.pdi import read_pdi, write_pdi
from aieplug.formats.containers.xclbin import Convention, Kernel
from aieplug.formats.files import limits
from aieplug.formats.files.binary import WORD, read_words, to_bytes, to_words
from aieplug.formats.streams import transaction
from aieplug.formats.streams.commands import (
    BlockWrite,
    Command,
    Embedded,
    LoadPdi,
    PatchAddress,
    PatchEmbedded,
    Unmodelled,
)
from aieplug.formats.streams.instructions import SEQUENCE, Instructions, read_instructions

_OS_ABI_AT, _ABI_VERSION_AT = 7, 8  # bytes of the header
_OS_ABI = 0x45
_OLDEST_ABI, _INSTRUCTION_ABI, _FULL_ABI = 1, 2, 0x10
_COLUMNS_NOTE = ".note.xrt.configuration"
_UID_NOTE_KIND, _COLUMNS_NOTE_KIND, _NOTE_HEADER_BYTES = 4, 6, 16
_PACKETS = "control-packet"  # the symbol of .ctrldata
_FIRST_BUFFER = 3  # among the arguments of an xclbin's kernel
_DPU_BUFFERS = ("ifm", "param", "ofm", "inter", "out2")  # a sequence's next buffer is its packets
_MANGLED = re.compile(r"_Z(\d{1,4})(.*)", re.DOTALL)


class _Scheme(IntEnum):
    PACKET_ADDRESS = 4  # in the third and fourth words from the relocation's offset
    SHIM_ADDRESS = 5  # in the second and third
    PDI_ADDRESS = 8


@dataclass(frozen=True, slots=True)
class _Relocation:
    section: int
    offset: int
    scheme: int
    symbol: str
    addend: int


@dataclass(frozen=True, slots=True)
class _Entry:
    """A stream of a full ELF."""

    kernel: Kernel  # named as XRT does, such as "main:sequence"
    sections: tuple[int, ...] = field(repr=False)


def is_control_elf(data: bytes) -> bool:
    return data.startswith(MAGIC) and data.startswith(bytes([_OS_ABI]), _OS_ABI_AT)


class ControlElf:
    def __init__(self, data: bytes) -> None:
        if not is_control_elf(data):
            raise FormatError("the ELF file holds no instruction stream for an NPU")
        self.data = data
        self._sections = read_sections(data)
        self._named = {section.name: section for section in self._sections}
        self._configurations: dict[str, tuple[Command, ...]] = {}

    @property
    def columns(self) -> int | None:
        """The partition's width. Only a full ELF gives one."""
        if not (note := self._named.get(_COLUMNS_NOTE)):
            return None
        return read_words(note.data, _NOTE_HEADER_BYTES, 1, "the partition's width")[0]

    def kernels(self) -> list[Kernel]:
        return [entry.kernel for entry in self._entries]

    def instructions(self, kernel: Kernel | None = None) -> Instructions:
        """The stream of one of a full ELF's kernels, or that of an instruction ELF."""
        members: Sequence[int] = range(len(self._sections))
        if kernel:
            members = next(entry.sections for entry in self._entries if entry.kernel is kernel)
        text = self._find(members, ".ctrltext")
        if text is None or not self._sections[text].data:
            raise FormatError("the ELF file lacks the .ctrltext section of its instruction stream")
        stream = read_instructions(self._sections[text].data)
        first_buffer = 0 if kernel else _FIRST_BUFFER
        embedded = self._embedded(self._find(members, ".ctrldata"), first_buffer)
        if stream.format == SEQUENCE:
            commands = tuple(_with_packets(command, embedded) for command in stream.commands)
        else:
            commands = tuple(self._relocated(text, stream.format, first_buffer, embedded))
        return replace(stream, commands=commands, elf=self.data)

    def _find(self, members: Sequence[int], prefix: str) -> int | None:
        names = ((index, entry_at(self._sections, index, "section").name) for index in members)
        return next((index for index, name in names if name.startswith(prefix)), None)

    @cached_property
    def _entries(self) -> list[_Entry]:
        groups = [each for each in self._sections if each.kind == SectionKind.GROUP]
        limits.ELF_KERNELS.check(len(groups))
        symbols, entries = read_symbols(self._sections), []
        for group in groups:
            instance = entry_at(symbols, group.info, "symbol")
            # In place of a section, an instance has the number of its kernel's symbol.
            name, count = _demangle(entry_at(symbols, instance.section, "symbol").name)
            limits.KERNEL_ARGUMENTS.check(count)
            arguments = tuple(f"argv{index}" for index in range(count))
            kernel = Kernel(f"{name}:{instance.name}", arguments, Convention.BUFFERS, b"")
            entries.append(_Entry(kernel, to_words(group.data)[1:]))
        return entries

    def _relocations(self, section: int) -> Iterator[_Relocation]:
        """Here it is a relocation's symbol that says which section it changes."""
        symbols = read_symbols(self._sections, SectionKind.DYNAMIC_SYMBOLS)
        for table in read_relocations(self._sections, symbols).values():
            for offset, scheme, symbol, signed in table:
                addend = signed & WORD
                if self.data[_ABI_VERSION_AT] == _OLDEST_ABI:
                    addend, scheme = divmod(addend, 16)
                if symbol.section == section:
                    yield _Relocation(section, offset, scheme, symbol.name, addend)

    def _embedded(self, packets: int | None, first_buffer: int) -> dict[str, Embedded]:
        """The sections that a shim may read, by their symbols."""
        found = {
            name[1:].replace(".", "-"): Embedded(name, section.data)
            for name, section in self._named.items()
            if name.startswith(".ctrlpkt.pm")
        }
        if packets is not None:
            data, patches = self._sections[packets].data, []
            for each in self._relocations(packets):
                buffer = _buffer(each.symbol, first_buffer)
                if each.scheme != _Scheme.PACKET_ADDRESS or buffer is None:
                    raise FormatError(f"control packets cannot take {_describe(each)}")
                at = each.offset + 8
                patches.append(PatchAddress(at, buffer, _address(data, at) + each.addend))
            found[_PACKETS] = Embedded(".ctrldata", data, tuple(patches))
        return found

    def _relocated(
        self, text: int, format: str, first_buffer: int, embedded: Mapping[str, Embedded]
    ) -> Iterator[Command]:
        data = self._sections[text].data
        pending = sorted(self._relocations(text), key=lambda each: -each.offset)
        for end, command in transaction.placed_commands(to_words(data), format):
            after: list[Command] = []
            while pending and pending[-1].offset < end:
                each = pending.pop()
                if isinstance(command, LoadPdi) and each.scheme == _Scheme.PDI_ADDRESS:
                    command = replace(command, configuration=self._configuration(each.symbol))
                elif isinstance(command, BlockWrite) and each.scheme == _Scheme.SHIM_ADDRESS:
                    at = each.offset + 4
                    address = command.address + len(command.data) - (end - at)
                    offset = _address(data, at) + each.addend
                    after.append(_patch(each, address, offset, first_buffer, embedded))
                else:
                    after.append(Unmodelled(_describe(each)))
            if not isinstance(command, PatchAddress):
                yield command
            yield from after
        if pending:
            raise FormatError(f"no operation of the stream takes {_describe(pending[-1])}")

    def _configuration(self, name: str) -> tuple[Command, ...]:
        if name not in self._named:
            raise FormatError(f"the stream loads {name!r}, which the ELF file lacks")
        if name not in self._configurations:
            self._configurations[name] = read_pdi(self._named[name].data)
        return self._configurations[name]


def _demangle(symbol: str) -> tuple[str, int]:
    """A kernel's name, and the number of its arguments."""
    match = _MANGLED.fullmatch(symbol)
    if not match:
        raise FormatError(f"the kernel's symbol {symbol[:40]!r} is not a signature")
    length = int(match[1])
    return match[2][:length], len(match[2][length:].replace("P", ""))


def _buffer(symbol: str, first: int) -> int | None:
    if re.fullmatch("[0-9]{1,3}", symbol) and int(symbol) >= first:
        return int(symbol) - first
    return _DPU_BUFFERS.index(symbol) if symbol in _DPU_BUFFERS else None


def _patch(
    relocation: _Relocation,
    address: int,
    offset: int,
    first_buffer: int,
    embedded: Mapping[str, Embedded],
) -> Command:
    if relocation.symbol in embedded:
        return PatchEmbedded(address, embedded[relocation.symbol], offset)
    if (buffer := _buffer(relocation.symbol, first_buffer)) is not None:
        return PatchAddress(address, buffer, offset)
    return Unmodelled(_describe(relocation))


def _address(data: bytes, at: int) -> int:
    """What a shim descriptor holds before it is relocated, to which XRT adds."""
    low, high = read_words(data, at, 2, "a relocated address")
    return (high & 0xFFFF) << 32 | low & ~3


def _describe(relocation: _Relocation) -> str:
    return f"a relocation of type {relocation.scheme} against {relocation.symbol[:40]!r}"


def _with_packets(command: Command, embedded: Mapping[str, Embedded]) -> Command:
    packets = embedded.get(_PACKETS)
    if packets and isinstance(command, PatchAddress) and command.buffer == len(_DPU_BUFFERS):
        return PatchEmbedded(command.address, packets, command.offset)
    return command


def write_instruction_elf(
    commands: Sequence[Command], *, device: Device = NPU1, columns: int = 1
) -> bytes:
    writer = _Writer(device, columns)
    writer.add_stream(commands, "", _FIRST_BUFFER)
    return writer.finish(_INSTRUCTION_ABI)


def write_full_elf(
    streams: Mapping[str, Sequence[Command]], *, device: Device = NPU2, columns: int = 8
) -> bytes:
    """`streams` have names such as "main:sequence". Each `LoadPdi` brings its configuration."""
    writer, names, symbols = _Writer(device, columns), Strings(), bytearray(SYMBOL.size)
    strings = writer.add(RawSection(".strtab", SectionKind.STRINGS))
    table = writer.add(RawSection(".symtab", SectionKind.SYMBOLS, link=strings, info=1))
    for number, (name, commands) in enumerate(streams.items()):
        members, buffers = writer.add_stream(commands, f".{number}", 0)
        kernel, _, instance = name.partition(":")
        signature, parent = f"_Z{len(kernel)}{kernel}{'Pc' * buffers}", 2 * number + 1
        symbols += SYMBOL.pack(names.add(signature), 0, 0, WEAK_FUNCTION, 0)
        symbols += SYMBOL.pack(names.add(instance), 0, 0, WEAK_OBJECT, parent)
        group = to_bytes([1, *members])
        writer.add(RawSection(f".group.{number}", SectionKind.GROUP, group, table, parent + 1))
    writer.sections[strings].data, writer.sections[table].data = names.data, bytes(symbols)
    writer.add(_note(_COLUMNS_NOTE, _COLUMNS_NOTE_KIND, to_bytes([columns])))
    return writer.finish(_FULL_ABI)


def _note(name: str, kind: int, data: bytes) -> RawSection:
    return RawSection(name, SectionKind.NOTE, to_bytes([4, len(data), kind]) + b"XRT\0" + data)


class _Writer:
    def __init__(self, device: Device, columns: int) -> None:
        self._device, self._columns = device, columns
        self.sections = [RawSection("", 0)]
        self._relocations: list[_Relocation] = []

    def add(self, section: RawSection) -> int:
        self.sections.append(section)
        return len(self.sections) - 1

    def add_stream(
        self, commands: Sequence[Command], suffix: str, first_buffer: int
    ) -> tuple[list[int], int]:
        """Returns the sections that it adds, and the number of buffers that the stream takes."""
        words = transaction.write_transaction(commands, "txn-0.1", self._device, self._columns)
        text = self.add(RawSection(".ctrltext" + suffix, SectionKind.DATA))
        members, buffers, packets = [text], 0, None
        places: dict[int, int] = {}  # of the words that blocks wrote, by their addresses
        ends = (end for end, _ in transaction.placed_commands(words, "txn-0.1"))
        for end, command in zip(ends, commands, strict=True):
            if isinstance(command, BlockWrite):
                size = len(command.data)
                places.update((command.address + at, end - size + at) for at in range(0, size, 4))
            elif isinstance(command, LoadPdi):
                self._add_pdi(text, end - 8, command)
            elif isinstance(command, PatchAddress | PatchEmbedded):
                if command.address - 4 not in places:
                    raise UsageError("in an ELF file, only a whole descriptor can be patched")
                if isinstance(command, PatchAddress):
                    symbol = str(first_buffer + command.buffer)
                    buffers = max(buffers, command.buffer + 1)
                elif packets in (None, command.embedded):
                    symbol, packets = _PACKETS, command.embedded
                else:
                    raise UsageError("a stream in an ELF file has one section of control packets")
                at = places[command.address - 4]
                words[at // 4 + 1] = 0  # XRT would add it to the address
                words[at // 4 + 2] &= ~0xFFFF
                self._relocate(text, at, _Scheme.SHIM_ADDRESS, symbol, command.offset)
        self.sections[text].data = to_bytes(words)
        if packets:
            members.append(self._add_packets(packets, suffix, first_buffer))
            buffers = max([buffers, *(patch.buffer + 1 for patch in packets.patches)])
        return members, buffers

    def _add_packets(self, packets: Embedded, suffix: str, first_buffer: int) -> int:
        section = self.add(RawSection(".ctrldata" + suffix, SectionKind.DATA, packets.data))
        for patch in packets.patches:
            symbol = str(first_buffer + patch.buffer)
            addend = patch.offset - _address(packets.data, patch.address)
            self._relocate(section, patch.address - 8, _Scheme.PACKET_ADDRESS, symbol, addend)
        return section

    def _add_pdi(self, text: int, at: int, load: LoadPdi) -> None:
        if load.configuration is None:
            raise UsageError(f"the stream loads PDI {load.number}, whose commands were not given")
        name = f".pdi.{load.number}"
        if all(section.name != name for section in self.sections):
            self.add(RawSection(name, SectionKind.DATA, write_pdi(write_cdo(load.configuration))))
        self._relocate(text, at, _Scheme.PDI_ADDRESS, name, 0)

    def _relocate(self, section: int, at: int, scheme: int, symbol: str, addend: int) -> None:
        if not 0 <= addend < 1 << 32:
            raise UsageError(f"an ELF file cannot point {addend} bytes into a buffer")
        self._relocations.append(_Relocation(section, at, scheme, symbol, addend))

    def finish(self, abi_version: int) -> bytes:
        from hashlib import sha256

        names, symbols, entries = Strings(), bytearray(SYMBOL.size), bytearray()
        for number, each in enumerate(self._relocations, 1):
            symbols += SYMBOL.pack(names.add(each.symbol), 0, 0, GLOBAL_OBJECT, each.section)
            entries += RELOCATION.pack(each.offset, number << 8 | each.scheme, each.addend)
        link = self.add(RawSection(".dynstr", SectionKind.STRINGS, names.data))
        link = self.add(RawSection(".dynsym", SectionKind.DYNAMIC_SYMBOLS, bytes(symbols), link, 1))
        self.add(RawSection(".rela.dyn", SectionKind.RELOCATIONS, bytes(entries), link))
        digest = sha256(b"".join(section.data for section in self.sections)).digest()
        self.add(_note(".note.xrt.UID", _UID_NOTE_KIND, digest[:16]))
        return write_sections(self.sections, bytes([_OS_ABI, abi_version]), machine=1)
