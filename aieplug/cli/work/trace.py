"""`aieplug trace`."""

from dataclasses import replace
from pathlib import Path

import click

from aieplug.cli.outputs import check_outputs
from aieplug.cli.terminal import print_json, print_warnings
from aieplug.errors import FormatError
from aieplug.formats.files.binary import reading
from aieplug.formats.files.output import replace_files
from aieplug.formats.trace.dump import Words, read_dump
from aieplug.profile.collector import collect
from aieplug.profile.saved import profile_report
from aieplug.profile.trace import Setup, decode_trace
from aieplug.profile.views.timeline import perfetto_timeline


def main(
    file: Path,
    insts: Path | None,
    design: Path | None,
    kernel: str | None,
    events: str | None,
    perfetto: Path | None,
    report: Path | None,
    as_json: bool,
) -> None:
    check_outputs([perfetto, report], [file, insts, design])
    setup = Setup.read(design, insts, kernel)
    warnings: list[str] = []
    words = _read_words(file, warnings)
    core_events = events.split(",") if events else ()
    trace = decode_trace(words, setup, core_events=core_events, warnings=warnings)
    if not trace.units:
        raise FormatError(f"{file}: {'; '.join(trace.warnings)}")
    warnings = list(trace.warnings)
    profile = replace(collect(trace), design=setup.design)
    outputs = {perfetto: perfetto_timeline(profile, warnings).encode()} if perfetto else {}
    if report:
        from aieplug.profile.page import run_page

        outputs[report] = run_page(file.name, "a trace", profile, warnings).encode()
    replace_files(outputs)
    if as_json:
        print_json({**profile_report(profile), "warnings": warnings})
        return
    click.echo(str(profile))
    print_warnings(warnings)


def _read_words(file: Path, warnings: list[str]) -> Words:
    # Host programs that leave out zeros save an empty trace as an empty file.
    with reading(b"" if file.is_file() and not file.stat().st_size else file) as data:
        return read_dump(data, warnings)
