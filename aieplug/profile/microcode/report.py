"""An analysis as plain data, ready for JSON. Addresses are in bytes, and times in cycles."""

from collections.abc import Sequence

from aieplug.profile.microcode import Analysis, Finding, Function, Loop, compare
from aieplug.profile.microcode.code import Code
from aieplug.profile.microcode.nests import Length

Report = dict[str, object]

_LOOP_FIELDS = (
    *("function", "first", "last", "bundles", "ii", "ii_is_exact", "kind", "depth", "parent"),
    *("trips", "slots", "busiest_slot", "least_ii", "elements", "cycles_per_element"),
    *("iterations", "cycles", "measured_ii"),
)


def analysis_report(analysis: Analysis) -> Report:
    placed = [
        (each, _place(program.code)) for program in analysis.programs for each in program.functions
    ]
    return {
        "unit": "cycles",
        "loops": [loop_report(loop) | place for each, place in placed for loop in each.loops],
        "functions": [_function(each) | place for each, place in placed],
        "warnings": analysis.warnings,
    }


def comparison_report(before: Analysis, after: Analysis) -> Report:
    def side(function: Function | None) -> Report | None:
        if function is None:
            return None
        return _function(function) | {"loops": list(map(loop_report, function.loops))}

    pairs = [{"before": side(one), "after": side(other)} for one, other in compare(before, after)]
    return {"before": analysis_report(before), "after": analysis_report(after), "pairs": pairs}


def _place(code: Code) -> Report:
    tiles = [{"column": column, "row": row} for column, row in code.tiles]
    return {"isa": code.isa, "kernel": code.kernel, "tiles": tiles}


def loop_report(loop: Loop) -> Report:
    return {name: getattr(loop, name) for name in _LOOP_FIELDS} | _shared(
        loop.latency, loop.findings
    )


def _function(function: Function) -> Report:
    return {
        "name": function.name,
        "first": function.lines[0].address,
        "last": function.lines[-1].address,
        "bundles": len(function.lines),
        "cycles_per_element": function.cycles_per_element,
        "cycles": function.cycles,
        **_shared(function.latency, function.findings),
    }


def _shared(latency: Length | None, findings: Sequence[Finding]) -> Report:
    return {
        "latency": latency and latency.cycles,
        "latency_is_exact": latency and latency.is_exact,
        "findings": [
            {name: getattr(each, name) for name in ("kind", "addresses", "message", "advice")}
            for each in findings
        ],
    }
