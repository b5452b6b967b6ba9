"""Assembly text as lines: labels apart, comments gone and repeats written out."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from aieplug.arch.statement import SYMBOL, evaluate
from aieplug.errors import FormatError

_LABEL = re.compile(rf"\s*({SYMBOL}):")
_BEFORE_COMMENT = re.compile(r'^(?:[^"/]+|"(?:[^"\\]|\\.)*"?|/(?!/))*')
_LINE_LIMIT = 1 << 18  # far beyond any program: it only stops a slip in a count from running away


class Line(NamedTuple):
    number: int
    labels: Sequence[str]
    text: str

    @property
    def directive(self) -> tuple[str, str]:
        name, argument = [*self.text.split(None, 1), "", ""][:2]
        return name.lower(), argument


def read_lines(text: str) -> list[Line]:
    return _repeat(_split(text))


@contextmanager
def blame(line: Line) -> Iterator[None]:
    try:
        yield
    except FormatError as error:
        raise FormatError(f"line {line.number}: {error}") from None


def _split(text: str) -> Iterator[Line]:
    for number, raw in enumerate(text.removeprefix("\ufeff").splitlines(), 1):
        source = _BEFORE_COMMENT.findall(raw)[0]
        labels, position = [], 0
        while label := _LABEL.match(source, position):
            labels.append(label[1])
            position = label.end()
        yield Line(number, labels, source[position:].strip())


def _repeat(lines: Iterable[Line]) -> list[Line]:
    """Writes out each `.rept` block."""
    result: list[Line] = []
    opened: list[tuple[Line, int, int]] = []
    for line in lines:
        name, argument = line.directive
        result.append(line._replace(text="") if name in (".rept", ".endr") else line)
        with blame(line):
            if name == ".rept":
                opened.append((line, count_of(argument, _LINE_LIMIT), len(result)))
            elif name == ".endr":
                if not opened:
                    raise FormatError(".endr has no .rept")
                _, count, start = opened.pop()
                if start + count * (len(result) - start) > _LINE_LIMIT:
                    raise FormatError(f".rept makes more than {_LINE_LIMIT} lines")
                result[start:] *= count
    if opened:
        raise FormatError(f"line {opened[-1][0].number}: .rept has no .endr")
    return result


def count_of(expression: str, limit: int) -> int:
    value = evaluate(expression, {})
    if not 0 <= value <= limit:
        raise FormatError(f"{expression!r} must be from 0 to {limit}")
    return value
