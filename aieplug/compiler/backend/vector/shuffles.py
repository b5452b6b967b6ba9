"""Any constant rearrangement of lanes, from zips, unzips, rotations and selections."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from operator import eq
from typing import TYPE_CHECKING, Any

from aieplug.arch.shapes import matrix
from aieplug.arch.shuffles import AIE2_MATRICES, FLIP_8, FLIP_16, FLIP_32, mode_of
from aieplug.compiler.backend.machine.code import Reg
from aieplug.compiler.backend.selection.selector import Selector
from aieplug.compiler.backend.vector import spelling
from aieplug.compiler.backend.vector.forms import HALF, WHOLE, Form, Held, Narrowed, is_accumulator
from aieplug.compiler.backend.vector.matrices import byte_configuration
from aieplug.compiler.ir import I8, ConstantVector, Instruction, Undefined, Value
from aieplug.compiler.ir.values import splatted

if TYPE_CHECKING:
    from aieplug.compiler.backend.vector.selector import VectorSelector

Picks = Sequence[int]  # lanes of several registers laid end to end; -1 is any lane
Origins = Sequence[tuple[Value, int] | None]  # for each lane, a vector and a lane of that
_REVERSALS = {8: (FLIP_32, FLIP_8), 16: (FLIP_32, FLIP_16), 32: (FLIP_32,)}  # on AIE2P
_UNZIPPED = {1}, {2}, {4}, {8}, {16}  # the strides that unzipping alone collects


@dataclass
class _Routed(Held):
    """A vshuffle can write an accumulator, which saves moving its result there."""

    transposes: Mapping[Reg, Mapping[str, Any]]  # the operands that made each register

    def cut(self, kind: str) -> list[Reg]:
        if not (is_accumulator(kind) and all(reg in self.transposes for reg in self.regs)):
            return super().cut(kind)
        regs = [self.sel.emit("vshuffle", "BM", {}, **self.transposes[reg]) for reg in self.regs]
        return Held(self.sel, self.bits, "BM", regs).cut(kind)


def shuffle(vectors: "VectorSelector", instruction: Instruction) -> Form:
    lanes = [(instruction, lane) for lane in range(instruction.type.lanes)]
    return rearranged(vectors, instruction.type.bits, lanes)


def is_unzipped(value: Value) -> bool:
    """Whether it is every second lane of a vector, or every fourth or eighth."""
    is_shuffle = isinstance(value, Instruction) and value.op == "shufflevector"
    return is_shuffle and _steps(getattr(value, "indices", ())) in _UNZIPPED[1:]


def rearranged(vectors: "VectorSelector", bits: int, lanes: Origins) -> Form:
    sel, total, each = vectors.sel, bits * len(lanes), WHOLE // bits
    origins = [lane and _origin(*lane) for lane in lanes]
    if (halves := _whole_halves(vectors, origins, HALF // bits)) is not None:
        return Held(sel, total, "W", halves)
    regs: list[Reg] = []
    starts: dict[Value, int] = {}
    for source, _ in filter(None, origins):
        if source not in starts:
            starts[source] = len(regs) * each
            regs += _registers(vectors, source, origins)
    picks = [starts[origin[0]] + origin[1] if origin else -1 for origin in origins]
    router = _Router(sel, bits)
    if total % WHOLE == 0 and all(map(splatted, starts)):  # one register may then serve for all
        sources = [origin and origin[0] for origin in origins]
        if sources[each:] == sources[:-each]:
            return Held(sel, total, "X", router.route(regs, picks[:each]) * (total // WHOLE))
    if sel.isa_name == "aie2" and total % WHOLE == 0 and max(_steps(picks), default=0) < 0:
        return _reversed(vectors, router.route(regs, picks[::-1]), bits)
    return _Routed(sel, total, "X", router.route(regs, picks), router.transposes)


def _registers(vectors: "VectorSelector", source: Value, origins: Origins) -> list[Reg]:
    """Halves that no shuffle picks from are left out, so that AIE2 need not load them."""
    sel, form, users = vectors.sel, vectors.form(source), vectors.sel.users.get(source, ())
    if form.held().kind != "W" or any(user.op != "shufflevector" for user in users):
        return form.cut("X")
    others = (_origin(user, lane) for user in users for lane in range(user.type.lanes))
    picked = (origin[1] for origin in (*origins, *others) if origin and origin[0] == source)
    wanted = {lane * source.type.bits // HALF for lane in picked}
    halves = [half if i in wanted else None for i, half in enumerate(form.cut("W"))] + [None]
    return [sel.join("X", halves[i : i + 2]) for i in range(0, len(halves) - 1, 2)]


def _reversed(vectors: "VectorSelector", regs: list[Reg], bits: int) -> Form:
    """AIE2 has no reversing shuffle, but a product with a matrix reorders rows of eight bytes."""
    sel, total = vectors.sel, len(regs) * WHOLE
    for size in (size for size in (32, 16, 8) if size >= bits):
        if size == 16:
            regs = [sel.emit("vshuffle", "X", a=x, b=x, mode=mode_of(FLIP_16)) for x in regs]
        else:
            regs = _Router(sel, size).route(regs, [lane ^ 1 for lane in range(total // size)])
    matrices = [
        ConstantVector(I8.vector(32), tuple(int(i // 8 + i % 8 == first) for i in range(32)))
        for first in (7, 3)
    ]
    conf = byte_configuration(sel.isa_name, matrix(4, 8, 8), False, False)
    rows = [
        sel.emit("vmul", "CM", a=vectors.form(each).cut("X")[0], b=reg, conf=conf)
        for reg in reversed(regs)
        for each in matrices
    ]
    conversion = spelling.downshift(sel.isa_name, 32, 8, False, 0, {})
    return Narrowed(sel, total, Held(sel, 4 * total, "CM", rows), conversion)


def _origin(value: Value, lane: int) -> tuple[Value, int] | None:
    """The vector and lane that a lane comes from, through any number of shuffles."""
    while isinstance(value, Instruction) and value.op == "shufflevector" and not splatted(value):
        if value.indices[lane] < 0:
            return None
        which, lane = divmod(value.indices[lane], value.operands[0].type.lanes)
        value = value.operands[which]
    return None if isinstance(value, Undefined) else (value, lane)


def _whole_halves(vectors: "VectorSelector", origins: Origins, each: int) -> list[Reg] | None:
    """The result as halves of registers, if it is made of them and they cost nothing to pair."""
    found = []
    for start in range(0, len(origins), each):
        group, first = origins[start : start + each], origins[start]
        if not first or first[1] % each:
            return None
        is_short = first[0].type.lanes == each  # then to rotate it into place would cost more
        given = [(i, origin) for i, origin in enumerate(group) if origin or not is_short]
        if any(origin != (first[0], first[1] + i) for i, origin in given):
            return None
        if len(origins) > each and vectors.form(first[0]).held().kind != "W":
            return None
        found.append(first)
    return [vectors.form(source).cut("W")[lane // each] for source, lane in found]


def _steps(picks: Picks, apart: int = 1) -> set[int]:
    return {b - a for a, b in zip(picks, picks[apart:], strict=False) if min(a, b) >= 0}


def _transposed_shape(picks: Picks, bits: int) -> tuple[int, int] | None:
    """The rows and columns of the matrix that the picks transpose, if a mode does just that."""
    for size, rows, columns in AIE2_MATRICES:
        order = (y * columns + x for x in range(columns) for y in range(rows))
        fits = size == bits and min(rows, columns) > 2 and len(picks) == rows * columns
        if fits and all(map(eq, picks, order)):
            return rows, columns
    return None


@cache
def _stages(lanes: int, stride: int) -> list[tuple[int, int]]:
    """Rotations, and the lanes that take each, after which lane i holds lane `stride * i`.

    A lane moves by the bits of its distance, lowest first. With an odd stride no two ever meet.
    """
    places = {stride * lane % lanes: lane for lane in range(lanes)}
    stages = []
    for step in (1 << bit for bit in range(lanes.bit_length() - 1)):
        moving = {place for place, lane in places.items() if place - lane & step}
        if moving:
            stages.append((step, sum(1 << (place - step) % lanes for place in moving)))
        places = {(p - step * (p in moving)) % lanes: lane for p, lane in places.items()}
    return stages


class _Router:
    def __init__(self, sel: Selector, bits: int) -> None:
        self.sel, self.bits, self.lanes = sel, bits, WHOLE // bits
        self.transposes: dict[Reg, Mapping[str, Any]] = {}

    def route(self, regs: list[Reg], picks: Picks) -> list[Reg]:
        lanes, used = self.lanes, [pick for pick in picks if pick >= 0]
        starts = range(0, len(picks), lanes)
        if len(picks) <= lanes and (shape := _transposed_shape(picks, self.bits)):
            return [self._transpose(regs[0], regs[0], shape, 0)]
        if len(set(used)) > 1 and len({pick % 2 for pick in used}) == 1:
            pairs = zip(regs[::2], [*regs[1::2], regs[-1]], strict=False)
            halved = [self._transpose(a, b, (lanes, 2), used[0] % 2) for a, b in pairs]
            return self.route(halved, [pick >> 1 for pick in picks])
        if self._interleaves(picks):
            even, odd = self.route(regs, picks[::2]), self.route(regs, picks[1::2])
            return [
                self._transpose(even[i // 2], odd[i // 2], (2, lanes), i % 2)
                for i in range(len(starts))
            ]
        return [self._register(regs, picks[start : start + lanes]) for start in starts]

    def _turns(self, picks: Picks) -> set[int]:
        """The steps from each pick to the next, whichever registers they are in."""
        return {step % self.lanes for step in _steps(picks)}

    def _interleaves(self, picks: Picks) -> bool:
        """Whether even and odd lanes come from different places, and each in a regular order."""
        if len(picks) % 2 or len(self._turns(picks)) < 2:
            return False
        # Such as a field, or a window on two registers, widened with zeros.
        if all(self._turns(picks[half::2]) in _UNZIPPED for half in (0, 1)):
            return True
        return any(
            len(picks) > 2 * ways and _steps(picks, ways) in ({1}, {-1}) for ways in (2, 4, 6, 8)
        )

    def _transpose(self, a: Reg, b: Reg, shape: tuple[int, int], half: int) -> Reg:
        mode = mode_of((self.bits, *shape)) + half
        result = self.sel.emit("vshuffle", "X", a=a, b=b, mode=mode)
        self.transposes[result] = {"a": a, "b": b, "mode": mode}
        return result

    def _register(self, regs: list[Reg], picks: Picks) -> Reg:
        """Gather the lanes into one register, where an odd stride then puts them in order."""
        lanes, used = self.lanes, {pick for pick in picks if pick >= 0}
        if not used:
            return self.sel.undefined("X")
        if len(used) == 1:
            number, lane = divmod(min(used), lanes)
            return self.sel.emit(f"vextbcst.{self.bits}", "X", a=regs[number], index=lane)
        flips = _REVERSALS.get(self.bits, ()) if self.sel.isa_name == "aie2p" else ()
        if flips and len(used) == lanes and _steps(picks) == {-1}:
            result = self._register(regs, picks[::-1])
            for flip in flips:
                result = self.sel.emit("vshuffle", "X", a=result, b=result, mode=mode_of(flip))
            return result
        stride = 1
        if len(self._rotations(picks, 1)) > 2:
            stride = min(
                range(1, lanes, 2),
                key=lambda each: len(self._rotations(picks, each)) + len(_stages(lanes, each)),
            )
        parts = [
            self._rotated(regs, distance, wanted)
            for distance, wanted in self._rotations(picks, stride).items()
        ]
        result = self._merged(parts)
        for step, taken in _stages(lanes, stride):
            result = self._select(result, self._shift(result, result, step), taken)
        return result

    def _rotations(self, picks: Picks, stride: int) -> dict[int, dict[int, int]]:
        """By the distance that they move down, the places to fill and the pick for each."""
        groups: dict[int, dict[int, int]] = defaultdict(dict)
        for lane, pick in enumerate(picks):
            if pick >= 0:
                place = stride * lane % self.lanes
                groups[(pick - place) % self.lanes][place] = pick
        return groups

    def _rotated(self, regs: list[Reg], distance: int, wanted: dict[int, int]) -> tuple[Reg, int]:
        """A register with the wanted places filled, and the mask of those places."""
        sides: tuple[dict[int, int], ...] = defaultdict(int), defaultdict(int)
        for pick in wanted.values():
            number, lane = divmod(pick, self.lanes)
            sides[lane < distance][number] |= 1 << lane
        if len(sides[0]) > 1 or len(sides[1]) > 1:  # then merging once is cheaper than twice
            for number, mask in sides[1].items():
                sides[0][number] |= mask
            sides[1].clear()
        merged = [self._merged([(regs[n], m) for n, m in side.items()]) for side in sides if side]
        return self._shift(merged[0], merged[-1], distance), sum(1 << place for place in wanted)

    def _merged(self, parts: list[tuple[Reg, int]]) -> Reg:
        result = parts[0][0]
        for reg, mask in parts[1:]:
            result = self._select(result, reg, mask)
        return result

    def _shift(self, a: Reg, b: Reg, lanes: int) -> Reg:
        return self.sel.emit("vshift", "X", a=a, b=b, shift=lanes * self.bits // 8) if lanes else a

    def _select(self, a: Reg, b: Reg, mask: int) -> Reg:
        """The lanes of the mask from `b`. Wider lanes are preferred, as their masks are shorter."""
        sel, size = self.sel, self.bits // 8
        taken = [mask >> byte // size & 1 for byte in range(WHOLE // 8)]
        if a == b or all(taken):
            return b
        size = next(n for n in (4, 2, 1) if all(t == taken[i - i % n] for i, t in enumerate(taken)))
        bits = sum(bit << lane for lane, bit in enumerate(taken[::size]))
        words = [sel.constant(bits >> place & 0xFFFFFFFF, "R") for place in (0, 32)]
        selector = sel.join("L", words) if size == 1 else words[0]
        return sel.emit(f"vsel.{8 * size}", "X", a=a, b=b, sel=selector)
