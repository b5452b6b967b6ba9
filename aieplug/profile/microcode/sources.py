"""Reads microcode from any file that holds some, telling formats by their content."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from aieplug.arch.devices import DEVICES, NPU1, Tile
from aieplug.arch.disassembler import bundle_text, bundles
from aieplug.arch.instruction import Bundle
from aieplug.arch.isa import load_isa
from aieplug.errors import FormatError, NotModelled
from aieplug.formats.code import elf
from aieplug.formats.code.aiesimulator import is_profile, read_profile
from aieplug.formats.code.listing import ListedBundle, ListedCode, read_listing
from aieplug.formats.code.programs import whole_program
from aieplug.formats.code.relocations import References, code_references
from aieplug.formats.code.source_lines import source_lines
from aieplug.formats.code.symbols import holds
from aieplug.formats.containers import pdi, xclbin
from aieplug.formats.containers.control_elf import is_control_elf
from aieplug.formats.design import kernel_names, load_design
from aieplug.formats.files.binary import Source, reading
from aieplug.profile.microcode.code import Code, Line, Operation
from aieplug.profile.microcode.operations import (
    decoded_operations,
    linked,
    listed_operations,
    listed_symbol,
)

_ADDRESS_SPACE = 1 << 20
_AIE1_TEXT = re.compile(r"\b(MOV\.[us]\d\d|VFPM(AC|UL)|JAL)\b", re.IGNORECASE)
_GIVE_A_LISTING = "AIE1 code is read only as text, so give its listing (.lst)"


def read_code(source: Source, kernel: str | None = None) -> list[Code]:
    with reading(source) as data:
        if data.startswith((xclbin.MAGIC, pdi.MAGIC)) or is_control_elf(data):
            return [
                replace(loaded_code(code, isa, len(code)), tiles=tiles, kernel=name)
                for name, isa, code, tiles in distinct_programs(data, kernel)
            ]
        if data.startswith(elf.MAGIC):
            return _elf_code(data)
        text = data.decode("utf-8-sig", "replace")
        sections = [read_profile(text)] if is_profile(text) else read_listing(text)
        if not sections:
            raise FormatError(
                "no microcode here; give an xclbin, an ELF or object file, "
                "a Vitis listing with its bytes (.lst) or an aiesimulator profile"
            )
        isa = _listed_isa([bundle for section in sections for bundle in section.bundles])
        return [_listed_code(section, isa) for section in sections]


class Loaded(NamedTuple):
    """A program, and all the cores into which one of a design's kernels loads it."""

    kernel: str | None
    isa: str
    code: bytes
    tiles: list[Tile]


def distinct_programs(design_file: bytes, kernel: str | None) -> Iterator[Loaded]:
    for name in [kernel] if kernel else kernel_names(design_file):
        design = load_design(design_file, kernel=name)
        holders = defaultdict(list)
        for tile, code in design.programs().items():
            holders[code].append(tile)
        for code, tiles in holders.items():
            yield Loaded(name, design.device.isa, code, tiles)


def code_sections(file: elf.Elf) -> list[elf.Section]:
    sections = [section for section in file.sections if section.is_code]
    for section in sections:
        if section.address >= _ADDRESS_SPACE:
            raise FormatError(f"section {section.name!r} lies outside a core's addresses")
    return sections


def loaded_code(memory: bytes, isa: str, size: int, elfs: Sequence[elf.Elf] = ()) -> Code:
    """The first `size` bytes of a core's program, with its ELF file's names and lines."""
    code = Code(isa, list(_decoded_lines(whole_program(memory[:size], isa), 0, isa, {})))
    own = next((file for file in elfs if holds(file, memory)), None)
    if own is None:
        return code
    return _with_sources(replace(code, functions=_function_names(own.sections)), own.file)


def _function_names(sections: Iterable[elf.Section]) -> dict[int, str]:
    return {x.address: x.name for section in sections for x in section.symbols if x.is_function}


def _with_sources(code: Code, file: bytes) -> Code:
    if not (file and code.lines):
        return code
    try:
        sources = source_lines(file, code.lines[-1].address + 1)
    except FormatError as error:
        return replace(code, warnings=[f"source lines are left out: {error}"])
    return replace(code, lines=[replace(x, source=sources[x.address]) for x in code.lines])


def _elf_code(data: bytes) -> list[Code]:
    file = elf.read_elf(data)
    if file.isa == "aie1":
        raise NotModelled(_GIVE_A_LISTING)
    isa = file.isa or NPU1.isa
    sections = code_sections(file)
    codes = []
    for section, references in zip(sections, code_references(data), strict=True):
        try:
            lines = list(_decoded_lines(section.data, section.address, isa, references))
        except FormatError as error:
            hint = "" if file.isa else f"; the file names no architecture, and {_GIVE_A_LISTING}"
            raise FormatError(f"in section {section.name!r}, {error}{hint}") from None
        codes.append(Code(isa, lines, _function_names([section])))
    codes.sort(key=lambda code: code.lines[0].address)
    if any(one.lines[-1].address >= other.lines[0].address for one, other in pairwise(codes)):
        return codes
    whole = Code(isa, [line for code in codes for line in code.lines], _function_names(sections))
    return [_with_sources(whole, data)] if codes else []


def _decoded_lines(code: bytes, address: int, isa: str, references: References) -> Iterator[Line]:
    for bundle in bundles(bytes(address) + code, load_isa(isa), address):
        reference = references.get(bundle.address)
        text = bundle_text(bundle) + (f"  // to be linked with {reference[0]}" if reference else "")
        yield Line(bundle.address, bundle.size, text, _operations(bundle, reference))


def _operations(bundle: Bundle, reference: tuple[str, int | None] | None) -> tuple[Operation, ...]:
    """Only the operation that takes two slots has room for an address."""
    return tuple(
        linked(each, *reference) if reference and len(each.slots) == 2 else each
        for each in decoded_operations(bundle)
    )


def _decode(listed: ListedBundle, isa: str) -> Bundle | None:
    """The bundle, if our table reads its bytes as the listing does."""
    try:
        bundle = load_isa(isa).decode(listed.data, 0)
    except FormatError:
        return None
    ours = _working_names(each.mnemonic for each in bundle.instructions)
    agrees = bundle.size == len(listed.data) and _working_names(listed.text.split(";")) <= ours
    return bundle if agrees else None


def _working_names(texts: Iterable[str]) -> set[str]:
    """Enough of each mnemonic to survive the differences between spellings."""
    return {word.lower()[:3] for text in texts for word in text.split()[:1]} - {"nop"}


def _listed_isa(listed: Sequence[ListedBundle]) -> str:
    """A listing's header varies with its version, and a profile has none, so ask the bytes."""
    sample = [bundle for bundle in listed if len(bundle.data) > 2][:200]
    if any(_AIE1_TEXT.search(bundle.text) for bundle in listed):
        return "aie1"
    for device in DEVICES.values():
        if 4 * sum(_decode(bundle, device.isa) is not None for bundle in sample) > 3 * len(sample):
            return device.isa
    return "unknown"


def _listed_code(listed: ListedCode, isa: str) -> Code:
    has_table = any(isa == device.isa for device in DEVICES.values())
    lines = []
    for each in listed.bundles:
        if has_table and (bundle := _decode(each, isa)):
            operations = _operations(bundle, listed_symbol(each.text, listed.labels))
        else:
            operations = listed_operations(each.text, listed.labels)
        text = "; ".join(" ".join(part.split()) for part in each.text.split(";"))
        size = len(each.data)
        lines.append(Line(each.address, size, text, operations, each.executions, each.cycles))
    return Code(isa, lines, listed.functions)
