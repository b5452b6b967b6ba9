"""How a loop counts its iterations."""

from collections.abc import Callable
from dataclasses import dataclass

from aieplug.compiler import ir
from aieplug.compiler.ir.folding import NEGATED, SWAPPED
from aieplug.compiler.ir.linear import Linear, atom

_WRAP = 1 << 32


@dataclass
class Counter:
    """How a loop with one exit counts: it repeats while `tested relation bound`."""

    steps: dict[ir.Value, int]  # of each phi that advances by a constant
    starts: dict[ir.Value, Linear]
    tested: Linear
    relation: str  # as icmp spells it
    bound: Linear
    inside: frozenset[ir.Value]

    def stride(self, form: Linear) -> int:
        return sum(k * self.steps.get(value, 0) for value, k in form.terms.items())

    def first(self, form: Linear) -> Linear:
        """Its value in the first iteration."""
        return form.substituted(self.starts)

    def is_affine(self, form: Linear) -> bool:
        """Whether it changes by its stride, and only so, from one iteration to the next."""
        return all(value in self.steps or value not in self.inside for value in form.terms)

    @property
    def trips(self) -> Linear | None:
        """The number of iterations, where it is linear."""
        distance, stride = self.bound - self.first(self.tested), self.stride(self.tested)
        if not distance.terms:
            known = self.constant_trips
            return Linear({}, known) if known else None
        is_exact = not any(k % stride for k in (distance.constant, *distance.terms.values()))
        if self.relation != "ne" or not is_exact:
            return None
        terms = {value: k // stride for value, k in distance.terms.items()}
        return Linear(terms, distance.constant // stride + 1)

    @property
    def constant_trips(self) -> int | None:
        first, stride = self.first(self.tested), self.stride(self.tested)
        if first.terms != self.bound.terms:
            return None
        ends = [first.constant, self.bound.constant]
        if first.terms:
            ends = [0, (self.bound - first).constant]
        elif self.relation[0] == "u":
            ends = [end % _WRAP for end in ends]
        reach = (ends[1] - ends[0]) * (1 if stride > 0 else -1)
        if self.relation == "ne":
            reach %= _WRAP
            if reach % stride:  # it steps over its bound, and wraps
                return None
        reach += self.relation[-2:] in ("le", "ge")
        trips = 1 + max(0, -(-reach // abs(stride)))
        return trips if trips < _WRAP // 2 else None


def find_counter(loop: ir.Loop, form: Callable[[ir.Value], Linear]) -> Counter | None:
    latch = loop.latches[0]
    if len(loop.latches) > 1 or [source for source, _ in loop.exits] != [latch]:
        return None
    test = latch.terminator.operands[0]
    if not isinstance(test, ir.Instruction) or test.op != "icmp":
        return None
    steps: dict[ir.Value, int] = {}
    starts: dict[ir.Value, Linear] = {}
    for phi in loop.header.phis:
        change = form(phi.incoming(latch)) - atom(phi)
        if not change.terms and phi.type in (ir.I32, ir.PTR):
            steps[phi], starts[phi] = change.constant, form(phi.incoming(loop.entries[0]))
    sign, relation = test.predicate[:-2], test.predicate[-2:]
    if latch.successors[0] is not loop.header:
        relation = NEGATED[relation]
    tested, bound = map(form, test.operands)
    inside = frozenset(loop.instructions())
    if not inside.isdisjoint(bound.terms):
        tested, bound, relation = bound, tested, SWAPPED[relation]
    counter = Counter(steps, starts, tested, sign + relation, bound, inside)
    stride = counter.stride(tested)
    if not stride or relation not in (("ne", "lt", "le") if stride > 0 else ("ne", "gt", "ge")):
        return None
    is_plain = test.operands[0].type.bits == 32 and inside.isdisjoint(bound.terms)
    wraps = counter.first(tested).terms == bound.terms and not counter.constant_trips
    if relation == "ne" and abs(stride) > 1 and not counter.trips:  # it may step over its bound
        wraps |= any(_may_wrap(each, latch) for each in tested.terms if each in steps)
    return counter if is_plain and counter.is_affine(tested) and not wraps else None


def _may_wrap(phi: ir.Value, latch: ir.Block) -> bool:
    step = phi.incoming(latch) if isinstance(phi, ir.Instruction) else None
    is_promised = isinstance(step, ir.Instruction) and bool(step.flags & {"nsw", "nuw"})
    return phi.type.is_int and not is_promised
