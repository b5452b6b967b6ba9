"""Makes `Operation`s: exactly from decoded instructions, and by their names from bare text."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import lru_cache

from aieplug.arch.instruction import Access, Bundle, Register
from aieplug.profile.microcode.code import Operation

_TABLE_SLOTS = {
    "lda": ("load A",),
    "ldb": ("load B",),
    "st": ("store",),
    "alu": ("scalar",),
    "mv": ("move",),
    "lng": ("scalar", "move"),
    "vec": ("vector",),
}

# The rest is what AIE1 listings show. A full bundle has its slots in this order.
_FULL_BUNDLE = ("load A", "load B", "store", "scalar", "move", "move", "vector")
_SLOT_BY_NAME = {
    "move": r".*\.spil",
    "load A": r"v?lda|padda|mova|mov\.s10",
    "load B": r"v?ldb|paddb|mov\.s9",
    "store": r"v?st|padds",
    "vector": r"v(fp|neg)?(mul|mac|msc|add|sub|max|min|cmp|sel)",
    "scalar": r"mov\.s12|movx$|(?!v|mov|j|b[den])",
}
_WRITES_NOTHING = re.compile(r"v?st|j|jal|jl|jn?z|b(eq|ne)z|ret|acq|rel|event|done|padd.*")
_LOAD_STAGE, _FLOAT_STAGE, _VECTOR_STAGE, _MOVE_STAGE = 8, 8, 5, 2
# AM009: each vector and accumulator register, as the smallest registers in it.
_VECTOR_PARTS = {
    "xa": "wr0 wr1",
    "xb": "wr2 wr3",
    "xc": "wc0 wc1",
    "xd": "wd0 wd1",
    "ya": "xa xb",
    "yd": "xd xb",
    **{f"w{bank}{n}": f"v{bank}l{n} v{bank}h{n}" for bank in "rcd" for n in range(4)},
    **{f"bm{n}": f"aml{n} amh{n}" for n in range(4)},
}
_REGISTER = re.compile(r"(?<![\w#.(])[a-z]+\d*")
_SYMBOLIC = re.compile(r"#\(?([A-Za-z_.$][\w.$]*)(?: \+ (\d{1,9}))?\)?")


def decoded_operations(bundle: Bundle) -> tuple[Operation, ...]:
    operations = []
    for each in bundle.instructions:
        if not each.is_no_op:
            source = each.operands.get("src")
            operations.append(
                Operation(
                    each.text.lower(),
                    _TABLE_SLOTS[each.slot],
                    _stages(each.reads),
                    _stages(each.writes),
                    source.bits if isinstance(source, Register) else 0,
                )
            )
    return tuple(operations)


def _stages(accesses: Iterable[Access]) -> dict[str, int]:
    return {
        part.name.lower(): access.stage
        for access in accesses
        for part in access.register.parts or (access.register,)
    }


def linked(operation: Operation, symbol: str, address: int | None) -> Operation:
    """Fill in the address that a linker would, or else record whose it is."""
    value = "?" if address is None else address
    text = re.sub(r"#[^#,]*$", f"#{value}", operation.text)
    return replace(operation, text=text, symbol=symbol if address is None else None)


def listed_symbol(text: str, labels: Mapping[str, int]) -> tuple[str, int | None] | None:
    """The symbol that a bundle of an object's listing names, and its address if it is here."""
    match = _SYMBOLIC.search(text)
    if not match:
        return None
    return match[1], labels[match[1]] + int(match[2] or 0) if match[1] in labels else None


def listed_operations(text: str, labels: Mapping[str, int]) -> tuple[Operation, ...]:
    parts = text.split(";")
    operations = []
    for position, part in enumerate(parts):
        plain = " ".join(part.lower().split())
        if plain and not plain.startswith("nop"):
            slot = _FULL_BUNDLE[position] if len(parts) == len(_FULL_BUNDLE) else None
            operation = _listed_operation(plain, slot)
            symbol = listed_symbol(part, labels)
            operations.append(linked(operation, *symbol) if symbol else operation)
    return tuple(operations)


@lru_cache(1 << 14)
def _listed_operation(text: str, slot: str | None) -> Operation:
    bare = Operation(text, ())
    slots = (name for name, pattern in _SLOT_BY_NAME.items() if re.match(pattern, bare.mnemonic))
    slot = slot or next(slots, "move")
    first = 0 if _WRITES_NOTHING.fullmatch(bare.name) else 1
    stage = _MOVE_STAGE if bare.is_vector else 1
    if bare.is_load:
        stage = _LOAD_STAGE
    elif slot == "vector":
        stage = _FLOAT_STAGE if bare.name.startswith("vfp") else _VECTOR_STAGE
    writes = dict.fromkeys(_registers(bare.operands[:first]), stage)
    # A pointer is advanced by whatever follows its bracket.
    writes |= dict.fromkeys(re.findall(r"\[(\w+)\],", text), 1)
    reads = dict.fromkeys(_registers(bare.operands[first:]), 1)
    data = list(_registers(bare.operands[:1] if bare.is_store else bare.operands[1:2]))
    bits = sum(384 if part.startswith("am") else 128 if part[0] == "v" else 0 for part in data)
    return Operation(text, (slot,), reads, writes, bits)


def _registers(operands: Iterable[str]) -> Iterator[str]:
    for operand in operands:
        for name in _REGISTER.findall(operand):
            if name in _VECTOR_PARTS:
                yield from _registers(_VECTOR_PARTS[name].split())
            else:
                yield name
