"""An instruction set as the compiler sees it: register files, and what each form costs."""

from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from typing import NamedTuple, TypeVar

from aieplug.arch.encoding import Immediate
from aieplug.arch.form import Form
from aieplug.arch.hazards import claims, soonest_claims
from aieplug.arch.isa import Isa, load_isa
from aieplug.design.linking.convention import CONVENTIONS, POINTER_REGISTERS, SCALAR_REGISTERS

Names = frozenset[str]
Pattern = tuple[tuple[str, Names | int], ...]  # by role, the possible registers or the number
Files = tuple[tuple[str, Names], ...]  # by role, a register of the right file
Forms = tuple[Form, ...]
_Operand = TypeVar("_Operand")

_KINDS = ("R", "L", "P", "M", "DJ", "S", "D2", "D3", "W", "X", "Y", "AM", "BM", "CM", "DM")
_PINNED_BY_FORMS = ("r16", "r27", "r29", "r31")
_ARGUMENTS = (*SCALAR_REGISTERS, *POINTER_REGISTERS)
_MOST_REMEMBERED = 1 << 13  # of the answers that depend on an operand's value
SLOTS = ("lda", "ldb", "st", "alu", "mv", "vec")


class Touch(NamedTuple):
    """A read or a write, at its worst over the forms that an instruction may turn out to have."""

    role: str
    stage: int
    sure_bypass: str | None
    any_bypass: str | None


class Option(NamedTuple):
    """One way to issue an instruction."""

    form: Form
    span: int  # the bundles after which nothing can clash with it
    rows: tuple[tuple[int, int, int], ...]  # cycles after issue, and strong and weak claims


class Shape(NamedTuple):
    options: tuple[Option, ...]
    reads: tuple[Touch, ...]
    writes: tuple[Touch, ...]
    memory_stages: tuple[int, ...]
    span: int  # the bundles after which anything may follow


class Target:
    def __init__(self, isa: Isa) -> None:
        self.isa = isa
        self.units = {
            name: tuple(part.name for part in register.parts) or (name,)
            for name, register in isa.registers.items()
        }
        self._by_units = {units: name for name, units in self.units.items()}
        self.kinds = {
            kind: frozenset(register.name for register in isa.classes[kind])
            for kind in _KINDS
            if kind in isa.classes
        }
        self.kinds |= {
            kind: frozenset(f"{kind.lower()}{n}" for n in range(8)) for kind in ("DN", "DC")
        }
        self.kind_of = {name: kind for kind, names in self.kinds.items() for name in names}
        self.convention = CONVENTIONS[isa.name]
        self.preserved = frozenset(self.convention.callee_saved)
        # The registers that a function must save before it uses them.
        self.costly = {name for name, own in self.units.items() if self.preserved.intersection(own)}
        self.allocatable = frozenset(unit for name in self.kind_of for unit in self.units[name])
        self._unit_bits = {slot: 1 << number for number, slot in enumerate(SLOTS)}
        self._unit_bits["lng"] = self._unit_bits["alu"] | self._unit_bits["mv"]
        self._soonest = soonest_claims(isa.usage)
        self.shape = lru_cache(_MOST_REMEMBERED)(self._shape)
        self._with_roles = cache(self._find_with_roles)
        self._combined = cache(self._combine)
        self.parts = cache(self._parts)
        self.in_order = cache(self._in_order)
        self.bundle_size = cache(self._bundle_size)
        self._rules = cache(lambda form: [rule for rule in isa.usage if rule.covers(form)])
        self._samples = cache(self._sample)

    def part(self, name: str, first: int, count: int) -> str:
        return self._by_units[self.units[name][first : first + count]]

    def _parts(self, names: Names, first: int, count: int) -> Names:
        return frozenset(self.part(name, first, count) for name in names)

    def narrow(self, names: Names, first: int, count: int, wanted: Names) -> Names:
        """Those of `names` whose given part is wanted."""
        if self.parts(names, first, count) <= wanted:
            return names
        return frozenset(name for name in names if self.part(name, first, count) in wanted)

    def kind(self, names: Names) -> str:
        return self.kind_of[next(iter(names))]

    def bits(self, kind: str) -> int:
        return self.isa.registers[next(iter(self.kinds[kind]))].bits

    def _bundle_size(self, slots: frozenset[str]) -> int:
        return min(each.size for each in self.isa.formats if slots <= each.slots.keys())

    def _in_order(self, names: Names) -> Sequence[str]:
        """The cheapest first: those that need no saving, and that nothing else asks for."""

        def cost(name: str) -> tuple[bool, bool, int, list[tuple[int, str]]]:
            units = self.units[name]
            argument = -_ARGUMENTS.index(units[0]) if units[0] in _ARGUMENTS else -99
            number = int("".join(filter(str.isdigit, units[0])))
            pinned = any(unit in _PINNED_BY_FORMS for unit in units)
            return name in self.costly, pinned, argument, [(number, name)]

        return sorted(names, key=cost)

    def _shape(self, mnemonics: tuple[str, ...], pattern: Pattern) -> Shape | None:
        """None if no form takes these operands."""
        forms = tuple(filter(None, (self._forms(each, pattern) for each in mnemonics)))
        files = tuple((role, self._samples(x)) for role, x in pattern if not isinstance(x, int))
        return self._combined(forms, files, frozenset(dict(pattern))) if forms else None

    def _sample(self, names: Names) -> Names:
        """A register of the same file, since all of a file claim alike."""
        name = next(iter(names))
        return frozenset([min(self.kinds[self.kind_of[name]]) if name in self.kind_of else name])

    def _forms(self, mnemonic: str, pattern: Pattern) -> Forms:
        """Those that the instruction may turn out to have: one for any choice of registers."""
        given = _spelled_out(mnemonic, pattern)
        forms = self._with_roles(mnemonic, frozenset(given))
        for role, value in given.items():
            forms = _accepting(forms, role, value)
        for role, value in given.items():
            is_open = not isinstance(value, int) and len(value) > 1
            if is_open and not _covers(forms, role, value):
                return ()
        return forms

    def _find_with_roles(self, mnemonic: str, roles: frozenset[str]) -> Forms:
        forms = self.isa.forms_by_mnemonic.get(mnemonic, ())
        return tuple(form for form in forms if limits_of(form).keys() == roles)

    def _combine(self, choices: Sequence[Forms], files: Files, roles: frozenset[str]) -> Shape:
        """`choices` has the forms of each mnemonic."""
        options = tuple(self._make_option(forms[0], files) for forms in choices)
        every = [form for forms in choices for form in forms]
        reads, writes = _merge(every, "reads", roles), _merge(every, "writes", roles)
        span = max(
            *(each.span for each in options),
            *(write.stage for form in every for write in form.writes),
            *(touch.stage - 1 for touch in reads),
            1,
        )
        return Shape(options, reads, writes, every[0].memory_stages, span)

    def _make_option(self, form: Form, files: Files) -> Option:
        operands = _spelled_out(form.mnemonic, files)
        rows, span = {0: [self._unit_bits[form.slot], 0]}, 1
        for unit, stage, weak in claims(form, self._rules(form), operands):
            bit = self._unit_bits.setdefault(unit, 1 << len(self._unit_bits))
            rows.setdefault(stage - 1, [0, 0])[weak] |= bit
            span = max(span, stage - self._soonest[unit] + 1)
        return Option(form, span, tuple((at, rows[at][0], rows[at][1]) for at in sorted(rows)))


def _spelled_out(mnemonic: str, operands: Sequence[tuple[str, _Operand]]) -> dict[str, _Operand]:
    """`or` serves as a move, by taking its one operand twice."""
    given = dict(operands)
    return {"b": given["a"], **given} if mnemonic == "or" else given


@lru_cache(_MOST_REMEMBERED)
def _accepting(forms: Forms, role: str, value: Names | int) -> Forms:
    return tuple(form for form in forms if accepts(limits_of(form)[role], value))


@cache
def _covers(forms: Forms, role: str, names: Names) -> bool:
    return not names.difference(*(limits_of(form)[role] for form in forms))


def accepts(limit: Names | range, value: Names | int) -> bool:
    if isinstance(value, int):
        return isinstance(limit, range) and value in limit
    return not isinstance(limit, range) and not limit.isdisjoint(value)


@cache
def limits_of(form: Form) -> Mapping[str, Names | range]:
    return {
        operand.role: operand.kind.values
        if isinstance(operand.kind, Immediate)
        else frozenset(register.name for register in operand.kind)
        for operand in form.operands
    }


def _merge(forms: Sequence[Form], column: str, given: frozenset[str]) -> tuple[Touch, ...]:
    """Status flags are left out: no instruction that we select reads one."""
    touches: dict[tuple[str, int], Touch] = {}
    for form in forms:
        for role, implicit, stage, bypass in getattr(form, column):
            if role not in given:
                role = "a" if role == "b" else implicit
            if not role.startswith("sr") or role == "src":
                old = touches.get((role, stage), Touch(role, stage, bypass, bypass))
                sure = bypass if old.sure_bypass == bypass else None
                touches[role, stage] = Touch(role, stage, sure, old.any_bypass or bypass)
    return tuple(touches.values())


@cache
def load_target(isa_name: str) -> Target:
    return Target(load_isa(isa_name))
