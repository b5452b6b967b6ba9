"""The text that says what became of each loop, and why."""

import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from aieplug.compiler import ir
from aieplug.compiler.packetizer.analysis import VECTOR_BYTES, Obstacle
from aieplug.compiler.packetizer.analysis.accesses import Access, Mode
from aieplug.compiler.packetizer.analysis.plan import Plan
from aieplug.compiler.packetizer.rewrites.id_loops import ID_LOOP
from aieplug.compiler.packetizer.vectors.loop import VectorLoop

_LONG_LIST = re.compile(r"(?<=<)((?:i\d+ [-\w]+, ){6})(?:i\d+ [-\w]+, )+i\d+ [-\w]+(?=>)")

Quote = Callable[[ir.SourceLine], str]


@dataclass
class Outcome:
    """Of one loop: it was packetized, or there was an obstacle."""

    name: str
    line: ir.SourceLine | None
    plan: Plan | None = None  # of a copy of the scalar loop, which nothing changes
    vector: VectorLoop | None = None
    has_edges: bool = False
    obstacle: Obstacle | None = None

    @property
    def lanes(self) -> int:
        return self.vector.alignment.lanes if self.vector else 1


def _place(line: ir.SourceLine | None, quote: Quote) -> str:
    return f"line {line.number}: {quote(line).strip()}" if line and line.number else "no line"


def _mode(access: Access, vector: VectorLoop | None) -> str:
    if access.mode is Mode.SCALAR:
        return "scalar: one address for all lanes"
    if access.mode is Mode.ARBITRARY:
        name = "scatter" if access.is_store else "gather"
        apart = f", {access.stride} bytes apart" if access.stride else ""
        return f"{name}: one lane at a time{apart}"
    if access.mode is Mode.INTERLEAVED:
        stride = (access.stride or 0) // access.type.size
        return f"interleaved, stride {stride}" + " (reversed)" * (stride < 0)
    if vector is None:
        return "sequential"
    modulus, remainder = vector.alignment.residue(vector.main, access.address)
    if modulus < VECTOR_BYTES // 2:
        return "sequential, unaligned"
    return f"sequential, misaligned by {remainder}" if remainder else "sequential, aligned"


def _summary(outcome: Outcome, quote: Quote) -> Iterator[str]:
    subject = "The loop over ids" if outcome.name.startswith(ID_LOOP) else "The loop"
    if not outcome.name.startswith(ID_LOOP) and outcome.line and outcome.line.number:
        subject += f" at line {outcome.line.number}"
    if outcome.obstacle:
        yield f"{subject} stays scalar: {outcome.obstacle.reason}."
        listed = [it.line for it in outcome.plan.accesses] if outcome.plan else []
        if outcome.obstacle.line not in (None, *listed[:1]):
            yield f"  {_place(outcome.obstacle.line, quote)}"
    if vector := outcome.vector:
        kind = "scalar code" if vector.scalar_edges else "a masked vector"
        edges = f", with {kind} at the edges of its range" * outcome.has_edges
        yield f"{subject} runs {outcome.lanes} lanes at a time{edges}."
        if vector.fallback:
            yield "  It runs as scalar code if two of its accesses turn out to be within a vector."
        if vector.limits:
            yield "  Tests of the index are made only at the edges."
        for reduction in vector.reductions:
            yield f"  A reduction ({reduction.operation}) is kept by lane, and folded at the end."
        for loop in vector.main.values.divergent:
            line = loop.latches[0].terminator.line
            yield f"  An inner loop runs until its last lane leaves ({_place(line, quote)})."
        if vector.main.printing:
            yield "  printf runs for one lane at a time, in order."
    if plan := outcome.vector.main if outcome.vector else outcome.plan:
        for line, group in itertools.groupby(plan.accesses.items(), lambda pair: pair[0].line):
            yield f"  {_place(line, quote)}"
            rows = Counter(
                f"{it.op:<5} {each.name}: {_mode(each, outcome.vector)}" for it, each in group
            )
            for row, count in rows.items():
                yield f"    {row}" + f" ({count} times)" * (count > 1)


def _values(plan: Plan, quote: Quote) -> Iterator[str]:
    members = list(plan.values.region.instructions())
    before = dict.fromkeys(v for it in members for v in it.operands if v not in plan.counter.inside)
    pending = list(before)
    for value in pending:
        if isinstance(value, ir.Instruction) and value.op != "phi":
            pending += [each for each in value.operands if each not in before]
            before |= dict.fromkeys(value.operands)
    arguments = [each for each in plan.facts.function.arguments if each in before]
    invariants = [each for each in reversed(before) if isinstance(each, ir.Instruction)]
    printer = ir.FunctionPrinter(plan.facts.function)
    yield f"  uniform  {', '.join(map(printer.value, arguments))}"
    shown = [*invariants, *(it for it in members if it in plan.demand and it.operands)]
    for line, group in itertools.groupby(shown, lambda each: each.line):
        yield f"  {_place(line, quote)}"
        for it in group:
            stride = plan.values.stride(it)
            note = f"  ; stride {stride}" if stride and it.op != "store" else ""
            if it.op == "br":
                note = "  ; stays a branch" if stride == 0 else "  ; becomes masks"
            yield f"    {'uniform' if stride == 0 else 'varying'}  {printer.instruction(it)}{note}"


def _listing(function: ir.Function) -> str:
    """With long lists of lanes cut short."""
    return _LONG_LIST.sub(r"\1...", ir.print_function(function))


def explain(outcomes: list[Outcome], before: ir.Function, after: ir.Function, quote: Quote) -> str:
    sections = ["\n".join(_summary(outcome, quote)) for outcome in outcomes]
    if not outcomes:
        sections = ["Nothing is packetized: there is no loop, or a scalar build was asked for."]
    for outcome in outcomes:
        if outcome.plan:
            rows = [f"Values in %{outcome.name}", *_values(outcome.plan, quote)]
            sections.append("\n".join(rows))
    sections += [f"IR before\n{ir.print_function(before)}", f"IR after\n{_listing(after)}"]
    return "\n\n".join(sections)
