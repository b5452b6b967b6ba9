"""The figures of each function and loop in a program."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from math import ceil

from aieplug.profile.microcode import findings
from aieplug.profile.microcode.code import SLOT_WIDTHS, SLOTS, Code, Line
from aieplug.profile.microcode.elements import elements_per_pass
from aieplug.profile.microcode.findings import Finding
from aieplug.profile.microcode.flow import Flow
from aieplug.profile.microcode.nests import Length, Nest, Nests

_LOCK_WRAPPER_BUNDLES = 8  # Chess calls a function this short for each lock
_LOOPS_WITH_LATENCY = 128  # in a function: each takes a walk from its entry


@dataclass(frozen=True, slots=True)
class Elements:
    """What the user knows of the elements in an iteration, ahead of what the stores show."""

    each: int | None = None  # of every innermost loop
    at: Mapping[int, int] = field(default_factory=dict)  # by a loop's first address
    bits: int | None = None


@dataclass(frozen=True)
class Loop:
    function: str
    first: int  # of a hardware loop, its start and end registers
    last: int
    head: int  # the address at which each iteration begins
    bundles: int
    lines: Sequence[Line] = field(repr=False)  # with inner loops, and blocks out of line
    kind: str  # "hardware" or "branch"
    depth: int  # 1 for an outermost loop
    parent: int | None  # the first address of the loop around it
    is_innermost: bool
    trips: int | None
    ii: int  # cycles in an iteration without stalls, by the longest path
    ii_is_exact: bool
    latency: Length | None  # from the function's entry to the loop's first output
    slots: Mapping[str, int]  # operations in each, each bundle counted once
    busiest_slot: str | None
    least_ii: int  # that the busiest slot allows
    elements: int | None  # in an iteration
    iterations: int | None  # from a profile
    findings: Sequence[Finding]

    @property
    def iteration(self) -> Length:
        return Length(self.ii, self.ii_is_exact)

    @property
    def cycles_per_element(self) -> float | None:
        return self.ii / self.elements if self.elements else None

    @property
    def cycles(self) -> int | None:
        """From a profile, with stalls and without the functions that it calls."""
        return _measured_cycles(self.lines)

    @property
    def measured_ii(self) -> float | None:
        return self.cycles / self.iterations if self.cycles and self.iterations else None


@dataclass(frozen=True)
class Function:
    name: str  # with no symbols, its address
    lines: Sequence[Line] = field(repr=False)
    latency: Length | None  # from its entry to its first output
    loops: Sequence[Loop]  # each before those inside it
    findings: Sequence[Finding]  # if it has no loops

    @property
    def cycles(self) -> int | None:
        return _measured_cycles(self.lines)

    @property
    def all_findings(self) -> list[Finding]:
        return [*self.findings, *(each for loop in self.loops for each in loop.findings)]

    @property
    def cycles_per_element(self) -> float | None:
        """The sum over its innermost loops, as if every element passed through each."""
        parts = [loop.cycles_per_element for loop in self.loops if loop.is_innermost]
        return sum(filter(None, parts)) if parts and all(parts) else None

    def depths(self) -> dict[int, int]:
        """By address, how many loops lie around each bundle that is in one."""
        return {line.address: loop.depth for loop in self.loops for line in loop.lines}

    def marks(self) -> dict[int, list[str]]:
        """By address, the kinds of the findings that point there."""
        marks: dict[int, list[str]] = {}
        for finding in self.all_findings:
            for address in finding.addresses:
                marks.setdefault(address, []).append(finding.kind)
        return marks


@dataclass(frozen=True)
class Program:
    code: Code
    functions: Sequence[Function]
    warnings: Sequence[str]


def analyze_code(code: Code, elements: Elements | None = None) -> Program:
    return _Analyser(code, elements or Elements()).program()


def _measured_cycles(lines: Sequence[Line]) -> int | None:
    return None if lines[0].cycles is None else sum(line.cycles or 0 for line in lines)


def _extent(nest: Nest) -> Sequence[int]:
    return range(nest.head, max(nest.tails) + 1) if nest.is_hardware else sorted(nest.body)


class _Analyser:
    def __init__(self, code: Code, elements: Elements) -> None:
        self._code, self._lines, self._elements = code, code.lines, elements
        self._flow = Flow(code)
        self._nests = Nests(self._flow)
        self._entries = sorted(self._flow.entries)
        self._callees = dict(self._calls())

    def program(self) -> Program:
        nests: dict[int, list[Nest]] = {entry: [] for entry in self._entries}
        for nest in self._nests.loops:
            nests[self._entries[bisect_right(self._entries, nest.head) - 1]].append(nest)
        ends = [*self._entries[1:], len(self._lines)]
        functions = [
            self._function(range(entry, end), nests[entry])
            for entry, end in zip(self._entries, ends, strict=False)
        ]
        warnings = [
            f"the branch at {self._lines[index].address:#x} goes through a register whose value "
            "was not found, as in a switch, so a loop may be missing"
            for index in self._flow.unknown_branches(0, len(self._lines))
        ]
        warnings += [
            f"latencies are given for only the first {_LOOPS_WITH_LATENCY} loops of {each.name}"
            for each in functions
            if len(each.loops) > _LOOPS_WITH_LATENCY
        ]
        if self._code.isa == "unknown":
            warnings.append("the architecture is not known, so slots and waits go by mnemonics")
        return Program(self._code, functions, [*self._code.warnings, *warnings])

    def _name(self, index: int) -> str:
        address = self._lines[index].address
        return self._code.functions.get(address, f"{address:#x}")

    def _calls(self) -> Iterator[tuple[int, str]]:
        for index, line in enumerate(self._lines):
            for call in (each for each in line.operations if each.is_call):
                target = self._flow.targets.get(index)
                name = call.symbol or "a function" if target is None else self._name(target)
                yield line.address, name

    def _function(self, extent: range, nests: Sequence[Nest]) -> Function:
        lines = self._lines[extent.start : extent.stop]
        return Function(
            self._name(extent.start),
            lines,
            self._latency(extent.start, extent),
            [
                self._loop(extent.start, nest, n < _LOOPS_WITH_LATENCY)
                for n, nest in enumerate(nests)
            ],
            [] if nests else findings.straight_findings(lines),
        )

    def _latency(self, entry: int, among: Sequence[int]) -> Length | None:
        outputs = {n for n in among if any(each.is_output for each in self._lines[n].operations)}
        return self._nests.longest(entry, outputs)

    def _loop(self, entry: int, nest: Nest, with_latency: bool) -> Loop:
        body = sorted(nest.body)
        lines = [self._lines[index] for index in body]
        slots = self._slot_use(lines)
        widths = SLOT_WIDTHS.get(self._code.isa, {})
        needs = {slot: ceil(count / widths.get(slot, 1)) for slot, count in slots.items()}
        least_ii = max(needs.values())
        busiest = max(reversed(needs), key=needs.__getitem__) if least_ii else None
        extent = _extent(nest)
        first, last = (self._lines[extent[end]].address for end in (0, -1))
        elements = self._elements.at.get(first)
        if not (elements or nest.children):
            elements = self._elements.each or elements_per_pass(lines, self._elements.bits)
        ii = self._nests.longest(nest.head, nest.tails, once=nest)
        assert ii
        return Loop(
            function=self._name(entry),
            first=first,
            last=last,
            head=self._lines[nest.head].address,
            bundles=len(extent),
            lines=lines,
            kind="hardware" if nest.is_hardware else "branch",
            depth=nest.depth,
            parent=self._lines[_extent(nest.parent)[0]].address if nest.parent else None,
            is_innermost=not nest.children,
            trips=nest.trips,
            ii=ii.cycles,
            ii_is_exact=ii.is_exact,
            latency=self._latency(entry, body) if with_latency else None,
            slots=slots,
            busiest_slot=busiest,
            least_ii=max(1, least_ii),
            elements=elements,
            iterations=self._lines[nest.head].executions,
            findings=self._findings(nest, busiest),
        )

    def _findings(self, nest: Nest, busiest: str | None) -> list[Finding]:
        """An outer loop answers only for the vector spills among its own bundles."""
        own = sorted(nest.body.difference(*(child.body for child in nest.children)))
        lines = [self._lines[index] for index in own]
        if nest.children:
            return list(findings.spills(lines, vectors_only=True))
        if self._drives_kernels(own):
            return []
        return findings.loop_findings(lines, busiest, self._callees)

    def _drives_kernels(self, body: Sequence[int]) -> bool:
        """A loop that takes locks and calls kernels has nothing to gain from tuning."""
        calls = [index for index in body if self._lines[index].address in self._callees]
        lines = [self._lines[index] for index in body]
        for target in filter(None, map(self._flow.targets.get, calls)):
            lines += self._lines[target : target + _LOCK_WRAPPER_BUNDLES]
        return bool(calls) and any(each.name == "acq" for line in lines for each in line.operations)

    def _slot_use(self, lines: Sequence[Line]) -> dict[str, int]:
        """An operation that was placed by its name never overfills a slot."""
        widths = SLOT_WIDTHS.get(self._code.isa, {})
        use = dict.fromkeys(SLOTS, 0)
        for line in lines:
            for slot, count in Counter(n for each in line.operations for n in each.slots).items():
                use[slot] += min(count, widths.get(slot, 1))
        return use
