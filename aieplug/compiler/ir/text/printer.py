"""Prints the IR as LLVM's text, which LLVM accepts."""

import re
import struct
from collections.abc import Collection

from aieplug.compiler.ir import intrinsics
from aieplug.compiler.ir.types import DATA_LAYOUT, I32, VOID
from aieplug.compiler.ir.values import (
    CASTS,
    Argument,
    Block,
    Constant,
    ConstantVector,
    Function,
    Global,
    Instruction,
    Module,
    SourceLine,
    Symbol,
    Undefined,
    Value,
)

_PURE = "nounwind willreturn nosync nofree speculatable memory(none)"
_PLAIN_NAME = re.compile(r"[A-Za-z$._][\w$.]*", re.ASCII)


def _quoted(data: bytes) -> str:
    plain = (chr(b) if 32 <= b < 127 and b not in b'"\\' else f"\\{b:02X}" for b in data)
    return f'"{"".join(plain)}"'


def _name(name: str) -> str:
    return name if _PLAIN_NAME.fullmatch(name) else _quoted(name.encode())


def _scalar(constant: Constant) -> str:
    type, bits = constant.type, constant.bits
    if type.is_int:
        return ("false", "true")[bits] if type.bits == 1 else str(constant.signed)
    if type.is_pointer:
        return f"inttoptr (i32 {bits} to ptr)" if bits else "null"
    if type.bits == 16:
        return f"0x{'R' if type.kind == 'bfloat' else 'H'}{bits:04X}"
    if type.bits == 32:  # spelled as a double
        if bits >> 23 & 0xFF == 0xFF:  # by hand, so that a NaN keeps its bits
            bits = bits >> 31 << 63 | 0x7FF << 52 | (bits & 0x7FFFFF) << 29
        else:
            number = struct.unpack("<f", struct.pack("<I", bits))[0]
            bits = struct.unpack("<Q", struct.pack("<d", number))[0]
    return f"0x{bits:016X}"


class FunctionPrinter:
    """Gives a function's values and blocks their unique names, and prints with them."""

    def __init__(self, function: Function) -> None:
        self.function = function
        self.names: dict[Value | Block, str] = {}
        named: list[Argument | Block | Instruction] = [*function.arguments, *function.blocks]
        taken: set[str] = set()
        for item in named + [each for each in function.instructions() if each.type != VOID]:
            stem = item.name if item.name and not item.name.isdigit() else ""
            name, count = stem, len(taken)
            while not name or name in taken:
                name = f"{stem}.{count}" if stem else f"{'vb'[isinstance(item, Block)]}{count}"
                count += 1
            taken.add(name)
            self.names[item] = _name(name)

    def value(self, value: Value | Block) -> str:
        if isinstance(value, Constant):
            text = _scalar(value)
            return f"splat ({value.type.element} {text})" if value.type.lanes else text
        if isinstance(value, ConstantVector):
            lanes = (self.typed(Constant(value.type.element, lane)) for lane in value.lanes)
            return f"<{', '.join(lanes)}>"
        if isinstance(value, Undefined):
            return "undef"
        if isinstance(value, Symbol):
            return f"@{_name(value.name)}"
        return f"%{self.names[value]}"

    def typed(self, *values: Value) -> str:
        return ", ".join(f"{value.type} {self.value(value)}" for value in values)

    def instruction(self, instruction: Instruction) -> str:
        op = "getelementptr" if instruction.op == "ptradd" else instruction.op
        text = " ".join([op, *sorted(instruction.flags), self._operands(instruction)]).rstrip()
        if instruction.align:
            text += f", align {instruction.align}"
        return text if instruction.type == VOID else f"{self.value(instruction)} = {text}"

    def _operands(self, it: Instruction) -> str:
        operands = it.operands
        match it.op:
            case "ptradd" | "alloca":
                return f"i8, {self.typed(*operands)}"
            case "load":
                return f"{it.type}, {self.typed(*operands)}"
            case "call" if it.callee:
                return f"{it.type} @{_name(it.callee)}({self.typed(*operands)})"
            case "call":
                return f"{it.type} {self.value(operands[-1])}({self.typed(*operands[:-1])})"
            case "phi":
                pairs = zip(operands, it.blocks, strict=True)
                edges = (f"[{self.value(value)}, {self.value(block)}]" for value, block in pairs)
                return f"{it.type} {', '.join(edges)}"
            case "br":
                labels = [f"label {self.value(block)}" for block in it.blocks]
                return ", ".join([*map(self.typed, operands), *labels])
            case "ret":
                return self.typed(*operands) or "void"
            case "shufflevector":
                mask = ", ".join("i32 poison" if k < 0 else f"i32 {k}" for k in it.indices)
                return f"{self.typed(*operands)}, {I32.vector(len(it.indices))} <{mask}>"
            case "extractvalue" | "insertvalue":
                return ", ".join([self.typed(*operands), *map(str, it.indices)])
            case "select" | "store" | "extractelement" | "insertelement" | "unreachable":
                return self.typed(*operands)
        if it.op in CASTS:
            return f"{self.typed(*operands)} to {it.type}"
        return f"{it.predicate} {operands[0].type} {', '.join(map(self.value, operands))}".lstrip()

    def text(self, lines: "_LineTable | None" = None) -> str:
        function = self.function
        arguments = ", ".join(
            " ".join([str(each.type), *sorted(each.attributes)])
            + (f" align {each.align} " if each.align else " ")
            + self.value(each)
            for each in function.arguments
        )
        linkage = "internal " * ("internal" in function.attributes)
        attributes = " ".join(sorted(function.attributes - {"internal"}))
        head = f"define {linkage}{function.returns} @{_name(function.name)}({arguments})"
        if lines:
            head += f' {attributes} nounwind "no-builtins" !dbg {lines.enter(function)}'
        rows = [head + " {"]
        for block in function.blocks:
            rows.append(f"{self.names[block]}:")
            for each in block.instructions:
                place = f", !dbg {lines.location(each.line)}" if lines else ""
                rows.append(f"  {self.instruction(each)}{place}")
            if lines and block in lines.unroll:
                rows[-1] += f", !llvm.loop {lines.unroll_request()}"
        return "\n".join([*rows, "}"])


class _LineTable:
    """The least debugging metadata that carries source lines through LLVM's passes."""

    def __init__(self, unroll: Collection[Block]) -> None:
        self.unroll = unroll
        self.nodes: dict[str, str] = {}
        self.version = self._node('!{i32 2, !"Debug Info Version", i32 3}')
        fields = f"language: DW_LANG_C, file: {self._file('')}, emissionKind: LineTablesOnly"
        self.unit = self._node(f"distinct !DICompileUnit({fields})")
        self.scope = ""
        self._locations: dict[SourceLine | None, str] = {}  # in that scope

    def _node(self, text: str) -> str:
        return self.nodes.setdefault(text, f"!{len(self.nodes)}")

    def _file(self, name: str) -> str:
        quoted = _quoted(name.encode(errors="replace") or b"-")
        return self._node(f'!DIFile(filename: {quoted}, directory: "")')

    def enter(self, function: Function) -> str:
        type = self._node("!DISubroutineType(types: !{})")
        self.scope = self._node(
            f"distinct !DISubprogram(name: {_quoted(function.name.encode())}, type: {type}, "
            f"file: {self._file('')}, spFlags: DISPFlagDefinition, unit: {self.unit})"
        )
        self._locations.clear()
        return self.scope

    def location(self, line: SourceLine | None) -> str:
        if line not in self._locations:
            file, number = line or ("", 0)
            fields = f"scope: {self.scope}, file: {self._file(file)}, discriminator: 0"
            scope = self._node(f"!DILexicalBlockFile({fields})")
            self._locations[line] = self._node(f"!DILocation(line: {number}, scope: {scope})")
        return self._locations[line]

    def unroll_request(self) -> str:
        full = self._node('!{!"llvm.loop.unroll.full"}')
        return self._node(f"distinct !{{!{len(self.nodes)}, {full}}}")

    def rows(self) -> list[str]:
        named = [f"!llvm.dbg.cu = !{{{self.unit}}}", f"!llvm.module.flags = !{{{self.version}}}"]
        return named + [f"{name} = {text}" for text, name in self.nodes.items()]


def _global(item: Global) -> str:
    members, start = [], 0
    for offset, (symbol, addend) in sorted(item.addresses.items()):
        members.append((f"[{offset - start} x i8]", f"c{_quoted(item.data[start:offset])}"))
        members.append(("ptr", f"getelementptr (i8, ptr @{_name(symbol)}, i32 {addend})"))
        start = offset + 4
    members.append((f"[{len(item.data) - start} x i8]", f"c{_quoted(item.data[start:])}"))
    types = ", ".join(type for type, _ in members)
    values = ", ".join(" ".join(member) for member in members)
    kind = "internal " * item.internal + ("constant" if item.constant else "global")
    return f"@{_name(item.name)} = {kind} <{{{types}}}> <{{{values}}}>, align {item.align}"


def _declaration(call: Instruction) -> str:
    types = [str(operand.type) for operand in call.operands]
    returns, attributes = str(call.type), "nounwind"
    if call.intrinsic.startswith("aieplug") and not call.has_effect:
        attributes = _PURE
    if call.intrinsic == intrinsics.GLOBAL_ID:
        returns = "noundef range(i32 0, 2147483647) i32"
    if call.intrinsic == intrinsics.EVENT:
        attributes += " willreturn nomerge"
    return f"declare {returns} @{_name(call.callee)}({', '.join(types)}) {attributes}"


def print_function(function: Function) -> str:
    """For people: with no metadata."""
    return FunctionPrinter(function).text()


def print_module(module: Module, unroll: Collection[Block] = ()) -> str:
    instructions = [each for f in module.functions.values() for each in f.instructions()]
    symbols = [v.name for each in instructions for v in each.operands if isinstance(v, Symbol)]
    symbols += [name for item in module.globals.values() for name, _ in item.addresses.values()]
    external = {name: f"@{_name(name)} = external global [0 x i8]" for name in symbols}
    calls = {each.callee: each for each in instructions if each.callee}
    external |= {name: _declaration(call) for name, call in calls.items()}
    defined = {*module.functions, *module.globals}
    lines = _LineTable(unroll)
    rows = [f'target datalayout = "{DATA_LAYOUT}"', *map(_global, module.globals.values())]
    rows += [FunctionPrinter(function).text(lines) for function in module.functions.values()]
    rows += [text for name, text in external.items() if name not in defined]
    return "\n".join(rows + lines.rows()) + "\n"
