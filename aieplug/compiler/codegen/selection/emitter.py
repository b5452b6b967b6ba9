"""Emits instructions in SSA form: moves operands into place, shares results and hoists them."""

from collections.abc import Callable, Hashable, Mapping, Sequence

from aieplug.compiler import ir
from aieplug.compiler.codegen.machine import moves
from aieplug.compiler.codegen.machine.code import Block, Function, Kind, Op, Operand, Reg, stand_in
from aieplug.compiler.codegen.machine.target import Names
from aieplug.compiler.codegen.machine.words import WORD, wrap
from aieplug.compiler.codegen.selection.fitting import best_fit
from aieplug.errors import CompileError

_ROOMY = 8  # a variable is confined to a class this large; a smaller class gets a copy


class Emitter:
    def __init__(self, function: Function, dominates: Callable[[Block, Block], bool]) -> None:
        self.function, self.target = function, function.target
        self.isa_name = function.target.isa.name
        self.block = function.blocks[0]
        self.line: ir.SourceLine | None = None
        self._dominates = dominates
        self._known: dict[Hashable, list[tuple[Block, Mapping[str, Reg]]]] = {}

    def emit(
        self, mnemonics: str, kind: str, /, modes: Mapping[str, int] = {}, **operands: Operand
    ) -> Reg:
        """A pure instruction with one result. `a|b` leaves the choice to the scheduler."""
        return self.emit_all(mnemonics, {"dst": kind}, modes, **operands)["dst"]

    def emit_all(
        self,
        mnemonics: str,
        results: Mapping[str, str],
        /,
        modes: Mapping[str, int] = {},
        **operands: Operand,
    ) -> Mapping[str, Reg]:
        def build(block: Block) -> Mapping[str, Reg]:
            return self.build(block, mnemonics, results, operands, modes)[1]

        key = (mnemonics, *results.items(), *operands.items(), *modes.items())
        return self.shared(key, list(operands.values()), build)

    def shared(
        self, key: Hashable, inputs: Sequence[object], build: Callable[[Block], Mapping[str, Reg]]
    ) -> Mapping[str, Reg]:
        """Builds a pure value outside every loop that it does not vary in, unless it is there."""
        known = self._known.setdefault(key, [])
        for block, results in known:
            if self._dominates(block, self.block):
                return results
        homes = {each.var.home for each in inputs if isinstance(each, Reg)}
        block = self.block
        while block.loop and block.loop.blocks.isdisjoint(homes):
            block = block.loop.preheader
        known.append((block, build(block)))
        return known[-1][1]

    def build(
        self,
        block: Block,
        mnemonics: str,
        results: Mapping[str, str],
        given: Mapping[str, Operand],
        modes: Mapping[str, int] = {},
    ) -> tuple[Op, Mapping[str, Reg]]:
        """Appends an instruction to `block`, with the moves that its operands need."""
        names = tuple(mnemonics.split("|"))
        pattern = tuple((role, stand_in(value)) for role, value in given.items())
        fit = best_fit(self.target, names, tuple(results.items()), pattern)
        if fit is None:
            raise CompileError(f"{self.isa_name} has no {mnemonics} for {results} from {given}")
        operands = dict(given)
        for role in given:
            if role in fit.classes:
                changed = role in fit.tied.values()
                operands[role] = self._fitted(block, given[role], fit.classes[role], changed)
        for role in fit.outputs:
            tied = fit.tied.get(role)
            operands[role] = operands[tied] if tied else self.fresh(block, fit.classes[role])
        inputs = tuple(given)
        op = Op(names, operands, inputs, fit.outputs, fit.classes, line=self.line, modes=modes)
        block.ops.append(op)
        values = {role: op.reg(role) for role in results}
        for role, value in values.items():
            if self._is_cramped(value.choices):
                values[role] = self.fresh(block, value.kind)
                self.copy(values[role], value, block)
            elif not op.uses() and not modes and len(fit.outputs) == 1:
                value.var.origin = op
        return op, values

    def _is_cramped(self, names: Names) -> bool:
        return len(names) < min(_ROOMY, len(self.target.kinds[self.target.kind(names)]))

    def _fitted(self, block: Block, value: Operand, names: Names, changed: bool) -> Reg:
        kind = self.target.kind(names)
        assert not isinstance(value, str)
        saved, self.block = self.block, block
        reg = self.convert(value, kind) if isinstance(value, Reg) else self.constant(value, kind)
        self.block = saved
        narrowed = self.target.narrow(reg.var.allowed, reg.first, reg.length, names)
        roomy = narrowed == reg.var.allowed or len(narrowed) >= _ROOMY // reg.var.size
        if roomy and not changed and not self._is_cramped(names):
            reg.var.allowed = narrowed
            return reg
        own = self.fresh(block, names)
        self.copy(own, reg, block)
        return own

    def fresh(self, block: Block, allowed: str | Names) -> Reg:
        reg = self.function.new(allowed)
        reg.var.home = block
        reg.var.spillable = not reg.var.pinned
        return reg

    def append(self, ops: Sequence[Op], block: Block | None = None) -> None:
        for op in ops:
            op.line = self.line
        (block or self.block).ops += ops

    def copy(
        self, to: Reg, value: Operand, block: Block | None = None, kind: Kind = Kind.COPY
    ) -> None:
        """A constant is made again, which is no slower and frees its register."""
        if not isinstance(value, Reg):
            self.append([moves.constant(to, value)], block)
        elif (origin := value.var.origin) and value == value.var.whole and value.kind == to.kind:
            self.append([origin.but({"dst": to})], block)
        else:
            self.append(moves.copies(to, value, kind), block)

    def constant(self, value: Operand, kind: str = "R") -> Reg:
        if isinstance(value, int):
            value = wrap(value)

        def build(block: Block) -> Mapping[str, Reg]:
            reg = self.fresh(block, kind)
            reg.var.origin = moves.constant(reg, value)
            self.append([reg.var.origin], block)
            return {"dst": reg}

        if kind == "L":
            assert isinstance(value, int)
            return self.join("L", [self.constant(value), self.constant(value >> WORD)])
        return self.shared((kind, value), (), build)["dst"]

    def convert(self, reg: Reg, kind: str) -> Reg:
        """The same bits in a register of `kind`."""
        if reg.kind == kind:
            return reg
        if reg.var.origin and reg.var.origin.mnemonics == moves.CONSTANT:
            return self.constant(reg.var.origin.operands["a"], kind)
        return self.join(kind, [reg])

    def part(self, reg: Reg, kind: str, index: int) -> Reg:
        return reg.split(reg.length * self.target.bits(kind) // reg.bits)[index]

    def join(self, kind: str, pieces: Sequence[Reg | None]) -> Reg:
        """Equal pieces side by side, lowest first. None is a piece that does not matter."""
        if (first := pieces[0]) and first.first % (length := first.length * len(pieces)) == 0:
            around = Reg(first.var, first.first, length)
            pairs = zip(pieces, around.split(first.length), strict=True)
            in_place = all(piece in (None, there) for piece, there in pairs)
            if in_place and length <= first.var.size and around.kind == kind:
                return around

        def build(block: Block) -> Mapping[str, Reg]:
            whole = self.fresh(block, kind)
            for to, piece in zip(whole.split(whole.length // len(pieces)), pieces, strict=True):
                if piece:
                    self.copy(to, piece, block)
                else:
                    self.append([moves.undefined(to)], block)
            return {"dst": whole}

        return self.shared((kind, *pieces), pieces, build)["dst"]

    def undefined(self, kind: str) -> Reg:
        reg = self.fresh(self.block, kind)
        reg.var.origin = moves.undefined(reg)
        self.append([reg.var.origin])
        return reg
