"""Which source line each address of a linked program came from, by its `.debug_line`."""

import io
from collections.abc import Iterator
from itertools import groupby, pairwise
from typing import Any, NamedTuple

import numpy as np

from aieplug.errors import FormatError
from aieplug.formats.files import limits

_HEADERS = (".h", ".hpp")


class SourcePlace(NamedTuple):
    file: str  # with its folder, as the compiler gave it
    line: int

    def __str__(self) -> str:
        name = self.file.replace("\\", "/").rpartition("/")[2]
        return f"{name}:{self.line}"


class _Row(NamedTuple):
    address: int
    source: SourcePlace | None
    is_statement: bool

    def rank(self) -> tuple[bool, bool]:
        """Chess gives a bundle a row for each operation, and for each inlined call around it."""
        is_own = self.source is not None and not self.source.file.endswith(_HEADERS)
        return is_own, self.is_statement


def source_lines(file: bytes, size: int) -> list[SourcePlace | None]:
    """The line of each address below `size`. An object's addresses are not final, so it has none.

    Of several rows at one address, a source file's comes before a header's, then a statement's,
    then the last.
    """
    try:
        sequences = list(_sequences(file))
    except Exception as error:  # pyelftools lets many kinds through
        raise FormatError(f"the ELF file's line table is damaged: {error}") from None
    sources: list[SourcePlace | None] = [None]
    owners = np.zeros(size, np.int32)
    # Linkers leave the rows of discarded functions at address 0, on top of real code.
    for rows in sorted(sequences, key=lambda rows: rows[0].address == 0):
        if rows[0].address == 0 and owners[: rows[-1].address].any():
            continue
        groups = groupby(rows, lambda row: row.address)
        for row, following in pairwise(max([*own][::-1], key=_Row.rank) for _, own in groups):
            # Chess steps backwards between the sections of one sequence.
            owners[row.address : max(following.address, row.address + 1)] = len(sources)
            sources.append(row.source)
    return [sources[owner] for owner in owners.tolist()]


def _sequences(data: bytes) -> Iterator[list[_Row]]:
    from elftools.dwarf.structs import DWARFStructs
    from elftools.elf.elffile import ELFFile

    file: Any = ELFFile(io.BytesIO(data))
    if file["e_type"] == "ET_REL" or not file.get_section_by_name(".debug_line"):
        return
    limits.UNPACKED_ELF.check(sum(section.data_size for section in file.iter_sections()))
    limits.LINE_TABLE.check(file.get_section_by_name(".debug_line").data_size)
    dwarf = file.get_dwarf_info(relocate_dwarf_sections=False, follow_links=False)
    structs = DWARFStructs(little_endian=True, dwarf_format=32, address_size=4)
    offset = 0
    while offset < dwarf.debug_line_sec.size:
        # The public way in is through .debug_info, which a file with only lines does not have.
        program = dwarf._parse_line_program_at_offset(offset, structs)
        offset = program.program_end_offset
        files = _files(program.header)
        rows = []
        for state in filter(None, (entry.state for entry in program.get_entries())):
            known = state.line > 0 and state.file in files and not state.end_sequence
            source = SourcePlace(files[state.file], state.line) if known else None
            rows.append(_Row(state.address, source, bool(state.is_stmt)))
            if state.end_sequence:
                yield rows
                rows = []


def _files(header: Any) -> dict[int, str]:
    first = 0 if header.version >= 5 else 1
    folders = dict(enumerate(header.include_directory or (), first))
    paths = {}
    for number, entry in enumerate(header.file_entry or (), first):
        folder = b"" if entry.name.startswith(b"/") else folders.get(entry.dir_index)
        paths[number] = b"/".join(filter(None, (folder, entry.name))).decode(errors="replace")
    return paths
