"""XML of bounded depth, since searching every element's descendants costs size times depth."""

from xml.etree import ElementTree

from aieplug.formats import limits


def read_xml(text: str | bytes) -> ElementTree.Element:
    root = ElementTree.fromstring(text)
    level, depth = [root], 1
    while level:
        limits.XML_DEPTH.check(depth)
        level, depth = [child for element in level for child in element], depth + 1
    return root
