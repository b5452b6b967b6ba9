"""Everything that is known of one loop before it is packetized."""

from functools import cached_property

from aieplug.compiler import ir
from aieplug.compiler.packetizer.analysis import Obstacle
from aieplug.compiler.packetizer.analysis.accesses import Access, Mode, find_access
from aieplug.compiler.packetizer.analysis.dependences import Dependences
from aieplug.compiler.packetizer.analysis.facts import Facts, Memory
from aieplug.compiler.packetizer.analysis.uniformity import Uniformity
from aieplug.log.layout import APPEND_FUNCTION

# The low bits of these operations' results depend only on the low bits of their operands.
MODULAR = ("add", "sub", "mul", "and", "or", "xor", "select", "phi")


class Plan:
    """Making one raises `Obstacle` if the loop's form rules vectors out."""

    def __init__(self, loop: ir.Loop, facts: Facts) -> None:
        counter = facts.counter(loop)
        if counter is None:
            early = [source for source, _ in loop.exits if source not in loop.latches]
            if early:
                raise Obstacle("the loop can be left early", early[0].terminator.line)
            reason = "the number of iterations is not known when the loop starts"
            raise Obstacle(reason, loop.latches[0].terminator.line)
        self.loop, self.facts, self.counter = loop, facts, counter
        self.values = Uniformity(loop, counter)
        members = list(self.values.region.instructions())
        self.printing = self._printing(members)
        self.accesses: dict[ir.Instruction, Access] = {
            it: find_access(it, facts, counter, self.values)
            for it in members
            if it.op in ("load", "store") and it not in self.printing
        }
        self.carried = [phi for phi in loop.header.phis if phi not in counter.steps]
        self.demand = self._demand(members)
        self.dependences = Dependences(list(self.accesses.values()), loop, facts, counter)

    def _printing(self, members: list[ir.Instruction]) -> list[ir.Instruction]:
        """The calls that print and the stores that fill their records, which run lane by lane."""
        calls = [it for it in members if it.op == "call" and it.has_effect]
        for call in calls:
            if call.callee != APPEND_FUNCTION:
                raise Obstacle(f"it calls {call.callee or 'through a pointer'}", call.line)
            if any(self.values.homes[call] in inner.blocks for inner in self.loop.children):
                raise Obstacle("it prints in an inner loop, and must do so in order", call.line)
        records = [array for call in calls for array in self.facts.may_touch(call) or ()]

        def fills_a_record(it: ir.Instruction) -> bool:
            return it.op == "store" and any(v in records for v in self.facts.may_touch(it) or ())

        return [it for it in members if it in calls or fills_a_record(it)]

    def _demand(self, members: list[ir.Instruction]) -> dict[ir.Value, int]:
        """How many low bits of each value matter, working back from the leaves: stores, calls,
        branches and what the next iteration takes. A value that is absent is dead."""
        latch = self.loop.latches[0]
        pending: list[tuple[ir.Value, int]] = [
            (it, 1) for it in members if it.has_effect and it is not latch.terminator
        ]
        pending += [(phi.incoming(latch), phi.type.bits) for phi in self.carried]
        demand: dict[ir.Value, int] = {}
        computed = self.counter.inside.difference(self.loop.header.phis)
        while pending:
            value, bits = pending.pop()
            if value in demand and bits <= demand[value]:
                continue
            demand[value] = bits
            if isinstance(value, ir.Instruction) and value in computed:
                for index, operand in enumerate(value.operands):
                    pending.append((operand, min(operand.type.bits, _needs(value, index, bits))))
        return demand

    @cached_property
    def confined(self) -> list[Access]:
        """Masked streams that may leave their arrays. The main loop stops before they would."""
        return [
            access
            for it, access in self.accesses.items()
            if access.mode in (Mode.SEQUENTIAL, Mode.INTERLEAVED)
            and access.is_affine
            and len(access.arrays) == 1
            and self.values.homes[it] in self.values.masked
            and not self.is_safe(access)
        ]

    def is_safe(self, access: Access) -> bool:
        """Whether its address is valid in every iteration, even those that do not reach it."""
        return self.facts.is_in_bounds(access.instruction) or any(
            self.values.region.always_runs(self.values.homes[it])
            and it.operands[-1] is access.instruction.operands[-1]
            for it in self.accesses
        )


def _needs(it: ir.Instruction, index: int, bits: int) -> int:
    """How many low bits of one operand decide so many of the result."""
    match it.op, it.operands:
        case "and", [_, ir.Constant(bits=mask)]:
            return max(1, min(bits, mask.bit_length()))
        case "lshr" | "ashr", [_, ir.Constant(bits=amount)] if index == 0:
            return bits + amount
        case "shl", _ if index == 0:
            return bits
        case op, _ if it.type.is_int and op in (*MODULAR, "trunc", "zext", "sext"):
            return bits
    return it.operands[index].type.bits


def plan_loop(function: ir.Function, name: str, memory: Memory) -> Plan:
    facts = Facts(function, memory)
    return Plan(facts.loop_named(name), facts)
