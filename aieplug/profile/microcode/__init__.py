"""Finds the loops in AI Engine microcode, and what slows them.

sources.py     reads any file that holds microcode into the `Code` of code.py,
operations.py  with each operation's slots and registers
flow.py        finds where control can go from each bundle
nests.py       finds the loops in that, and the longest paths
analysis.py    works out each loop's figures, with elements.py and findings.py
report.py      gives them as JSON
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest

from aieplug.errors import UsageError
from aieplug.formats.files.binary import Source
from aieplug.profile.microcode.analysis import Elements, Function, Loop, Program, analyze_code
from aieplug.profile.microcode.findings import Finding
from aieplug.profile.microcode.sources import read_code

__all__ = [
    "Analysis",
    "Elements",
    "Finding",
    "Function",
    "Loop",
    "Program",
    "analyze",
    "analyze_code",
    "compare",
    "read_code",
]


@dataclass(frozen=True)
class Analysis:
    programs: Sequence[Program]  # one for each distinct core program, or section of an object

    @property
    def functions(self) -> list[Function]:
        return [function for program in self.programs for function in program.functions]

    @property
    def loops(self) -> list[Loop]:
        return [loop for function in self.functions for loop in function.loops]

    @property
    def warnings(self) -> list[str]:
        return list(dict.fromkeys(each for program in self.programs for each in program.warnings))


def analyze(
    source: Source,
    *,
    kernel: str | None = None,
    function: str = "",
    elements: Elements | None = None,
) -> Analysis:
    """Analyse a design, an ELF or object file, a Vitis listing or an aiesimulator profile.

    Only functions whose name contains `function` are kept.
    """
    programs = [analyze_code(code, elements) for code in read_code(source, kernel)]
    kept = Analysis(
        [
            replace(program, functions=own)
            for program in programs
            if (own := [each for each in program.functions if function in each.name])
        ]
    )
    if function and not kept.programs:
        names = ", ".join(each.name for each in Analysis(programs).functions if each.loops)
        raise UsageError(f"no function's name has {function!r}; loops are in: {names or 'none'}")
    return kept


def compare(before: Analysis, after: Analysis) -> Iterator[tuple[Function | None, Function | None]]:
    """Pairs the functions of two builds that have loops or findings in either.

    Those with the same name pair up. So do the rest, in order, if each build has as many.
    """
    one, other = _by_name(before), _by_name(after)
    for name in [name for name in one if name in other]:
        pair = one.pop(name), other.pop(name)
        if any(each.loops or each.findings for each in pair):
            yield pair
    left, right = ([f for f in rest.values() if f.loops or f.findings] for rest in (one, other))
    if len(left) == len(right):
        yield from zip(left, right, strict=True)
    else:
        yield from [*zip_longest(left, []), *zip_longest([], right)]


def _by_name(analysis: Analysis) -> dict[object, Function]:
    """An address is no name: it changes from build to build."""
    named: dict[object, Function] = {}
    for program in analysis.programs:
        names: Mapping[int, str] = program.code.functions
        for function in program.functions:
            is_named = function.lines[0].address in names and function.name not in named
            named[function.name if is_named else object()] = function
    return named
