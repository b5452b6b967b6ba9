"""A rough count of a function's cycles, to choose between ways of packetizing it."""

from collections import Counter
from collections.abc import Mapping, Sequence

from aieplug.compiler import ir
from aieplug.compiler.backend.vector import loop_cycles
from aieplug.compiler.ir.editing import DIVISIONS
from aieplug.compiler.ir.linear import linear_parts
from aieplug.compiler.packetizer.facts import Facts, accessed_type

_UNKNOWN_TRIPS = 1024
_UNKNOWN_INNER_TRIPS = 8  # of a loop whose end depends on data
_LOOP_START = 12  # cycles to set a loop up and to fill its pipeline
_REFILL = 40  # more for one that keeps vectors, as it cannot be joined with the loop around it
_BRANCH = 6
_IN_SOFTWARE = 40  # a division, a floating-point operation or a call
_FREE = ("phi", "ptradd", "trunc", "zext", "sext", "bitcast", "alloca", "br", "ret")
_PORT_BYTES = {"aie2": 32, "aie2p": 64}


def trips(loop: ir.Loop, facts: Facts) -> int:
    counter = facts.counter(loop)
    if counter is None:
        return _UNKNOWN_INNER_TRIPS
    most = facts.range_of(counter.trips).high if counter.trips else _UNKNOWN_TRIPS
    return facts.constant_trips(loop) or max(1, min(most, _UNKNOWN_TRIPS))


def is_vector(it: ir.Instruction) -> bool:
    return any(each.type.lanes for each in (it, *it.operands))


def _registers(type: ir.Type) -> int:
    return -(-type.total_bits // 512) if type.lanes and type.bits > 1 else 0


def _plain_cycles(it: ir.Instruction) -> float:
    if is_vector(it):
        return max(1, *(_registers(each.type) for each in (it, *it.operands)))
    if it.op in _FREE:
        return _BRANCH if it.op == "br" and it.operands else 0
    if it.op == "store":  # of less than a word, it reads, modifies and writes
        return 1 if it.operands[0].type.bits >= 32 else 4
    computes_floats = it.op not in ("load", "select") and any(
        v.type.is_float for v in (it, *it.operands)
    )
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


def estimate(facts: Facts, known_trips: Mapping[str, float], isa: str) -> float:
    """`known_trips` has the loops that packetizing made, by name."""

    def run(blocks: list[ir.Block], loops: list[ir.Loop]) -> float:
        inner = {block for loop in loops for block in loop.blocks}
        own = [it for block in blocks if block not in inner for it in block.instructions]
        return sum(map(_plain_cycles, own)) + sum(map(repeated, loops))

    def repeated(loop: ir.Loop) -> float:
        body, start = _without_counting(loop.header), _LOOP_START
        if len(loop.blocks) > 1:
            each = run(loop.blocks, loop.children)
        elif any(map(is_vector, body)):
            busiest, moves = loop_cycles(loop.header.instructions, isa), _moves(loop.header)
            start += _REFILL * bool(moves and loop.parent)
            if moves > 2:  # for fewer, the back end finds registers to use in turn
                busiest += moves
            each = max(busiest, _bank_cycles(body, facts, isa))
        else:  # pipelined, with memory and arithmetic in slots of their own
            costs = [(it.op, _plain_cycles(it)) for it in body if it.op != "br"]
            slots = [[n for op, n in costs if op == slot] for slot in ("load", "store")]
            memory = list(map(sum, slots))
            each = max(1, *memory, sum(n for _, n in costs) - sum(memory))
        return start + each * known_trips.get(loop.header.name, trips(loop, facts))

    return run(facts.function.blocks, [loop for loop in facts.loops if not loop.parent])
