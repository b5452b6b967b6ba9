"""Bytes against text: known pairs, every form and format, and noise."""

import dataclasses
import random

import pytest

from aieplug.arch.assembler import assemble
from aieplug.arch.disassembler import bundle_text, disassemble
from aieplug.errors import FormatError
from tests.arch.rig import AIE2P, ISA, each_isa, random_instruction

# From llvm-aie's llvm/test/CodeGen/AIE/aie2/BinaryOutput.
KNOWN = {
    "99 31 78 05": "padda.2d [p5], d3",
    "19 08 93 3b": "paddb.2d [p3], d4",
    "19 08 5b 3b": "paddb.3d [p3], d2",
    "59 31 60 0e": "padds.3d [p6], d3",
    "d9 76 ff 07": "lda p6, [sp, #-8]",
    "59 f9 fc 07": "lda dc4, [sp, #-28]",
    "19 57 f1 0f": "st dn3, [sp, #-120]",
    "59 07 1c 18": "vmov amll0, wl0",
    "59 57 4c 19": "vmov wl10, wl5",
    "59 9f 4c 1e": "vmov wh3, wh6",
    "59 4f 35 1c": "vmov amlh8, amlh5",
    "59 8f d6 19": "vmov amhl3, amhl6",
    "59 07 2f 1a": "vmov q1, q2",
    "79 ab 08 1a": "vshuffle x4, x5, x6, r17",
    "f9 10 c6 1a": "vshuffle bml5, x2, x1, r12",
    "79 bb 44 1f": "vshuffle bmh6, x7, x6, r9",
    "b9 e7 af 1f": "vbcstshfl.16 bmh7, r31, r29",
    "b9 27 62 1b": "vbcstshfl.64 x6, r19:r18, r29",
    "c9 0e cd 2b": "vaddmac.f bmh7, bmh7, bmh3, x3, x4, r5",
    "c9 95 8b 29": "vaddmsc.f bml3, bml3, bml5, x2, qx2, r5",
    "c9 48 37 28": "vaddmac.f bml0, bml0, bml2, y3, qx1, r5",
    "19 dd 8f 05": "vlda.ups.s64.s32 bml7, s3, [p5, #-128]",
    "19 d6 5a 03": "vlda.2d.ups.s64.s16 cm5, s2, [p3], d2",
    "19 49 21 02": "vlda.3d.ups.s32.s16 bml2, s1, [p2], d1",
    "19 28 51 3d": "vldb wh4, [p5, dj2]",
    "19 a8 85 3d": "vldb wh6, [p5], #-256",
    "19 68 61 3d": "vldb.3d wh5, [p5], d3",
    "99 0b 00 00": "vmov bmh2, SCD",
    "99 24 7c 08": "vmov MCD, x9",
    "19 05 1c 00": "vmov.lo cm1, SCD",
    # From Chess listings.
    "55 f8 7f fc ff ff": "movxm p6, #-4",
    "95 01 40 40 00 c0": "jnz r24, #128",
    "bb 48 43 10 80 00 00 48 e6 03": "mova r25, #31; event #0; mov m0, #32",
}


@pytest.mark.parametrize(("data", "text"), KNOWN.items())
def test_known_encodings(data, text):
    code = bytes.fromhex(data)
    assert list(disassemble(code, ISA)) == [(0, code, text)]
    assert assemble(text, ISA).code == code


@each_isa
def test_every_form_assembles_and_decodes_to_its_operands(isa):
    rng = random.Random(1)
    for form in isa.forms * 4:
        text, values = random_instruction(form, rng, isa)
        code = assemble(text, isa).code
        bundle = isa.decode(code, 0)
        (instruction,) = bundle.instructions
        assert (instruction.slot, instruction.text) == (form.slot, text)
        assert values.items() <= instruction.operands.items(), text
        assert isa.encode(bundle) == code, text


@each_isa
def test_every_format_holds_any_instructions_of_its_slots(isa):
    rng = random.Random(2)
    by_slot = {slot: [form for form in isa.forms if form.slot == slot] for slot in isa.no_ops}
    for layout in isa.formats * 4:
        texts = [
            random_instruction(rng.choice(by_slot[slot]), rng, isa)[0] for slot in layout.slots
        ]
        code = assemble(";".join(rng.sample(texts, len(texts))), isa).code
        assert len(code) == layout.size
        assert bundle_text(isa.decode(code, 0)) == "; ".join(texts)


@each_isa
def test_random_bytes_are_refused_or_encode_back(isa):
    rng = random.Random(3)
    decoded = 0
    for _ in range(20_000):
        code = rng.randbytes(rng.randint(1, 16))
        try:
            bundle = isa.decode(code, 0)
        except FormatError:
            continue
        decoded += 1
        assert isa.encode(bundle) == code[: bundle.size]
    assert 100 < decoded < 10_000


@pytest.mark.parametrize(("stray", "gap"), [(0x10BA, 0), (0x01C4, 0), (0x10BA, 4), (0xFFFF, 8)])
def test_stray_bytes_after_a_function_are_shown_as_data(stray, gap):
    lines = [*["nop"] * (8 - gap // 2), "ret lr", *["nop"] * 5, f".short {stray:#06x}"]
    lines += [*["nop"] * (gap // 2), "movxm r0, #-7", "done"]
    code = assemble("\n".join(lines), AIE2P).code
    assert [line.text for line in disassemble(code, AIE2P)] == lines


def test_stray_bytes_that_can_be_reached_are_refused():
    code = assemble("nop\n" * 7 + ".short 0x01c4\n.short 0x01c4\nnop", AIE2P).code
    with pytest.raises(FormatError, match="0xe"):
        list(disassemble(code, AIE2P))


def test_ignored_bits_survive_a_round_trip():
    code = bytes.fromhex("99 35 78 05")
    bundle = ISA.decode(code, 0)
    assert bundle_text(bundle) == "padda.2d [p5], d3"
    assert ISA.encode(bundle) == code


def test_disassembly_of_a_span_keeps_addresses():
    code = assemble("nop\nret lr\nmovxm r0, #7\ndone", ISA).code
    lines = disassemble(code, ISA, 2, 12)
    assert [(line.address, line.text) for line in lines] == [(2, "ret lr"), (6, "movxm r0, #7")]


@pytest.mark.parametrize(
    ("data", "address", "message"),
    [
        ("01 00", 2, "address 0x2 is outside"),
        ("01 00", -2, "outside"),
        ("01 00 55 f8 7f fc", 2, "ends inside the bundle at 0x2"),
        ("01 00 f1 ff", 2, r"bytes at 0x2 \(f1 ff\) are not an aie2 bundle"),
        ("79 ab 88 1f", 0, "mv slot of the bundle at 0x0"),  # vshuffle into x15
    ],
)
def test_what_does_not_decode_is_named(data, address, message):
    with pytest.raises(FormatError, match=message):
        ISA.decode(bytes.fromhex(data), address)


def test_an_impossible_bundle_does_not_encode():
    bundle = ISA.decode(assemble("mova r0, #1", ISA).code, 0)
    with pytest.raises(FormatError, match="no 16-byte bundle"):
        ISA.encode(dataclasses.replace(bundle, size=16))
    (move,) = bundle.instructions
    too_big = dataclasses.replace(move, operands={**move.operands, "a": 5000})
    with pytest.raises(FormatError, match="no aie2 encoding"):
        ISA.encode(dataclasses.replace(bundle, instructions=(too_big,)))
