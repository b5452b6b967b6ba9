"""A format string, parsed once, that renders all of its records together."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from aieplug.log import conversions
from aieplug.log.conversions import Style
from aieplug.log.strings import Strings

Words = NDArray[np.uint32]

WIDEST_FIELD = 4096  # a width or precision may be a damaged argument

CONVERSION = re.compile(
    rb"%(?P<flags>[-+ #0]*)(?P<width>\*|[1-9]\d{0,8})?(?:\.(?P<precision>\*|\d{0,9}))?"
    rb"(?P<type>(?:hh|h|ll|l|j|z|t)?[diuoxXbB]|l?[fFeEgGaA]|[csp])|%%|(?P<stray>%)"
)
_INTEGER_BYTES = {"hh": 1, "h": 2, "ll": 8, "j": 8}  # the rest, long included, are 4 on a tile
_REAL = "fFeEgGaA"


@dataclass(frozen=True, slots=True)
class _Field:
    style: Style
    starred_width: bool
    starred_precision: bool
    dtype: np.dtype[Any]

    @property
    def words(self) -> int:
        return self.starred_width + self.starred_precision + (2 if self.dtype.itemsize == 8 else 1)


class Template:
    """`doubles` says that reals take two words, and `cut` that 64-bit integers take only one."""

    def __init__(
        self, text: bytes, strings: Strings, *, doubles: bool = False, cut: bool = False
    ) -> None:
        self.text, self._strings = text, strings
        self._literals, self._fields = [""], list[_Field]()  # literals are in Python's % syntax
        self.is_valid = True
        end = 0
        for match in CONVERSION.finditer(text):
            self._add_literal(text[end : match.start()])
            end = match.end()
            if match["type"]:
                self._fields.append(_field(match, doubles, cut))
                self._literals.append("")
            else:
                self._literals[-1] += "%%"
                self.is_valid &= not match["stray"]
        self._add_literal(text[end:])
        self.words = sum(field.words for field in self._fields)

    def _add_literal(self, text: bytes) -> None:
        self._literals[-1] += conversions.readable(text)

    def render(self, words: Words, heads: NDArray[np.intp]) -> list[str]:
        """The text of the records that begin at those indices."""
        pattern, columns, first = self._literals[0], [], 1
        for field, literal in zip(self._fields, self._literals[1:], strict=True):
            own = words[heads[:, None] + np.arange(first, first + field.words)]
            conversion, column = self._column(field, own)
            pattern += conversion + literal
            columns.append(column)
            first += field.words
        if not columns:
            return [pattern % ()] * len(heads)
        return list(map(pattern.__mod__, zip(*columns, strict=True)))

    def _column(self, field: _Field, words: Words) -> tuple[str, list[Any]]:
        """A conversion for Python's % operator, and the values to give it."""
        stars = field.starred_width + field.starred_precision
        values = np.ascontiguousarray(words[:, stars:]).view(field.dtype)[:, 0]
        if stars:
            styles = _starred_styles(field, words[:, :stars].view("<i4").tolist())
            return "%s", list(map(self._text, styles, values.tolist()))
        if conversion := _same_in_python(field.style, values):
            return conversion, values.tolist()
        text = partial(self._text, field.style)
        return "%s", list(map(cache(text) if field.style.letter in "cs" else text, values.tolist()))

    def _text(self, style: Style, value: Any) -> str:
        if _too_wide(style):
            return f"[a field of {max(style.width, style.precision or 0)} characters]"
        if style.letter in _REAL:
            return conversions.real_text(style, value)
        if style.letter == "p":
            return conversions.pointer_text(style, value)
        if style.letter == "c":
            return conversions.bytes_text(style, bytes([value & 0xFF]))
        if style.letter == "s":
            string = self._strings.at(value) if value else b"(null)"
            if string is None:
                return f"[no constant string at {value:#x}]"
            return conversions.bytes_text(style, string[: style.precision])
        return conversions.integer_text(style, value)


def _field(match: re.Match[bytes], doubles: bool, cut: bool) -> _Field:
    length, letter = match["type"][:-1].decode(), match["type"][-1:].decode()
    width, precision = match["width"], match["precision"]
    if letter in _REAL:
        dtype = "<f8" if doubles else "<f4"
    else:
        size = min(_INTEGER_BYTES.get(length, 4), 4 if cut else 8)
        dtype = f"<{'i' if letter in 'di' else 'u'}{size}"
    style = Style(
        match["flags"].decode(),
        0 if width in (None, b"*") else int(width),
        None if precision in (None, b"*") else int(precision or 0),
        letter,
    )
    return _Field(style, width == b"*", precision == b"*", np.dtype(dtype))


def _starred_styles(field: _Field, stars: list[list[int]]) -> Iterator[Style]:
    flags, width, precision, letter = field.style
    for given in stars:
        if field.starred_width:
            flags, width = field.style.flags + "-" * (given[0] < 0), abs(given[0])
        if field.starred_precision:
            precision = given[-1] if given[-1] >= 0 else None
        yield Style(flags, width, precision, letter)


def _too_wide(style: Style) -> bool:
    precision = 0 if style.letter == "s" else style.precision or 0
    return max(style.width, precision) > WIDEST_FIELD


def _same_in_python(style: Style, values: NDArray[Any]) -> str | None:
    """The conversion itself, where Python's far faster % operator writes what C does."""
    flags, width, precision, letter = style
    if letter in "fFeEgG":
        same = bool(np.isfinite(values).all())
    elif letter in "diuoxX":
        same = precision is None and not set(flags) & set("#" if letter in "di" else "#+ ")
    else:
        same = False
    if not same or _too_wide(style):
        return None
    return f"%{flags}{width or ''}{'' if precision is None else f'.{precision}'}{letter}"
