"""`aieplug disasm`."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import click

from aieplug.arch.devices import NPU1, Tile
from aieplug.arch.disassembler import Line, disassemble
from aieplug.arch.isa import load_isa
from aieplug.cli.terminal import print_json
from aieplug.errors import FormatError
from aieplug.formats.code import elf
from aieplug.formats.code.programs import whole_program
from aieplug.formats.containers.control_elf import is_control_elf
from aieplug.formats.files.binary import reading
from aieplug.profile.microcode.sources import code_sections, distinct_programs
from aieplug.text import plain, tile_name


@dataclass(frozen=True)
class _Program:
    name: str
    isa: str
    code: bytes
    address: int = 0
    tiles: list[Tile] = field(default_factory=list)
    labels: dict[int, list[str]] = field(default_factory=dict)

    def lines(self) -> Iterator[Line]:
        try:
            yield from disassemble(
                bytes(self.address) + self.code, load_isa(self.isa), self.address
            )
        except FormatError as error:
            raise FormatError(f"in {self.name}, {error}") from None


def main(file: Path, kernel: str | None, as_json: bool) -> None:
    with reading(file) as data:
        is_elf = data.startswith(elf.MAGIC) and not is_control_elf(data)
        programs = list(_elf_programs(data) if is_elf else _design_programs(data, kernel))
        if as_json:
            print_json({"programs": list(map(_report, programs))})
            return
        for program in programs:
            _print_program(program)
    if not programs:
        click.echo("// no code")


def _elf_programs(data: bytes) -> Iterator[_Program]:
    file = elf.read_elf(data)
    for section in code_sections(file):
        labels = defaultdict(list)
        for symbol in section.symbols:
            labels[symbol.address].append(symbol.name)
        isa = file.isa or NPU1.isa
        yield _Program(f"section {section.name}", isa, section.data, section.address, labels=labels)


def _design_programs(data: bytes, kernel: str | None) -> Iterator[_Program]:
    for name, isa, code, tiles in distinct_programs(data, kernel):
        title = f"{name or 'the design'} on {', '.join(map(tile_name, tiles))}"
        yield _Program(title, isa, whole_program(code, isa), tiles=tiles)


def _report(program: _Program) -> dict[str, object]:
    return {
        "name": program.name,
        "isa": program.isa,
        "tiles": [{"column": column, "row": row} for column, row in program.tiles],
        "labels": {name: address for address, names in program.labels.items() for name in names},
        "bundles": [
            {"address": line.address, "bytes": line.data.hex(), "text": line.text}
            for line in program.lines()
        ],
    }


def _print_program(program: _Program) -> None:
    lines = [f"// {plain(program.name)}"]
    try:
        for address, data, text in program.lines():
            lines += [f"{plain(label)}:" for label in program.labels.get(address, ())]
            lines.append(f"{address:6x}  {data.hex():32}  {text}")
    finally:  # what comes before a bad bundle helps to find the cause
        click.echo("\n".join(lines) + "\n")
