"""Keeps track of where each vector is, and hands each instruction to the part that selects it."""

from collections.abc import Sequence

from aieplug.compiler.codegen.machine.code import Reg
from aieplug.compiler.codegen.machine.words import WORD
from aieplug.compiler.codegen.selection.selector import Selector
from aieplug.compiler.codegen.vector import exact_floats
from aieplug.compiler.codegen.vector.expansions import expand
from aieplug.compiler.codegen.vector.expression import operation
from aieplug.compiler.codegen.vector.floats import Floats, is_loose
from aieplug.compiler.codegen.vector.forms import Form, Held, Loaded, count
from aieplug.compiler.codegen.vector.lanes import LaneOperations
from aieplug.compiler.codegen.vector.masks import Mask, Masks
from aieplug.compiler.codegen.vector.matrices import MAC, select_mac
from aieplug.compiler.codegen.vector.memory import Memory
from aieplug.compiler.codegen.vector.multiplier import accumulator_kind
from aieplug.compiler.codegen.vector.scaling import Scaling
from aieplug.compiler.codegen.vector.shuffles import Shuffles
from aieplug.compiler.codegen.vector.sums import Sums
from aieplug.compiler.codegen.vector.support import is_any, selectable
from aieplug.compiler.ir import CASTS, Block, ConstantVector, Instruction, Undefined, Value
from aieplug.compiler.ir.intrinsics import SHIFT
from aieplug.compiler.ir.ranges import Range, Ranges
from aieplug.compiler.ir.values import splatted
from aieplug.errors import CompileError

_ROOMY_LANES = 5 * 32  # in all of a block's values


class VectorSelector:
    """Every instruction is selected where it stands, and again within any user that absorbs it.

    The back end shares what is emitted twice, and drops what is never used.
    """

    def __init__(self, sel: Selector) -> None:
        self.sel, self.span = sel, Ranges()
        self.sums, self.shuffles = Sums(self), Shuffles(self)
        self.scaling, self.floats = Scaling(self), Floats(self)
        self.lanes, self.masks, self.memory = LaneOperations(self), Masks(self), Memory(self)
        self._block: Block | None = None
        self._forms: dict[Value, Form] = {}
        self._masks: dict[Value, Mask] = {}
        # Constants and rewritten instructions have no block, so what they gave may be out of reach.
        self._temporary: list[Value] = []
        self._fresh: list[Loaded] = []
        self.turns: dict[Value, int] = {}  # the order in which instructions were selected
        self.repeatable: set[Value] = set()  # loads since which nothing has been stored

    def select(self, instruction: Instruction) -> None:
        if not selectable(instruction):
            name = instruction.callee or instruction.op
            raise CompileError(f"there is no vector instruction for {name} of {instruction.type}")
        self._enter(self.sel.homes[instruction])
        self.turns[instruction] = len(self.turns)
        inputs = instruction.operands
        if instruction.op == "store":
            self.memory.store(instruction)
            self._expire_loads()
        elif instruction.op == "extractelement" and instruction.type.bits == 1:
            self.sel.define(instruction, self.masks.lane(*inputs))
        elif instruction.op == "extractelement":
            self.sel.define(instruction, *self.lanes.extract(instruction))
        elif is_any(instruction):
            self.sel.define(instruction, self.masks.any(inputs[0]))
        elif instruction.type.bits == 1:
            self._masks[instruction] = self.masks.compute(instruction)
        elif instruction.op == "load":
            self._forms[instruction] = self._load(instruction)
        else:
            self._forms[instruction] = self._compute(instruction)

    def _enter(self, block: Block | None) -> None:
        if block is None or block is not self._block:
            for value in self._temporary:
                self._forms.pop(value, None)
                self._masks.pop(value, None)
            self._temporary.clear()
            self.sums.forget()
            self._expire_loads()
            self._block = block

    def _expire_loads(self) -> None:
        self.repeatable.clear()
        while self._fresh:
            self._fresh.pop().fresh = False

    def _load(self, load: Instruction) -> Form:
        form = self.memory.load(load)
        if self._is_undisturbed(load):
            self.repeatable.add(load)
        if isinstance(form, Loaded) and self.absorbs(load) and load in self.repeatable:
            form.fresh = True
            self._fresh.append(form)
        return form

    def _is_undisturbed(self, load: Instruction) -> bool:
        """Whether no scalar code could write memory between a load and the next vector store."""
        instructions = self.sel.homes[load].instructions
        for later in instructions[instructions.index(load) : -1]:
            if later.has_effect:
                return later.op == "store" and bool(later.operands[0].type.lanes)
        return True

    def is_invariant(self, value: Value, user: Value | None = None) -> bool:
        """Whether a value comes from outside its user's block, and so perhaps outside its loop."""
        if not isinstance(value, Instruction):
            return True
        if (scalar := splatted(value)) and self.is_invariant(scalar, user):
            return True  # joining a nest brings the outer loop's broadcasts into the inner
        if value in self.sel.homes:
            home = self.sel.homes.get(user) if isinstance(user, Instruction) else None
            return self.sel.homes[value] is not (home or self._block)
        return all(self.is_invariant(each, user) for each in value.operands[:1]) and (
            len(value.operands) == 1 or value.op == "shufflevector"
        )

    def is_roomy(self) -> bool:
        """Whether this block is so small that each of its vectors could keep a register."""
        instructions = self._block.instructions if self._block else []
        lanes = sum(each.type.lanes for each in instructions if each.op not in CASTS)
        return lanes <= _ROOMY_LANES

    def absorbs(self, value: Value) -> bool:
        """Whether a value's user may compute it as a part of itself, without doubling the work."""
        return len(self.sel.users.get(value, ())) < 2 and not self.is_invariant(value)

    def is_only_stored(self, value: Value) -> bool:
        return [user.op for user in self.sel.users.get(value, [])] == ["store"]

    def form(self, value: Value) -> Form:
        if value not in self._forms:
            self.keep(value, self._compute(value))
        return self._forms[value]

    def keep(self, value: Value, form: Form) -> None:
        """Says where a value is that belongs to no block."""
        self._forms[value] = form
        self._temporary.append(value)

    def mask(self, value: Value) -> Mask:
        if value not in self._masks:
            self._masks[value] = self.masks.compute(value)
            self._temporary.append(value)
        return self._masks[value]

    def _compute(self, value: Value) -> Form:
        if scalar := splatted(value):
            return self.lanes.broadcast(scalar, value.type)
        if isinstance(value, ConstantVector):
            return self.lanes.literal(value)
        if isinstance(value, Undefined):
            return self.lanes.undefined(value.type)
        if not isinstance(value, Instruction):
            raise CompileError("a function cannot take a vector as an argument; pass a pointer")
        return self._native(value) or self.form(expand(value, self.span).value)

    def _native(self, instruction: Instruction) -> Form | None:
        """None for an instruction that has to be expanded."""
        inputs = instruction.operands
        match op := operation(instruction):
            case "bitcast" | "freeze":
                return self.form(inputs[0])
            case "shufflevector":
                return self.shuffles.select(instruction)
            case "insertelement":
                return self.lanes.insert(*inputs)
            case "select":
                return self.lanes.select(instruction)
            case "sext" | "zext" if inputs[0].type.bits > 1:
                return self.scaling.extension(instruction)
            case "sext":
                return self.scaling.threshold(instruction)
            case "zext" if instruction.type.bits == 8 and operation(inputs[0]) == "insertelement":
                return self.lanes.inserted_bytes(inputs[0])
            case "trunc":
                return self.scaling.truncation(instruction)
            case "shl":
                return self.scaling.left(instruction)
            case "fadd" | "fsub" | "fmul" | "llvm.fmuladd":
                return self.floats.arithmetic(instruction)
            case "fpext":
                return self.floats.widened(inputs[0])
            case "fptrunc":
                return self.floats.narrowed(self.form(inputs[0]))
        if op in ("lshr", "ashr", SHIFT):
            return self.scaling.right_shift(instruction)
        if op == MAC:
            return select_mac(self, instruction)
        if op == exact_floats.FLOOR:
            return self.floats.floor(inputs[0], self.span(inputs[1], True).low)
        if self.sums.worthwhile(instruction):
            return self.scaling.sum(instruction, instruction.type.bits)
        return self.lanes.arithmetic(instruction)

    def phi_kinds(self, phi: Instruction) -> Sequence[str]:
        if phi.type.bits == 1:
            return ["R"] * -(-phi.type.lanes // WORD)
        kind = "X"
        if phi.type.bits >= 32 and self._accumulates(phi, set()):
            kind = accumulator_kind(self.sel.isa_name, phi.type.is_float)
        return [kind] * count(phi.type.total_bits, kind)

    def _accumulates(self, value: Value, seen: set[Value]) -> bool:
        """Whether a value is a sum in an accumulator, or a phi that such a sum feeds."""
        if not isinstance(value, Instruction) or value in seen:
            return False
        seen.add(value)
        if value.op == "phi":
            return any(self._accumulates(each, seen) for each in value.operands)
        if operation(value) in ("fadd", "fsub", "llvm.fmuladd"):
            return is_loose(value)
        return operation(value) == MAC or (
            value.op in ("add", "sub") and self.sums.worthwhile(value)
        )

    def define_phi(self, phi: Instruction, regs: Sequence[Reg]) -> None:
        # Following it round its loop would use up the search's depth, and blur all ranges there.
        self.span.known[phi] = Range.of_type(phi.type.bits)
        if phi.type.bits == 1:
            self._masks[phi] = Mask(WORD, list(regs))
        else:
            self._forms[phi] = Held(self.sel, phi.type.total_bits, self.phi_kinds(phi)[0], regs)

    def phi_value(self, phi: Instruction, incoming: Value) -> Sequence[Reg]:
        self._enter(None)
        if phi.type.bits == 1:
            regs = self.masks.words(incoming, WORD)
        else:
            regs = self.form(incoming).cut(self.phi_kinds(phi)[0])
        self._enter(None)
        return regs
