"""`aieplug log`."""

from collections.abc import Sequence
from pathlib import Path

import click

from aieplug.cli.buffers import load_array
from aieplug.cli.terminal import print_json
from aieplug.errors import FormatError, UsageError
from aieplug.formats.code.elf import Elf, read_elf
from aieplug.formats.design import Design, load_design
from aieplug.formats.files.binary import reading
from aieplug.log import LogDecoder


def main(
    file: Path,
    design: Path | None,
    elfs: Sequence[Path],
    kernel: str | None,
    first_column: int | None,
    as_json: bool,
) -> None:
    decoder = LogDecoder(_source(design, elfs, kernel), first_column=first_column)
    log = decoder.decode(load_array(file))
    if log and log.damaged == len(log):
        raise FormatError(f"{file} holds no record of this program: {log[0].text.strip()}")
    if as_json:
        print_json(log.report())
    elif log:
        click.echo(str(log))
    else:
        click.echo("The log is empty.", err=True)


def _source(design: Path | None, elfs: Sequence[Path], kernel: str | None) -> Design | Elf:
    if design:
        return load_design(design, kernel=kernel, elfs=elfs)
    if not elfs:
        raise UsageError("the format strings are in the program: give --design or --elf")
    if len(elfs) > 1:
        raise UsageError("only the design tells which ELF file is whose: give --design too")
    with reading(elfs[0]) as data:
        return read_elf(data)
