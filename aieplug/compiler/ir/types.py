"""LLVM's types, with the sizes that they have on a tile. `str(type)` is LLVM's spelling."""

from dataclasses import dataclass

DATA_LAYOUT = "e-m:e-p:32:32-i64:32-f64:32-n32-S256"


@dataclass(frozen=True)
class Type:
    """A scalar, or with `lanes` a vector of them."""

    kind: str  # "int", "float", "bfloat", "half", "double", "ptr", "void", "array" or "struct"
    bits: int  # of one lane
    lanes: int = 0  # 0 for a scalar

    @property
    def element(self) -> "Type":
        return Type(self.kind, self.bits) if self.lanes else self

    def vector(self, lanes: int) -> "Type":
        """This element type in so many lanes; with 0, the scalar."""
        return Type(self.kind, self.bits, lanes)

    @property
    def is_int(self) -> bool:
        return self.kind == "int"

    @property
    def is_float(self) -> bool:
        return self.kind in ("float", "bfloat", "half", "double")

    @property
    def is_pointer(self) -> bool:
        return self.kind == "ptr"

    @property
    def total_bits(self) -> int:
        return self.bits * (self.lanes or 1)

    @property
    def size(self) -> int:
        """Bytes in memory."""
        return (self.total_bits + 7) // 8

    @property
    def suffix(self) -> str:
        """The type as it is spelled in an intrinsic's name."""
        letters = {"int": "i", "bfloat": "bf"}.get(self.kind, "f")
        element = "p0" if self.is_pointer else f"{letters}{self.bits}"
        return f"v{self.lanes}{element}" if self.lanes else element

    def __str__(self) -> str:
        element = f"i{self.bits}" if self.is_int else self.kind
        return f"<{self.lanes} x {element}>" if self.lanes else element

    def __repr__(self) -> str:
        return str(self)


@dataclass(frozen=True, repr=False)
class Aggregate(Type):
    """An array or a struct. Only a few calls, `extractvalue` and `insertvalue` have such values."""

    members: tuple[Type, ...] = ()  # an array has one
    count: int = 0
    packed: bool = False
    offsets: tuple[int, ...] = ()  # of a struct's members
    align: int = 1

    def member(self, index: int) -> tuple[int, Type]:
        """A member's offset and type."""
        if self.kind == "array":
            return index * self.members[0].size, self.members[0]
        return self.offsets[index], self.members[index]

    def __str__(self) -> str:
        if self.kind == "array":
            return f"[{self.count} x {self.members[0]}]"
        inside = f"{{ {', '.join(map(str, self.members))} }}"
        return f"<{inside}>" if self.packed else inside


def integer(bits: int, lanes: int = 0) -> Type:
    return Type("int", bits, lanes)


def integer_limits(bits: int, signed: bool) -> tuple[int, int]:
    return (-(1 << bits - 1), (1 << bits - 1) - 1) if signed else (0, (1 << bits) - 1)


def array_of(element: Type, count: int) -> Aggregate:
    bits = 8 * element.size * count
    return Aggregate("array", bits, members=(element,), count=count, align=_alignment(element))


def struct_of(members: tuple[Type, ...], packed: bool = False) -> Aggregate:
    """Laid out as clang does for a tile."""
    offsets, end, align = [], 0, 1
    for member in members:
        boundary = 1 if packed else _alignment(member)
        offsets.append(end + -end % boundary)
        end, align = offsets[-1] + member.size, max(align, boundary)
    bits = 8 * (end + -end % align)
    return Aggregate("struct", bits, 0, members, packed=packed, offsets=(*offsets,), align=align)


def _alignment(type: Type) -> int:
    return type.align if isinstance(type, Aggregate) else type.size


VOID = Type("void", 0)
I1, I8, I16, I32, I64 = (integer(bits) for bits in (1, 8, 16, 32, 64))
BF16, F16 = Type("bfloat", 16), Type("half", 16)
F32, F64 = Type("float", 32), Type("double", 64)
PTR = Type("ptr", 32)
