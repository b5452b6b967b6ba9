"""The types of generated code. `i16 * 32` is a vector of thirty-two signed 16-bit lanes."""

import functools
from typing import NamedTuple


class Type(NamedTuple):
    lane_bits: int
    kind: str  # as in NumPy: i, u or f; and p for a host pointer
    lanes: int = 1

    def __mul__(self, lanes: int) -> "Type":  # type: ignore[override]
        return Type(self.lane_bits, self.kind, lanes)

    @property
    def bits(self) -> int:
        return self.lane_bits * self.lanes

    @property
    def lane(self) -> "Type":
        return self * 1

    @property
    def signed(self) -> bool:
        return self.kind == "i"

    @property
    def smallest(self) -> int:
        return -(1 << self.lane_bits - 1) if self.signed else 0

    @property
    def largest(self) -> int:
        return (1 << self.lane_bits - self.signed) - 1

    def wrap(self, number: int) -> int:
        return (number - self.smallest) % (1 << self.lane_bits) + self.smallest

    def filling(self, bits: int) -> "Type":
        """The vector of these lanes that is `bits` wide."""
        return self * (bits // self.lane_bits)

    @property
    def host_lanes(self) -> int:
        """Padded to a power of two. LLVM would take any other vector apart, lane by lane."""
        return 1 << (self.lanes - 1).bit_length()

    @property
    def suffix(self) -> str:
        """As the names of LLVM's intrinsics spell it."""
        lane = f"{'f' if self.kind == 'f' else 'i'}{self.lane_bits}"
        return lane if self.lanes == 1 else f"v{self.host_lanes}{lane}"

    @property
    def llvm(self) -> str:
        return _spelled(self)


@functools.cache
def _spelled(type: Type) -> str:
    if type.kind == "p":
        return "ptr"
    lane = _FLOATS[type.lane_bits] if type.kind == "f" else f"i{type.lane_bits}"
    return lane if type.lanes == 1 else f"<{type.host_lanes} x {lane}>"


def integer(bits: int, signed: bool) -> Type:
    return Type(bits, "i" if signed else "u")


_FLOATS = {32: "float", 64: "double"}

boolean = Type(1, "u")
i8, i16, i32, i64 = Type(8, "i"), Type(16, "i"), Type(32, "i"), Type(64, "i")
u8, u16, u32, u64 = Type(8, "u"), Type(16, "u"), Type(32, "u"), Type(64, "u")
f32, f64 = Type(32, "f"), Type(64, "f")
pointer = Type(64, "p")
