"""`aieplug analyze`."""

from collections.abc import Sequence
from pathlib import Path

import click

from aieplug.cli.outputs import check_outputs
from aieplug.cli.terminal import print_json, print_warnings
from aieplug.errors import UsageError
from aieplug.formats.files.output import replace_files
from aieplug.profile.microcode import Elements, analyze
from aieplug.profile.microcode.code import SUPPORT_CODE
from aieplug.profile.microcode.report import analysis_report, comparison_report
from aieplug.profile.views.analysis import analysis_text
from aieplug.text import plain


def main(
    file: Path,
    other: Path | None,
    kernel: str | None,
    function: str | None,
    elements: Sequence[str],
    element_bits: int | None,
    with_code: bool,
    report: Path | None,
    as_json: bool,
) -> None:
    check_outputs([report], [file, other])
    counts = _parse_elements(elements, element_bits)
    builds = [
        analyze(path, kernel=kernel, function=function or "", elements=counts)
        for path in filter(None, (file, other))
    ]
    if unknown := counts.at.keys() - {loop.first for build in builds for loop in build.loops}:
        raise UsageError(f"--elements names {min(unknown):#x}, where no loop begins")
    hidden = () if function else SUPPORT_CODE
    if report:
        from aieplug.profile.page import analysis_page

        title = f"{file.name} \N{RIGHTWARDS ARROW} {other.name}" if other else file.name
        replace_files({report: analysis_page(title, builds, hidden).encode()})
    if as_json:
        print_json(comparison_report(*builds) if other else analysis_report(*builds))
        return
    if other:
        click.echo(f"{plain(file)} -> {plain(other)}\n")
    click.echo(analysis_text(builds, hidden, with_code))
    print_warnings(warning for build in builds for warning in build.warnings)


def _parse_elements(settings: Sequence[str], bits: int | None) -> Elements:
    each, at = None, {}
    for setting in settings:
        address, _, text = setting.rpartition("=")
        try:
            count = int(text)
            if address:
                at[int(address, 0)] = count
            else:
                each = count
        except ValueError:
            count = 0
        if count < 1:
            raise UsageError(f"--elements takes a count, such as 16 or 0x510=16, not {setting!r}")
    return Elements(each, at, bits)
