"""The loops in a flow of control, how they nest, and the longest paths through them."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from math import prod
from typing import NamedTuple

from aieplug.errors import FormatError
from aieplug.profile.microcode.flow import Flow

_DEEPEST = 64  # loops around one bundle


@dataclass(eq=False)
class Nest:
    """A loop, as numbers of bundles."""

    head: int
    tails: list[int]  # from which control returns to the head
    body: set[int]  # inner loops included
    is_hardware: bool
    trips: int | None = None
    depth: int = 1
    parent: "Nest | None" = None
    children: "list[Nest]" = field(default_factory=list)


class Length(NamedTuple):
    cycles: int
    is_exact: bool  # no choice of path, call or loop of unknown count lies on the way

    def __str__(self) -> str:
        return f"{'' if self.is_exact else '~'}{self.cycles:,}"


class Nests:
    def __init__(self, flow: Flow) -> None:
        self._lines = flow.lines
        self._forward: dict[int, list[int]] = defaultdict(list)  # predecessors, but for loops'
        self._rank: dict[int, int] = {}  # every forward edge goes to a lower rank
        self._lowest: dict[int, int] = {}  # the lowest rank among a bundle's descendants
        self._around: dict[int, list[Nest]] = defaultdict(list)  # outermost first
        returns: dict[tuple[int, bool], list[int]] = defaultdict(list)
        for tail, head in self._search(flow):
            returns[head, flow.hardware_loops.get(tail) == head].append(tail)
        self.loops = []
        for (head, is_hardware), tails in returns.items():
            trips = flow.trip_count(self._forward[head]) if is_hardware else None
            self.loops.append(Nest(head, tails, set(), is_hardware, trips))
        self._fill_bodies()
        self._link_parents()
        self.loops.sort(key=lambda loop: (min(loop.body), -len(loop.body)))

    def _search(self, flow: Flow) -> Iterable[tuple[int, int]]:
        """Walks depth first, and yields the edges that lead back."""
        for root in sorted(flow.roots):
            if root in self._lowest:
                continue
            self._lowest[root] = len(self._rank)
            path = [(root, sorted(flow.successors[root], reverse=True))]
            while path:
                here, unvisited = path[-1]
                if not unvisited:
                    self._rank[path.pop()[0]] = len(self._rank)
                    continue
                there = unvisited.pop()
                if there in self._lowest and there not in self._rank:
                    yield here, there
                    continue
                self._forward[there].append(here)
                if there not in self._lowest:
                    self._lowest[there] = len(self._rank)
                    path.append((there, sorted(flow.successors[there], reverse=True)))

    def _fill_bodies(self) -> None:
        tails_by_head: dict[int, list[int]] = defaultdict(list)
        for loop in self.loops:
            tails_by_head[loop.head] += loop.tails
        depths: Counter[int] = Counter()
        for loop in self.loops:
            descendants = range(self._lowest[loop.head], self._rank[loop.head])
            loop.body.add(loop.head)
            pending = list(loop.tails)
            while pending:
                here = pending.pop()
                if here not in loop.body and self._rank[here] in descendants:
                    loop.body.add(here)
                    pending += self._forward[here] + tails_by_head[here]
            depths.update(loop.body)
            if max(map(depths.__getitem__, loop.body)) > _DEEPEST:
                address = self._lines[loop.head].address
                raise FormatError(f"the loops at {address:#x} are nested more than {_DEEPEST} deep")

    def _link_parents(self) -> None:
        for loop in sorted(self.loops, key=lambda loop: -len(loop.body)):
            if outer := self._around[loop.head]:
                loop.parent, loop.depth = outer[-1], len(outer) + 1
                loop.parent.children.append(loop)
            for index in loop.body:
                self._around[index].append(loop)

    def longest(self, start: int, ends: Collection[int], once: Nest | None = None) -> Length | None:
        """The cycles from `start` through the first of `ends` that is met, at the most.

        Loops that hold neither run for their trip counts, or once where those are not known. A
        pass of the loop `once` may end inside one of its inner loops.
        """
        region = self._ancestors(start, ends)
        unrepeated = set(self._around[once.head] if once else self._around[start])
        if once:
            unrepeated -= {loop for loop in unrepeated if loop.body < once.body}
        else:
            unrepeated.update(loop for end in ends for loop in self._around[end])
        lengths: dict[int, Length] = {}
        for here in sorted(region, key=self._rank.__getitem__, reverse=True):
            sources = [n for n in self._forward[here] if n in lengths and (once or n not in ends)]
            if not sources and here != start:
                continue
            so_far = _longest_of([lengths[source] for source in sources] or [Length(0, True)])
            trips = [loop.trips for loop in self._around[here] if loop not in unrepeated]
            calls = any(operation.is_call for operation in self._lines[here].operations)
            lengths[here] = Length(
                so_far.cycles + prod(filter(None, trips)),
                so_far.is_exact and all(trips) and not calls,
            )
        arrivals = [lengths[end] for end in ends if end in lengths]
        return _longest_of(arrivals) if arrivals else None

    def _ancestors(self, start: int, ends: Collection[int]) -> set[int]:
        found: set[int] = set()
        pending = [end for end in ends if end in self._rank]
        while pending:
            here = pending.pop()
            if here not in found and self._rank[here] <= self._rank[start]:
                found.add(here)
                pending += self._forward[here]
        return found


def _longest_of(lengths: list[Length]) -> Length:
    return Length(max(lengths).cycles, lengths[0].is_exact and len(set(lengths)) == 1)
