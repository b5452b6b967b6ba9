"""The instructions that AIE2 and AIE2P spell differently, with the control registers they obey.

A control register is named only where it changes the result, so that fewer loops must switch one.
"""

from typing import Any

from aieplug.compiler.codegen.machine.code import Reg
from aieplug.compiler.codegen.vector.forms import HALF, VECTORS, WHOLE, Conversion

ROUNDING_MODES = {"floor": 0, "half_up": 9, "half_away": 11, "half_even": 12}


def _lanes(bits: int, signed: bool) -> str:
    return f"{'s' if signed else 'd'}{bits}"


def _unsigned(register: str, signed: bool) -> dict[str, int]:
    """AIE2's `d` lanes take their sign from a control register."""
    return {} if signed else {register: 0}


def adder(isa: str, name: str, bits: int, signed: bool) -> tuple[str, dict[str, Any]]:
    """The mnemonic and further operands of a vector adder operation that depends on the sign."""
    if isa == "aie2":
        return f"{name}.{_lanes(bits, signed)}", {"modes": _unsigned("crVaddSign", signed)}
    return f"{name}.{bits}", {"sign": f"vaddSign{signed:d}"}


def _step(isa: str, ratio: int) -> int:
    return HALF if isa == "aie2" and ratio == 4 else WHOLE


def upshift(isa: str, bits: int, signed: bool, wide: int, shift: int | Reg = 0) -> Conversion:
    ratio = wide // bits
    modes = {} if isinstance(shift, int) and shift < wide // 2 else {"crSat": 0}
    operands: dict[str, Any] = {"shift": shift, "modes": modes}
    if isa == "aie2":
        name = f"ups.s{wide}.{_lanes(bits, signed)}"
        modes |= _unsigned("crUPSSign", signed)
    else:
        name = f"ups.{ratio}x"
        operands["sign"] = f"upsSign{signed:d}"
        modes["crUPSMode"] = wide // 64
    return Conversion(name, ratio, _step(isa, ratio), operands)


def downshift(
    isa: str, wide: int, bits: int, signed: bool, shift: int | Reg, modes: dict[str, int]
) -> Conversion:
    ratio = wide // bits
    operands: dict[str, Any] = {"shift": shift}
    if isa == "aie2":
        name = f"srs.{_lanes(bits, signed)}.s{wide}"
        operands["modes"] = modes | _unsigned("crSRSSign", signed)
    else:
        name = f"srs.{ratio}x"
        operands |= {"sign": f"srsSign{signed:d}", "modes": modes | {"crSRSMode": wide // 64}}
    return Conversion(name, ratio, _step(isa, ratio), operands)


def to_float(isa: str) -> Conversion:
    return Conversion("conv.fp32.bf16", 2, HALF if isa == "aie2" else WHOLE, {})


def to_bfloat(isa: str) -> Conversion:
    operands = {"modes": {"crRnd": ROUNDING_MODES["half_even"]}}
    return Conversion("conv.bf16.fp32", 2, HALF if isa == "aie2" else WHOLE, operands)


# These two are for AIE2 alone: no recording or design has checked AIE2P's.
PACK = Conversion("pack.s8.s16", 2, HALF, {"modes": {"crSat": 0}}, VECTORS)


def unpack(signed: bool) -> Conversion:
    name = f"unpack.{_lanes(16, signed)}.{_lanes(8, signed)}"
    operands = {"modes": _unsigned("crUnpackSign", signed)}
    return Conversion(name, 2, HALF, operands, VECTORS, loadable=False)
