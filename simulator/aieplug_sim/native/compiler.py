"""Turns a subset of Python into LLVM IR.

Every value is 64 bits: an int (bools and IntEnums too), or the address of a record or an array,
with None as zero. The subset has assignment, `if`, `while`, `for` over a `range`, `break`,
`continue`, `return`, arithmetic, comparisons, a name `in` a tuple, fields and indices, module-level
constants, `min`, `max`, `typing.cast`, the intrinsics, and calls by position to other functions in
the subset.

Unlike Python, ints wrap, `//` and `%` need a positive divisor and a dividend that is not negative,
`and` and `or` give bools, and nothing checks an index or a reference to None.
"""

import ast
import builtins
import ctypes
import inspect
import itertools
import typing
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

from . import intrinsics
from .functions import AnyFunction, Definition, Definitions, signature, symbol, syntax_tree
from .records import field_types, is_record, reference_field, reference_type

_ARITHMETIC: dict[type, str] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.FloorDiv: "udiv",
    ast.Mod: "urem",
    ast.LShift: "shl",
    ast.RShift: "ashr",
    ast.BitAnd: "and",
    ast.BitOr: "or",
    ast.BitXor: "xor",
}
_COMPARISONS: dict[type, str] = {
    ast.Eq: "eq",
    ast.Is: "eq",
    ast.NotEq: "ne",
    ast.IsNot: "ne",
    ast.Lt: "slt",
    ast.LtE: "sle",
    ast.Gt: "sgt",
    ast.GtE: "sge",
}


class Value(NamedTuple):
    text: str
    type: Any = int  # or a ctypes structure or array, of which this is the address


class Place(NamedTuple):
    """Somewhere to load from or store to."""

    pointer: str
    storage: Any  # a ctypes type
    type: Any = int


def compile_functions(entries: Iterable[AnyFunction], off: Collection[str] = ()) -> Definitions:
    """The entries, and all that they call."""
    functions, definitions = list(entries), {}
    for function in functions:  # grows as calls are met
        if function not in definitions:
            definitions[function] = _Function(function, off).define()
            functions += definitions[function].calls
    return definitions


class _Function:
    def __init__(self, function: AnyFunction, off: Collection[str]) -> None:
        self.function, self.off = function, off
        self.calls: list[AnyFunction] = []
        self.lines: list[str] = []
        self.allocations: list[str] = []
        self.variables: dict[str, Place] = {}
        self.loops: list[tuple[str, str]] = []  # where `continue` and `break` go
        self.numbers = itertools.count()

    def define(self) -> Definition:
        parameters, _ = signature(self.function)
        for name, kind in parameters.items():
            self.assign(ast.Name(name), Value(f"%{name}", kind))
        tree = syntax_tree(self.function)
        self.statements(tree.body[1:] if ast.get_docstring(tree) else tree.body)
        return Definition([*self.allocations, *self.lines, "ret i64 0"], self.calls)

    def refuse(self, node: ast.AST, reason: str = "is outside the native subset") -> SyntaxError:
        return SyntaxError(f"{self.function.__name__}: `{ast.unparse(node)}` {reason}")

    # Instructions and blocks

    def emit(self, instruction: str) -> str:
        name = f"%v.{next(self.numbers)}"
        self.lines.append(f"{name} = {instruction}")
        return name

    def labels(self, count: int) -> list[str]:
        return [f"b.{next(self.numbers)}" for _ in range(count)]

    def jump(self, target: str, following: str) -> None:
        self.lines += [f"br label %{target}", f"{following}:"]

    def branch(self, test: ast.expr, if_true: str, if_false: str) -> None:
        """Ends the block, and opens `if_true`."""
        self.decide(test, if_true, if_false)
        self.lines.append(f"{if_true}:")

    def decide(self, test: ast.expr, if_true: str, if_false: str) -> None:
        """Ends the block, having evaluated no more of the test than it must."""
        match test:
            case ast.UnaryOp(ast.Not(), operand):
                self.decide(operand, if_false, if_true)
            case ast.BoolOp(operator, [*earlier, last]):
                for operand, undecided in zip(earlier, self.labels(len(earlier)), strict=True):
                    if isinstance(operator, ast.Or):
                        self.decide(operand, if_true, undecided)
                    else:
                        self.decide(operand, undecided, if_false)
                    self.lines.append(f"{undecided}:")
                self.decide(last, if_true, if_false)
            case ast.Compare(ast.Name() as left, [ast.In()], [ast.Tuple(choices)]):
                tests = (ast.Compare(left, [ast.Eq()], [choice]) for choice in choices)
                self.decide(ast.BoolOp(ast.Or(), list(tests)), if_true, if_false)
            case _:
                self.lines.append(f"br i1 {self.flag(test)}, label %{if_true}, label %{if_false}")

    def flag(self, test: ast.expr) -> str:
        match test:
            case ast.Compare(left, [comparison], [right]) if type(comparison) in _COMPARISONS:
                return self.combine(f"icmp {_COMPARISONS[type(comparison)]}", left, right)
        return self.combine("icmp ne", test, ast.Constant(0))

    def allocate(self, kind: Any = int) -> Place:
        name = f"%local.{next(self.numbers)}"
        self.allocations.append(f"{name} = alloca i64")
        return Place(name, ctypes.c_int64, kind)

    def pointer(self, address: Value) -> str:
        return self.emit(f"inttoptr i64 {address.text} to ptr")

    def load(self, place: Place) -> Value:
        if issubclass(place.storage, ctypes.Structure | ctypes.Array):
            return Value(self.emit(f"ptrtoint ptr {place.pointer} to i64"), place.storage)
        bits = 8 * ctypes.sizeof(place.storage)
        loaded = self.emit(f"load i{bits}, ptr {place.pointer}, align 1")
        return Value(
            self.emit(f"zext i{bits} {loaded} to i64") if bits < 64 else loaded, place.type
        )

    def store(self, place: Place, value: Value) -> None:
        bits = 8 * ctypes.sizeof(place.storage)
        text = self.emit(f"trunc i64 {value.text} to i{bits}") if bits < 64 else value.text
        self.lines.append(f"store i{bits} {text}, ptr {place.pointer}, align 1")

    # Statements

    def statements(self, body: list[ast.stmt]) -> None:
        for node in body:
            self.statement(node)

    def statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Expr(ast.Call() as call):
                self.value(call)
            case ast.Assign([target], source):
                self.assign(target, self.value(source))
            case ast.AugAssign(target, operator, source):
                self.assign(target, self.value(ast.BinOp(target, operator, source)))
            case ast.Return(source):
                result = self.value(source).text if source else "0"
                self.lines += [f"ret i64 {result}", f"{self.labels(1)[0]}:"]
            case ast.If(
                ast.Name(name) | ast.BoolOp(ast.And(), [ast.Name(name), *_]), _, orelse
            ) if name in self.off:
                self.statements(orelse)
            case ast.If(test, body, []):
                then, end = self.labels(2)
                self.branch(test, then, end)
                self.statements(body)
                self.jump(end, end)
            case ast.If(test, body, orelse):
                then, otherwise, end = self.labels(3)
                self.branch(test, then, otherwise)
                self.statements(body)
                self.jump(end, otherwise)
                self.statements(orelse)
                self.jump(end, end)
            case ast.While(test, body, []):
                self.loop(test, body)
            case ast.For(ast.Name() as counter, ast.Call(ast.Name("range"), [stop]), body, []):
                self.count(counter, stop, body)
            case ast.Continue() | ast.Break():
                self.jump(self.loops[-1][isinstance(node, ast.Break)], *self.labels(1))
            case _:
                raise self.refuse(node)

    def loop(self, test: ast.expr, body: list[ast.stmt]) -> None:
        top, inside, end = self.labels(3)
        self.jump(top, top)
        self.branch(test, inside, end)
        self.loops.append((top, end))
        self.statements(body)
        self.loops.pop()
        self.jump(top, end)

    def count(self, counter: ast.Name, stop: ast.expr, body: list[ast.stmt]) -> None:
        done, limit = (ast.Name(name) for name in self.labels(2))
        self.assign(limit, self.value(stop))
        self.assign(done, Value("0"))
        step: list[ast.stmt] = [
            ast.Assign([counter], done),
            ast.AugAssign(done, ast.Add(), ast.Constant(1)),
        ]
        self.loop(ast.Compare(done, [ast.Lt()], [limit]), step + body)

    def assign(self, target: ast.expr, value: Value) -> None:
        if isinstance(target, ast.Name) and target.id not in self.variables:
            self.variables[target.id] = self.allocate(value.type)
        place = self.place(target)
        if issubclass(place.storage, ctypes.Structure | ctypes.Array):
            raise self.refuse(target, "is stored in place, and cannot be assigned")
        self.store(place, value)

    # Expressions

    def place(self, node: ast.expr) -> Place:
        match node:
            case ast.Name(name):
                return self.variables[name]
            case ast.Attribute(owner, name):
                return self.field(node, self.value(owner), name)
            case ast.Subscript(owner, index):
                array = self.value(owner)
                element = array.type._type_
                offset = self.emit(f"mul i64 {self.value(index).text}, {ctypes.sizeof(element)}")
                return Place(self.offset(array, offset), element)
        raise self.refuse(node)

    def field(self, node: ast.expr, owner: Value, name: str) -> Place:
        layout, kind = field_types(owner.type), int
        if reference_field(name) in layout:
            name, kind = reference_field(name), reference_type(owner.type, name)
        if name not in layout:
            raise self.refuse(node, f"is not a field of {owner.type.__name__}")
        return Place(self.offset(owner, getattr(owner.type, name).offset), layout[name], kind)

    def offset(self, base: Value, offset: int | str) -> str:
        return self.emit(f"getelementptr i8, ptr {self.pointer(base)}, i64 {offset}")

    def is_global(self, node: ast.expr) -> bool:
        if isinstance(node, ast.Attribute):
            return self.is_global(node.value)
        return isinstance(node, ast.Name) and node.id not in self.variables

    def resolve(self, node: ast.expr) -> Any:
        """The object that a module-level name, or an attribute of one, stands for."""
        if isinstance(node, ast.Attribute):
            return getattr(self.resolve(node.value), node.attr)
        for scope in (self.function.__globals__, vars(builtins)):
            if isinstance(node, ast.Name) and node.id in scope:
                return scope[node.id]
        raise self.refuse(node, "is not defined")

    def constant(self, node: ast.expr, value: Any) -> Value:
        if value is not None and not isinstance(value, int):
            raise self.refuse(node)
        return Value(str(int(value or 0)))

    def value(self, node: ast.expr) -> Value:
        if self.is_global(node):
            return self.constant(node, self.resolve(node))
        match node:
            case ast.Constant(value):
                return self.constant(node, value)
            case ast.BinOp(left, operator, right) if type(operator) in _ARITHMETIC:
                return Value(self.combine(_ARITHMETIC[type(operator)], left, right))
            case ast.UnaryOp(ast.USub(), operand):
                return self.value(ast.BinOp(ast.Constant(0), ast.Sub(), operand))
            case ast.UnaryOp(ast.Invert(), operand):
                return self.value(ast.BinOp(ast.Constant(-1), ast.BitXor(), operand))
            case ast.UnaryOp(ast.Not(), operand):
                return self.value(ast.Compare(operand, [ast.Eq()], [ast.Constant(0)]))
            case ast.Compare(_, [comparison], _) if type(comparison) in _COMPARISONS:
                return Value(self.emit(f"zext i1 {self.flag(node)} to i64"))
            case ast.BoolOp() | ast.Compare(ast.Name(), [ast.In()], [ast.Tuple()]):
                return self.value(ast.IfExp(node, ast.Constant(1), ast.Constant(0)))
            case ast.IfExp(test, first, second):
                result = ast.Name(self.labels(1)[0])
                self.statement(
                    ast.If(test, [ast.Assign([result], first)], [ast.Assign([result], second)])
                )
                return self.value(result)
            case ast.Call(callee, arguments, []):
                return self.call(node, self.resolve(callee), arguments)
        return self.load(self.place(node))

    def combine(self, operation: str, left: ast.expr, right: ast.expr) -> str:
        return self.emit(f"{operation} i64 {self.value(left).text}, {self.value(right).text}")

    def call(self, node: ast.expr, callee: Any, arguments: list[ast.expr]) -> Value:
        if callee is typing.cast:
            return Value(self.value(arguments[1]).text, self.resolve(arguments[0]))
        values = [self.value(argument) for argument in arguments]
        listed = ", ".join(f"i64 {value.text}" for value in values)
        if callee in (min, max) and len(values) == 2:
            return Value(self.emit(f"call i64 @llvm.s{callee.__name__}.i64({listed})"))
        if not inspect.isfunction(callee):
            raise self.refuse(node)
        parameters, result = signature(callee)
        if len(values) != len(parameters):
            raise self.refuse(node, f"should pass {len(parameters)} arguments")
        if callee.__module__ == intrinsics.__name__:
            return self.intrinsic(callee, values)
        for value, kind in zip(values, parameters.values(), strict=True):
            if is_record(value.type) and not issubclass(value.type, kind):
                raise self.refuse(node, f"passes {value.type.__name__} for {kind.__name__}")
        self.calls.append(callee)
        return Value(self.emit(f"call i64 @{symbol(callee)}({listed})"), result)

    def intrinsic(self, callee: AnyFunction, values: list[Value]) -> Value:
        first, last = values[0], values[-1]
        match callee:
            case intrinsics.address_of:
                return Value(first.text)
            case intrinsics.size_of:
                return Value(str(ctypes.sizeof(first.type)))
            case intrinsics.lowest_bit:
                return Value(self.emit(f"call i64 @llvm.cttz.i64(i64 {first.text}, i1 1)"))
            case intrinsics.count_bits:
                return Value(self.emit(f"call i64 @llvm.ctpop.i64(i64 {first.text})"))
            case intrinsics.load_word:
                return self.load(Place(self.pointer(first), ctypes.c_uint32))
            case intrinsics.call_pointer:
                result = self.emit(f"call i32 {self.pointer(first)}(ptr {self.pointer(last)})")
                return Value(self.emit(f"sext i32 {result} to i64"))
            case intrinsics.store_word:
                self.store(Place(self.pointer(first), ctypes.c_uint32), last)
            case intrinsics.copy_bytes:
                ends = f"ptr {self.pointer(first)}, ptr {self.pointer(values[1])}"
                self.lines.append(
                    f"call void @llvm.memmove.p0.p0.i64({ends}, i64 {last.text}, i1 0)"
                )
            case intrinsics.zero_bytes:
                filling = f"ptr {self.pointer(first)}, i8 0, i64 {last.text}"
                self.lines.append(f"call void @llvm.memset.p0.i64({filling}, i1 0)")
        return Value("0")
