"""Estimates of vector code's size and cycles, from which the packetizer chooses."""

from collections import Counter
from collections.abc import Iterator, Sequence

from aieplug.compiler.codegen.vector.forms import BITS, is_accumulator
from aieplug.compiler.codegen.vector.tally import Work, tallied
from aieplug.compiler.ir import Constant, Instruction, Value

_COUNTING = {"add", "sub", "shl", "mul", "or", "icmp"}
_FREE = {"br", "ptradd", "trunc", "bitcast", "freeze"}
_NARROW_STORE = 7  # cycles for which a store of less than a word keeps memory to itself
_VECTOR_BITS = 9 * 512  # of twelve registers, some of which hold constants
_ACCUMULATOR_BITS = {"aie2": 9 * 1024, "aie2p": 5 * 2048}
_CALL = 60  # of a routine such as a float division


def code_size(instructions: Sequence[Instruction], isa: str) -> int:
    """About how many machine instructions one copy of the vector code among these takes."""
    nodes, _ = tallied(instructions, isa)
    return round(sum(bool(node.units) for node in nodes) * _crowding(nodes, isa))


def loop_cycles(instructions: Sequence[Instruction], isa: str) -> float:
    """The cycles that the busiest slot or the longest chain of sums needs for one pass."""
    nodes, carried = tallied(instructions, isa)
    busy = Counter(_scalar_work(instructions))
    chains: dict[Work, int] = dict.fromkeys(carried, 0)
    for node in nodes:
        busy.update(node.units)
        if before := [chains[each] for each in node.inputs if each in chains]:
            chains[node] = max(before) + node.latency
    busy["lda"] = max(busy["lda"], -(-busy.pop("load", 0) // 2))
    return max(1, *busy.values(), *chains.values()) * _crowding(nodes, isa)


def _scalar_work(instructions: Sequence[Instruction]) -> Iterator[str]:
    """Less the counting, which the loop and address hardware does."""
    computed: set[Value] = set()
    for instruction in instructions:
        counts = (
            instruction.op in _COUNTING
            and not instruction.type.lanes
            and computed.isdisjoint(instruction.operands)
        )
        if instruction.op != "phi" and not counts:
            computed.add(instruction)
            yield from () if instruction.is_vector else _scalar_units(instruction)


def _crowding(nodes: list[Work], isa: str) -> float:
    """How many times over the code fills a file of registers. Spills slow it about as much."""
    capacity = {False: _VECTOR_BITS, True: _ACCUMULATOR_BITS[isa]}
    live: set[Work] = set()
    held, most = dict.fromkeys(capacity, 0), 1.0
    for node in reversed(nodes):
        if node in live:
            held[is_accumulator(node.kind)] -= BITS[node.kind]
        for each in (each.inputs[0] if each.is_part else each for each in node.inputs):
            if each.varies and each.kind in BITS and each not in live:
                live.add(each)
                held[is_accumulator(each.kind)] += BITS[each.kind]
        most = max(most, *(held[file] / bits for file, bits in capacity.items()))
    return most


def _scalar_units(instruction: Instruction) -> list[str]:
    op, type = instruction.op, instruction.type
    if op == "load":
        return ["load", "lda"]
    if op == "store":
        return ["st", "lda"] * _NARROW_STORE if instruction.operands[0].type.bits < 32 else ["st"]
    if op in _FREE:
        return []
    floating = any(each.type.is_float for each in (instruction, *instruction.operands))
    divides = op.endswith(("div", "rem")) and not isinstance(instruction.operands[1], Constant)
    slow = divides or (floating and op != "select") or (op == "call" and not instruction.intrinsic)
    return ["alu"] * (_CALL if slow else 1 + (type.bits > 32))
