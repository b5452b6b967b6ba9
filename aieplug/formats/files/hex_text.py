"""32-bit words as people save them: in hex, with any spaces, commas and `#` comments."""

import re
from itertools import repeat
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from aieplug.errors import FormatError

_COMMENT = re.compile(r"#[^\r\n]*")
_WORD = re.compile(r"(0x)?0*[0-9a-f]{1,8}", re.IGNORECASE)
_WIDTHS_COMPARED = 8


class HexText(NamedTuple):
    words: NDArray[np.uint32]
    fragment: str  # what is left of a last word that was cut short; it is not among `words`


def read_hex(text: str, complaint: str) -> HexText:
    bare = _COMMENT.sub("", text).replace(",", " ")
    tokens = bare.split()
    fragment = tokens.pop() if _ends_inside_a_word(text, tokens) else ""
    # `int` is quick, but would also take signs, underscores and the digits of other scripts.
    if not any(mark in bare for mark in "+-_") and (bare.isascii() or "".join(tokens).isascii()):
        try:
            return HexText(np.fromiter(map(int, tokens, repeat(16)), np.uint32), fragment)
        except (ValueError, OverflowError):
            pass
    number, token = next(
        (number, token)
        for number, line in enumerate(bare.splitlines(), 1)
        for token in line.split()
        if not _WORD.fullmatch(token)
    )
    raise FormatError(f"{complaint}: line {number} has {token[:20]!r}, not a 32-bit hex word")


def _ends_inside_a_word(text: str, tokens: list[str]) -> bool:
    """It shows only where words are padded to one width."""
    widths = set(map(len, tokens[-1 - _WIDTHS_COMPARED : -1]))
    return len(widths) == 1 and len(tokens[-1]) < min(widths) and text.endswith(tokens[-1])
