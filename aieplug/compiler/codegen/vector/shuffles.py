"""Constant rearrangements of lanes: where each lane comes from, and the registers to route."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from aieplug.arch.shapes import matrix
from aieplug.arch.shuffles import FLIP_16, mode_of
from aieplug.compiler.codegen.machine.code import Reg
from aieplug.compiler.codegen.vector import spelling
from aieplug.compiler.codegen.vector.forms import HALF, WHOLE, Form, Held, Narrowed, is_accumulator
from aieplug.compiler.codegen.vector.matrices import byte_configuration
from aieplug.compiler.codegen.vector.routing import UNZIPPED, Router, steps
from aieplug.compiler.ir import I8, ConstantVector, Instruction, Undefined, Value
from aieplug.compiler.ir.values import splatted

if TYPE_CHECKING:
    from aieplug.compiler.codegen.vector.selector import VectorSelector

Origin = tuple[Value, int] | None  # a vector and a lane of it; None is any
Origins = Sequence[Origin]


@dataclass
class _Routed(Held):
    """A vshuffle can write an accumulator, which saves moving its result there."""

    transposes: Mapping[Reg, Mapping[str, Any]]  # the operands that made each register

    def cut(self, kind: str) -> list[Reg]:
        if not (is_accumulator(kind) and all(reg in self.transposes for reg in self.regs)):
            return super().cut(kind)
        regs = [self.sel.emit("vshuffle", "BM", {}, **self.transposes[reg]) for reg in self.regs]
        return Held(self.sel, self.bits, "BM", regs).cut(kind)


def is_unzipped(value: Value) -> bool:
    """Whether it is every second lane of a vector, or every fourth or eighth."""
    match value:
        case Instruction(op="shufflevector", indices=indices):
            return steps(indices) in UNZIPPED[1:]
    return False


def _halves_of(source: Value, origins: Iterable[Origin]) -> set[int]:
    each = HALF // source.type.bits
    return {origin[1] // each for origin in origins if origin and origin[0] == source}


class Shuffles:
    def __init__(self, vectors: "VectorSelector") -> None:
        self.vectors, self.sel = vectors, vectors.sel
        self._known: dict[Value, Origins] = {}
        self._halves_in_use: dict[Value, set[int]] = {}

    def select(self, shuffle: Instruction) -> Form:
        return self._gathered(shuffle.type.bits, self._origins(shuffle))

    def _origins(self, value: Value) -> Origins:
        """Where its lanes come from, through any number of shuffles."""
        if value not in self._known:
            match value:
                case Undefined():
                    self._known[value] = [None] * value.type.lanes
                case Instruction(op="shufflevector", operands=[a, b]) if not splatted(value):
                    both = [*self._origins(a), *self._origins(b)]
                    self._known[value] = [both[i] if i >= 0 else None for i in value.indices]
                case _:
                    self._known[value] = [(value, lane) for lane in range(value.type.lanes)]
        return self._known[value]

    def rearranged(self, bits: int, lanes: Origins) -> Form:
        return self._gathered(bits, [lane and self._origins(lane[0])[lane[1]] for lane in lanes])

    def _gathered(self, bits: int, origins: Origins) -> Form:
        sel, total, each = self.sel, bits * len(origins), WHOLE // bits
        if (halves := self._whole_halves(origins, HALF // bits)) is not None:
            return Held(sel, total, "W", halves)
        regs: list[Reg] = []
        starts: dict[Value, int] = {}
        for source, _ in filter(None, origins):
            if source not in starts:
                starts[source] = len(regs) * each
                regs += self._registers(source, origins)
        picks = [starts[origin[0]] + origin[1] if origin else -1 for origin in origins]
        router = Router(sel, bits)
        if total % WHOLE == 0 and all(map(splatted, starts)):  # one register may then serve for all
            sources = [origin and origin[0] for origin in origins]
            if sources[each:] == sources[:-each]:
                return Held(sel, total, "X", router.route(regs, picks[:each]) * (total // WHOLE))
        if sel.isa_name == "aie2" and total % WHOLE == 0 and max(steps(picks), default=0) < 0:
            return self._reversed(router.route(regs, picks[::-1]), bits)
        return _Routed(sel, total, "X", router.route(regs, picks), router.transposes)

    def _registers(self, source: Value, origins: Origins) -> list[Reg]:
        """Halves that no shuffle picks from are left out, so that AIE2 need not load them."""
        sel, form, users = self.sel, self.vectors.form(source), self.sel.users.get(source, ())
        if form.held().kind != "W" or any(user.op != "shufflevector" for user in users):
            return form.cut("X")
        if source not in self._halves_in_use:
            of_users = (origin for user in users for origin in self._origins(user))
            self._halves_in_use[source] = _halves_of(source, of_users)
        wanted = self._halves_in_use[source] | _halves_of(source, origins)
        halves = [half if i in wanted else None for i, half in enumerate(form.cut("W"))] + [None]
        return [sel.join("X", halves[i : i + 2]) for i in range(0, len(halves) - 1, 2)]

    def _reversed(self, regs: list[Reg], bits: int) -> Form:
        """AIE2 has no reversing shuffle, but a matrix product can reorder rows of eight bytes."""
        sel, total = self.sel, len(regs) * WHOLE
        for size in (size for size in (32, 16, 8) if size >= bits):
            if size == 16:
                regs = [sel.emit("vshuffle", "X", a=x, b=x, mode=mode_of(FLIP_16)) for x in regs]
            else:
                regs = Router(sel, size).route(regs, [lane ^ 1 for lane in range(total // size)])
        matrices = [
            ConstantVector(I8.vector(32), tuple(int(i // 8 + i % 8 == first) for i in range(32)))
            for first in (7, 3)
        ]
        conf = byte_configuration(sel.isa_name, matrix(4, 8, 8), False, False)
        rows = [
            sel.emit("vmul", "CM", a=self.vectors.form(each).cut("X")[0], b=reg, conf=conf)
            for reg in reversed(regs)
            for each in matrices
        ]
        conversion = spelling.downshift(sel.isa_name, 32, 8, False, 0, {})
        return Narrowed(sel, total, Held(sel, 4 * total, "CM", rows), conversion)

    def _whole_halves(self, origins: Origins, each: int) -> list[Reg] | None:
        """The result as halves of registers, if it is made of such and pairing them is free."""
        found = []
        for start in range(0, len(origins), each):
            group, first = origins[start : start + each], origins[start]
            if not first or first[1] % each:
                return None
            is_short = first[0].type.lanes == each  # then to rotate it into place would cost more
            given = [(i, origin) for i, origin in enumerate(group) if origin or not is_short]
            if any(origin != (first[0], first[1] + i) for i, origin in given):
                return None
            if len(origins) > each and self.vectors.form(first[0]).held().kind != "W":
                return None
            found.append(first)
        return [self.vectors.form(source).cut("W")[lane // each] for source, lane in found]
