"""Joins kernel objects and start-up code into a core's program. See docs/reference/assembly.md.

`sources` reads the objects and `firmware` adds ours. `resolution` finds the sections that are
needed, `stack` sizes the stack from them, and `layout` places them. All follow `convention`.
"""

from aieplug.arch.assembler import assemble_object
from aieplug.arch.objects import ObjectFile
from aieplug.design.linking.convention import CONVENTIONS, Convention
from aieplug.design.linking.layout import DATA_START, Layout, Program, link
from aieplug.design.linking.resolution import Library, LinkError
from aieplug.formats.code.object_file import read_object

__all__ = [
    "CONVENTIONS",
    "DATA_START",
    "Convention",
    "Layout",
    "Library",
    "LinkError",
    "ObjectFile",
    "Program",
    "assemble_object",
    "link",
    "read_object",
]
