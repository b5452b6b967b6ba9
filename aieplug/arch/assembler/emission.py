"""Makes the bytes of a section that has been laid out."""

from collections import Counter
from functools import partial

from aieplug.arch.assembler.packing import Packing
from aieplug.arch.assembler.placement import WORD, Number, Placement, Section
from aieplug.arch.assembler.source import blame
from aieplug.arch.assembler.statement import evaluate, terms
from aieplug.arch.objects import (
    LONG_SLOT,
    ObjectSection,
    Relocation,
)
from aieplug.errors import FormatError


def emit(placement: Placement, section: Section) -> ObjectSection:
    emitter = _Emitter(placement)
    for line, item in section.items:
        with blame(line):
            if isinstance(item, Packing):
                emitter.add_bundle(item)
            elif isinstance(item, Number):
                emitter.add_number(item)
            else:
                emitter.data += item
    return ObjectSection(
        name=section.name,
        data=bytes(emitter.data),
        is_code=section.is_code,
        alignment=section.alignment,
        relocations=tuple(emitter.relocations),
        lines=tuple(section.lines),
    )


class _Emitter:
    def __init__(self, placement: Placement) -> None:
        self._placement = placement
        self.data = bytearray()
        self.relocations: list[Relocation] = []

    def add_bundle(self, bundle: Packing) -> None:
        words = dict(self._placement.isa.no_ops)
        for slot, statement in bundle.statements.items():
            value_of = partial(self._value, holds_address=slot == LONG_SLOT, in_bundle=True)
            words[slot] = statement.encode(value_of)
        self.data += bundle.layout.pack(words)

    def add_number(self, number: Number) -> None:
        size, expression = number
        value = self._value(expression, holds_address=size == WORD, in_bundle=False)
        try:
            self.data += value.to_bytes(size, "little", signed=value < 0)
        except OverflowError:
            raise FormatError(f"{expression!r} does not fit {8 * size} bits") from None

    def _value(self, expression: str, *, holds_address: bool, in_bundle: bool) -> int:
        """What to encode now. An address is noted as a relocation, and 0 stands in for it."""
        placement = self._placement
        if placement.origin is not None:
            return evaluate(expression, placement.offsets)
        total, bases = 0, Counter[str | int]()
        for sign, term in terms(expression):
            if isinstance(term, int):
                total += sign * term
            elif term not in placement.offsets or placement.bindings.get(term) == "weak":
                bases[term] += sign
            else:
                total += sign * placement.offsets[term]
                if home := placement.homes[term]:
                    bases[home.number] += sign
        unknown = {base: count for base, count in bases.items() if count}
        if not unknown:
            return total
        if not holds_address or [*unknown.values()] != [1]:
            raise FormatError(
                f"{expression!r} is not known before linking, "
                "and only a jump, movxm or .word can wait for one address plus a number"
            )
        self.relocations.append(Relocation(len(self.data), next(iter(unknown)), total, in_bundle))
        return 0
