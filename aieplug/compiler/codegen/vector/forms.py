"""Where the bits of a vector are: in registers, still in memory, or behind a conversion.

Lanes always lie side by side, lowest first, and whatever is past the last lane is garbage. A user
asks a form for registers of the kind that it needs, so a load or a store can absorb a conversion.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from aieplug.compiler.codegen.machine.code import Reg
from aieplug.compiler.codegen.selection.selector import Selector
from aieplug.compiler.ir import Value

HALF, WHOLE = 256, 512
VECTORS = {256: "W", 512: "X", 1024: "Y"}
ACCUMULATORS = {256: "AM", 512: "BM", 1024: "CM", 2048: "DM"}
BITS = {kind: bits for file in (VECTORS, ACCUMULATORS) for bits, kind in file.items()}


def is_accumulator(kind: str) -> bool:
    return kind in ACCUMULATORS.values()


def count(bits: int, kind: str) -> int:
    return -(-bits // BITS[kind])


def load_mnemonic(kind: str) -> str:
    return "vlda" if is_accumulator(kind) else "vlda|vldb"


@dataclass
class Form(ABC):
    sel: Selector
    bits: int

    @abstractmethod
    def held(self) -> "Held":
        """The registers that the value would be in if no user had a say."""

    def cut(self, kind: str) -> list[Reg]:
        return self.held().cut(kind)

    def widened(self, conversion: "Conversion") -> "Held":
        step = min(conversion.step, max(self.bits, HALF))
        step = WHOLE if step > HALF else HALF
        kind = conversion.wide[step * conversion.ratio]
        regs = [
            self.sel.emit(f"v{conversion.name}", kind, a=piece, **conversion.operands)
            for piece in self.cut(VECTORS[step])
        ]
        return Held(self.sel, self.bits * conversion.ratio, kind, regs)

    def store(self, pointer: Value, step: int) -> None:
        """Store in aligned pieces of `step` bits."""
        in_accumulator = is_accumulator(self.held().kind)
        storable = step == WHOLE or self.sel.isa_name == "aie2"
        kind = (ACCUMULATORS if in_accumulator and storable else VECTORS)[step]
        for index, piece in enumerate(self.cut(kind)):
            self.sel.store("vst", piece, pointer, step // 8, offset=index * step // 8)


@dataclass
class Held(Form):
    kind: str
    regs: Sequence[Reg]

    def held(self) -> "Held":
        return self

    def cut(self, kind: str) -> list[Reg]:
        sel, wanted = self.sel, count(self.bits, kind)
        if is_accumulator(kind) != is_accumulator(self.kind):
            source, target = ("X", "BM") if is_accumulator(kind) else ("BM", "X")
            moved = [sel.convert(piece, target) for piece in self.cut(source)]
            return Held(sel, self.bits, target, moved).cut(kind)
        if kind == self.kind:
            return list(self.regs[:wanted])
        if each := BITS[self.kind] // BITS[kind]:
            return [sel.part(self.regs[i // each], kind, i % each) for i in range(wanted)]
        each = BITS[kind] // BITS[self.kind]
        pieces: list[Reg | None] = [*self.cut(self.kind), *[None] * each]
        return [sel.join(kind, pieces[i * each : (i + 1) * each]) for i in range(wanted)]


class Conversion(NamedTuple):
    """An instruction that changes the width of lanes, and that a load or a store can absorb."""

    name: str  # after the "v" of its own mnemonic, and after "vlda." or "vst."
    ratio: int
    step: int  # the most bits that it handles on its narrow side
    operands: dict[str, Any]
    wide: dict[int, str] = ACCUMULATORS
    loadable: bool = True


@dataclass
class Loaded(Form):
    """An aligned load. While `fresh`, its only user may repeat it in another shape."""

    pointer: Value
    step: int
    fresh: bool = False
    _plain: Held = field(init=False)
    _in_accumulators: Held | None = None

    def __post_init__(self) -> None:
        self._plain = self._load(VECTORS[self.step])

    def _load(self, kind: str, conversion: Conversion | None = None) -> Held:
        mnemonic = f"vlda.{conversion.name}" if conversion else load_mnemonic(kind)
        operands, size = conversion.operands if conversion else {}, self.step // 8
        regs = [
            self.sel.load(mnemonic, kind, self.pointer, size, offset=offset, **operands)
            for offset in range(0, self.bits // 8, size)
        ]
        return Held(self.sel, self.bits * (conversion.ratio if conversion else 1), kind, regs)

    def held(self) -> Held:
        return self._plain

    def cut(self, kind: str) -> list[Reg]:
        loadable = self.step == WHOLE or self.sel.isa_name == "aie2"
        if self.fresh and loadable and is_accumulator(kind):
            self._in_accumulators = self._in_accumulators or self._load(ACCUMULATORS[self.step])
            return self._in_accumulators.cut(kind)
        return self._plain.cut(kind)

    def widened(self, conversion: Conversion) -> Held:
        if self.fresh and conversion.loadable:
            return self._load(conversion.wide[self.step * conversion.ratio], conversion)
        return super().widened(conversion)


@dataclass
class Narrowed(Form):
    source: Form
    conversion: Conversion

    def _sources(self, step: int) -> list[Reg]:
        return self.source.cut(self.conversion.wide[step * self.conversion.ratio])

    def held(self) -> Held:
        name, operands = self.conversion.name, self.conversion.operands
        step = self.conversion.step if self.bits > HALF else HALF
        kind = VECTORS[step]
        regs = [self.sel.emit(f"v{name}", kind, a=each, **operands) for each in self._sources(step)]
        return Held(self.sel, self.bits, kind, regs)

    def store(self, pointer: Value, step: int) -> None:
        mnemonic, size = f"vst.{self.conversion.name}", step // 8
        for index, piece in enumerate(self._sources(step)):
            self.sel.store(
                mnemonic, piece, pointer, size, offset=index * size, **self.conversion.operands
            )


@dataclass
class Pushed(Form):
    """The first lanes of a vector, pushed one by one into the top of its registers."""

    lane_bits: int
    regs: Sequence[Reg] = ()
    lanes: int = 0

    def push(self, scalar: Reg) -> "Pushed":
        full = self.lanes * self.lane_bits // WHOLE
        last = self.regs[full] if full < len(self.regs) else self.sel.undefined("X")
        last = self.sel.emit(f"vpush.hi.{self.lane_bits}", "X", a=last, b=scalar)
        return Pushed(
            self.sel, self.bits, self.lane_bits, [*self.regs[:full], last], self.lanes + 1
        )

    def held(self) -> Held:
        regs = list(self.regs)
        if short := -self.lanes * self.lane_bits % WHOLE:
            regs[-1] = self.sel.emit("vshift", "X", a=regs[-1], b=regs[-1], shift=short // 8)
        regs += [self.sel.undefined("X") for _ in range(count(self.bits, "X") - len(regs))]
        return Held(self.sel, self.bits, "X", regs)
