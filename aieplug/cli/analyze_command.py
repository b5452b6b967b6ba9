"""`aieplug analyze`."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest
from pathlib import Path

import click

from aieplug.cli.files import check_targets
from aieplug.cli.terminal import plain, print_json, print_table, tile_name
from aieplug.errors import UsageError
from aieplug.formats.output import replace_files
from aieplug.profile.microcode import Analysis, Elements, Finding, Function, Loop, analyze, compare
from aieplug.profile.microcode.code import START_UP_CODE
from aieplug.profile.microcode.nests import Length
from aieplug.profile.microcode.report import analysis_report, comparison_report
from aieplug.profile.tables import Table

_ADDRESSES_SHOWN = 6
_LEGEND = (
    "Times are in cycles, without stalls unless measured. "
    "~ marks the longest path, with calls left out and loops of unknown count taken once."
)


def show_analysis(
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
    check_targets([], [file, other], [report])
    counts = _parse_elements(elements, element_bits)
    builds = [
        analyze(path, kernel=kernel, function=function or "", elements=counts)
        for path in filter(None, (file, other))
    ]
    if unknown := counts.at.keys() - {loop.first for build in builds for loop in build.loops}:
        raise UsageError(f"--elements names {min(unknown):#x}, where no loop begins")
    hidden = () if function else START_UP_CODE
    if report:
        from aieplug.profile.page import analysis_page

        title = f"{file.name} \N{RIGHTWARDS ARROW} {other.name}" if other else file.name
        tables = [table for _, table in _comparisons(builds[0], builds[1], hidden)] if other else []
        replace_files({report: analysis_page(title, builds, tables, hidden).encode()})
    if as_json:
        print_json(comparison_report(*builds) if other else analysis_report(*builds))
        return
    if other:
        click.echo(f"{plain(file)} -> {plain(other)}")
        shown = _print_comparison(builds[0], builds[1], hidden)
    else:
        shown = _print_analysis(builds[0], hidden)
    for each in shown if with_code else ():
        _print_code(each)
    _print_advice(finding for each in shown for finding in each.all_findings)
    click.echo(f"\n{click.wrap_text(_LEGEND)}" if shown else "No loops outside start-up code.")
    for warning in (warning for build in builds for warning in build.warnings):
        click.echo(f"Warning: {plain(warning)}", err=True)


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


def _print_analysis(analysis: Analysis, hidden: tuple[str, ...]) -> list[Function]:
    shown: list[Function] = []
    for program in analysis.programs:
        code = program.code
        place = f" on {', '.join(map(tile_name, code.tiles))}" if code.tiles else ""
        for function in program.functions:
            if (function.loops or function.findings) and not function.name.startswith(hidden):
                click.echo(f"\n{plain(function.name)}{place}: {_summary(function, code.isa)}")
                _print_function(function)
                shown.append(function)
    return shown


def _summary(function: Function, isa: str) -> str:
    parts = [f"{len(function.lines):,} {isa.upper()} bundles"]
    if function.latency:
        parts.append(f"first output after {_length(function.latency)} cycles")
    if function.cycles_per_element:
        parts.append(f"{function.cycles_per_element:.4g} cycles an element")
    if function.cycles is not None:
        parts.append(f"{function.cycles:,} cycles measured")
    return ", ".join(parts)


def _figures(loop: Loop) -> dict[str, object]:
    return {
        "Loop": f"{loop.first:#x}-{loop.last:#x}",
        "Kind": loop.kind + (f" x{loop.trips}" if loop.trips else ""),
        "Bundles": loop.bundles,
        "II": _length(Length(loop.ii, loop.ii_is_exact)),
        "Latency": _length(loop.latency),
        "Per element": _decimal(loop.cycles_per_element),
    }


def _print_function(function: Function) -> None:
    loops = function.loops
    rows = [_figures(loop) for loop in loops]
    for loop, row in zip(loops, rows, strict=True):
        row["Loop"] = " " * (loop.depth - 1) + str(row["Loop"])
    if rows:
        print_table(list(rows[0]), [list(map(str, row.values())) for row in rows])
        print_table(
            [
                "Loop",
                *(slot[0].upper() + slot[1:] for slot in loops[0].slots),
                "Busiest",
                "Least II",
            ],
            [
                (f"{loop.first:#x}", *loop.slots.values(), loop.busiest_slot or "", loop.least_ii)
                for loop in loops
                if loop.is_innermost
            ],
        )
    print_table(
        ["Loop", "Iterations", "Measured cycles", "Measured II"],
        [
            (f"{loop.first:#x}", loop.iterations, loop.cycles, _decimal(loop.measured_ii))
            for loop in loops
            if loop.iterations is not None
        ],
    )
    for finding in function.findings:
        _print_finding("", finding)
    for loop in loops:
        for finding in loop.findings:
            _print_finding(f" in loop {loop.first:#x}", finding)


def _print_finding(place: str, finding: Finding) -> None:
    addresses = ", ".join(f"{address:#x}" for address in finding.addresses[:_ADDRESSES_SHOWN])
    more = len(finding.addresses) - _ADDRESSES_SHOWN
    text = f"{finding.kind}{place}: {plain(finding.message)}, at {addresses}"
    _print_item(text + (f" and {more} more" if more > 0 else ""))


def _print_item(text: str) -> None:
    click.echo(click.wrap_text(text, initial_indent="* ", subsequent_indent="  "))


def _print_advice(findings: Iterable[Finding]) -> None:
    advice = {finding.kind: finding.advice for finding in findings}
    if advice:
        click.echo("\nWhat to try")
    for kind, text in advice.items():
        _print_item(f"{kind}: {text}")


def _print_code(function: Function) -> None:
    click.echo(f"\n{plain(function.name)}:")
    depths = {line.address: loop.depth for loop in function.loops for line in loop.lines}
    marks: dict[int, list[str]] = {}
    for finding in function.all_findings:
        for address in finding.addresses:
            marks.setdefault(address, []).append(finding.kind)
    for line in function.lines:
        if line.address in depths or not depths:
            counts = "" if line.cycles is None else f"{line.cycles:9,} cycles "
            remarks = [*marks.get(line.address, ()), *([plain(line.source)] if line.source else ())]
            remark = f"  // {', '.join(remarks)}" if remarks else ""
            bars = "|" * depths.get(line.address, 0)
            click.echo(f"{line.address:#7x} {counts}{bars} {plain(line.text)}{remark}")


def _print_comparison(before: Analysis, after: Analysis, hidden: tuple[str, ...]) -> list[Function]:
    shown: list[Function] = []
    for pair, table in _comparisons(before, after, hidden):
        click.echo(f"\n{plain(table.title)}")
        print_table(table.headings, table.rows)
        shown += filter(None, pair)
    return shown


def _comparisons(
    before: Analysis, after: Analysis, hidden: tuple[str, ...]
) -> Iterator[tuple[Sequence[Function | None], Table]]:
    for pair in compare(before, after):
        names = dict.fromkeys(each.name if each else "(none)" for each in pair)
        if not any(name.startswith(hidden) for name in names):
            rows = list(_comparison_rows(pair))
            yield pair, Table(" -> ".join(names), ["", "Before", "After"], rows)


def _comparison_rows(pair: Sequence[Function | None]) -> Iterator[Sequence[object]]:
    yield "Bundles", *(f"{len(each.lines):,}" if each else "" for each in pair)
    yield "Cycles an element", *(_decimal(each.cycles_per_element) if each else "" for each in pair)
    if any(each and each.findings for each in pair):
        yield "Findings", *(_kinds(each.findings) if each else "" for each in pair)
    for loops in zip_longest(*(each.loops if each else () for each in pair)):
        columns = [_compared_figures(loop) if loop else {} for loop in loops]
        yield "", "", ""
        for name in columns[0] or columns[1]:
            if any(cells := [str(column.get(name, "")) for column in columns]):
                yield name, *cells


def _compared_figures(loop: Loop) -> dict[str, object]:
    return {
        **_figures(loop),
        "Busiest slot": loop.busiest_slot or "" if loop.is_innermost else "",
        "Least II": loop.least_ii if loop.is_innermost else "",
        "Measured II": _decimal(loop.measured_ii),
        "Findings": _kinds(loop.findings),
    }


def _kinds(findings: Sequence[Finding]) -> str:
    return ", ".join(finding.kind for finding in findings)


def _length(length: Length | None) -> str:
    return f"{'' if length.is_exact else '~'}{length.cycles:,}" if length else ""


def _decimal(number: float | None) -> str:
    return f"{number:,.4f}".rstrip("0").rstrip(".") if number else ""
