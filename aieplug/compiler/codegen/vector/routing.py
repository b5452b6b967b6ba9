"""Routes lanes between registers, by zips, unzips, rotations and selections."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from operator import eq
from typing import Any

from aieplug.arch.shuffles import AIE2_MATRICES, FLIP_8, FLIP_16, FLIP_32, mode_of
from aieplug.compiler.codegen.machine.code import Reg
from aieplug.compiler.codegen.selection.selector import Selector
from aieplug.compiler.codegen.vector.forms import WHOLE

Picks = Sequence[int]  # lanes of several registers laid end to end; -1 is any lane
_REVERSALS = {8: (FLIP_32, FLIP_8), 16: (FLIP_32, FLIP_16), 32: (FLIP_32,)}  # on AIE2P
UNZIPPED = {1}, {2}, {4}, {8}, {16}  # the strides that unzipping alone collects


def steps(picks: Picks, apart: int = 1) -> set[int]:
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


class Router:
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
        return {step % self.lanes for step in steps(picks)}

    def _interleaves(self, picks: Picks) -> bool:
        """Whether even and odd lanes come from different places, and each in a regular order."""
        if len(picks) % 2 or len(self._turns(picks)) < 2:
            return False
        # Such as a field, or a window on two registers, widened with zeros.
        if all(self._turns(picks[half::2]) in UNZIPPED for half in (0, 1)):
            return True
        return any(
            len(picks) > 2 * ways and steps(picks, ways) in ({1}, {-1}) for ways in (2, 4, 6, 8)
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
        if flips and len(used) == lanes and steps(picks) == {-1}:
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
