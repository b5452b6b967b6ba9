"""Rough counts of a function's cycles and code, to choose between ways of packetizing it."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from itertools import accumulate

from aieplug.compiler import ir
from aieplug.compiler.codegen.vector import code_size, loop_cycles
from aieplug.compiler.ir.editing import DIVISIONS
from aieplug.compiler.ir.linear import linear_parts
from aieplug.compiler.packetizer.analysis import VECTOR_BYTES
from aieplug.compiler.packetizer.analysis.facts import Facts, accessed_type

_ROOM = 1500  # instructions, of about 8 bytes each, in 16 KB of program memory
_UNKNOWN_TRIPS = 1024
_UNKNOWN_INNER_TRIPS = 8  # of a loop whose end depends on data
_LOOP_START = 12  # cycles to set a loop up and to fill its pipeline
_REFILL = 40  # more for one that keeps vectors, as it cannot be joined with the loop around it
_BRANCH = 6
_IN_SOFTWARE = 40  # a division, a floating-point operation or a call
_FREE = ("phi", "ptradd", "trunc", "zext", "sext", "bitcast", "alloca", "br", "ret")
_PORT_BYTES = {"aie2": 32, "aie2p": 64}


def likely_trips(loop: ir.Loop, facts: Facts) -> int:
    counter = facts.counter(loop)
    if counter is None:
        return _UNKNOWN_INNER_TRIPS
    most = facts.range_of(counter.trips).high if counter.trips else _UNKNOWN_TRIPS
    return facts.constant_trips(loop) or max(1, min(most, _UNKNOWN_TRIPS))


def _registers(type: ir.Type) -> int:
    return -(-type.total_bits // (8 * VECTOR_BYTES)) if type.lanes and type.bits > 1 else 0


def _plain_cycles(it: ir.Instruction) -> float:
    if it.is_vector:
        return max(1, *(_registers(each.type) for each in (it, *it.operands)))
    if it.op in _FREE:
        return _BRANCH if it.op == "br" and it.operands else 0
    if it.op == "store":  # of less than a word, it reads, modifies and writes
        return 1 if it.operands[0].type.bits >= 32 else 4
    has_floats = any(each.type.is_float for each in (it, *it.operands))
    computes_floats = has_floats and it.op not in ("load", "select")
    if computes_floats or it.op in DIVISIONS or (it.op == "call" and it.has_effect):
        return _IN_SOFTWARE
    return 4 if it.type.bits > 32 else 1


def _without_counting(block: ir.Block) -> list[ir.Instruction]:
    """A one-block loop, less what the address units and the loop counter do by themselves."""
    needed: set[ir.Value] = set()
    for it in reversed(block.instructions):
        if it.op in ("load", "store"):
            needed.update([it, *it.operands[:-1]])
        elif it.op == "phi" or it in block.terminator.operands:
            continue
        elif it in needed or (it.op != "br" and not linear_parts(it)):
            needed.update([it, *it.operands])
    return [it for it in block.instructions if it in needed or it.op == "phi"]


def _moves(block: ir.Block) -> int:
    """Copies of loaded vectors that are kept while the next is loaded."""
    body = block.instructions
    count = 0
    for phi in block.phis:
        source = phi.incoming(block)
        if isinstance(source, ir.Instruction) and source in body and source.op == "load":
            count += _registers(phi.type) * any(
                phi in it.operands for it in body[body.index(source) :]
            )
    return count


def _bank_cycles(body: Sequence[ir.Instruction], facts: Facts, isa: str) -> float:
    """An array usually lies in one bank, which serves one access a cycle."""
    accesses: Counter[ir.Value] = Counter()
    for it in body:
        for array in (facts.may_touch(it) or ())[:1] if it.op in ("load", "store") else ():
            accesses[array] += -(-accessed_type(it).size // _PORT_BYTES[isa])
    return max(accesses.values(), default=0)


def _scalar_loop_cycles(body: Sequence[ir.Instruction]) -> float:
    """It is pipelined, with loads, stores and arithmetic in slots of their own."""
    slots: dict[str, float] = defaultdict(float)
    for it in body:
        if it.op != "br":
            slots[it.op if it.op in ("load", "store") else "arithmetic"] += _plain_cycles(it)
    return max([1, *slots.values()])


def _outline(block: ir.Block) -> Hashable:
    """Equal for the copies of a block."""
    places: dict[ir.Value, int] = {it: place for place, it in enumerate(block.instructions)}

    def operand(value: ir.Value) -> Hashable:
        return places.get(value, value.op) if isinstance(value, ir.Instruction) else value

    return tuple(
        (it.op, it.type, it.callee, it.predicate, it.indices, it.align, *map(operand, it.operands))
        for it in block.instructions
    )


class Costs:
    """Asking the back end about a block is slow, and most are the same in every version tried."""

    def __init__(self, isa: str) -> None:
        self.isa = isa
        self._answers: dict[Hashable, float] = {}

    def _ask(
        self, question: Callable[[list[ir.Instruction], str], float], block: ir.Block
    ) -> float:
        key = question, _outline(block)
        if key not in self._answers:
            self._answers[key] = question(block.instructions, self.isa)
        return self._answers[key]

    def fits(self, function: ir.Function) -> bool:
        """Whether its vector code leaves room in program memory."""
        blocks = (b for b in function.blocks if any(it.is_vector for it in b.instructions))
        sizes = accumulate(self._ask(code_size, block) for block in blocks)
        return all(size <= _ROOM for size in sizes)

    def cycles(self, facts: Facts, known_trips: Mapping[str, float]) -> float:
        """`known_trips` has the loops that packetizing made, by name."""

        def run(blocks: list[ir.Block], loops: list[ir.Loop]) -> float:
            inner = {block for loop in loops for block in loop.blocks}
            own = [it for block in blocks if block not in inner for it in block.instructions]
            return sum(map(_plain_cycles, own)) + sum(map(repeated, loops))

        def repeated(loop: ir.Loop) -> float:
            body, start = _without_counting(loop.header), _LOOP_START
            if len(loop.blocks) > 1:
                each = run(loop.blocks, loop.children)
            elif any(it.is_vector for it in body):
                busiest, moves = self._ask(loop_cycles, loop.header), _moves(loop.header)
                start += _REFILL * bool(moves and loop.parent)
                if moves > 2:  # for fewer, the back end finds registers to use in turn
                    busiest += moves
                each = max(busiest, _bank_cycles(body, facts, self.isa))
            else:
                each = _scalar_loop_cycles(body)
            return start + each * known_trips.get(loop.header.name, likely_trips(loop, facts))

        return run(facts.function.blocks, [loop for loop in facts.loops if not loop.parent])
