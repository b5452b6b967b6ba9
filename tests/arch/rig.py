"""What the tests of both instruction sets share."""

import pytest

from aieplug.arch.encoding import Immediate
from aieplug.arch.form import PLACEHOLDER
from aieplug.arch.isa import load_isa

ISA, AIE2P = load_isa("aie2"), load_isa("aie2p")
each_isa = pytest.mark.parametrize("isa", [ISA, AIE2P], ids=lambda isa: isa.name)


def random_instruction(form, rng, isa):
    """Text for `form`, and the operands that it shows."""
    codes, values = {}, {}
    for operand in form.operands:
        kind = operand.kind
        if isinstance(kind, Immediate):
            value = rng.choice([kind.values[0], kind.values[-1], rng.choice(kind.values)])
        else:
            value = rng.choice(list(kind))
        values[operand.role] = kind.decode(codes.setdefault(operand.field, kind.encode(value)))
    shown = PLACEHOLDER.sub(lambda match: isa.spell(values[match[1]]), form.syntax)
    shown = shown.replace("[#", "[")
    return f"{form.mnemonic} {shown}".strip(), values
