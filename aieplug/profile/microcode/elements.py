"""How many elements a loop puts out on each pass."""

import re
from collections.abc import Sequence

from aieplug.profile.microcode.code import Line, Operation

_TYPE = re.compile(r"\.(?:[sdu]|bf|fp)?(4|8|16|32|64)(?=\.|$)")
_AIE1_LANES = {".48": 48, ".80": 96}  # the bits that a lane takes in an accumulator
_LONGEST_CHAIN = 4


def elements_per_pass(lines: Sequence[Line], element_bits: int | None) -> int | None:
    """None unless `element_bits` or the mnemonics give the type of every output."""
    operations = [each for line in lines for each in line.operations]
    counts = [
        _elements(operations, index, element_bits)
        for index, each in enumerate(operations)
        if each.is_output
    ]
    return sum(filter(None, counts)) if counts and all(counts) else None


def _elements(operations: Sequence[Operation], index: int, element_bits: int | None) -> int | None:
    output = operations[index]
    types = _TYPE.findall(output.mnemonic)
    if not output.is_vector:
        return max(1, int(types[0] if types else 32) // element_bits) if element_bits else 1
    for suffix, lane in _AIE1_LANES.items():
        if suffix in output.mnemonic:
            return output.bits // lane if "srs" in output.mnemonic else None
    if len(types) == 2:  # it converts from the second
        return output.bits // int(types[1])
    if re.search(r"\.(srs|conv|pack|push|flush)", output.mnemonic):
        return None  # a mode register holds its types
    bits = element_bits or _produced_bits(operations, index, _LONGEST_CHAIN)
    stored = 128 if ".128" in output.mnemonic else output.bits
    return stored // bits if bits else None


def _produced_bits(operations: Sequence[Operation], index: int, depth: int) -> int | None:
    """The element type of the operation that last wrote what this one reads."""
    reads = operations[index].reads.keys()
    for back in range(1, len(operations) if depth else 0):
        place = (index - back) % len(operations)
        writer = operations[place]
        shared = reads & writer.writes.keys()
        if not writer.is_vector or not any(name[0] in "wvxab" for name in shared):
            continue
        if types := _TYPE.findall(writer.mnemonic):
            return int(types[0])
        if writer.name.startswith("vfp") or writer.mnemonic.endswith(".f"):
            return 32
        return _produced_bits(operations, place, depth - 1) if writer.mnemonic == "vmov" else None
    return None
