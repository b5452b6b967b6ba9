"""Turns scalar floating-point instructions into integer ones and calls of the runtime."""

from dataclasses import replace

from aieplug.compiler import ir
from aieplug.compiler.ir.intrinsics import rewrite
from aieplug.compiler.ir.types import integer_limits
from aieplug.compiler.runtime.floats import FORMATS

_LETTERS = {ir.BF16: "bf", ir.F32: "sf", ir.F64: "df", ir.I32: "si", ir.I64: "di"}
_ARITHMETIC = {"fadd": "__add{}3", "fmul": "__mul{}3", "fdiv": "__div{}3"}
_FROM_C = {
    **{name: name for name in ("sqrt", "floor", "ceil", "trunc", "rint", "round")},
    **{"frem": "fmod", "nearbyint": "rint", "roundeven": "rint"},
}


def soften(function: ir.Function) -> None:
    """Floats are then only moved, chosen between and bitcast, and no double is left."""
    rewrite(function, lambda builder, instruction: _Softener(builder).rewritten(instruction))
    values: list[ir.Argument | ir.Instruction] = [*function.arguments, *function.instructions()]
    for value in values:
        value.type = ir.I64 if value.type == ir.F64 else value.type
    function.returns = ir.I64 if function.returns == ir.F64 else function.returns
    for instruction in function.instructions():
        instruction.operands = [
            replace(each, type=ir.I64)
            if isinstance(each, ir.Constant | ir.Undefined) and each.type == ir.F64
            else each
            for each in instruction.operands
        ]
    rewrite(function, _without_idle_bitcast)


def _without_idle_bitcast(builder: ir.Builder, it: ir.Instruction) -> ir.Value | None:
    if it.op != "bitcast":
        return None
    source = it.operands[0]
    while isinstance(source, ir.Instruction) and source.op == "bitcast" and source.type != it.type:
        source = source.operands[0]
    return source if source.type == it.type else None


def _wide_letters(type: ir.Type) -> str:
    """The format that floats of this type are computed in: a bfloat16 is widened first."""
    return "df" if type == ir.F64 else "sf"


class _Softener:
    def __init__(self, builder: ir.Builder) -> None:
        self.builder = builder

    def rewritten(self, it: ir.Instruction) -> ir.Value | None:
        types = [it.type, *(each.type for each in it.operands)]
        if any(type.lanes for type in types) or not any(type.is_float for type in types):
            return None
        if any(type.kind == "half" for type in types):
            raise ir.Unsupported("a tile has no 16-bit float but bfloat16", it.line)
        name = it.callee.split(".")[1] if it.callee.startswith("llvm.") else it.op
        result = self._integer_result(name, it)
        return result and self.builder.cast("bitcast", result, it.type)

    def _bits(self, x: ir.Value) -> ir.Value:
        type = ir.integer(x.type.bits)
        if isinstance(x, ir.Constant):
            return ir.Constant(type, x.bits)
        return self.builder.cast("bitcast", x, type)

    def _wide(self, x: ir.Value) -> ir.Value:
        """The bits of a float32 or a double with the same value."""
        if x.type.bits != 16:
            return self._bits(x)
        if isinstance(x, ir.Constant):
            return ir.Constant(ir.I32, x.bits << 16)
        return self.builder.binary("shl", self.builder.cast("zext", self._bits(x), ir.I32), 16)

    def _call(self, name: str, returns: ir.Type, *arguments: ir.Value) -> ir.Value:
        word = self.builder.call(name, ir.integer(max(returns.bits, 32)), *arguments)
        return self.builder.cast("trunc", word, ir.integer(returns.bits))

    def _arithmetic(self, name: str, type: ir.Type, *operands: ir.Value) -> ir.Value:
        is_double = type == ir.F64
        if name in _ARITHMETIC:
            callee = _ARITHMETIC[name].format(_wide_letters(type))
        else:
            callee = _FROM_C[name] + "f" * (not is_double)
        result = self._call(callee, ir.I64 if is_double else ir.I32, *map(self._wide, operands))
        return self._call("__truncsfbf2", type, result) if type == ir.BF16 else result

    def _integer_result(self, name: str, it: ir.Instruction) -> ir.Value | None:
        builder, operands, type = self.builder, it.operands, it.type
        sign = 1 << type.bits - 1 if type.bits else 0
        if name in _ARITHMETIC or name in _FROM_C:
            return self._arithmetic(name, type, *operands)
        match name, operands:
            case "fsub", [a, b]:
                return self._arithmetic("fadd", type, a, builder.binary("xor", self._bits(b), sign))
            case "fmuladd", [a, b, c]:
                return self._arithmetic("fadd", type, self._arithmetic("fmul", type, a, b), c)
            case "fneg", [a]:
                return builder.binary("xor", self._bits(a), sign)
            case "fabs", [a]:
                return builder.binary("and", self._bits(a), sign - 1)
            case "copysign", [a, b]:
                magnitude = builder.binary("and", self._bits(a), sign - 1)
                return builder.binary("or", magnitude, builder.binary("and", self._bits(b), sign))
            case "fcmp", [a, b]:
                return self._compare(it.predicate, a, b)
            case (("minnum" | "maxnum" | "minimum" | "maximum"), [a, b]):
                beyond = self._compare("olt" if name.startswith("min") else "ogt", a, b)
                nan = b if name.endswith("num") else a
                takes_a = builder.binary("or", beyond, self._compare("uno", nan, nan))
                return builder.select(takes_a, self._bits(a), self._bits(b))
            case "is", [a, ir.Constant(bits=classes)]:
                return self._is_of_class(a, classes)
            case (("fptosi" | "fptoui"), [a]) if it.intrinsic:
                return self._saturated(name, a, type)
            case (("fpext" | "fptrunc" | "sitofp" | "uitofp" | "fptosi" | "fptoui"), [a]):
                return self._convert(name, a, type)
        return None

    def _saturated(self, name: str, x: ir.Value, to: ir.Type) -> ir.Value:
        """A conversion that stops at the type's ends, and gives 0 for a NaN."""
        builder, bits, is_signed = self.builder, self._wide(x), name == "fptosi"
        format = FORMATS[_wide_letters(x.type)]
        size = builder.binary("and", bits, format.sign - 1)
        beyond = builder.compare("uge", size, format.bias + to.bits - is_signed << format.fraction)
        is_negative = builder.compare("slt", bits, 0)
        low, high = (ir.Constant(to, end) for end in integer_limits(to.bits, is_signed))
        result = builder.select(beyond, high, self._convert(name, x, to))
        is_low = builder.binary("and", beyond, is_negative) if is_signed else is_negative
        result = builder.select(is_low, low, result)
        return builder.select(builder.compare("ule", size, format.infinity), result, 0)

    def _convert(self, name: str, x: ir.Value, to: ir.Type) -> ir.Value:
        source = _wide_letters(x.type)
        if name in ("sitofp", "uitofp"):
            x = self.builder.resize(x, ir.I64 if x.type.bits > 32 else ir.I32, name == "sitofp")
            return self._call(
                f"__float{'un' * (name == 'uitofp')}{_LETTERS[x.type]}{_LETTERS[to]}", to, x
            )
        if to.is_int:
            integer = "di" if to.bits > 32 else "si"
            return self._call(
                f"__fix{'uns' * (name == 'fptoui')}{source}{integer}", to, self._wide(x)
            )
        if name == "fptrunc":
            return self._call(f"__trunc{source}{_LETTERS[to]}2", to, self._wide(x))
        return self._wide(x) if to == ir.F32 else self._call("__extendsfdf2", to, self._wide(x))

    def _ordinal(self, x: ir.Value) -> tuple[ir.Value, ir.Value]:
        """An integer that is ordered as x is, and whether x is a NaN."""
        builder, bits = self.builder, self._wide(x)
        format = FORMATS[_wide_letters(x.type)]
        if isinstance(bits, ir.Constant):
            size = bits.bits & format.sign - 1
            ordinal = ir.Constant(bits.type, -size if bits.signed < 0 else size)
            return ordinal, ir.Constant(ir.I1, size > format.infinity)
        magnitude = builder.binary("and", bits, format.sign - 1)
        sign = builder.binary("ashr", bits, format.width - 1)
        signed = builder.binary("sub", builder.binary("xor", magnitude, sign), sign)
        return signed, builder.compare("ugt", magnitude, format.infinity)

    def _compare(self, predicate: str, a: ir.Value, b: ir.Value) -> ir.Value:
        if predicate in ("true", "false"):
            return ir.Constant(ir.I1, predicate == "true")
        builder, (x, x_is_nan), (y, y_is_nan) = self.builder, self._ordinal(a), self._ordinal(b)
        unordered: ir.Value = builder.binary("or", x_is_nan, y_is_nan)
        wanted = unordered if predicate[0] == "u" else builder.binary("xor", unordered, 1)
        if predicate in ("ord", "uno"):
            return wanted
        relation = predicate[1:]
        holds = builder.compare(relation if relation in ("eq", "ne") else f"s{relation}", x, y)
        return builder.binary("or" if predicate[0] == "u" else "and", holds, wanted)

    def _is_of_class(self, x: ir.Value, classes: int) -> ir.Value:
        """llvm.is.fpclass, whose bits are two kinds of NaN, then -inf and so on up to +inf."""
        builder, bits = self.builder, self._wide(x)
        format = FORMATS[_wide_letters(x.type)]
        magnitude = builder.binary("and", bits, format.sign - 1)
        rank: ir.Value = ir.Constant(ir.I32, 6)
        for start in (1, 1 << format.fraction, format.infinity):
            passed = builder.cast("zext", builder.compare("uge", magnitude, start), ir.I32)
            rank = builder.binary("add", rank, passed)
        mirrored = builder.binary("sub", ir.Constant(ir.I32, 11), rank)
        rank = builder.select(builder.compare("slt", bits, 0), mirrored, rank)
        quiet = builder.cast("zext", builder.compare("uge", magnitude, format.nan), ir.I32)
        rank = builder.select(builder.compare("ugt", magnitude, format.infinity), quiet, rank)
        return builder.cast(
            "trunc", builder.binary("lshr", ir.Constant(ir.I32, classes), rank), ir.I1
        )
