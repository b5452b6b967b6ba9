"""`aieplug log`."""

from collections.abc import Sequence
from pathlib import Path

import click

from aieplug.cli.files import open_buffers
from aieplug.cli.terminal import print_json
from aieplug.errors import FormatError, UsageError
from aieplug.formats.binary import reading
from aieplug.formats.design import Design, load_design
from aieplug.formats.elf import Elf, read_elf
from aieplug.log import Log, LogDecoder


def show_log(
    file: Path,
    design: Path | None,
    elfs: Sequence[Path],
    kernel: str | None,
    first_column: int | None,
    as_json: bool,
) -> None:
    decoder = LogDecoder(_source(design, elfs, kernel), first_column=first_column)
    (buffer,) = open_buffers([f"in={file}"], ())
    log = decoder.decode(buffer.array)
    if log and log.damaged == len(log):
        raise FormatError(f"{file} holds no record of this program: {log[0].text.strip()}")
    if as_json:
        print_json(log_report(log))
    elif log:
        click.echo(str(log))
    else:
        click.echo("The log is empty.", err=True)


def log_report(log: Log) -> dict[str, object]:
    records = [
        {"column": tile and tile[0], "row": tile and tile[1], "text": text, "kind": kind}
        for tile, text, kind in log
    ]
    return {"records": records, "dropped": log.dropped, "damaged": log.damaged}


def _source(design: Path | None, elfs: Sequence[Path], kernel: str | None) -> Design | Elf:
    if design:
        return load_design(design, kernel=kernel, elfs=elfs)
    if not elfs:
        raise UsageError("the format strings are in the program: give --design or --elf")
    if len(elfs) > 1:
        raise UsageError("only the design tells which ELF file is whose: give --design too")
    with reading(elfs[0]) as data:
        return read_elf(data)
