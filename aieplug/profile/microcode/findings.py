"""What a reader of microcode looks for, after AMD's tutorial on AI Engine kernel optimisation."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

from aieplug.profile.microcode.code import Line, Operation
from aieplug.profile.microcode.flow import DELAY_SLOTS, is_branch

ADVICE = {
    "spill-loads": "Values are fetched from the stack on every pass. That is harmless for a small "
    "table of constants, unless a load slot is the busiest.",
    "spills": "There are more live values than registers. Use narrower vectors, unroll less, or "
    "split the loop and pass partial results through a buffer.",
    "vector-wait": "Each step needs the result of the one before. Interleave independent work, or "
    "split the loop so that each part does one step for many elements.",
    "load-wait": "Loads are not started early, often because a store might change what they read. "
    "Mark pointers that do not overlap __restrict, and use restrict iterators.",
    "branch-wait": "Nothing fills the branch's delay slots. Unroll, replace conditions by selects, "
    "or give the loop a known count so that it becomes a hardware loop.",
    "cross-lane": "Data moves between lanes, as in a reduction or an element-wise insert. Give "
    "each lane its own element, and lay the input out to suit.",
    "call": "A call stops the loop from being pipelined. Inline the function; scalar floating "
    "point and division become calls too, so use vector operations for those.",
}

_SHORTEST_RUN = 2
_LOOK_BACK = 16  # bundles; more than any latency
_SLACK = 1  # a result that was ready this much earlier may still have been the reason
_ONE_LANE = ("vextract", "vext", "vextbcst", "vinsert", "vupd", "vpush", "vshl0", "vshl1", "vshift")
_RUNS = {
    "vector-wait": "wait on the vector pipeline",
    "load-wait": "wait on memory",
    "branch-wait": "fill delay slots",
}


@dataclass(frozen=True, slots=True)
class Finding:
    kind: str  # a key of `ADVICE`
    addresses: tuple[int, ...]  # of the operations, or of the start of each run of no-ops
    message: str

    @property
    def advice(self) -> str:
        return ADVICE[self.kind]


def loop_findings(
    lines: Sequence[Line], busiest: str | None, callees: Mapping[int, str]
) -> list[Finding]:
    """For an innermost loop. `callees` are by the address of the call."""
    found = [*spills(lines, vectors_only=False), *_waits(lines, True), *_lanes(lines, busiest)]
    if calls := tuple(line.address for line in lines if line.address in callees):
        names = ", ".join(dict.fromkeys(callees[address] for address in calls))
        found.append(Finding("call", calls, f"each pass calls {names}"))
    return found


def straight_findings(lines: Sequence[Line]) -> list[Finding]:
    """For a vector function without loops, which may be the unrolled body of one."""
    if not any(each.is_vector for line in lines for each in line.operations):
        return []
    waits = (each for each in _waits(lines, False) if each.kind != "branch-wait")
    return [*spills(lines, vectors_only=True), *waits, *_lanes(lines, None)]


def spills(lines: Sequence[Line], vectors_only: bool) -> Iterator[Finding]:
    moves = [
        (line.address, each.is_store)
        for line in lines
        for each in line.operations
        if each.stack_place and (each.is_vector or not vectors_only)
    ]
    stores = sum(is_store for _, is_store in moves)
    addresses = tuple(dict.fromkeys(address for address, _ in moves))
    loads = _count(len(moves) - stores, "load")
    if 0 < stores < len(moves):
        message = f"registers spill both ways: {loads} and {_count(stores, 'store')} on the stack"
        yield Finding("spills", addresses, message)
    elif moves and not stores:
        yield Finding("spill-loads", addresses, f"{loads} from the stack, and no stores")


def _lanes(lines: Sequence[Line], busiest: str | None) -> Iterator[Finding]:
    """Shuffles are the usual way to arrange data, and count only when they set the pace."""
    crossing = [
        (line.address, each.name)
        for line in lines
        for each in line.operations
        if each.name in _ONE_LANE or (each.name == "vshuffle" and busiest in each.slots)
    ]
    if crossing:
        addresses, names = (tuple(dict.fromkeys(column)) for column in zip(*crossing, strict=True))
        message = f"{_count(len(crossing), 'operation')} across lanes: {', '.join(names)}"
        yield Finding("cross-lane", addresses, message)


def _waits(lines: Sequence[Line], cyclic: bool) -> Iterator[Finding]:
    working = [index for index, line in enumerate(lines) if line.operations]
    if not working:
        return
    if cyclic:  # begin at an operation, so that no run is cut in two
        lines = [*lines[working[0] :], *lines[: working[0]]]
    lead = len(lines) if cyclic else 0
    passes = [*lines] * (3 if cyclic else 1)
    runs = defaultdict(list)
    for is_idle, group in groupby(
        range(lead, lead + len(lines)), lambda n: not passes[n].operations
    ):
        run = list(group)
        if is_idle and len(run) >= _SHORTEST_RUN and run[-1] + 1 < len(passes):
            runs[_cause(passes, run[0], run[-1] + 1)].append(run)
    for kind, words in _RUNS.items():
        if own := runs[kind]:
            addresses = tuple(sorted(passes[run[0]].address for run in own))
            message = f"{sum(map(len, own))} NOPs in {_count(len(own), 'run')} {words}"
            yield Finding(kind, addresses, message)


def _cause(lines: Sequence[Line], start: int, end: int) -> str | None:
    """Why the bundles from `start` up to `end` are idle."""
    if producer := _awaited(lines, start, end):
        if producer.is_load:
            return "load-wait"
        if producer.is_vector:
            return "vector-wait"
    delayed = lines[max(0, start - DELAY_SLOTS + _SHORTEST_RUN - 1) : start]
    if branches := [each for line in delayed for each in line.operations if is_branch(each)]:
        return None if branches[-1].is_call else "branch-wait"  # a call is a finding of its own
    follows_store = start and any(each.is_store for each in lines[start - 1].operations)
    if follows_store and any(each.is_load for each in lines[end].operations):
        return "load-wait"
    return None


def _awaited(lines: Sequence[Line], start: int, end: int) -> Operation | None:
    """The operation before a run whose result is only just ready for one of those after it."""
    candidates = []
    for user in range(end, min(end + _SHORTEST_RUN, len(lines))):
        for register, stage in (n for each in lines[user].operations for n in each.reads.items()):
            writers = (
                (index, each)
                for index in range(user - 1, max(-1, start - _LOOK_BACK), -1)
                for each in lines[index].operations
                if register in each.writes
            )
            index, writer = next(writers, (end, None))
            if writer and index < start:
                slack = user - index - (writer.writes[register] - stage + 1)
                candidates.append((slack, writer))
    slack, writer = min(candidates, key=lambda each: each[0], default=(0, None))
    return writer if slack <= _SLACK else None


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
