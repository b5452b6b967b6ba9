"""What a nest reads, writes and depends on, as isl's integer sets."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from itertools import product
from math import prod
from typing import Any, NamedTuple

from aieplug.compiler.schedules.affine import Affine
from aieplug.compiler.schedules.nest import Access, Domain, Nest
from aieplug.errors import UsageError

try:
    import islpy as isl

    from aieplug.compiler.schedules.counting import count
except ImportError:
    raise UsageError('schedules need islpy: pip install "aieplug[schedules]"') from None

_KINDS = {(True, False): "flow", (False, True): "anti", (True, True): "output"}


class Reuse(NamedTuple):
    """Of the elements that one turn of a loop reads, how many the turn before read too."""

    shared: int
    read: int


@dataclass(frozen=True)
class Dependence:
    """`source` touches an element before `sink` does, and at least one of them writes it."""

    source: Access
    sink: Access
    loop: str | None  # that carries it; None within one turn
    relation: Any = field(repr=False)  # an isl map, from the source's counters to the sink's

    @property
    def kind(self) -> str:
        return _KINDS[self.source.writes, self.sink.writes]

    @property
    def distance(self) -> dict[str, int]:
        """In each loop around both, for the first pair of turns."""
        point, first = self.relation.wrap().lexmin().sample_point(), self.source.domain.loops
        at = [
            point.get_coordinate_val(isl.dim_type.set, place).to_python()
            for place in range(len(first) + len(self.sink.domain.loops))
        ]
        common = _common_loops(self.source, self.sink)
        return {name: at[len(first) + place] - at[place] for place, name in enumerate(common)}

    def __str__(self) -> str:
        distance = ", ".join(f"{name} {steps:+}" for name, steps in self.distance.items())
        return f"the {self.kind} dependence from {self.source} to {self.sink}, at ({distance})"


class Analysis:
    """Sets are isl's. Counts are exact, and a read under a test of data counts as made."""

    def __init__(self, nest: Nest) -> None:
        self.nest = nest

    @property
    def loops(self) -> dict[str, int]:
        """The turns of each loop; the most, if they vary."""
        return {name: self.nest.extents[name] for name in (*self.nest.band, *self.nest.extents)}

    def reads(self, array: str) -> Any:
        return self._touched(array, False, {})

    def writes(self, array: str) -> Any:
        return self._touched(array, True, {})

    @cached_property
    def operations(self) -> dict[str, int]:
        """By operator or function. Arithmetic on counters and constants is left out."""
        return self._totals([(each.name, each.domain, 1) for each in self.nest.operations])

    @cached_property
    def macs(self) -> dict[str, int]:
        """The multiplies, by the types of the arrays that they read."""
        return self._totals([(x.operands, x.domain, 1) for x in self.nest.operations if x.operands])

    @cached_property
    def bytes_used(self) -> tuple[int, int]:
        """Read and written, counting every access."""
        sizes = [(x.writes, x.domain, self._itemsize(x.array)) for x in self.nest.accesses]
        totals = self._totals(sizes)
        return totals.get(False, 0), totals.get(True, 0)

    @cached_property
    def bytes_touched(self) -> tuple[int, int]:
        """Read and written, counting every element once."""
        read, written = (
            sum(count(elements(name)) * self._itemsize(name) for name in self.nest.arrays)
            for elements in (self.reads, self.writes)
        )
        return read, written

    def reuse(self, array: str) -> dict[str, Reuse]:
        """Along each loop around all of an array's reads, in the middle of the nest."""
        reads = [each for each in self._accesses(array) if not each.writes]
        middle, found = dict[str, int](), {}
        for loop in _common_loops(*reads) if reads else ():
            turn = self.nest.extents[loop] // 2
            before, now = (self._touched(array, False, middle | {loop: turn - x}) for x in (1, 0))
            found[loop], middle[loop] = Reuse(count(now & before), count(now)), turn
        return found

    @cached_property
    def dependences(self) -> list[Dependence]:
        return [each for pair in self._conflicts() for each in self._dependences(*pair)]

    def is_ever_made(self, access: Access) -> bool:
        return not self._set(access.domain).is_empty()

    def reads_old_values(self, array: str) -> bool:
        """Whether some element is read before the kernel has written it."""
        for read in (each for each in self.nest.accesses_of(array) if not each.writes):
            left = self._set(read.domain)
            for each in self.dependences:
                if each.sink is read:
                    left -= each.relation.range()
            if not left.is_empty():
                return True
        return False

    def broken_by(self, band: Sequence[str]) -> Dependence | None:
        """A dependence that this order of the loops would reverse, and where it would."""
        ordered = (pair for pair in self._conflicts() if not _are_one_sum(*pair[:2]))
        for each in (each for pair in ordered for each in self._dependences(*pair)):
            for level in range(len(band)):
                backwards = f"{_same(band[:level])} and b_{band[level]} < a_{band[level]}"
                broken = each.relation & _pairs(each.source, each.sink, backwards)
                if not broken.is_empty():
                    return Dependence(each.source, each.sink, each.loop, broken)
        return None

    def __str__(self) -> str:
        lines = [f"loops: {_listed(self.loops)}", f"operations: {_listed(self.operations)}"]
        for what, (read, written) in ("used", self.bytes_used), ("touched", self.bytes_touched):
            lines.append(f"bytes {what}: {read:,} read, {written:,} written")
        for array in self.nest.arrays:
            for verb, elements in ("reads", self.reads(array)), ("writes", self.writes(array)):
                lines += [] if elements.is_empty() else [f"{verb} {elements}"]
            shares = [f"{x.shared:,} of {x.read:,} along {k}" for k, x in self.reuse(array).items()]
            lines += [f"  reuses {', '.join(shares)}"] * bool(shares)
        return "\n".join(lines + [str(each) for each in self.dependences if each.loop])

    def _accesses(self, array: str) -> list[Access]:
        if array not in self.nest.arrays:
            known = ", ".join(self.nest.arrays)
            raise UsageError(f"{self.nest.name} uses no array {array!r}; it has {known}")
        return self.nest.accesses_of(array)

    def _itemsize(self, array: str) -> int:
        return self.nest.parameters[array].dtype.itemsize

    def _totals(self, weighted: Sequence[tuple[Any, Domain, int]]) -> dict[Any, int]:
        turns = {domain: self._turns(domain) for domain in {each[1] for each in weighted}}
        totals = Counter[Any]()
        for key, domain, weight in weighted:
            totals[key] += turns[domain] * weight
        return dict(totals)

    def _turns(self, domain: Domain) -> int:
        tested = {name for clause in domain.condition for each in clause for name in each.names}
        free = prod(self.nest.extents[name] for name in domain.loops if name not in tested)
        return free * count(self._set(Domain(tuple(sorted(tested)), domain.condition)))

    def _inside(self, domain: Domain, prefix: str) -> str:
        clauses = [_all([f"{x.text(prefix)} >= 0" for x in each]) for each in domain.condition]
        box = [f"0 <= {prefix}{name} < {self.nest.extents[name]}" for name in domain.loops]
        return _all([*box, f"({' or '.join(clauses) or 'false'})"])

    def _set(self, domain: Domain) -> Any:
        return isl.Set(_spelled(f"{_tuple(domain, 'a_')} : {self._inside(domain, 'a_')}"))

    def _touched(self, array: str, writes: bool, fixed: Mapping[str, int]) -> Any:
        accesses = self._accesses(array)
        element = ", ".join(f"i{place}" for place in range(len(accesses[0].index)))
        sets = [isl.Set(_spelled(f"[{element}] : false"))]
        for each in (access for access in accesses if access.writes == writes):
            facts = [f"a_{name} = {turn}" for name, turn in fixed.items()]
            facts += [f"i{place} = {at.text('a_')}" for place, at in enumerate(each.index)]
            where = _all([self._inside(each.domain, "a_"), *facts])
            sets.append(
                isl.Map(_spelled(f"{_tuple(each.domain, 'a_')} -> [{element}] : {where}")).range()
            )
        return reduce(isl.Set.union, sets).remove_redundancies().coalesce().set_tuple_name(array)

    def _conflicts(self) -> Iterator[tuple[Access, Access, bool]]:
        """Two accesses to an array, not both reads, and whether a turn makes them in that order."""
        for array in self.nest.written:
            for (i, source), (j, sink) in product(enumerate(self._accesses(array)), repeat=2):
                if source.writes or sink.writes:
                    yield source, sink, i < j

    def _dependences(self, source: Access, sink: Access, in_order: bool) -> Iterator[Dependence]:
        facts = [self._inside(source.domain, "a_"), self._inside(sink.domain, "b_")]
        meet = _pairs(source, sink, _all(facts + _equal(source.index, sink.index)))
        if meet.is_empty():
            return
        common = _common_loops(source, sink)
        orders: dict[str | None, str] = {
            name: f"{_same(common[:level])} and a_{name} < b_{name}"
            for level, name in enumerate(common)
        }
        if in_order:
            orders[None] = _same(common)
        for loop, order in orders.items():
            if not (relation := meet & _pairs(source, sink, order)).is_empty():
                yield Dependence(source, sink, loop, relation)


def _are_one_sum(a: Access, b: Access) -> bool:
    return a.reduction is not None and a.reduction == b.reduction


def _common_loops(*accesses: Access) -> list[str]:
    levels = zip(*(each.domain.loops for each in accesses), strict=False)
    return [names[0] for names in levels if len(set(names)) == 1]


def _spelled(text: str) -> str:
    """In braces, and in ASCII, which is all that isl reads: a loop's name may have accents."""
    return "{ " + text.encode("ascii", "backslashreplace").decode().replace("\\", "_") + " }"


def _tuple(domain: Domain, prefix: str) -> str:
    return f"[{', '.join(prefix + name for name in domain.loops)}]"


def _pairs(source: Access, sink: Access, where: str) -> Any:
    turns = f"{_tuple(source.domain, 'a_')} -> {_tuple(sink.domain, 'b_')}"
    return isl.Map(_spelled(f"{turns} : {where}"))


def _all(facts: Sequence[str]) -> str:
    return " and ".join(facts) or "true"


def _same(loops: Sequence[str]) -> str:
    return _all([f"a_{name} = b_{name}" for name in loops])


def _equal(first: Sequence[Affine], second: Sequence[Affine]) -> list[str]:
    return [f"{a.text('a_')} = {b.text('b_')}" for a, b in zip(first, second, strict=True)]


def _listed(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{name} {each:,}" for name, each in counts.items())
