"""The loops of a build, or of two side by side, as paragraphs for a terminal."""

import textwrap
from collections.abc import Iterator, Sequence
from itertools import zip_longest

from aieplug.profile.microcode import Analysis, Finding, Function, Loop, compare
from aieplug.profile.microcode.code import SLOTS, Code
from aieplug.profile.views.table import Table
from aieplug.text import plain, tile_name

_ADDRESSES_SHOWN = 6
_WIDTH = 78
_LEGEND = (
    "Times are in cycles, without stalls unless measured. "
    "~ marks the longest path, with calls left out and loops of unknown count taken once."
)


def analysis_text(builds: Sequence[Analysis], hidden: tuple[str, ...], with_code: bool) -> str:
    """Functions whose names begin with one of `hidden` are left out."""
    parts: list[str] = []
    shown: list[Function] = []
    if len(builds) > 1:
        for pair, table in comparisons(builds, hidden):
            parts += [plain(table.title), str(table)]
            shown += filter(None, pair)
    else:
        for program in builds[0].programs:
            for function in program.functions:
                if (function.loops or function.findings) and not function.name.startswith(hidden):
                    parts += _function_parts(function, program.code)
                    shown.append(function)
    if not shown:
        return "No loops outside start-up code."
    if with_code:
        parts += map(_code, shown)
    advice = {each.kind: each.advice for function in shown for each in function.all_findings}
    if advice:
        parts.append("\n".join(["What to try", *(_item(*each) for each in advice.items())]))
    return "\n\n".join([*parts, textwrap.fill(_LEGEND, _WIDTH)])


def _function_parts(function: Function, code: Code) -> list[str]:
    place = f" on {', '.join(map(tile_name, code.tiles))}" if code.tiles else ""
    parts = [f"{plain(function.name)}{place}: {_summary(function, code.isa)}"]
    parts += [str(table) for table in _loop_tables(function.loops) if table.rows]
    findings = [_finding("", each) for each in function.findings] + [
        _finding(f" in loop {loop.first:#x}", each)
        for loop in function.loops
        for each in loop.findings
    ]
    return [*parts[:-1], "\n".join([parts[-1], *findings])]


def _summary(function: Function, isa: str) -> str:
    parts = [f"{len(function.lines):,} {isa.upper()} bundles"]
    if function.latency:
        parts.append(f"first output after {function.latency} cycles")
    if function.cycles_per_element:
        parts.append(f"{function.cycles_per_element:.4g} cycles an element")
    if function.cycles is not None:
        parts.append(f"{function.cycles:,} cycles measured")
    return ", ".join(parts)


def _figures(loop: Loop, indent: int = 0) -> dict[str, object]:
    return {
        "Loop": f"{' ' * indent}{loop.first:#x}-{loop.last:#x}",
        "Kind": loop.kind + (f" x{loop.trips}" if loop.trips else ""),
        "Bundles": loop.bundles,
        "II": loop.iteration,
        "Latency": loop.latency or "",
        "Per element": _decimal(loop.cycles_per_element),
    }


def _loop_tables(loops: Sequence[Loop]) -> Iterator[Table]:
    figures = [_figures(loop, indent=loop.depth - 1) for loop in loops]
    if figures:
        yield Table("Loops", list(figures[0]), [list(map(str, row.values())) for row in figures])
    slots = [
        (f"{loop.first:#x}", *loop.slots.values(), loop.busiest_slot or "", loop.least_ii)
        for loop in loops
        if loop.is_innermost
    ]
    names = [slot[0].upper() + slot[1:] for slot in SLOTS]
    yield Table("Slots", ["Loop", *names, "Busiest", "Least II"], slots)
    measured = [
        (f"{loop.first:#x}", loop.iterations, loop.cycles, _decimal(loop.measured_ii))
        for loop in loops
        if loop.iterations is not None
    ]
    yield Table("Measured", ["Loop", "Iterations", "Measured cycles", "Measured II"], measured)


def _finding(place: str, finding: Finding) -> str:
    addresses = ", ".join(f"{address:#x}" for address in finding.addresses[:_ADDRESSES_SHOWN])
    if (more := len(finding.addresses) - _ADDRESSES_SHOWN) > 0:
        addresses += f" and {more} more"
    return _item(finding.kind + place, f"{plain(finding.message)}, at {addresses}")


def _item(label: str, text: str) -> str:
    return textwrap.fill(f"* {label}: {text}", _WIDTH, subsequent_indent="  ")


def _code(function: Function) -> str:
    """The bundles of its loops, or all of them if it has none."""
    lines, depths, marks = [f"{plain(function.name)}:"], function.depths(), function.marks()
    for line in function.lines:
        if line.address in depths or not depths:
            counts = "" if line.cycles is None else f"{line.cycles:9,} cycles "
            remarks = [*marks.get(line.address, ()), *([plain(line.source)] if line.source else ())]
            remark = f"  // {', '.join(remarks)}" if remarks else ""
            bars = "|" * depths.get(line.address, 0)
            lines.append(f"{line.address:#7x} {counts}{bars} {plain(line.text)}{remark}")
    return "\n".join(lines)


def comparisons(
    builds: Sequence[Analysis], hidden: tuple[str, ...]
) -> Iterator[tuple[Sequence[Function | None], Table]]:
    """Each pair of functions from two builds, with its table."""
    for pair in compare(*builds):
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


def _decimal(number: float | None) -> str:
    return f"{number:,.4f}".rstrip("0").rstrip(".") if number else ""
