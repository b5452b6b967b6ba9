"""Text for people. What came from a file is never left with its control codes."""

from collections.abc import Sequence


def plain(text: object) -> str:
    shown = str(text)
    if shown.isprintable():
        return shown
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in shown)


def plain_lines(text: object) -> str:
    return "\n".join(map(plain, str(text).split("\n")))


def tile_name(tile: Sequence[int]) -> str:
    return f"({tile[0]}, {tile[1]})"
