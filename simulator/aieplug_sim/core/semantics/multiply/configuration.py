"""The register that directs a multiply."""

from typing import NamedTuple

from aieplug.arch.multiplies import (
    CONFIGURATION,
    ZERO_ACCUMULATOR,
)
from aieplug.errors import NotModelled
from aieplug_sim.core.translation.operation import Operation
from aieplug_sim.jit import Type, i32, i64

# Whether a mnemonic subtracts its product, its first accumulator and its second.
SUBTRACTS = {
    "mul": (False, False, False),
    "negmul": (True, False, False),
    "mac": (False, False, False),
    "msc": (True, False, False),
    "negmac": (True, True, False),
    "negmsc": (False, True, False),
    "addmac": (False, False, False),
    "addmsc": (True, False, False),
    "submac": (False, False, True),
    "submsc": (True, False, True),
    "add": (False, False, False),
    "sub": (False, False, True),
    "negadd": (False, True, True),
    "negsub": (False, True, False),
    "neg": (False, True, False),
}

# The bit that zeroes the accumulator often changes within a loop, so it is tested at run time.
_SPECIALISED_BITS = sum(each.mask for each in CONFIGURATION.fields.values()) - ZERO_ACCUMULATOR
_WHOLE_MASK = 0xFF


class Configuration(NamedTuple):
    """The fields of the configuration word, with the mnemonic's own signs folded in."""

    amode: int
    bmode: int
    variant: int
    b_signed: bool
    a_signed: bool
    shift16: bool
    subtract_product: bool
    subtract_acc: bool
    subtract_acc2: bool
    negation_mask: int

    @classmethod
    def of(cls, op: Operation, name: str) -> "Configuration":
        fields = CONFIGURATION.unpack(op.mode("conf", _SPECIALISED_BITS))
        product, acc, acc2 = SUBTRACTS[name]
        return cls(
            amode=fields["amode"],
            bmode=fields["bmode"],
            variant=fields["variant"],
            b_signed=bool(fields["b_signed"]),
            a_signed=bool(fields["a_signed"]),
            shift16=bool(fields["shift16"]),
            subtract_product=product != fields["subtract_product"],
            subtract_acc=acc != fields["subtract_acc"],
            subtract_acc2=acc2 != fields["subtract_acc2"],
            negation_mask=fields["negation_mask"],
        )

    @property
    def mode(self) -> tuple[int, int, int]:
        return self.amode, self.bmode, self.variant

    @property
    def floating(self) -> bool:
        return self.amode >= 2

    @property
    def lane(self) -> Type:
        return i64 if self.amode == 1 else i32

    @property
    def signs_mask(self) -> int:
        """The negation mask, inverted if the whole product is subtracted."""
        return self.negation_mask ^ _WHOLE_MASK * self.subtract_product

    def unknown(self) -> NotModelled:
        return NotModelled(
            f"this multiply is not modelled with amode {self.amode}, bmode {self.bmode} "
            f"and variant {self.variant}"
        )


def adds_first_accumulator(op: Operation) -> bool:
    return op.has("acc") and not op.mode("conf", ZERO_ACCUMULATOR)
