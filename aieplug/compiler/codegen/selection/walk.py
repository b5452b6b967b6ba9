"""Turns an IR function into a machine function: the walk over blocks, phis and branches."""

from collections.abc import Sequence

from aieplug.compiler import ir
from aieplug.compiler.codegen.machine import moves
from aieplug.compiler.codegen.machine.code import Function, Kind, Reg, Word
from aieplug.compiler.codegen.machine.target import Target
from aieplug.compiler.codegen.selection import calls
from aieplug.compiler.codegen.selection.scalar import INLINE_CALLS, select_scalar
from aieplug.compiler.codegen.selection.selector import Selector
from aieplug.compiler.codegen.selection.streams import reduce_strength
from aieplug.compiler.codegen.selection.values import word_count
from aieplug.compiler.codegen.vector import VectorSelector
from aieplug.errors import CompileError


def select(module: ir.Module, source: ir.Function, target: Target) -> Function:
    return _Walk(module, source, target).run()


def _is_real_call(inst: ir.Instruction) -> bool:
    return inst.op == "call" and not inst.intrinsic and inst.callee not in INLINE_CALLS


class _Walk:
    def __init__(self, module: ir.Module, source: ir.Function, target: Target) -> None:
        self._source, self._out = source, Selector(module, source, target)
        self._vectors = VectorSelector(self._out)
        self._arrivals: dict[ir.Instruction, list[Reg]] = {}

    def run(self) -> Function:
        out = self._out
        calls.receive_arguments(out, self._source)
        for block, made in out.blocks.items():
            out.block = made
            for inst in block.instructions[:-1]:
                out.line = inst.line or out.line
                try:
                    self._select(inst)
                except CompileError as error:
                    raise ir.Unsupported(str(error), out.line) from None
            out.line = block.terminator.line or out.line
            if condition := self._leave(block):
                out.append([moves.branch(condition)])
        needed = out.function.needed_ops()
        for body, accesses in out.accesses.items():
            live = [each for each in accesses if each.op in needed]
            reduce_strength(out, body, out.inductions[body], live)
        out.function.remove_dead_code()
        return out.function

    def _select(self, inst: ir.Instruction) -> None:
        out = self._out
        if inst.op == "phi":
            self._select_phi(inst)
        elif inst.op == "alloca":
            if not isinstance(size := inst.operands[0], ir.Constant):
                raise CompileError("a local array must have a constant size")
            out.reserve(inst, size.bits)
        elif _is_real_call(inst):
            calls.select_call(out, inst)
        elif inst.is_vector:
            self._vectors.select(inst)
        else:
            select_scalar(out, inst)

    def _arrival(self, phi: ir.Instruction) -> list[Reg]:
        """The variables that the predecessors fill. They are read only at the top of the block."""
        if phi not in self._arrivals:
            kinds = self._vectors.phi_kinds(phi) if phi.type.lanes else "R" * word_count(phi.type)
            self._arrivals[phi] = [self._out.function.new(kind) for kind in kinds]
        return self._arrivals[phi]

    def _select_phi(self, phi: ir.Instruction) -> None:
        out = self._out
        regs = [out.fresh(out.block, each.kind) for each in self._arrival(phi)]
        for reg, arrival in zip(regs, self._arrival(phi), strict=True):
            out.copy(reg, arrival)
        if phi.type.lanes:
            self._vectors.define_phi(phi, regs)
        else:
            out.define(phi, *([out.within(regs[0], 0, 1)] if phi.type == ir.I1 else regs))

    def _leave(self, block: ir.Block) -> Reg | None:
        """Ends a block. Returns the condition of its branch, if it needs one."""
        out, end = self._out, block.terminator
        if end.op != "br":
            calls.select_return(out, self._source, end.operands)
            return None
        targets = list(dict.fromkeys(end.blocks))
        condition = None
        if len(targets) > 1:
            if self._count_in_hardware():
                targets.sort(key=lambda each: each is not block)
            else:
                condition, negated = self._condition(end.operands[0])
                targets = targets[::-1] if negated else targets
        out.block.successors = [out.blocks[each] for each in targets]
        phis = [phi for target in targets for phi in target.phis]
        values = [self._incoming(phi, phi.incoming(block)) for phi in phis]
        for phi, words in zip(phis, values, strict=True):
            for arrival, word in zip(self._arrival(phi), words, strict=True):
                out.copy(arrival, word)
        return condition

    def _count_in_hardware(self) -> bool:
        """Makes this block a hardware loop, if it can be one."""
        out, body = self._out, self._out.block
        induction = out.inductions.get(body)
        if not induction or any(op.kind == Kind.CALL for op in body.ops):
            return False
        if (trips := induction.trips()) is None:
            return False
        assert body.loop
        body.counter = moves.set_count(trips if isinstance(trips, int) else out.register(trips))
        out.append([body.counter], body.loop.preheader)
        return True

    def _incoming(self, phi: ir.Instruction, value: ir.Value) -> Sequence[Word]:
        if phi.type.lanes:
            return self._vectors.phi_value(phi, value)
        return self._out.handed_over(value)

    def _condition(self, value: ir.Value) -> tuple[Reg, bool]:
        """A register to test against zero, and whether zero means true."""
        if isinstance(value, ir.Instruction) and value.op == "icmp" and not value.is_vector:
            a, b = value.operands
            against_zero = value.predicate in ("eq", "ne") and b == ir.Constant(b.type, 0)
            if against_zero and word_count(a.type) == 1:
                return self._out.extended(a, False), value.predicate == "eq"
        return self._out.scalar(value), False
