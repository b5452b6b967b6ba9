"""One instruction of assembly text: which form it means, and its bits."""

import difflib
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

from aieplug.arch.encoding import Immediate, RegisterClass
from aieplug.arch.form import PLACEHOLDER, Form, Operand
from aieplug.arch.instruction import Register
from aieplug.arch.isa import Isa
from aieplug.errors import FormatError

SYMBOL = r"(?:[^\W\d]|[.$])[\w.$]*"
_WORD_BITS = 32
_OPERAND = re.compile(r"[^\s,\[\]][^,\[\]]*")
_SUBSCRIPT = re.compile(r"\[\s*(?=\d)")  # the one immediate that has no #
_TERM = re.compile(rf"\s*([+-]?)\s*(?:({SYMBOL})|(0x[0-9a-f]+|0b[01]+|\d{{1,20}})\b)\s*", re.I)


def terms(expression: str) -> Iterator[tuple[int, str | int]]:
    """The signs, with the labels or numbers, of a sum such as `end-start+0x10` or `(table+4)`."""
    if expression.startswith("(") and expression.endswith(")"):
        expression = expression[1:-1]
    position = 0
    while position < len(expression) or not position:
        term = _TERM.match(expression, position)
        if not term or (position and not term[1]):
            raise FormatError(f"{expression!r} is not a number, a label or a sum of them")
        sign, label, number = term.groups()
        yield -1 if sign == "-" else 1, label or _number(number)
        position = term.end()


def _number(digits: str) -> int:
    """As in C and llvm-aie, a leading zero means octal."""
    try:
        return int(digits, 8 if digits.isdigit() and digits.startswith("0") else 0)
    except ValueError:
        raise FormatError(f"{digits!r} is not a number: a leading zero means octal") from None


def evaluate(expression: str, symbols: Mapping[str, int]) -> int:
    total = 0
    for sign, term in terms(expression):
        if isinstance(term, str) and term not in symbols:
            raise FormatError(f"the label {term!r} is not defined")
        total += sign * (symbols[term] if isinstance(term, str) else term)
    return total


@dataclass(frozen=True, slots=True)
class Statement:
    """Registers settle the form, and so the bundle's size, before any label has a value."""

    text: str
    form: Form
    arguments: Sequence[Register | str]  # an immediate is still an expression

    def encode(self, value_of: Callable[[str], int]) -> int:
        values = {
            operand.role: self._resolve(operand, argument, value_of)
            for operand, argument in zip(self.form.operands, self.arguments, strict=True)
        }
        word = self.form.encode(values)
        if word is None:
            raise FormatError(f"{self.text!r} must repeat a register: {_usage(self.form)}")
        return word

    def _resolve(
        self, operand: Operand, argument: Register | str, value_of: Callable[[str], int]
    ) -> Register | int:
        if isinstance(argument, Register):
            return argument
        assert isinstance(operand.kind, Immediate)
        value, allowed = value_of(argument), operand.kind.values
        if operand.kind.width == _WORD_BITS and value >> _WORD_BITS - 1 == 1:
            value -= 1 << _WORD_BITS  # a whole word may be written unsigned
        if value not in allowed:
            steps = f" in steps of {allowed.step}" if allowed.step > 1 else ""
            raise FormatError(
                f"the operand #{argument} of {self.text!r} must be "
                f"from {allowed[0]} to {allowed[-1]}{steps}"
            )
        return value


def parse_statement(text: str, isa: Isa) -> Statement:
    mnemonic, rest = [*text.split(None, 1), ""][:2]
    forms = isa.forms_by_mnemonic.get(mnemonic.lower())
    if not forms:
        near = difflib.get_close_matches(mnemonic.lower(), isa.forms_by_mnemonic, n=1)
        hint = f"; did you mean {near[0]}?" if near else ""
        raise FormatError(f"{mnemonic!r} is not an {isa.name} instruction{hint}")
    words = [word.strip() for word in _OPERAND.findall(_SUBSCRIPT.sub("[#", rest))]
    shape = _shape(rest)
    candidates = [form for form in forms if _shape(form.syntax) == shape]
    if not candidates:
        usages = " or ".join(dict.fromkeys(map(_usage, forms)))
        raise FormatError(f"{text!r} does not have the operands of {usages}")
    matches: dict[Form, list[Register | str]] = {form: [] for form in candidates}
    for index, word in enumerate(words):
        operands = [form.operands[index] for form in matches]
        matches = {
            form: [*earlier, argument]
            for form, earlier in matches.items()
            if (argument := _read(word, form.operands[index], isa)) is not None
        }
        if not matches:
            raise FormatError(
                f"operand {index + 1} of {text!r} must be {_choices(operands, isa)}, not {word!r}"
            )
    return Statement(text, *next(iter(matches.items())))


def _read(word: str, operand: Operand, isa: Isa) -> Register | str | None:
    if isinstance(operand.kind, Immediate):
        return word[1:] if word.startswith("#") else None
    if not word.lower().endswith(operand.suffix):
        return None
    return _spellings(operand.kind, isa).get(word.lower().removesuffix(operand.suffix))


@cache
def _spellings(kind: RegisterClass, isa: Isa) -> Mapping[str, Register]:
    return {isa.spell(register).lower(): register for register in kind}


def _shape(operands: str) -> str:
    """The punctuation alone: `_,[_],_`."""
    return "".join(_OPERAND.sub("_", operands).split())


def _usage(form: Form) -> str:
    shown = PLACEHOLDER.sub(lambda match: match[3 if match[2] == "=" else 1], form.syntax)
    return repr(f"{form.mnemonic} {shown}".rstrip())


def _choices(operands: Sequence[Operand], isa: Isa) -> str:
    """What these operands accept, each register file as its first and last: `r0 to r31`."""
    files: dict[str, set[str]] = {}
    for operand in operands:
        kind = operand.kind
        for name in ["#immediate"] if isinstance(kind, Immediate) else map(isa.spell, kind):
            written = name + operand.suffix
            files.setdefault(re.sub(r"\d+", "0", written), set()).add(written)
    ordered = (sorted(names, key=lambda name: (len(name), name)) for names in files.values())
    return ", ".join(" to ".join(dict.fromkeys((names[0], names[-1]))) for names in ordered)
