"""Selects the scalar instructions that `lowering` leaves."""

from aieplug.compiler import ir
from aieplug.compiler.codegen.machine.code import Kind, Word
from aieplug.compiler.codegen.machine.moves import simple
from aieplug.compiler.codegen.machine.words import WORD
from aieplug.compiler.codegen.selection import wide
from aieplug.compiler.codegen.selection.arithmetic import Words
from aieplug.compiler.codegen.selection.selector import Selector
from aieplug.compiler.codegen.selection.values import word_count
from aieplug.compiler.ir import intrinsics
from aieplug.compiler.ir.types import Aggregate, integer_limits
from aieplug.errors import CompileError

_SIGNED_USES = ("sext", "ashr", "sdiv", "srem")
INLINE_CALLS = ("aieplug_core_id", "aieplug_cycles")


def select_scalar(out: Selector, inst: ir.Instruction) -> None:
    if inst.op != "ptradd":  # which is computed where it is needed, if ever
        out.define(inst, *_words(out, inst))
    if inst.type in (ir.I32, ir.PTR):
        out.affine(inst)  # in order, so that long chains need no deep recursion


def _words(out: Selector, inst: ir.Instruction) -> Words:
    count = word_count(inst.type)
    match inst.op, inst.operands:
        case (("add" | "sub" | "mul"), [a, b]):
            if count == 1:
                single = {"add": out.add, "sub": out.subtract, "mul": out.multiply}[inst.op]
                return (single(out.parts(a)[0], out.parts(b)[0]),)
            several = {"add": wide.add, "sub": wide.subtract, "mul": wide.multiply}[inst.op]
            return several(out, out.parts(a), out.parts(b))
        case (("and" | "or" | "xor"), [a, b]):
            pairs = zip(out.parts(a), out.parts(b), strict=True)
            return tuple(out.logic(inst.op, *pair) for pair in pairs)
        case (("shl" | "lshr" | "ashr"), [a, b]):
            left, signed = inst.op == "shl", inst.op == "ashr"
            shifted = out.parts(a) if left else out.exact(a, signed)
            return wide.shift(out, shifted, out.exact(b, False)[0], left, signed)
        case (("udiv" | "urem" | "sdiv" | "srem"), [a, b]):
            signed = inst.op[0] == "s"
            divide = out.divide_signed if signed else out.divide
            both = divide(out.exact(a, signed)[0], out.exact(b, signed)[0], inst.type.bits)
            return (both[inst.op.endswith("rem")],)
        case "icmp", [a, b]:
            signed = inst.predicate[0] == "s"
            return (wide.compare(out, inst.predicate, out.exact(a, signed), out.exact(b, signed)),)
        case "select", [condition, a, b]:
            pairs = zip(out.parts(a), out.parts(b), strict=True)
            return tuple(out.choose(out.word(condition), *pair) for pair in pairs)
        case (("trunc" | "bitcast" | "freeze"), [a]):
            return out.parts(a)[:count]
        case (("zext" | "sext" | "ptrtoint" | "inttoptr"), [a]):
            words = out.exact(a, inst.op == "sext")
            fill = out.shift_right(words[-1], WORD - 1, signed=True) if inst.op == "sext" else 0
            return (*words, *[fill] * count)[:count]
        case "extractvalue", [whole]:
            first = _member(whole.type, inst.indices)
            return out.parts(whole)[first : first + count]
        case "insertvalue", [whole, member]:
            first, words = _member(whole.type, inst.indices), out.parts(whole)
            return *words[:first], *out.parts(member), *words[first + word_count(member.type) :]
        case "load", [pointer]:
            return _load(out, inst, pointer)
        case "store", [value, pointer]:
            size = min(value.type.size, 4)
            mnemonic, volatile = "st" if size == 4 else f"st.s{8 * size}", "volatile" in inst.flags
            for index, word in enumerate(out.handed_over(value)):
                out.store(mnemonic, word, pointer, size, offset=4 * index, volatile=volatile)
            return ()
        case "call", _:
            return _intrinsic(out, inst)
    raise CompileError(f"there is no code for {inst.op} of {inst.type}")


def _member(type: ir.Type, indices: tuple[int, ...]) -> int:
    first = 0
    for index in indices:
        assert isinstance(type, Aggregate)
        first += sum(word_count(type.member(each)[1]) for each in range(index))
        type = type.member(index)[1]
    return first


def _load(out: Selector, inst: ir.Instruction, pointer: ir.Value) -> Words:
    size, volatile = inst.type.size, "volatile" in inst.flags
    if size >= 4:
        offsets = range(0, size, 4)
        return tuple(
            out.load("lda", "R", pointer, 4, offset=at, volatile=volatile) for at in offsets
        )
    users = out.users[inst]
    signed = any(each.op in _SIGNED_USES or each.predicate.startswith("s") for each in users)
    reg = out.load(f"lda.{'us'[signed]}{8 * size}", "R", pointer, size, volatile=volatile)
    return (out.within(reg, *integer_limits(8 * size, signed)),)


def _intrinsic(out: Selector, call: ir.Instruction) -> Words:
    match call.intrinsic or call.callee:
        case "llvm.abs":
            return (out.absolute(out.exact(call.operands[0], True)[0]),)
        case "llvm.ctlz":
            zeros: Word = 0
            for index, word in enumerate(out.exact(call.operands[0], False)):
                own = out.emit("clz", "R", a=word)
                zeros = out.choose(word, own, out.add(zeros, WORD)) if index else own
            count = word_count(call.type)
            return (out.add(zeros, call.type.bits - WORD * count), *[0] * (count - 1))
        case "aieplug_core_id":
            return (out.emit("mov", "R", a="CORE_ID"),)
        case "aieplug_cycles":
            op, results = out.build(out.block, "mov", {"dst": "L"}, {"a": "cntr"})
            op.kind, results["dst"].var.origin = Kind.BARRIER, None
            return tuple(results["dst"].split(1))[: word_count(call.type)]
        case intrinsics.EVENT:
            out.append([simple(("event",), {"a": intrinsics.number(call)}).but(kind=Kind.BARRIER)])
            return ()
    raise CompileError(f"there is no code for {call.callee}")
