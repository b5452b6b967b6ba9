"""A Vitis listing (`.lst`), as text. Nothing here depends on an instruction set."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from aieplug.formats.files import limits

_BUNDLE = re.compile(r"\s*(\d{1,8})\s+((?:0x[0-9a-f]{2}\s+){2,16})([a-z].*)", re.IGNORECASE)
_LABEL = re.compile(r"\s*\.(?:label|text\s+\w+\s+\d+)\s+(\S+)")
_MADE_UP_LABEL = re.compile(r"^(\.|TGT_|ZL[SE]_|__AIE_ARCH|__ll\d)|__(end|func_(begin|end)\d*)$")


@dataclass(frozen=True, slots=True)
class ListedBundle:
    address: int
    data: bytes  # in memory order
    text: str
    executions: int | None = None
    cycles: int | None = None


@dataclass
class ListedCode:
    """Bundles that share their addresses: a linked program, or one section of an object."""

    bundles: list[ListedBundle] = field(default_factory=list)
    functions: dict[int, str] = field(default_factory=dict)
    labels: dict[str, int] = field(default_factory=dict)


def read_listing(text: str) -> list[ListedCode]:
    limits.LISTING.check(len(text))
    sections: list[ListedCode] = []
    for bundle, labels, function in _bundles(text):
        if not sections or bundle.address <= sections[-1].bundles[-1].address:
            sections.append(ListedCode())
            limits.LISTED_SECTIONS.check(len(sections))
        code = sections[-1]
        code.bundles.append(bundle)
        code.labels.update(dict.fromkeys(labels, bundle.address))
        if function:
            code.functions[bundle.address] = function
    return sections


def _bundles(text: str) -> Iterator[tuple[ListedBundle, list[str], str | None]]:
    """Each bundle with its labels, and the name of the function that it begins."""
    labels: list[str] = []
    for line in text.splitlines():
        if match := _BUNDLE.match(line):
            data = bytes(int(byte, 16) for byte in reversed(match[2].split()))
            names = [label for label in labels if not _MADE_UP_LABEL.search(label)]
            function = names[-1] if names else None  # old versions have no .function_start
            yield ListedBundle(int(match[1]), data, match[3]), labels, function
            labels = []
        elif match := _LABEL.match(line):
            labels.append(match[1])
