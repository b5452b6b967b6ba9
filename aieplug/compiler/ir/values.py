"""Values, instructions, blocks, functions and modules: plain mutable objects, equal by identity.

Constants alone are equal by value. `Instruction.op` is LLVM's opcode, and operands are in LLVM's
order, with these particulars:

    ptradd      [pointer, byte offset as i32]; it stands for every getelementptr
    load        [pointer], with `align`
    store       [value, pointer], with `align`
    alloca      [Constant bytes], with `align`
    icmp, fcmp  `predicate`
    call        the arguments, with `callee`; an indirect call has none, and its target comes last
    phi         operands[k] arrives from blocks[k]
    br          blocks == [target], or [condition] and blocks == [if true, if false]
    shufflevector  [a, b], with the mask in `indices`, where -1 is any lane
    extractvalue, insertvalue  `indices`

There is no switch, and there are no constant expressions: reading turns them into instructions.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from aieplug.compiler.ir.types import PTR, VOID, Type
from aieplug.errors import CompileError

BINARY = frozenset(
    {"add", "sub", "mul", "sdiv", "udiv", "srem", "urem", "shl", "lshr", "ashr", "and", "or", "xor"}
    | {"fadd", "fsub", "fmul", "fdiv", "frem"}
)
CASTS = frozenset(
    {"trunc", "zext", "sext", "fptrunc", "fpext", "fptosi", "fptoui", "sitofp", "uitofp"}
    | {"ptrtoint", "inttoptr", "bitcast"}
)
TERMINATORS = frozenset({"br", "ret", "unreachable"})

Node = TypeVar("Node")


def reverse_edges(successors: Mapping[Node, list[Node]]) -> dict[Node, list[Node]]:
    before: dict[Node, list[Node]] = {node: [] for node in successors}
    for node, following in successors.items():
        for successor in following:
            before[successor].append(node)
    return before


class SourceLine(NamedTuple):
    file: str
    number: int


class Unsupported(CompileError):
    """Something in a kernel for which the compiler has no code. A front end can quote its line."""

    def __init__(self, reason: str, line: SourceLine | None = None) -> None:
        super().__init__(reason)
        self.line = line


class Value:
    type: Type


@dataclass(frozen=True)
class Constant(Value):
    """A number, as its bits. With a vector type, that number in every lane."""

    type: Type
    bits: int  # kept unsigned

    def __post_init__(self) -> None:
        object.__setattr__(self, "bits", self.bits & (1 << self.type.bits) - 1)

    @property
    def signed(self) -> int:
        return self.bits - (self.bits >> self.type.bits - 1 << self.type.bits)


@dataclass(frozen=True)
class ConstantVector(Value):
    """A vector whose lanes differ."""

    type: Type
    lanes: tuple[int, ...]  # bits, kept unsigned

    def __post_init__(self) -> None:
        mask = (1 << self.type.bits) - 1
        object.__setattr__(self, "lanes", tuple(lane & mask for lane in self.lanes))


@dataclass(frozen=True)
class Undefined(Value):
    """LLVM's undef or poison: any bits will do."""

    type: Type


@dataclass(frozen=True)
class Symbol(Value):
    """The address of a global or a function."""

    name: str
    type: Type = PTR


@dataclass(eq=False)
class Argument(Value):
    type: Type
    name: str = ""
    attributes: set[str] = field(default_factory=set)  # noalias, readonly, signext, zeroext
    align: int = 0  # of what a pointer points to, where known


@dataclass(eq=False, repr=False)
class Instruction(Value):
    op: str
    type: Type
    operands: list[Value] = field(default_factory=list)
    blocks: list["Block"] = field(default_factory=list)
    name: str = ""  # a hint: printing makes names unique
    flags: frozenset[str] = frozenset()  # nsw, nuw, exact, disjoint, nneg, inbounds, volatile, ...
    predicate: str = ""
    callee: str = ""
    align: int = 0
    indices: tuple[int, ...] = ()
    line: SourceLine | None = None

    @property
    def intrinsic(self) -> str:
        """The family of a call to LLVM's or ours, such as "llvm.smax" or "aieplug.shift"."""
        if not self.callee.startswith(("llvm.", "aieplug.")):
            return ""
        return ".".join(self.callee.split(".", 2)[:2])

    @property
    def has_effect(self) -> bool:
        """Whether it must stay even if its value is not used."""
        if self.op == "call":
            pure = self.intrinsic and self.type != VOID
            return not pure
        return self.op == "store" or self.op in TERMINATORS or "volatile" in self.flags

    @property
    def is_vector(self) -> bool:
        """Whether it makes or takes a vector."""
        return bool(self.type.lanes) or any(each.type.lanes for each in self.operands)

    def copy(self) -> "Instruction":
        """As `dataclasses.replace` gives, but several times sooner. It shares the two lists."""
        twin = object.__new__(Instruction)
        twin.__dict__.update(self.__dict__)
        return twin

    def incoming(self, block: "Block") -> Value:
        return self.operands[self.blocks.index(block)]

    def add_incoming(self, value: Value, block: "Block") -> None:
        self.operands.append(value)
        self.blocks.append(block)

    def __repr__(self) -> str:
        return f"<%{self.name} = {self.op} {self.predicate or self.callee} {self.type}>"


@dataclass(eq=False, repr=False)
class Block:
    name: str = ""
    instructions: list[Instruction] = field(default_factory=list)

    @property
    def terminator(self) -> Instruction:
        return self.instructions[-1]

    @property
    def is_terminated(self) -> bool:
        return bool(self.instructions) and self.terminator.op in TERMINATORS

    @property
    def successors(self) -> list["Block"]:
        return self.terminator.blocks if self.is_terminated else []

    @property
    def phis(self) -> list[Instruction]:
        return [each for each in self.instructions if each.op == "phi"]

    def __repr__(self) -> str:
        return f"<block {self.name}>"


@dataclass(eq=False, repr=False)
class Function:
    """A definition. Whatever is called but not defined is declared when a module is printed."""

    name: str
    returns: Type = VOID
    arguments: list[Argument] = field(default_factory=list)
    blocks: list[Block] = field(default_factory=list)  # the entry first
    attributes: set[str] = field(default_factory=set)  # internal, noinline, alwaysinline, optsize

    def add_block(self, name: str = "") -> Block:
        self.blocks.append(Block(name))
        return self.blocks[-1]

    def instructions(self) -> Iterator[Instruction]:
        for block in self.blocks:
            yield from block.instructions

    def homes(self) -> dict[Instruction, Block]:
        return {each: block for block in self.blocks for each in block.instructions}

    def uses(self) -> dict[Value, list[Instruction]]:
        """The users of every argument, instruction and constant, as they are now."""
        users: dict[Value, list[Instruction]] = {each: [] for each in self.arguments}
        users.update({each: [] for each in self.instructions()})
        for instruction in self.instructions():
            for operand in instruction.operands:
                users.setdefault(operand, []).append(instruction)
        return users

    def predecessors(self) -> dict[Block, list[Block]]:
        return reverse_edges({block: block.successors for block in self.blocks})

    def replace(self, replacements: Mapping[Value, Value]) -> None:
        """Replace every use of each key, following chains of replacements."""

        def final(value: Value) -> Value:
            while value in replacements:
                value = replacements[value]
            return value

        for instruction in self.instructions() if replacements else ():
            instruction.operands = [final(operand) for operand in instruction.operands]

    def remove_dead_code(self) -> None:
        pending = [each for each in self.instructions() if each.has_effect]
        live = set(pending)
        while pending:
            for operand in pending.pop().operands:
                if isinstance(operand, Instruction) and operand not in live:
                    live.add(operand)
                    pending.append(operand)
        for block in self.blocks:
            block.instructions = [each for each in block.instructions if each in live]


@dataclass(eq=False)
class Global:
    name: str
    data: bytes
    align: int = 4
    constant: bool = True
    internal: bool = True
    # Where `data` holds an address: offset -> (symbol, addend). Those four bytes are zeros.
    addresses: dict[int, tuple[str, int]] = field(default_factory=dict)


@dataclass(eq=False)
class Module:
    """A `Symbol` or callee that is in neither table is for the linker to find."""

    functions: dict[str, Function] = field(default_factory=dict)
    globals: dict[str, Global] = field(default_factory=dict)

    def add(self, item: Function | Global) -> Symbol:
        if isinstance(item, Function):
            self.functions[item.name] = item
        else:
            self.globals[item.name] = item
        return Symbol(item.name)


def splatted(value: Value) -> Value | None:
    """The scalar that fills every lane, if one is known to."""
    if isinstance(value, Constant):
        return Constant(value.type.element, value.bits)
    if isinstance(value, Instruction) and value.op == "shufflevector" and max(value.indices) == 0:
        match value.operands[0]:
            case Instruction(op="insertelement", operands=[_, scalar, Constant(bits=0)]):
                return scalar
    return None
