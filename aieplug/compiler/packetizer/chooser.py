"""Chooses which loops to packetize, and with how many lanes, by trying and estimating."""

import math
from dataclasses import dataclass, field, replace

from aieplug.compiler import ir
from aieplug.compiler.ir import editing
from aieplug.compiler.packetizer.analysis import MOST_LANES, VECTOR_BYTES, Obstacle
from aieplug.compiler.packetizer.analysis.accesses import Mode
from aieplug.compiler.packetizer.analysis.facts import Facts, Memory
from aieplug.compiler.packetizer.analysis.plan import Plan, plan_loop
from aieplug.compiler.packetizer.cost import Costs, likely_trips
from aieplug.compiler.packetizer.explanation import Outcome
from aieplug.compiler.packetizer.rewrites import reshape
from aieplug.compiler.packetizer.vectors.body import PRINTING_LOOP
from aieplug.compiler.packetizer.vectors.load_reuse import reuse_loads
from aieplug.compiler.packetizer.vectors.loop import VectorLoop
from aieplug.errors import CompileError

_FEWEST_LANES = 16
_WIDEST_VALUE = 2048  # bits
_LONGEST_LOOP = 4000  # scalar instructions, whose vector code surely does not fit
_MOST_COPIED = 100_000  # instructions, in all trials
_TOO_LARGE = "the vector code would not fit in program memory"
_MARGIN = 0.93  # by which other lanes must beat those that fill a register


@dataclass
class Version:
    """A function with some of its loops packetized."""

    function: ir.Function
    outcomes: list[Outcome] = field(default_factory=list)
    trips: dict[str, float] = field(default_factory=dict)
    cycles: float = math.inf


@dataclass
class Chooser:
    memory: Memory
    costs: Costs
    lanes: int | None  # to use these wherever they are legal, whatever they cost
    _copied: int = 0

    def choose(self, function: ir.Function) -> Version:
        version = self._estimated(Version(function))
        for loop in ir.natural_loops(function):
            if not loop.parent:
                version = self._nest(version, loop)
        return version

    def _estimated(self, version: Version, facts: Facts | None = None) -> Version:
        facts = facts or Facts(version.function, self.memory)
        return replace(version, cycles=self.costs.cycles(facts, version.trips))

    def _copy(self, function: ir.Function, line: ir.SourceLine | None) -> ir.Function:
        """Every trial works on a copy, so time grows as the kernel's loops times its length."""
        self._copied += sum(len(block.instructions) for block in function.blocks)
        if self._copied > _MOST_COPIED:
            raise Obstacle("the kernel has too many loops to try them all", line)
        return editing.copy_function(function)

    def _nest(self, start: Version, loop: ir.Loop) -> Version:
        """The best of packetizing this loop, or loops inside it, or nothing."""
        inner = start
        for child in loop.children:
            inner = self._nest(inner, child)
        settled = inner.outcomes[len(start.outcomes) :]
        has_rival = any(each.vector for each in settled)
        outcome = Outcome(loop.header.name, loop.latches[0].terminator.line)
        try:
            if len(loop.instructions()) > _LONGEST_LOOP:
                raise Obstacle(_TOO_LARGE, outcome.line)
            outer = self._loop(start, outcome, has_rival)
            # An inner sum of unknown length may be short, and is folded anew for every result.
            is_surer = outer.cycles < start.cycles and any(map(_is_open_sum, settled))
            if outer.cycles < inner.cycles or is_surer or (self.lanes and not has_rival):
                return outer
            raise Obstacle("vectors would be no quicker" + _blame(outcome.plan), _slowest(outcome))
        except Obstacle as obstacle:
            outcome.obstacle = obstacle
        if has_rival:
            return inner
        return replace(inner, outcomes=[*start.outcomes, outcome, *settled])

    def _loop(self, start: Version, outcome: Outcome, has_rival: bool) -> Version:
        function = self._copy(start.function, outcome.line)
        if has_rival and _irregular(plan_loop(function, outcome.name, self.memory)):
            return Version(function)
        names = reshape(function, outcome.name, self.memory)
        version = replace(start, function=function)
        for name in names:
            outcome.plan = plan = plan_loop(version.function, name, self.memory)
            version = self._best_width(version, replace(outcome, name=name), plan)
        # Only one of a loop's versions runs.
        scalar = start.cycles
        if len(names) > 1:
            scalar = self._estimated(replace(start, function=function)).cycles
        version.cycles = start.cycles + (version.cycles - scalar) / max(1, len(names))
        return version

    def _best_width(self, start: Version, outcome: Outcome, plan: Plan) -> Version:
        regular = [each for each in plan.accesses.values() if each.mode is not Mode.SCALAR]
        narrowest = min((each.type.bits for each in regular), default=32)
        natural = self.lanes or max(_FEWEST_LANES, 8 * VECTOR_BYTES // narrowest)
        narrower = [each for each in (32, _FEWEST_LANES) if each < natural]
        wider = [each for each in (32, MOST_LANES) if each > natural]
        # The cycles of the other loops must not hide this one's differences.
        without = replace(start, trips=start.trips | {outcome.name: 0})
        others = self._estimated(without, plan.facts).cycles
        best: Version | None = None
        obstacles = []
        for widths in [[natural]] if self.lanes else [[natural, *narrower], wider]:
            for lanes in widths:
                to_beat = others + _MARGIN * (best.cycles - others) if best else math.inf
                try:
                    version = self._packetized(start, outcome, plan, lanes, to_beat)
                except Obstacle as obstacle:
                    obstacles.append(obstacle)
                    continue
                if version is None:
                    break
                best = version
            if best is None:
                raise obstacles[-1]
        assert best
        return best

    def _packetized(
        self, start: Version, outcome: Outcome, plan: Plan, lanes: int, to_beat: float
    ) -> Version | None:
        """None if it would take more cycles than `to_beat`."""
        try:
            for scalar_edges in (False, True):
                version = self._built(start, outcome, plan, lanes, scalar_edges)
                if version.cycles > to_beat:
                    return None
                if self.costs.fits(version.function):
                    return version
                if plan.carried or not version.outcomes[-1].has_edges:
                    break
        except RecursionError:  # only an expression that is too long to fit is so deep
            pass
        except CompileError as error:
            raise Obstacle(f"the vector unit cannot do it ({error})", outcome.line) from error
        raise Obstacle(_TOO_LARGE, outcome.line)

    def _built(
        self, start: Version, outcome: Outcome, plan: Plan, lanes: int, scalar_edges: bool
    ) -> Version:
        function = self._copy(start.function, outcome.line)
        vector = VectorLoop.of(function, outcome.name, self.memory, lanes, scalar_edges)
        has_edges = vector.build()
        editing.tidy(function)
        _check_widths(function, lanes)
        outcomes = [*start.outcomes, replace(outcome, vector=vector, has_edges=has_edges)]
        version = Version(function, outcomes, start.trips | _trips_of(vector, plan))
        return self._with_or_without_reuse(version, f"{outcome.name}.main")

    def _with_or_without_reuse(self, version: Version, name: str) -> Version:
        """Vectors that are kept for the next pass spare loads, but take registers."""
        facts = Facts(editing.copy_function(version.function), self.memory)
        versions = [self._estimated(version, facts)]
        if any(reuse_loads(loop, facts) for loop in facts.loops if loop.header.name == name):
            versions.append(self._estimated(replace(version, function=facts.function)))
        return min(versions, key=lambda each: each.cycles)


def _trips_of(vector: VectorLoop, plan: Plan) -> dict[str, float]:
    """How often the loops that packetizing made will run, by name."""
    name, lanes = plan.loop.header.name, vector.alignment.lanes
    vectors = likely_trips(plan.loop, plan.facts) / lanes
    found = {f"{name}.main": vectors // 1, f"{name}.edge": vectors % 1 * lanes}
    if vector.has_edges_anywhere:
        found = {f"{name}.edges": 2, f"{name}.edge": lanes, f"{name}.main": max(0, vectors - 1) / 2}
    if not any(plan.values.region.always_runs(plan.values.homes[it]) for it in plan.printing):
        found[PRINTING_LOOP] = 1  # taken to be rare
    if vector.fallback:
        found[vector.fallback] = 0
    return found


def _check_widths(function: ir.Function, lanes: int) -> None:
    for it in function.instructions():
        is_wide = it.type.lanes == lanes and it.type.total_bits > _WIDEST_VALUE
        if is_wide and it.op != "shufflevector":
            raise Obstacle("its values are too wide for the vector registers", it.line)


def _is_open_sum(outcome: Outcome) -> bool:
    plan = outcome.plan
    if not outcome.vector or not plan:
        return False
    return bool(plan.carried) and not plan.counter.constant_trips


def _irregular(plan: Plan | None) -> list[ir.Instruction]:
    accesses = plan.accesses.items() if plan else ()
    return [it for it, access in accesses if access.mode is Mode.ARBITRARY]


def _blame(plan: Plan | None) -> str:
    return ", since irregular addresses are accessed one lane at a time" * bool(_irregular(plan))


def _slowest(outcome: Outcome) -> ir.SourceLine | None:
    return next((it.line for it in _irregular(outcome.plan)), outcome.line)
