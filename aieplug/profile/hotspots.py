"""Joins a profile's counts with the microcode: time by function, by loop and by source line."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from aieplug.arch.devices import Tile
from aieplug.errors import FormatError
from aieplug.formats.code.source_lines import SourcePlace
from aieplug.formats.code.symbols import plain_name
from aieplug.profile import Profile, ProgramProfile
from aieplug.profile.microcode import Analysis, Function, Loop, analyze_code
from aieplug.profile.microcode.code import Line
from aieplug.profile.microcode.sources import loaded_code
from aieplug.text import tile_name


def busy_cycles(lines: Iterable[Line]) -> int:
    """Executing or stalled on memory: the time that the code itself answers for."""
    return sum((line.cycles or 0) - line.waiting for line in lines)


def busiest_source(lines: Iterable[Line]) -> SourcePlace | None:
    """The source line with the most busy cycles or, without counts, the most bundles."""
    weights: Counter[SourcePlace] = Counter()
    for line in lines:
        if line.source:
            weights[line.source] += busy_cycles([line]) or 1
    return max(weights, key=weights.__getitem__, default=None)


def weight(lines: Sequence[Line]) -> tuple[int, int]:
    """For ranking. Without counts, the code with the most vector work is the likely kernel."""
    return busy_cycles(lines), sum(op.is_vector for line in lines for op in line.operations)


@dataclass(frozen=True)
class Routine:
    """A function, with the counts of all the cores that ran it."""

    function: Function
    tiles: Mapping[Tile, int] = field(default_factory=dict)  # each core's busy cycles in it
    build: str = ""  # which of two it belongs to

    @property
    def name(self) -> str:
        return plain_name(self.function.name)

    @cached_property
    def busy(self) -> int:
        return busy_cycles(self.function.lines)

    @property
    def waiting(self) -> int:
        return sum(line.waiting for line in self.function.lines)

    @property
    def bundles(self) -> int:
        return sum(line.executions or 0 for line in self.function.lines)


@dataclass(frozen=True)
class Hotspots:
    routines: Sequence[Routine] = ()  # the busiest first
    warnings: Sequence[str] = ()

    @property
    def busy(self) -> int:
        return sum(routine.busy for routine in self.routines)

    def without(self, prefixes: tuple[str, ...]) -> "Hotspots":
        kept = [each for each in self.routines if not each.function.name.startswith(prefixes)]
        return replace(self, routines=kept)

    def loops(self) -> list[tuple[Routine, Loop]]:
        """The innermost ones, the busiest first, without those that a profile never saw run."""
        loops = [
            (routine, loop)
            for routine in self.routines
            for loop in routine.function.loops
            if loop.is_innermost and loop.iterations != 0
        ]
        return sorted(loops, key=lambda pair: weight(pair[1].lines), reverse=True)

    def source_lines(self) -> list[tuple[SourcePlace, list[Line]]]:
        """Each line that ran, with its bundles, the busiest first."""
        lines = defaultdict(list)
        for routine in self.routines:
            for line in routine.function.lines:
                if line.source and line.cycles:
                    lines[line.source].append(line)
        return sorted(lines.items(), key=lambda pair: -busy_cycles(pair[1]))


def _ranked(routines: Iterable[Routine]) -> list[Routine]:
    return sorted(routines, key=lambda each: weight(each.function.lines), reverse=True)


def analysis_hotspots(builds: Sequence[Analysis]) -> Hotspots:
    names = ("before", "after") if len(builds) > 1 else ("",)
    routines = [
        Routine(function, dict.fromkeys(program.code.tiles, 0), name)
        for name, analysis in zip(names, builds, strict=True)
        for program in analysis.programs
        for function in program.functions
    ]
    warnings = [warning for analysis in builds for warning in analysis.warnings]
    return Hotspots(_ranked(routines), warnings)


def hotspots(profile: Profile) -> Hotspots:
    """The functions that ran. Copies on several cores count as one if only operands differ."""
    runs = [(tile, run) for tile, own in sorted(profile.tiles.items()) for run in own.programs]
    return _gather(profile, runs, counted=True)


def design_code(profile: Profile) -> Hotspots:
    """For a profile without counts, such as a board's: its design's functions as they stand."""
    design = profile.design
    if design is None:
        return Hotspots()
    runs = [
        (tile, ProgramProfile(design.device.isa, code, {}, {}))
        for tile, code in design.programs().items()
    ]
    return _gather(profile, runs, counted=False)


def _gather(
    profile: Profile, runs: Sequence[tuple[Tile, ProgramProfile]], counted: bool
) -> Hotspots:
    holders = defaultdict(list)
    for tile, run in runs:
        holders[run.isa, run.code].append((tile, run))
    warnings: list[str] = []
    copies: dict[object, list[tuple[Tile, ProgramProfile, Function]]] = defaultdict(list)
    for (isa, program), own in holders.items():
        # Program memory ends in zeros, and so may a program: they are AIE2P's no-ops.
        reached = max((address + 1 for _, run in own for address in run.executions), default=0)
        size = max(len(program.rstrip(b"\0")), reached)
        elfs = profile.design.elfs if profile.design else ()
        try:
            code = loaded_code(program, isa, size, elfs)
            functions = analyze_code(code).functions
        except FormatError as error:
            warnings.append(f"the program of {tile_name(own[0][0])} is left out: {error}")
            continue
        warnings += code.warnings
        for function in functions:
            name = code.functions.get(function.lines[0].address)
            shape = (name, *(tuple(op.mnemonic for op in x.operations) for x in function.lines))
            for tile, run in own:
                if not counted or any(line.address in run.executions for line in function.lines):
                    copies[shape].append((tile, run, function))
    groups = [sorted(own, key=lambda copy: copy[0]) for own in copies.values()]
    routines = [
        _summed(own) if counted else Routine(own[0][2], {tile: 0 for tile, _, _ in own})
        for own in groups
    ]
    return Hotspots(_ranked(routines), list(dict.fromkeys(warnings)))


def _summed(copies: Sequence[tuple[Tile, ProgramProfile, Function]]) -> Routine:
    """The first copy's code, with the counts of all."""
    first = copies[0][2]
    lines = {line.address: replace(line, executions=0, cycles=0) for line in first.lines}
    tiles: Counter[Tile] = Counter()
    for tile, run, function in copies:
        for line, own in zip(list(lines.values()), function.lines, strict=True):
            if cycles := run.cycles(own.address):
                executions = run.executions.get(own.address, 0)
                busy = executions + run.stalls.get("memory", {}).get(own.address, 0)
                tiles[tile] += busy
                lines[line.address] = replace(
                    line,
                    executions=(line.executions or 0) + executions,
                    cycles=(line.cycles or 0) + cycles,
                    waiting=line.waiting + cycles - busy,
                )
    loops = [
        replace(
            loop,
            lines=[lines.get(line.address, line) for line in loop.lines],
            iterations=lines[loop.head].executions,
        )
        for loop in first.loops
    ]
    return Routine(replace(first, lines=list(lines.values()), loops=loops), tiles)
