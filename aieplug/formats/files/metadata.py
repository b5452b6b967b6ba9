"""The JSON and XML that describe a design, read within bounds."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from xml.etree import ElementTree

from aieplug.errors import FormatError
from aieplug.formats.files import limits


@contextmanager
def refusing(complaint: str) -> Iterator[None]:
    """Lets a reader take a tree's shape for granted: where it differs, the file is refused."""
    try:
        yield
    except KeyError as error:
        raise FormatError(f"{complaint}: it lacks {error}") from None
    except (
        ArithmeticError,
        AttributeError,
        ElementTree.ParseError,
        LookupError,
        RecursionError,
        TypeError,
        ValueError,
    ) as error:
        raise FormatError(f"{complaint}: {error}") from None


def read_json(data: bytes) -> Any:
    import json

    return json.loads(_text(data))


def read_xml(source: str | bytes) -> ElementTree.Element:
    """Depth is bounded, since searching every element's descendants costs size times depth."""
    text = source if isinstance(source, str) else _text(source)
    if "<!ENTITY" in text:
        raise ValueError("it declares an entity, which could multiply its size")
    root = ElementTree.fromstring(text)
    level, depth = [root], 1
    while level:
        limits.XML_DEPTH.check(depth)
        level, depth = [child for element in level for child in element], depth + 1
    return root


def _text(data: bytes) -> str:
    limits.METADATA.check(len(data))
    return data.rstrip(b"\0").decode("utf-8-sig", "replace")  # an xclbin pads its sections
