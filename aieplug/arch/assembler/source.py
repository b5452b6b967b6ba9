"""Assembly text as lines: labels apart, comments gone and repeats written out."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from aieplug.arch.assembler.statement import SYMBOL, evaluate
from aieplug.errors import FormatError

_LINE_END = re.compile(r"\r\n?|\n")  # `splitlines` would also end a comment at a form feed
_LABEL = re.compile(rf"\s*({SYMBOL}):")
_BEFORE_COMMENT = re.compile(r'^(?:[^"/]+|"(?:[^"\\]|\\.)*"?|/(?!/))*')
# Far beyond any program: they only stop a slip in a count from running away.
_LINE_LIMIT = 1 << 18
_REPEATED_CHARACTERS = 1 << 22
_NESTING_LIMIT = 64
_LONGEST_MESSAGE = 2000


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
        message, half = str(error), _LONGEST_MESSAGE // 2
        if len(message) > _LONGEST_MESSAGE:  # it quotes a huge line
            message = f"{message[:half]} ... {message[-half:]}"
        raise FormatError(f"line {line.number}: {message}") from None


def _split(text: str) -> Iterator[Line]:
    for number, raw in enumerate(_LINE_END.split(text.removeprefix("\ufeff")), 1):
        source = _BEFORE_COMMENT.findall(raw)[0]
        labels, position = [], 0
        while label := _LABEL.match(source, position):
            labels.append(label[1])
            position = label.end()
        yield Line(number, labels, source[position:].strip())


def _repeat(lines: Iterable[Line]) -> list[Line]:
    """Writes out each `.rept` block."""
    result: list[Line] = []
    opened: list[tuple[Line, int, int]] = []  # each with its count, and where its block starts
    repeated = 0
    for line in lines:
        name, argument = line.directive
        result.append(line._replace(text="") if name in (".rept", ".endr") else line)
        with blame(line):
            if name == ".rept":
                opened.append((line, count_of(argument, _LINE_LIMIT), len(result)))
                _limit(len(opened), _NESTING_LIMIT, "levels of .rept")
            elif name == ".endr":
                if not opened:
                    raise FormatError(".endr has no .rept")
                _, count, start = opened.pop()
                _limit(start + count * (len(result) - start), _LINE_LIMIT, "lines after .rept")
                repeated += count * sum(len(each.text) + 1 for each in result[start:])
                _limit(repeated, _REPEATED_CHARACTERS, "repeated characters")
                result[start:] *= count
            _limit(len(result), _LINE_LIMIT, "lines")
    if opened:
        raise FormatError(f"line {opened[-1][0].number}: .rept has no .endr")
    return result


def _limit(count: int, most: int, things: str) -> None:
    if count > most:
        raise FormatError(f"the text has more than {most} {things}")


def count_of(expression: str, limit: int) -> int:
    value = evaluate(expression, {})
    if not 0 <= value <= limit:
        raise FormatError(f"{expression!r} must be from 0 to {limit}")
    return value
