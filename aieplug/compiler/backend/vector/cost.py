"""Estimates a loop's cycles by selecting it against a tally, with no machine code made."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import TYPE_CHECKING, Any, cast

from aieplug.arch.isa import load_isa
from aieplug.compiler.backend.lowering import is_vector
from aieplug.compiler.backend.vector.forms import BITS, Form, is_accumulator
from aieplug.compiler.backend.vector.selector import VectorSelector
from aieplug.compiler.ir import Block, Constant, Instruction, Symbol, Value

if TYPE_CHECKING:
    from aieplug.compiler.backend.machine import Reg
    from aieplug.compiler.backend.selector import Selector

_COUNTING = {"add", "sub", "shl", "mul", "or", "icmp"}
_FREE = {"br", "ptradd", "trunc", "bitcast", "freeze"}
_LATENCIES = {"vmac": 2, "vmsc": 2, "vadd": 2, "vsub": 2}  # through the accumulator's bypass
_FLOAT_LATENCY = 4
_NARROW_STORE = 7  # cycles for which a store of less than a word keeps memory to itself
_VECTOR_BITS = 9 * 512  # of twelve registers, some of which hold constants
_ACCUMULATOR_BITS = {"aie2": 9 * 1024, "aie2p": 5 * 2048}
_CALL = 60  # of a routine such as a float division


@dataclass(eq=False)
class _Node:
    kind: str
    inputs: Sequence["_Node"] = ()
    units: Sequence[str] = ()  # a slot or a port for each cycle that it takes of one
    varies: bool = False
    latency: int = 0  # on a chain of accumulators
    is_part: bool = False
    number: int = field(default_factory=count().__next__)


class _Tally:
    """Stands in for the back end's `Selector`."""

    def __init__(self, instructions: Sequence[Instruction], isa_name: str) -> None:
        self.isa_name, self.block = isa_name, Block("", list(instructions))
        self.homes = dict.fromkeys(instructions, self.block)
        self.users: dict[Value, list[Instruction]] = {}
        for instruction in instructions:
            for operand in instruction.operands:
                self.users.setdefault(operand, []).append(instruction)
        self.results: list[_Node] = []
        self._known: dict[Hashable, _Node] = {}

    def _node(self, key: Hashable, kind: str, inputs: Iterable[Any], *units: str) -> _Node:
        nodes = [each for each in inputs if isinstance(each, _Node)]
        node = _Node(kind, nodes, units, any(each.varies for each in nodes))
        return self._known.setdefault(key, node)

    def emit(self, mnemonic: str, kind: str, /, modes: Any = None, **operands: Any) -> _Node:
        slot = load_isa(self.isa_name).forms_by_mnemonic[mnemonic][0].slot
        source = operands.get("acc2") or operands.get("a")
        units = ["load" if slot == "ldb" else slot, *_ports(source)]
        node = self._node((mnemonic, kind, *operands.items()), kind, operands.values(), *units)
        if slot == "vec":
            node.latency = (
                _FLOAT_LATENCY if mnemonic.endswith(".f") else _LATENCIES.get(mnemonic, 0)
            )
        return node

    def part(self, reg: _Node, kind: str, index: int) -> _Node:
        node = self._node((reg, kind, index), kind, [reg])
        node.is_part = True
        return node

    def join(self, kind: str, pieces: Sequence[_Node | None]) -> _Node:
        given = [piece for piece in pieces if piece]
        rejoined = len({piece.inputs[0] if piece.is_part else piece for piece in given}) == 1
        moved = [] if rejoined else [each for each in given if each.is_part or not each.varies]
        return self._node((kind, *pieces), kind, given, *["mv"] * len(moved))

    def convert(self, reg: _Node, kind: str) -> _Node:
        return self._node((reg, kind), kind, [reg], "mv", *_ports(reg))

    def load(self, mnemonics: str, kind: str, pointer: Value, size: int, **operands: Any) -> _Node:
        units = ["load"] if "|" in mnemonics else ["load", "lda"]
        return _Node(kind, (), units, not isinstance(pointer, Symbol))

    def store(self, mnemonic: str, reg: _Node, *place: Any, **operands: Any) -> None:
        self.results.append(_Node("", [reg], ["st", *_ports(reg)], True))

    def define(self, value: Value, *regs: _Node) -> None:
        self.results += regs

    def scalar(self, value: Value, signed: bool = False) -> _Node:
        return self._known.setdefault(value, _Node("R", varies=value in self.homes))

    def words(self, value: Value) -> list[_Node]:
        return [self.scalar(value)] * 2

    def constant(self, number: int, kind: str = "R") -> _Node:
        return self._node(number, kind, ())

    def undefined(self, kind: str) -> _Node:
        return _Node(kind)

    def select(self, *inputs: Any) -> _Node:
        return self._node(inputs, "R", inputs, "alu")

    def within(self, reg: _Node, low: int, high: int) -> _Node:
        return reg

    def misalignment(self, pointer: Value, boundary: int) -> None:
        return None

    def literal(self, data: bytes) -> Value:
        return Symbol("")

    def offset_pointer(self, pointer: Value, offset: _Node) -> Value:
        return pointer

    extended = scalar
    add = subtract = multiply = select


def _ports(source: object) -> list[str]:
    return ["accumulator"] if isinstance(source, _Node) and is_accumulator(source.kind) else []


class _Estimator(VectorSelector):
    """Sees only the loop, so vectors from before it are taken to be in registers."""

    outside: frozenset[Value] = frozenset()

    def is_invariant(self, value: Value, user: Value | None = None) -> bool:
        return value in self.outside or super().is_invariant(value, user)

    def is_roomy(self) -> bool:
        return False  # a tally has no preheader to keep anything in

    def form(self, value: Value) -> Form:
        self._stand_in(value)
        return super().form(value)

    def _stand_in(self, value: Value) -> None:
        known = value in self._forms or value in self._masks
        if not known and isinstance(value, Instruction) and value.op in ("load", "phi"):
            self.enter_phi(value, varies=False)

    def mask(self, value: Value) -> Any:
        self._stand_in(value)
        return super().mask(value)

    def enter_phi(self, phi: Instruction, varies: bool) -> list[_Node]:
        nodes = [_Node(kind, varies=varies) for kind in self.phi_kinds(phi)]
        self.define_phi(phi, cast("list[Reg]", nodes))
        return nodes


def _tallied(instructions: Sequence[Instruction], isa: str) -> tuple[list[_Node], list[_Node]]:
    """The vector work that the instructions need, in order, and the registers of their phis."""
    tally = _Tally(instructions, isa)
    vectors = _Estimator(cast("Selector", tally))
    vectors.outside = frozenset(each for each in tally.users if each not in tally.homes)
    phis = [each for each in instructions if each.op == "phi" and each.type.lanes]
    carried = [node for phi in phis for node in vectors.enter_phi(phi, varies=True)]
    for instruction in instructions:
        if is_vector(instruction) and instruction.op != "phi":
            vectors.select(instruction)
    for phi in phis:
        for value in filter(tally.homes.__contains__, phi.operands):
            tally.results += cast("list[_Node]", vectors.phi_value(phi, value))
    return _in_order(tally.results), carried


def code_size(instructions: Sequence[Instruction], isa: str) -> int:
    """About how many machine instructions one copy of the vector code among these takes."""
    nodes, _ = _tallied(instructions, isa)
    return round(sum(bool(node.units) for node in nodes) * _crowding(nodes, isa))


def loop_cycles(instructions: Sequence[Instruction], isa: str) -> float:
    """The cycles that the busiest slot or the longest chain of sums needs for one pass."""
    nodes, carried = _tallied(instructions, isa)
    busy = Counter(_scalar_work(instructions))
    chains: dict[_Node, int] = dict.fromkeys(carried, 0)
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
            yield from () if is_vector(instruction) else _scalar_units(instruction)


def _in_order(results: list[_Node]) -> list[_Node]:
    """What the results need of the loop, in the order of its making."""
    needed, pending = set(), list(results)
    while pending:
        if (node := pending.pop()).varies and node not in needed:
            needed.add(node)
            pending += node.inputs
    return sorted(needed, key=lambda node: node.number)


def _crowding(nodes: list[_Node], isa: str) -> float:
    """How many times over the code fills a file of registers. Spills slow it about as much."""
    capacity = {False: _VECTOR_BITS, True: _ACCUMULATOR_BITS[isa]}
    live: set[_Node] = set()
    most = 1.0
    for node in reversed(nodes):
        live.discard(node)
        wholes = (each.inputs[0] if each.is_part else each for each in node.inputs)
        live.update(each for each in wholes if each.varies and each.kind in BITS)
        for file, bits in capacity.items():
            held = sum(BITS[each.kind] for each in live if is_accumulator(each.kind) == file)
            most = max(most, held / bits)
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
