"""Reads LLVM's text, as LLVM prints it."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import takewhile

from aieplug.compiler.ir.builder import Builder
from aieplug.compiler.ir.text.metadata import Metadata
from aieplug.compiler.ir.text.tokens import NamedTypes, Tokens, name_of, scalar_bits
from aieplug.compiler.ir.types import I1, I32, PTR, VOID, Aggregate, Type, array_of
from aieplug.compiler.ir.values import (
    BINARY,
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
    Unsupported,
    Value,
)

_MOST_DATA = 1 << 20  # bytes, which is a core's address space
_LARGEST_AGGREGATE = 256  # bytes, of one that is a value
_NO_VARIADICS = "a function cannot take `...`: write a template, or an overload"
_FLAGS = {"nsw", "nuw", "exact", "disjoint", "nneg", "inbounds", "volatile", "reassoc", "contract"}
_PREDICATE = re.compile(r"eq|ne|[suo][gl][te]|[ou](eq|ne)|ord|uno|true|false")
_ARGUMENT_ATTRIBUTES = {"noalias", "readonly", "signext", "zeroext"}
_FUNCTION_ATTRIBUTES = {"noinline", "alwaysinline", "optsize"}
_HINTS = re.compile(r"@llvm\.(lifetime|dbg|assume|experimental\.noalias|invariant)")
_DECLARATION = re.compile(r"#dbg_declare\(ptr (%\S+), (!\d+)")
_CONSTANT_WORDS = {"true", "false", "null", "zeroinitializer", "undef", "poison", "splat"}
_EXPRESSIONS = BINARY | CASTS | {"getelementptr", "addrspacecast"}


@dataclass(frozen=True)
class _Local(Value):
    """A use of a name whose definition may come later."""

    type: Type
    name: str


def read_module(text: str) -> Module:
    return _ModuleReader(text).module


@contextmanager
def _reading(row: str, line: SourceLine | None) -> Iterator[None]:
    """LLVM's language is far larger than ours, and what we lack can fail in any of these ways."""
    try:
        yield
    except Unsupported as error:
        error.line = error.line or line
        raise
    except (ArithmeticError, AttributeError, LookupError, RuntimeError, StopIteration, ValueError):
        reason = f"the compiler has no code for this LLVM IR: {row.strip()[:200]}"
        raise Unsupported(reason, line) from None


class _ModuleReader:
    def __init__(self, text: str) -> None:
        self.structs = NamedTypes(text)
        self.metadata = Metadata(text)
        self.groups = dict(re.findall(r"^attributes (#\d+) = (.*)$", text, re.MULTILINE))
        heads = re.findall(r'^define [^@]*(@"[^"]*"|@[^(]*)', text, re.MULTILINE)
        self.defined = {Symbol(name_of(name)) for name in heads}
        self.module, self._data_bytes = Module(), 0
        lines = iter(text.splitlines())
        for line in lines:
            if line.startswith("@") and not line.startswith(("@llvm.used", "@llvm.compiler.used")):
                with _reading(line, self.metadata.line_of(line)):
                    self._global(Tokens(line, self.structs))
            elif line.startswith("define "):
                body = list(takewhile(lambda row: row != "}", lines))
                with _reading(line, self.metadata.line_of(line)):
                    self.module.add(_FunctionReader(self, line, body).function)

    def _global(self, tokens: Tokens) -> None:
        name = name_of(tokens.next())
        words = tokens.words_before_type()
        if "external" in words:
            return
        if "alias" in words:
            raise tokens.unsupported()
        type = tokens.type()
        self._data_bytes += type.size
        if self._data_bytes > _MOST_DATA:
            raise Unsupported(f"{type.size:,} bytes are too many for a tile: pass them as an array")
        data = bytearray(type.size)
        addresses: dict[int, tuple[str, int]] = {}
        tokens.data(type, 0, data, addresses)
        internal = bool(words & {"internal", "private"})
        align = int(tokens.trailer("align") or 4)
        self.module.add(Global(name, bytes(data), align, "constant" in words, internal, addresses))


class _FunctionReader:
    def __init__(self, outer: _ModuleReader, head: str, body: list[str]) -> None:
        self.values: dict[str, Value] = {}
        self.blocks: dict[str, Block] = {}
        self.switches: list[tuple[Block, list[Block]]] = []
        self.edge_values: list[tuple[Block, Block]] = []  # code for phis' constant expressions
        self.defined = outer.defined
        self.function = self._head(Tokens(head, outer.structs), outer.groups)
        # A switch is the one instruction that spans lines.
        rows = re.sub(r"\n(    |  \])", r" \1", "\n".join(body)).splitlines()
        if rows[0].startswith(" "):
            self._label(str(sum(each.name.isdigit() for each in self.function.arguments)))
        variables = dict(_DECLARATION.findall("\n".join(body)))
        for row in rows:
            if row.lstrip().startswith("#") or _HINTS.search(row):  # nothing that runs
                continue
            line = outer.metadata.line_of(row)
            if variable := variables.get(row.partition(" = alloca ")[0].strip()):
                line = outer.metadata.source_line(variable)
            with _reading(row, line):
                tokens = Tokens(row, outer.structs)
                if tokens.peek(1) == ":":
                    self._label(name_of(tokens.next()))
                elif tokens.peek():
                    self.builder.line = line
                    self._statement(tokens)
        self._finish()

    def _head(self, tokens: Tokens, groups: dict[str, str]) -> Function:
        words = tokens.words_before_type()
        returns = tokens.type()
        function = Function(name_of(tokens.next()), returns)
        for _ in tokens.items():
            if tokens.peek() == "...":
                raise Unsupported(_NO_VARIADICS)
            argument = Argument(tokens.type())
            while tokens.peek()[:1] != "%":
                if tokens.accept("align"):
                    argument.align = int(tokens.next())
                else:
                    argument.attributes |= {tokens.skip()} & _ARGUMENT_ATTRIBUTES
            argument.name = name_of(tokens.next())
            self.values[argument.name] = argument
            function.arguments.append(argument)
        after = " ".join(groups.get(token, token) for token in tokens.rest()).split()
        function.attributes = _FUNCTION_ATTRIBUTES & set(after)
        if words & {"internal", "private"}:
            function.attributes.add("internal")
        return function

    def _block(self, name: str) -> Block:
        return self.blocks.setdefault(name, Block(name))

    def _label(self, name: str) -> None:
        self.builder = Builder(self._block(name))
        self.function.blocks.append(self.builder.block)

    def _target(self, tokens: Tokens) -> Block:
        tokens.accept(",")
        tokens.accept("label")
        return self._block(name_of(tokens.next()))

    def _finish(self) -> None:
        for block, code in self.edge_values:
            block.instructions[-1:-1] = code.instructions
        for origin, tests in self.switches:
            for target in {each for test in tests for each in test.successors}:
                for phi in target.phis:
                    value = phi.incoming(origin)
                    edges = zip(phi.operands, phi.blocks, strict=True)
                    kept = [edge for edge in edges if edge[1] is not origin]
                    kept += [(value, t) for t in tests for s in t.successors if s is target]
                    phi.operands, phi.blocks = [v for v, _ in kept], [b for _, b in kept]
        for instruction in self.function.instructions():
            instruction.operands = [self._resolve(each) for each in instruction.operands]

    def _resolve(self, value: Value) -> Value:
        seen = set()
        while isinstance(value, _Local):
            if value in seen:  # as only unreachable code may
                return Undefined(value.type)
            seen.add(value)
            value = self.values[value.name]
        return value

    def _statement(self, tokens: Tokens) -> None:
        name = name_of(tokens.next()) if tokens.peek(1) == "=" else ""
        tokens.accept("=")
        if tokens.peek() in ("tail", "musttail", "notail"):
            tokens.next()
        value = self.values[name] = self._instruction(tokens.next(), tokens)
        if isinstance(value, Instruction):
            value.name = value.name or name

    def _typed(self, tokens: Tokens, widen: bool = False) -> Value:
        """`widen` extends a narrow argument to a word, as code from another compiler expects."""
        tokens.accept(",")
        type, words = tokens.type(), set()
        while tokens.peek()[:1].isalpha() and tokens.peek() not in _CONSTANT_WORDS | _EXPRESSIONS:
            words.add(word := tokens.skip())
            if word == "align":
                tokens.next()
        value = self._value(tokens, type)
        if widen and words & {"signext", "zeroext"} and type.bits < I32.bits:
            return self.builder.resize(value, I32, "signext" in words)
        return value

    def _value(self, tokens: Tokens, type: Type) -> Value:
        tokens.accept(",")
        if tokens.peek() == "<":
            lanes = [self._typed(tokens) for _ in tokens.items()]
            if not all(isinstance(lane, Constant | Undefined) for lane in lanes):
                raise tokens.unsupported()
            return ConstantVector(type, tuple(getattr(lane, "bits", 0) for lane in lanes))
        if isinstance(type, Aggregate) and tokens.peek() in ("{", "["):
            return self._aggregate(type, (self._typed(tokens) for _ in tokens.items()))
        token = tokens.next()
        if token[0] in "%@":
            return _Local(type, name_of(token)) if token[0] == "%" else Symbol(name_of(token))
        if token in ("undef", "poison"):
            return Undefined(type)
        if token == "splat":
            (lane,) = (self._typed(tokens) for _ in tokens.items())
            return self.builder.splat(lane, type.lanes)
        if token in _EXPRESSIONS:
            while tokens.next() != "(":
                pass
            value = self._instruction(token, tokens)
            tokens.expect(")")
            return value
        if token == "zeroinitializer":
            return self._zero(type)
        if isinstance(type, Aggregate):
            raise tokens.unsupported()
        return Constant(type, scalar_bits(token, type))

    def _zero(self, type: Type) -> Value:
        if not isinstance(type, Aggregate):
            return Constant(type, 0)
        if type.size > _LARGEST_AGGREGATE:
            raise Unsupported("this value is too large for registers")
        return self._aggregate(type, map(self._zero, type.members * (type.count or 1)))

    def _aggregate(self, type: Aggregate, members: Iterable[Value]) -> Value:
        whole: Value = Undefined(type)
        for index, member in enumerate(members):
            whole = self.builder.emit("insertvalue", type, whole, member, indices=(index,))
        return whole

    def _instruction(self, op: str, tokens: Tokens) -> Value:
        builder = self.builder
        if op == "unreachable":
            return builder.emit(op, VOID)
        if op == "br":
            if tokens.peek() == "label":
                return builder.jump(self._target(tokens))
            return builder.branch(self._typed(tokens), self._target(tokens), self._target(tokens))
        words = tokens.words_before_type()
        flags = frozenset(words & _FLAGS)
        align = int(tokens.trailer("align") or 1)
        match op:
            case "ret":
                return builder.ret() if tokens.accept("void") else builder.ret(self._typed(tokens))
            case "call":
                return self._call(tokens)
            case "phi":
                return self._phi(tokens)
            case "getelementptr":
                return self._address(tokens, flags & {"inbounds"})
            case "load":
                type = tokens.type()
                return builder.emit(op, type, self._typed(tokens), align=align, flags=flags)
            case "alloca":
                size = tokens.type().size
                count = self._typed(tokens) if tokens.peek(1) == "i32" else Constant(I32, 1)
                if not isinstance(count, Constant):
                    raise Unsupported("a local array needs a constant length")
                if size * count.bits > _MOST_DATA:
                    raise Unsupported("a local array is too large for a tile: pass it as an array")
                return builder.alloca(size * count.bits, align)
        first = self._typed(tokens)
        type = first.type
        if op in BINARY:
            repeats_type = tokens.peek(1) == str(type)  # as a constant expression does
            second = self._typed(tokens) if repeats_type else self._value(tokens, type)
            return builder.binary(op, first, second, flags)
        if op in CASTS or op == "addrspacecast":
            tokens.expect("to")
            to = tokens.type()
            return first if to == type else builder.emit(op, to, first, flags=flags)
        match op:
            case "icmp" | "fcmp":
                predicate = next(filter(_PREDICATE.fullmatch, words))
                second = self._value(tokens, type)
                return builder.emit(op, I1.vector(type.lanes), first, second, predicate=predicate)
            case "store":
                return builder.emit(op, VOID, first, self._typed(tokens), align=align, flags=flags)
            case "select":
                return builder.select(first, self._typed(tokens), self._typed(tokens))
            case "fneg" | "freeze":
                return builder.emit(op, type, first)
            case "extractelement":
                return builder.extract(first, self._index(tokens, signed=False))
            case "insertelement":
                return builder.insert(first, self._typed(tokens), self._index(tokens, signed=False))
            case "shufflevector":
                return builder.shuffle(first, self._typed(tokens), self._mask(tokens))
            case "extractvalue" | "insertvalue":
                inserted = [self._typed(tokens)] if op == "insertvalue" else []
                indices = []
                while tokens.accept(",") and tokens.peek().isdigit():
                    indices.append(int(tokens.next()))
                    if not inserted and isinstance(type, Aggregate):
                        type = type.member(indices[-1])[1]
                return builder.emit(op, type, first, *inserted, indices=tuple(indices))
            case "switch":
                return self._switch(first, tokens)
        raise tokens.unsupported()

    def _index(self, tokens: Tokens, signed: bool) -> Value:
        index = self._typed(tokens)
        type = I32.vector(index.type.lanes)
        if isinstance(index, Constant):
            return Constant(type, index.signed if signed else index.bits)
        return self.builder.resize(index, type, signed)

    def _mask(self, tokens: Tokens) -> list[int]:
        tokens.expect(",")
        type = tokens.type()
        if tokens.peek() == "<":
            lanes = [self._typed(tokens) for _ in tokens.items()]
        else:
            lanes = [self._value(tokens, type)] * type.lanes
        return [getattr(lane, "bits", -1) for lane in lanes]

    def _call(self, tokens: Tokens) -> Value:
        returns = tokens.type()
        if tokens.peek() == "(":
            raise Unsupported(_NO_VARIADICS)
        if tokens.peek() == "asm":
            raise Unsupported("a kernel cannot have inline assembly")
        target = self._value(tokens, PTR)
        is_foreign = target not in self.defined
        arguments = [self._typed(tokens, widen=is_foreign) for _ in tokens.items()]
        if isinstance(target, Symbol) and target.name.startswith("llvm.threadlocal.address"):
            return arguments[0]  # a core has one thread
        if isinstance(target, Symbol):
            return self.builder.call(target.name, returns, *arguments)
        return self.builder.call("", returns, *arguments, target)

    def _phi(self, tokens: Tokens) -> Value:
        phi, here = self.builder.emit("phi", tokens.type()), self.builder.block
        while tokens.accept("["):
            code = self.builder.block = Block()
            phi.add_incoming(self._value(tokens, phi.type), self._target(tokens))
            self.edge_values.append((phi.blocks[-1], code))
            tokens.expect("]")
            tokens.accept(",")
        self.builder.block = here
        return phi

    def _address(self, tokens: Tokens, flags: frozenset[str]) -> Value:
        type: Type = array_of(tokens.type(), 0)
        pointer, constant = self._typed(tokens), 0
        while tokens.peek() == "," and tokens.peek(1)[0] != "!":
            index = self._index(tokens, signed=True)
            layout = type if isinstance(type, Aggregate) else array_of(type.element, 0)
            if isinstance(index, Constant) and not index.type.lanes:
                offset, type = layout.member(index.signed)
                constant += offset
                continue
            type = layout.members[0]
            if type.size != 1:
                index = self.builder.binary("mul", index, type.size, ["nsw"] if flags else [])
            pointer = self.builder.ptradd(pointer, index, flags)
        return self.builder.ptradd(pointer, constant, flags) if constant else pointer

    def _switch(self, value: Value, tokens: Tokens) -> Value:
        builder, default = self.builder, self._target(tokens)
        tests = [builder.block]
        for _ in tokens.items():
            matches = builder.compare("eq", value, self._typed(tokens))
            tests.append(self.function.add_block("case"))
            builder.branch(matches, self._target(tokens), tests[-1])
            builder.block = tests[-1]
        self.switches.append((tests[0], tests))
        return builder.jump(default)
