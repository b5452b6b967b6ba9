"""Selects vector IR against a tally of the work, with no machine code made."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any, cast

from aieplug.arch.isa import load_isa
from aieplug.compiler.codegen.machine.code import Reg
from aieplug.compiler.codegen.selection.selector import Selector
from aieplug.compiler.codegen.vector.expression import operands, operation
from aieplug.compiler.codegen.vector.forms import Form, is_accumulator
from aieplug.compiler.codegen.vector.selector import VectorSelector
from aieplug.compiler.ir import CASTS, Block, Instruction, Symbol, Value
from aieplug.compiler.ir.values import splatted

_LATENCIES = {"vmac": 2, "vmsc": 2, "vadd": 2, "vsub": 2}  # through the accumulator's bypass
_FLOAT_LATENCY = 4


@dataclass(eq=False)
class Work:
    kind: str
    inputs: Sequence["Work"] = ()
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
        self.results: list[Work] = []
        self._known: dict[Hashable, Work] = {}

    def _node(self, key: Hashable, kind: str, inputs: Iterable[Any], *units: str) -> Work:
        nodes = [each for each in inputs if isinstance(each, Work)]
        node = Work(kind, nodes, units, any(each.varies for each in nodes))
        return self._known.setdefault(key, node)

    def emit(self, mnemonic: str, kind: str, /, modes: Any = None, **operands: Any) -> Work:
        slot = load_isa(self.isa_name).forms_by_mnemonic[mnemonic][0].slot
        source = operands.get("acc2") or operands.get("a")
        units = ["load" if slot == "ldb" else slot, *_ports(source)]
        node = self._node((mnemonic, kind, *operands.items()), kind, operands.values(), *units)
        if slot == "vec":
            node.latency = (
                _FLOAT_LATENCY if mnemonic.endswith(".f") else _LATENCIES.get(mnemonic, 0)
            )
        return node

    def part(self, reg: Work, kind: str, index: int) -> Work:
        node = self._node((reg, kind, index), kind, [reg])
        node.is_part = True
        return node

    def join(self, kind: str, pieces: Sequence[Work | None]) -> Work:
        given = [piece for piece in pieces if piece]
        rejoined = len({piece.inputs[0] if piece.is_part else piece for piece in given}) == 1
        moved = [] if rejoined else [each for each in given if each.is_part or not each.varies]
        return self._node((kind, *pieces), kind, given, *["mv"] * len(moved))

    def convert(self, reg: Work, kind: str) -> Work:
        return self._node((reg, kind), kind, [reg], "mv", *_ports(reg))

    def load(self, mnemonics: str, kind: str, pointer: Value, size: int, **operands: Any) -> Work:
        units = ["load"] if "|" in mnemonics else ["load", "lda"]
        return Work(kind, (), units, not isinstance(pointer, Symbol))

    def store(self, mnemonic: str, reg: Work, *place: Any, **operands: Any) -> None:
        self.results.append(Work("", [reg], ["st", *_ports(reg)], True))

    def define(self, value: Value, *regs: Work) -> None:
        self.results += regs

    def scalar(self, value: Value, signed: bool = False) -> Work:
        return self._known.setdefault(value, Work("R", varies=value in self.homes))

    def words(self, value: Value) -> list[Work]:
        return [self.scalar(value)] * 2

    def constant(self, number: int, kind: str = "R") -> Work:
        return self._node(number, kind, ())

    def undefined(self, kind: str) -> Work:
        return Work(kind)

    def select(self, *inputs: Any) -> Work:
        return self._node(inputs, "R", inputs, "alu")

    def within(self, reg: Work, low: int, high: int) -> Work:
        return reg

    def misalignment(self, pointer: Value, boundary: int) -> None:
        return None

    def literal(self, data: bytes) -> Value:
        return Symbol("")

    def offset_pointer(self, pointer: Value, offset: Work) -> Value:
        return pointer

    extended = scalar
    add = subtract = multiply = select


def _ports(source: object) -> list[str]:
    return ["accumulator"] if isinstance(source, Work) and is_accumulator(source.kind) else []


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
        if known or not isinstance(value, Instruction) or splatted(value):
            return
        if value in self.outside or value.op in ("load", "phi"):
            self.enter_phi(value, varies=False)

    def mask(self, value: Value) -> Any:
        self._stand_in(value)
        return super().mask(value)

    def enter_phi(self, phi: Instruction, varies: bool) -> list[Work]:
        nodes = [Work(kind, varies=varies) for kind in self.phi_kinds(phi)]
        self.define_phi(phi, cast("list[Reg]", nodes))
        return nodes


def tallied(instructions: Sequence[Instruction], isa: str) -> tuple[list[Work], list[Work]]:
    """The vector work that the instructions need, in order, and the registers of their phis."""
    tally = _Tally(instructions, isa)
    vectors = _Estimator(cast("Selector", tally))
    vectors.outside = _sources(each for each in tally.users if each not in tally.homes)
    phis = [each for each in instructions if each.op == "phi" and each.type.lanes]
    carried = [node for phi in phis for node in vectors.enter_phi(phi, varies=True)]
    for instruction in instructions:
        if instruction.is_vector and instruction.op != "phi":
            vectors.select(instruction)
    for phi in phis:
        for value in filter(tally.homes.__contains__, phi.operands):
            tally.results += cast("list[Work]", vectors.phi_value(phi, value))
    return _in_order(tally.results), carried


def _sources(values: Iterable[Value]) -> frozenset[Value]:
    """With what lies behind their casts and shuffles, which selection looks through."""
    found, pending = set(), list(values)
    while pending:
        if (value := pending.pop()) not in found:
            found.add(value)
            if operation(value) in CASTS or operation(value) == "shufflevector":
                pending += operands(value)
    return frozenset(found)


def _in_order(results: list[Work]) -> list[Work]:
    """What the results need of the loop, in the order of its making."""
    needed, pending = set(), list(results)
    while pending:
        if (node := pending.pop()).varies and node not in needed:
            needed.add(node)
            pending += node.inputs
    return sorted(needed, key=lambda node: node.number)
