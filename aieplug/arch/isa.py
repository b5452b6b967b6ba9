"""An instruction set, as its table describes it: decodes bundles and encodes them back."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import Generic, TypeVar

from aieplug.arch.form import Form
from aieplug.arch.instruction import Bundle, Instruction, Register
from aieplug.arch.table import BundleFormat, Table, parse_table
from aieplug.errors import FormatError, NotModelled

_TABLES = Path(__file__).with_name("tables")
_REMEMBERED_INSTRUCTIONS = 1 << 16

_Entry = TypeVar("_Entry", Form, BundleFormat)


class _PatternIndex(Generic[_Entry]):
    """Finds the entries whose fixed bits a word has, with one look-up for each distinct mask."""

    def __init__(self, entries: Iterable[_Entry]) -> None:
        self._by_mask: dict[int, dict[int, list[_Entry]]] = {}
        for entry in entries:
            by_value = self._by_mask.setdefault(entry.pattern.mask, {})
            by_value.setdefault(entry.pattern.value, []).append(entry)

    def matching(self, word: int) -> Iterable[_Entry]:
        for mask, by_value in self._by_mask.items():
            if word & mask in by_value:
                yield from by_value[word & mask]


class Isa:
    def __init__(self, name: str, table: Table) -> None:
        self.name = name
        self.branch_delay = table.branch_delay
        self.registers: Mapping[str, Register] = table.vocabulary.registers
        self.classes = table.vocabulary.classes
        self.usage, self.limits = table.usage, table.limits
        self.spell = table.vocabulary.spell
        self.forms: Sequence[Form] = table.forms
        self.formats: Sequence[BundleFormat] = sorted(table.formats, key=lambda each: each.size)
        self._format_index = _PatternIndex(self.formats)
        self._slot_index = cache(
            lambda slot: _PatternIndex(form for form in self.forms if form.slot == slot)
        )
        self._decode_slot = lru_cache(_REMEMBERED_INSTRUCTIONS)(self._find_instruction)

    @cached_property
    def forms_by_mnemonic(self) -> Mapping[str, Sequence[Form]]:
        forms: dict[str, list[Form]] = {}
        for form in self.forms:
            forms.setdefault(form.mnemonic, []).append(form)
        return forms

    @cached_property
    def no_ops(self) -> Mapping[str, int]:
        """The word that leaves each slot idle. A table lists it first."""
        return {form.slot: form.pattern.value for form in reversed(self.forms)}

    def decode(self, code: bytes, address: int) -> Bundle:
        """The bundle at `code[address:]`."""
        if not 0 <= address < len(code):
            raise FormatError(f"address {address:#x} is outside the {len(code)} bytes of code")
        window = code[address : address + self.formats[-1].size]
        word = int.from_bytes(window, "little")
        for layout in self._format_index.matching(word):
            if layout.size > len(window):
                raise FormatError(f"the code ends inside the bundle at {address:#x}")
            instructions = []
            for slot, place in layout.slots.items():
                instruction = self._decode_slot(slot, place.extract(word))
                if instruction is None:
                    raise FormatError(
                        f"the {slot} slot of the bundle at {address:#x} "
                        f"({window[: layout.size].hex(' ')}) is not an {self.name} instruction"
                    )
                instructions.append(instruction)
            return Bundle(address, layout.size, tuple(instructions))
        raise FormatError(
            f"the bytes at {address:#x} ({window.hex(' ')}) are not an {self.name} bundle"
        )

    def _find_instruction(self, slot: str, word: int) -> Instruction | None:
        decoded = (form.decode(word) for form in self._slot_index(slot).matching(word))
        return next(filter(None, decoded), None)

    def encode(self, bundle: Bundle) -> bytes:
        """The bytes that decode to `bundle`, built from its operands."""
        words = {each.slot: self._encode_instruction(each) for each in bundle.instructions}
        for layout in self.formats:
            if layout.size == bundle.size and layout.slots.keys() == words.keys():
                return layout.pack(words)
        raise FormatError(f"no {bundle.size}-byte bundle has the slots {', '.join(words)}")

    def _encode_instruction(self, instruction: Instruction) -> int:
        for form in self.forms_by_mnemonic.get(instruction.mnemonic, ()):
            word = form.encode(instruction.operands, instruction.spare_bits)
            if word is not None and self._decode_slot(instruction.slot, word) == instruction:
                return word
        raise FormatError(f"'{instruction.text}' has no {self.name} encoding")


@cache
def load_isa(name: str) -> Isa:
    tables = {path.stem: path for path in _TABLES.glob("*.isa")}
    if name not in tables:
        known = ", ".join(sorted(tables))
        raise NotModelled(f"there is no instruction table for {name!r}, only for {known}")
    return Isa(name, parse_table(tables[name].read_text(encoding="utf-8")))
