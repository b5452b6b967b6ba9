"""Writes coverage.md from the instruction tables and the simulator's meanings.

Run `python docs/write_coverage.py` after changing either.
"""

import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from aieplug.arch.form import Form
from aieplug.arch.instruction import Instruction
from aieplug.arch.isa import load_isa
from aieplug.formats.files.output import replace_files
from aieplug_sim.core.semantics import meanings, why_unmodelled

PAGE = Path(__file__).parent / "reference" / "coverage.md"
ISAS = {"aie2": "AIE2 (NPU1)", "aie2p": "AIE2P (NPU2)"}

INTRODUCTION = """\
# Instruction coverage

`python docs/write_coverage.py` writes this page from the instruction tables and the simulator. A
form is one encoding. A form or a mode that is not modelled raises `NotModelled`.

| Checked against | Meaning |
|---|---|
| silicon | Instructions of the family match outputs recorded on a Phoenix NPU |
| designs | They occur in code that runs in corpus designs, which give their reference's output |
| documents | Only manuals and AMD's open headers stand behind it |

The first two cover the modes and widths that were met, which are seldom all of a family's.
[Fidelity](../fidelity.md) and [arithmetic](arithmetic.md) give the detail.
"""

SILICON, DESIGNS, DOCUMENTS = "silicon", "designs", "documents"
BOTH = f"{SILICON}, {DESIGNS}"
APPROXIMATE = "**Unpublished approximation**: a run that uses it gets a warning"


class Family(NamedTuple):
    name: str
    pattern: str  # of the start of a form's text; the first family that matches has the form
    aie2: str = DOCUMENTS
    aie2p: str = DOCUMENTS
    aie2_note: str = ""
    aie2p_note: str = ""
    refusal: str = ""  # why its forms, though bound to a meaning, are refused in every mode


FAMILIES = [
    Family("Elementary scalar functions", "inv|sqrt", aie2p=DESIGNS, aie2p_note=APPROXIMATE),
    Family("Elementary vector functions", "vexp2|vtanh", aie2p=DESIGNS, aie2p_note=APPROXIMATE),
    Family(
        "Scalar float conversion",
        r"mov .*\.(fx2flt|flt2fx)",
        aie2p_note="`flt2fx`'s rounding is unpublished, and warns",
    ),
    Family(
        "Cascade",
        r".*\b(scd|mcd)\b",
        aie2=DESIGNS,
        aie2p=DESIGNS,
        aie2p_note="`scd[r31]` takes a word only if `r31` is 0 to 3. AMD's matrix kernels show "
        "that for negative values; no design shows it above 3",
    ),
    Family("Streams", r".*[=](ss|ms)\b"),
    Family("Locks", "acq|rel", aie2=DESIGNS, aie2p=DESIGNS),
    Family("Processor bus", r"\w+\.tm", aie2=DESIGNS, aie2p=DESIGNS),
    Family("Branches, calls and events", "j|ret|done|event|nop", aie2=DESIGNS, aie2p=DESIGNS),
    Family("Scalar moves", "mov", aie2=BOTH, aie2p=DESIGNS),
    Family("Pointer arithmetic", "padd", aie2=BOTH, aie2p=DESIGNS),
    Family("Scalar loads and stores", "lda|st", aie2=BOTH, aie2p=DESIGNS),
    Family(
        "Block float conversion",
        r"\S*bfp16",
        aie2p=DESIGNS,
        aie2p_note="Infinities and NaNs are assumed",
    ),
    Family("Float conversion", r"\S*conv\.(bf16|fp32)|vfloor", aie2=BOTH, aie2p=DESIGNS),
    Family(
        "Load and store FIFOs",
        r"v(ld.|st)\.(fill|pop|push|flush)",
        aie2p=DESIGNS,
        aie2p_note="They reach memory at once, so no prefetch is ever stale",
    ),
    Family("Compressed and sparse loads", r"vldb\.(compr|sparse)"),
    Family("Table look-ups", r"vldb\.4x", aie2=DESIGNS),
    Family("Shift-round-saturate and upshift", r"\S*(srs|ups)", aie2=BOTH, aie2p=DESIGNS),
    Family("Pack and unpack", r"\S*pack", aie2=BOTH),
    Family("Vector loads and stores", "vld|vst", aie2=BOTH, aie2p=DESIGNS),
    Family(
        "Sparse block float multiplies",
        r"v\w*(mul|mac|msc).*:QE",
        refusal="their shapes are unpublished",
    ),
    Family(
        "Sparse multiplies",
        r"v\w*(mul|mac|msc).*:Q[XY]",
        aie2=SILICON,
        aie2_note="8-bit by 4-bit is refused: its layout is unpublished",
        aie2p_note="Mode numbers are inferred from AIE2, and warn",
    ),
    Family("Block float multiplies", r"v\w*(mul|mac|msc).*:E[XY]", aie2p=DESIGNS),
    Family("Float multiplies and sums", r"v\w+\.f ", aie2=BOTH, aie2p=DESIGNS),
    Family(
        "Integer multiplies and sums",
        r"v(\w*(mul|mac|msc)|(neg)?(add|sub)|neg|clr) ",
        aie2=BOTH,
        aie2p=DESIGNS,
        aie2p_note="Complex mode numbers are inferred from AIE2, and warn",
    ),
    Family(
        "Shuffles and shifts",
        r"v(shuffle|shift|\w+shfl)",
        aie2=BOTH,
        aie2p=DESIGNS,
        aie2p_note="Modes 48 to 55 and the exponent modes rest on documents",
    ),
    Family(
        "Vector moves, inserts and extracts",
        "v(mov|bcst|ext|insert|push)",
        aie2=BOTH,
        aie2p=DESIGNS,
    ),
    Family("Vector arithmetic and comparisons", "v", aie2=BOTH, aie2p=DESIGNS),
    Family("Scalar arithmetic", "", aie2=BOTH, aie2p=DESIGNS),
]


def _plain(mnemonic: str) -> str:
    return re.sub(r"\.[23]d", "", mnemonic)


def family_of(form: Form) -> Family:
    text = f"{_plain(form.mnemonic)} {form.syntax}"
    return next(family for family in FAMILIES if re.match(family.pattern, text))


def example(form: Form) -> Instruction:
    """The form with the first operands that it can hold."""
    word = form.pattern.value
    for operand in form.operands:
        codes = range(1 << operand.field.width)
        code = next(code for code in codes if operand.kind.decode(code) is not None)
        word |= operand.field.deposit(code)
    instruction = form.decode(word)
    assert instruction is not None
    return instruction


def reason_not_modelled(form: Form) -> str:
    """Empty if the form is modelled."""
    instruction = example(form)
    if meanings(instruction) or instruction.is_no_op:
        return family_of(form).refusal
    return why_unmodelled(instruction) or "no reason is given"


def row(isa: str, family: Family, forms: list[Form]) -> str:
    missing = defaultdict(list)
    for form in forms:
        if reason := reason_not_modelled(form):
            missing[reason].append(f"`{_plain(form.mnemonic)}`")
    modelled = len(forms) - sum(map(len, missing.values()))
    notes = [getattr(family, f"{isa}_note")]
    notes += [f"Not {', '.join(sorted(set(names)))}: {why}" for why, names in missing.items()]
    evidence = getattr(family, isa) if modelled else ""
    cells = family.name, f"{modelled} of {len(forms)}", evidence, ". ".join(filter(None, notes))
    return f"| {' | '.join(cells)} |\n"


def section(isa: str) -> str:
    members = defaultdict(list)
    for form in load_isa(isa).forms:
        members[family_of(form)].append(form)
    rows = "".join(row(isa, family, forms) for family, forms in sorted(members.items()))
    header = "| Family | Forms modelled | Checked against | Notes |\n|---|---|---|---|"
    return f"## {ISAS[isa]}\n\n{header}\n{rows}"


def page() -> str:
    return "\n".join([INTRODUCTION, *map(section, ISAS)])


if __name__ == "__main__":
    replace_files({PAGE: page().encode()})
