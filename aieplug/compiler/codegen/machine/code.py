"""The machine IR: the table's instructions, in program order, on variables that have parts."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from itertools import count
from typing import TYPE_CHECKING, Any, NamedTuple

from aieplug.compiler import ir
from aieplug.compiler.codegen.machine.aliasing import Footprint
from aieplug.compiler.codegen.machine.target import Names, Shape, Target
from aieplug.compiler.ir.values import reverse_edges
from aieplug.errors import CompileError

if TYPE_CHECKING:
    from aieplug.compiler.codegen.bundling.timeline import Timeline

_FILES = {"L": "R", "W": "X", "Y": "X"} | dict.fromkeys(("AM", "BM", "DM"), "CM")
_FILES |= dict.fromkeys(("M", "DN", "DJ", "DC", "D3"), "D2")
_MOST_PARTS = 8  # of a register
_cell_numbers = count(0, _MOST_PARTS)
# Until they are known, these numbers choose the forms for an address and an offset from sp.
_ANY_ADDRESS, _ANY_SLOT = 0x7FFFF, -64

Cell = int | str  # an indivisible part of a variable, or of a register


class Var:
    """A virtual register, which will be one of `allowed`."""

    __slots__ = ("allowed", "cell", "home", "origin", "size", "spillable", "target")

    def __init__(self, target: Target, allowed: Names, spillable: bool = True) -> None:
        self.target, self.allowed, self.spillable = target, allowed, spillable
        self.size = len(target.units[next(iter(allowed))])
        self.cell = next(_cell_numbers)
        self.home: Block | None = None  # during selection, where it is defined
        self.origin: Op | None = None  # during selection, its definition if that has no inputs

    def __hash__(self) -> int:
        return self.cell

    @property
    def whole(self) -> "Reg":
        return Reg(self, 0, self.size)

    @property
    def file(self) -> str:
        """The same for all kinds of register that overlap."""
        return _FILES.get(kind := self.target.kind(self.allowed), kind)

    @property
    def pinned(self) -> str | None:
        return next(iter(self.allowed)) if len(self.allowed) == 1 else None


class Reg(NamedTuple):
    """A variable, or a run of its cells."""

    var: Var
    first: int
    length: int

    @property
    def cells(self) -> range:
        return range(self.var.cell + self.first, self.var.cell + self.first + self.length)

    @property
    def choices(self) -> Names:
        return self.var.target.parts(self.var.allowed, self.first, self.length)

    @property
    def kind(self) -> str:
        return self.var.target.kind(self.choices)

    @property
    def bits(self) -> int:
        return self.var.target.bits(self.kind)

    def split(self, length: int) -> list["Reg"]:
        return [Reg(self.var, self.first + at, length) for at in range(0, self.length, length)]

    def __repr__(self) -> str:
        part = "" if self.length == self.var.size else f"[{self.first}+{self.length}]"
        return f"{self.var.pinned or self.kind}.{self.var.cell // _MOST_PARTS}{part}"


@dataclass(eq=False)
class Slot:
    """A part of the stack frame."""

    size: int
    align: int
    near: bool = True  # it is reached by offsets from sp, which have few bits
    offset: int = 0  # from sp, once the frame is laid out


@dataclass(frozen=True)
class SlotOffset:
    slot: Slot
    plus: int = 0


@dataclass(frozen=True)
class Address:
    """A number that the linker fills in."""

    symbol: str
    plus: int = 0


Operand = Reg | str | int | SlotOffset | Address  # a string names a real register
Word = Reg | int


class Kind(Enum):
    PLAIN = auto()
    COPY = auto()
    ABI_COPY = auto()  # to or from a register of the calling convention
    BARRIER = auto()  # nothing moves past it
    UNDEFINED = auto()  # starts a lifetime, and makes no code
    ENTRY = auto()  # defines the arguments
    CALL = auto()
    BRANCH = auto()  # to the block's first successor if `cond` is not zero, else to its second
    RETURN = auto()
    LOOP = auto()  # a hardware loop that already has its registers and its schedule


@dataclass(eq=False)
class Op:
    """Roles that start with `_` are not in the syntax: a call's arguments, for example."""

    mnemonics: tuple[str, ...]  # the scheduler chooses one
    operands: dict[str, Operand]
    inputs: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()
    classes: Mapping[str, Names] = field(default_factory=dict)  # what each register role accepts
    kind: Kind = Kind.PLAIN
    line: ir.SourceLine | None = None
    modes: Mapping[str, int] = field(default_factory=dict)  # of control registers
    memory: Footprint | None = None
    clobbers: Names = frozenset()
    timeline: "Timeline | None" = None

    def uses(self) -> list[Reg]:
        return [each for role in self.inputs if isinstance(each := self.operands[role], Reg)]

    def definitions(self) -> list[Reg]:
        return [each for role in self.outputs if isinstance(each := self.operands[role], Reg)]

    def reg(self, role: str) -> Reg:
        value = self.operands[role]
        assert isinstance(value, Reg)
        return value

    @property
    def is_copy(self) -> bool:
        return self.kind in (Kind.COPY, Kind.ABI_COPY)

    @property
    def has_effect(self) -> bool:
        if self.memory and (self.memory.writes or self.memory.volatile):
            return True
        if any(isinstance(self.operands[role], str) for role in self.outputs):
            return True
        return not (self.is_copy or self.kind in (Kind.PLAIN, Kind.UNDEFINED))

    def but(self, operands: Mapping[str, Operand] = {}, **fields: Any) -> "Op":
        return replace(self, operands={**self.operands, **operands}, **fields)

    def shape(self, target: Target) -> Shape:
        shape = shape_of(target, self.mnemonics, self.operands)
        if shape is None:
            raise CompileError(f"{target.isa.name} has no instruction {self!r}")
        return shape

    def __repr__(self) -> str:
        operands = ", ".join(f"{role}={value}" for role, value in self.operands.items())
        return f"{'|'.join(self.mnemonics) or self.kind.name} {operands}"


def stand_in(value: Operand) -> Names | int:
    """What decides the forms that an operand fits."""
    if isinstance(value, Reg):
        return value.choices
    if isinstance(value, str):
        return frozenset([value])
    if isinstance(value, int):
        return value
    return _ANY_ADDRESS if isinstance(value, Address) else _ANY_SLOT


def shape_of(
    target: Target, mnemonics: tuple[str, ...], operands: Mapping[str, Operand]
) -> Shape | None:
    pattern = [(role, stand_in(value)) for role, value in operands.items() if role[0] != "_"]
    return target.shape(mnemonics, tuple(pattern))


@dataclass(eq=False, repr=False)
class Block:
    name: str
    ops: list[Op] = field(default_factory=list)
    successors: list["Block"] = field(default_factory=list)
    loop: "Loop | None" = None  # the innermost that holds it
    # If the block is a hardware loop, the write of lc before it. It is its own first successor.
    counter: Op | None = None
    obstacle: str = ""  # to pipelining it

    @property
    def weight(self) -> int:
        return 8**self.loop.depth if self.loop else 1


@dataclass(eq=False, repr=False)
class Loop:
    preheader: Block
    blocks: set[Block]
    depth: int


class LoopReport(NamedTuple):
    """How an innermost loop was scheduled."""

    function: str
    line: ir.SourceLine | None
    ii: int  # cycles an iteration
    stages: int  # iterations in flight; 1 is not pipelined
    unrolled: int
    floor: int  # the II that its busiest slot or port allows
    obstacle: str = ""  # to pipelining

    def __str__(self) -> str:
        text = f"II {self.ii}"
        if self.obstacle:
            return f"{text}, not pipelined: {self.obstacle}"
        text += f" (its busiest unit needs {self.floor}), {self.stages} iterations in flight"
        return text + f", unrolled {self.unrolled} times" * (self.unrolled > 1)


@dataclass(eq=False, repr=False)
class Function:
    name: str
    target: Target
    blocks: list[Block] = field(default_factory=list)  # in the order of the code
    loops: list[Loop] = field(default_factory=list)  # outer ones first
    slots: list[Slot] = field(default_factory=list)
    outgoing: int = 0  # bytes of arguments that it passes on the stack
    caller: Slot = field(default_factory=lambda: Slot(0, 1))  # the caller's sp
    reports: list[LoopReport] = field(default_factory=list)

    def ops(self) -> Iterator[Op]:
        for block in self.blocks:
            yield from block.ops

    def predecessors(self) -> dict[Block, list[Block]]:
        return reverse_edges({block: block.successors for block in self.blocks})

    def new(self, allowed: str | Names, spillable: bool = True) -> Reg:
        names = self.target.kinds[allowed] if isinstance(allowed, str) else allowed
        return Var(self.target, names, spillable).whole

    def pin(self, register: str) -> Reg:
        return self.new(frozenset([register]), spillable=False)

    def add_slot(self, size: int, align: int, near: bool = True) -> Slot:
        self.slots.append(Slot(size, align, near))
        return self.slots[-1]

    def needed_ops(self) -> set[Op]:
        definitions: dict[int, list[Op]] = {}
        for op in self.ops():
            for reg in op.definitions():
                for cell in reg.cells:
                    definitions.setdefault(cell, []).append(op)
        live = {op for op in self.ops() if op.has_effect}
        pending = [reg for op in live for reg in op.uses()]
        while pending:
            for cell in pending.pop().cells:
                for op in definitions.pop(cell, ()):
                    if op not in live:
                        live.add(op)
                        pending += op.uses()
        return live

    def remove_dead_code(self) -> None:
        needed = self.needed_ops()
        for block in self.blocks:
            block.ops = [op for op in block.ops if op in needed]

    def __str__(self) -> str:
        lines = []
        for block in self.blocks:
            lines.append(f"{block.name}: -> {' '.join(each.name for each in block.successors)}")
            lines += [f"    {op!r}" for op in block.ops]
        return "\n".join(lines)
