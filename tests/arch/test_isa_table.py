"""The tables' own consistency, and the timing that llvm-aie's schedules give."""

import itertools

import pytest

from aieplug.arch.assembler import assemble
from aieplug.arch.encoding import RegisterClass
from aieplug.arch.isa import load_isa
from aieplug.arch.table import parse_table
from aieplug.errors import FormatError, NotModelled
from tests.arch.rig import AIE2P, ISA, each_isa

TOY = """
register 8 r{0..2}
class R nn r{0..2}
slots x=alu
roles d=dst a=a
"""


def overlap(first, second):
    """Whether some word decodes as both forms."""
    one, two = first.pattern, second.pattern
    if (one.value ^ two.value) & one.mask & two.mask:
        return False
    words, known = {one.value | two.value}, one.mask | two.mask
    for operand in first.operands + second.operands:
        kind = operand.kind
        if isinstance(kind, RegisterClass) and len(kind.registers) < 1 << kind.width:
            mask = operand.field.deposit(-1)
            codes = [operand.field.deposit(code) for code in kind.registers]
            words = {w | c for w in words for c in codes if not (w ^ c) & known & mask}
            known |= mask
    return bool(words)


def decode(text, isa=ISA):
    (instruction,) = isa.decode(assemble(text, isa).code, 0).instructions
    return instruction


def timing(accesses):
    return " ".join(
        f"{each.role}={each.register.name}@{each.stage}" + (f"+{each.bypass}" * bool(each.bypass))
        for each in accesses
    )


@each_isa
def test_no_word_decodes_in_two_ways(isa):
    clashes = [
        (first.pattern.text, second.pattern.text)
        for first, second in itertools.combinations(isa.forms, 2)
        if first.slot == second.slot and overlap(first, second)
    ]
    assert not clashes


@pytest.mark.parametrize(("bits", "clashes"), [("0010", True), ("0011", False), ("1010", False)])
def test_overlap_check_sees_the_gaps_in_a_class(bits, clashes):
    assert overlap(*parse_table(f"{TOY}alu 0-dd inc <dst:R>\nalu {bits} halt").forms) == clashes


@each_isa
def test_no_bundle_has_two_formats(isa):
    for first, second in itertools.combinations((each.pattern for each in isa.formats), 2):
        assert (first.value ^ second.value) & first.mask & second.mask, (first.text, second.text)


@each_isa
def test_patterns_are_as_wide_as_their_slots(isa):
    widths = {(slot, place.width) for each in isa.formats for slot, place in each.slots.items()}
    assert {(form.slot, form.pattern.width) for form in isa.forms} == widths
    assert len(widths) == len(dict(widths))
    assert all(each.pattern.width == 8 * each.size for each in isa.formats)


@pytest.mark.parametrize(
    "line",
    [
        "alu aadd inc <dst:R>",
        "alu 0ddd inc <dst:R>",
        "alu aadd set <dst:R>, <a:s3>",
        "class R 00 r1",
        "class S n r{0..2}",
        "opcode 1",
    ],
)
def test_unaccounted_bits_and_bad_lines_are_refused(line):
    with pytest.raises(FormatError):
        [form.operands for form in parse_table(TOY + line).forms]


def test_an_unknown_instruction_set_is_named():
    with pytest.raises(NotModelled, match=r"'z80'.*aie2"):
        load_isa("z80")


@pytest.mark.parametrize(
    ("name", "bits", "parts"),
    [
        ("p0", 20, ""),
        ("s3", 6, ""),
        ("r19:r18", 64, "r18 r19"),
        ("y3", 1024, "wl6 wh6 wl7 wh7"),
        ("cm8", 1024, "amll8 amlh8 amhl8 amhh8"),
        ("d5", 80, "m5 dn5 dj5 dc5"),
        ("d1_3d", 160, "m1 dn1 dj1 dc1 m5 dn5 dj5 dc5"),
        ("qx2", 640, "wl2 wh2 ql2 qh2"),
    ],
)
def test_registers(name, bits, parts):
    register = ISA.registers[name]
    assert (register.bits, [part.name for part in register.parts]) == (bits, parts.split())


@pytest.mark.parametrize(
    ("text", "writes", "reads", "memory"),
    [
        ("mul r1, r2, r3", "dst=r1@2", "a=r2@1 b=r3@1", ()),
        ("adc r1, r2, r3", "dst=r1@1 srCarry=srCarry@1", "a=r2@1 b=r3@1 srCarry=srCarry@1", ()),
        ("jl #64", "lr=lr@4", "", ()),
        ("lda lr, [sp, #-4]", "dst=lr@7", "ptr=sp@1", (5,)),
        ("st.s8 r1, [p2], m3", "ptr=p2@1", "src=r1@7 ptr=p2@1 step=m3@1", (5, 11)),
        ("padda.3d [p1], d2", "ptr=p1@1 walk=d2_3d@1", "ptr=p1@1 walk=d2_3d@1", ()),
        ("mov r4, SS", "dst=r4@7 srSS0=srSS0@8", "", ()),
        ("vmov wl1, wh2", "dst=wl1@2+mov", "a=wh2@1", ()),
        ("vmov wh1, wl2", "dst=wh1@2", "a=wl2@1+mov", ()),
        ("vmov bml1, x2", "dst=bml1@2", "a=x2@1+mov", ()),
        ("vmov.d cm1, cm2", "dst=cm1@5+vec", "acc=cm2@3", ()),
        ("vunpack.d16.d8 x1, wl2", "dst=x1@7", "a=wl2@7 crUnpackSign=crUnpackSign@7", ()),
        ("vmac cm1, cm2, x3, x4, r5", "dst=cm1@5+vec", "acc=cm2@3+vec a=x3@1 b=x4@1 conf=r5@1", ()),
        (
            "vmul.f bmh1, x3, x4, r5",
            "dst=bmh1@6 srFPFlags=srFPFlags@7",
            "a=x3@1 b=x4@1 conf=r5@1 crFPMask=crFPMask@7",
            (),
        ),
        (
            "vlda.ups.s32.d8 cm0, s1, [p2, dj3]",
            "dst=cm0@9 srUPS_of=srUPS_of@8",
            "shift=s1@7 ptr=p2@1 offset=dj3@1 crSat=crSat@8 crUPSSign=crUPSSign@7",
            (5,),
        ),
        (
            "vst.srs.s8.s32 cm0, s1, [p2, #32]",
            "srSRS_of=srSRS_of@3",
            "src=cm0@1 shift=s1@1 ptr=p2@1 crSat=crSat@1 crRnd=crRnd@1",
            (7,),
        ),
    ],
)
def test_stages_and_bypasses(text, writes, reads, memory):
    instruction = decode(text)
    assert timing(instruction.writes) == writes
    assert timing(instruction.reads) == reads
    assert instruction.memory_stages == memory


@pytest.mark.parametrize(
    ("text", "writes", "reads"),
    [
        ("mac r1, r1, r2, r3", "dst=r1@2", "acc=r1@2 a=r2@1 b=r3@1"),
        ("vmov wh1, wh2", "dst=wh1@2+mov", "a=wh2@1+mov"),
        ("vexp2 wh1, bmhl2", "dst=wh1@2+mov", "a=bmhl2@1"),
        ("vmac dm1, dm2, x3, y4, r5", "dst=dm1@6+vec", "acc=dm2@4+vec a=x3@1 b=y4@1 conf=r5@1"),
        (
            "vadd dm0, dm1, scd[r31++], r2",
            "dst=dm0@6+vec index=r31@2",
            "acc=dm1@4+vec index=r31@2 crSCDEn=crSCDEn@2 conf=r2@1",
        ),
        (
            "vldb.pop.576 ex2, [p1, lf1, r25]",
            "dst=ex2@8 ptr=p1@1 fifo=lf1@7 fill=r25@1 srFifo_uf=srFifo_uf@3",
            "ptr=p1@1 fifo=lf1@7 fill=r25@1",
        ),
    ],
)
def test_aie2p_stages_and_bypasses(text, writes, reads):
    instruction = decode(text, AIE2P)
    assert (timing(instruction.writes), timing(instruction.reads)) == (writes, reads)


def test_operands_include_implicit_registers_and_scaled_immediates():
    operands = decode("vst.pack.s8.s16 x3, [p1], #-64").operands
    names = {"src": "x3", "ptr": "p1", "crSat": "crSat"}
    assert operands == {"step": -64} | {role: ISA.registers[name] for role, name in names.items()}
