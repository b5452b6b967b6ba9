"""Reads an instruction table. docs/reference/assembly.md describes the format."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from aieplug.arch.encoding import Field, Pattern, RegisterClass
from aieplug.arch.form import Form, Vocabulary
from aieplug.arch.hazards import UsageRule
from aieplug.arch.instruction import Register
from aieplug.errors import FormatError

_RANGE = re.compile(r"\{(\d+)\.\.(\d+)(?:\.\.(\d+))?\}")


@dataclass(frozen=True, slots=True)
class BundleFormat:
    size: int
    pattern: Pattern
    slots: Mapping[str, Field]  # most significant first, as listings print them

    def pack(self, words: Mapping[str, int]) -> bytes:
        filled = sum(place.deposit(words[slot]) for slot, place in self.slots.items())
        return (self.pattern.value | filled).to_bytes(self.size, "little")


@dataclass
class Table:
    branch_delay: int = 0
    vocabulary: Vocabulary = field(default_factory=Vocabulary)
    slot_letters: dict[str, str] = field(default_factory=dict)
    formats: list[BundleFormat] = field(default_factory=list)
    forms: list[Form] = field(default_factory=list)
    usage: list[UsageRule] = field(default_factory=list)
    limits: dict[str, int] = field(default_factory=dict)


def parse_table(text: str) -> Table:
    table = Table()
    for line in text.splitlines():
        keyword, _, rest = line.partition(" ")
        if keyword in table.slot_letters.values():
            table.forms.append(Form(keyword, rest, table.vocabulary))
        elif keyword not in ("", "#"):
            _declare(table, keyword, rest.split())
    return table


def _declare(table: Table, keyword: str, words: list[str]) -> None:
    names = table.vocabulary
    match keyword, words:
        case "branch_delay", [bundles]:
            table.branch_delay = int(bundles)
        case "register", [bits, *groups]:
            names.registers.update({name: Register(name, int(bits)) for name in _flatten(groups)})
        case "join", groups:
            for name, *members in zip(*map(_expand, groups), strict=True):
                inner = [names.registers[member] for member in members]
                parts = tuple(part for each in inner for part in each.parts or (each,))
                names.registers[name] = Register(name, sum(part.bits for part in parts), parts)
        case "spell", [registers, spellings]:
            names.spellings.update(zip(_expand(registers), _expand(spellings), strict=True))
        case "class", [name, bits, *members]:
            _extend_class(names, name, Pattern(bits), members)
        case "slots", pairs:
            table.slot_letters.update({pair[0]: pair[2:] for pair in pairs})
        case "roles", pairs:
            names.role_letters.update({pair[2:]: pair[0] for pair in pairs})
        case "uses", _:
            table.usage.append(UsageRule.parse(words))
        case "limit", [name, value]:
            table.limits[name] = int(value)
        case "bundle", [bits]:
            pattern = Pattern(bits)
            slots = {table.slot_letters[each]: pattern.field(each) for each in pattern.letters}
            table.formats.append(BundleFormat(pattern.width // 8, pattern, slots))
        case _:
            raise FormatError(f"cannot read the table line '{keyword} {' '.join(words)}'")


def _extend_class(names: Vocabulary, name: str, pattern: Pattern, members: list[str]) -> None:
    if "." in pattern.text:
        place, numbered = pattern.field("."), names.classes[members[0]].registers
    else:
        place = pattern.field("n")
        numbered = dict(enumerate(names.registers[member] for member in _flatten(members)))
    known = names.classes.setdefault(name, RegisterClass(pattern.width))
    for number, register in numbered.items():
        code = pattern.value | place.deposit(number)
        if code in known.registers or number >> place.width or pattern.width != known.width:
            raise FormatError(f"class {name} has no room for {register.name} at {pattern.text}")
        known.registers[code] = register


def _flatten(groups: list[str]) -> Iterator[str]:
    return (name for group in groups for name in _expand(group))


def _expand(group: str) -> list[str]:
    """`x{0..4..2}` is x0, x2 and x4. Several ranges in one name advance together."""
    ranges = [range(int(a), int(b) + 1, int(step or 1)) for a, b, step in _RANGE.findall(group)]
    template = _RANGE.sub("{}", group)
    return [template.format(*numbers) for numbers in zip(*ranges, strict=True)] or [group]
