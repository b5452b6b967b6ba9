"""One value as C's printf writes it. Where C leaves a choice, this follows glibc."""

import math
from typing import NamedTuple

_DIGITS = {"d": "d", "i": "d", "u": "d", "o": "o", "x": "x", "X": "X", "b": "b", "B": "b"}
_FRACTION_DIGITS = 13  # hexadecimal digits in a double's fraction


class Style(NamedTuple):
    flags: str
    width: int
    precision: int | None
    letter: str


def harmless(text: str) -> str:
    """Spell out every character that a terminal would obey, but for newline and tab."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c in "\n\t" else ascii(c)[1:-1] for c in text)


def readable(data: bytes) -> str:
    return harmless(data.decode("utf-8", "backslashreplace"))


def integer_text(style: Style, value: int) -> str:
    flags, _, precision, letter = style
    digits = "" if precision == value == 0 else format(abs(value), _DIGITS[letter])
    digits = digits.zfill(precision or 0)
    prefix = _sign(flags, value < 0) if letter in "di" else ""
    if "#" in flags and letter == "o" and not digits.startswith("0"):
        digits = "0" + digits
    if "#" in flags and letter in "xXbB" and value:
        prefix = "0" + letter
    return _justified(style, prefix, digits, zeros=precision is None)


def pointer_text(style: Style, address: int) -> str:
    return _justified(style, "", hex(address) if address else "(nil)", zeros=False)


def bytes_text(style: Style, data: bytes) -> str:
    """Widths count bytes, as in C."""
    return readable(data.ljust(style.width) if "-" in style.flags else data.rjust(style.width))


def real_text(style: Style, value: float) -> str:
    flags, _, precision, letter = style
    prefix, size = _sign(flags, math.copysign(1, value) < 0), abs(value)
    if not math.isfinite(size):
        body = repr(size)
    elif letter in "aA":
        prefix, body = prefix + "0x", _hexadecimal(size, precision, "#" in flags)
    else:
        point = "#" if "#" in flags else ""
        body = format(size, f"{point}.{6 if precision is None else precision}{letter}")
    text = _justified(style, prefix, body, zeros=math.isfinite(size))
    return text.upper() if letter.isupper() else text


def _hexadecimal(size: float, precision: int | None, keep_point: bool) -> str:
    mantissa, exponent = size.hex()[2:].split("p")
    whole, fraction = mantissa.split(".")
    if precision is None:
        fraction = fraction.rstrip("0")
    elif precision >= _FRACTION_DIGITS:
        fraction = fraction.ljust(precision, "0")
    else:
        exact = int(whole + fraction.ljust(_FRACTION_DIGITS, "0"), 16)
        rounded = round(exact / 16 ** (_FRACTION_DIGITS - precision))  # exact; ties go to even
        digits = f"{rounded:0{precision + 1}x}"
        whole, fraction = digits[0], digits[1:]
    return f"{whole}{'.' if fraction or keep_point else ''}{fraction}p{exponent}"


def _sign(flags: str, negative: bool) -> str:
    return "-" if negative else "+" if "+" in flags else " " if " " in flags else ""


def _justified(style: Style, prefix: str, body: str, zeros: bool) -> str:
    if "-" in style.flags:
        return (prefix + body).ljust(style.width)
    if zeros and "0" in style.flags:
        return prefix + body.rjust(style.width - len(prefix), "0")
    return (prefix + body).rjust(style.width)
