import random

import pytest

from aieplug.arch.assembler import assemble
from aieplug.arch.disassembler import bundles, disassemble
from aieplug.errors import FormatError
from tests.arch.rig import ISA

PROGRAM = """\
.text
.globl start
start:  movxm ls, #body; mova r1, #0x10  // a label ahead
        movxm le, #body+16
        .rept 2
        nop
        .endr
        .p2align 4
body:   vlda.2d wl0, [p0], d1; vsel.8 x0, x1, x2, r17:r16
        jnz r1, #start
end:
"""


def texts(source):
    return [line.text for line in disassemble(assemble(source, ISA).code, ISA)]


def test_labels_count_from_the_origin():
    assembly = assemble(PROGRAM, ISA, origin=0x100)
    assert assembly.symbols == {"start": 0x100, "body": 0x120, "end": 0x12C}
    lines = [line.text for line in disassemble(assembly.code, ISA)]
    assert lines[:4] == ["mova r1, #16; movxm ls, #288", "movxm le, #304", "nop", "nop"]
    assert lines[-1] == "jnz r1, #256"


def test_text_as_people_save_it():
    saved = "\ufeff" + PROGRAM.upper().replace("\n", "\r\n\r\n").replace(" ", "\t")
    assert assemble(saved, ISA).code == assemble(PROGRAM, ISA).code


@pytest.mark.parametrize(
    ("source", "size"),
    [
        ("nop", 2),
        ("nopx", 4),
        ("mova r0, #1; movx r1, #2", 6),
        ("movx r1, #2; mov r2, #3", 8),
        ("mova r0, #1; nopb; nops; movx r1, #2; mov r2, #3; vclr cm0", 16),
    ],
)
def test_the_smallest_format_is_chosen(source, size):
    assert len(assemble(source, ISA).code) == size


def test_slots_that_the_format_adds_are_no_ops():
    (text,) = texts("vclr cm0; mov r2, #3; st r0, [p0, #0]; movx r1, #2; mova r0, #1")
    assert text == "nopb; mova r0, #1; st r0, [p0, #0]; movx r1, #2; mov r2, #3; vclr cm0"


@pytest.mark.parametrize("origin", range(0, 34, 2))
def test_alignment_pads_with_one_idle_bundle(origin):
    assembly = assemble(".align 16\nhere:", ISA, origin)
    assert assembly.symbols["here"] == (origin + 15) // 16 * 16 == origin + len(assembly.code)
    padding = list(bundles(assembly.code, ISA))
    assert len(padding) == (origin % 16 != 0)
    assert all(each.mnemonic.startswith("nop") for one in padding for each in one.instructions)


def test_repeats_nest():
    source = "top: .rept 2\ndone\n.rept 3\nnop\n.endr\n.rept 0\nret lr\n.endr\n.endr"
    assert texts(source) == ["done", "nop", "nop", "nop"] * 2


def test_numbers_are_spelled_as_in_c():
    assert assemble(".byte 10, 010, 0x10, 0b10, 0", ISA).code == bytes([10, 8, 16, 2, 0])


@pytest.mark.parametrize("character", "\f\x85\u2028")
def test_only_a_line_end_ends_a_comment(character):
    assert texts(f"nop // and{character}done\rret lr") == ["nop", "ret lr"]


def test_a_label_may_begin_with_an_accent():
    assert assemble("nop\néchelle: j #échelle", ISA).symbols == {"échelle": 2}


def test_a_whole_word_may_be_written_unsigned():
    assert texts("movxm r0, #0x80000000") == ["movxm r0, #-2147483648"]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("nop\n\nmov r0, #512", "line 3: .*#512 .* from -512 to 511"),
        ("vlda wl0, [p0, #8]", "from -1024 to 992 in steps of 32"),
        ("movxm r0, #0x100000000", "must be from -2147483648"),
        ("vadd.8 x0, x12, x1", "operand 2 .* must be x0 to x11, not 'x12'"),
        ("mova r0, 5", "operand 2 .* must be #immediate"),
        ("vmac cm0, x0, x1, r0", "operands of 'vmac dst, acc, a, b, conf'"),
        ("vaddmac cm0, cm1, cm2, x0, x1, r0", "must repeat a register"),
        ("vshufle x0, x1, x2, r0", "did you mean vshuffle"),
        ("mov r0, r1; mov r2, r3", "both need the mv slot"),
        ("movxm r0, #1; mov r2, r3", "no bundle has the slots lng, mv"),
        ("nop\nj #nowhere", "line 2: the label 'nowhere' is not defined"),
        ("j #1 2", "is not a number"),
        ("a:\na: nop", "line 2: the label 'a' is defined twice"),
        ("mova r0, #08", "leading zero means octal"),
        (".set big, 0x10000000000000000", "does not fit 64 bits"),
        (".wurd 1", "not a directive"),
        (".align 12", "power of two"),
        (".p2align 99", "from 0 to 20"),
        (".rept 3\nnop", "line 1: .rept has no .endr"),
        (".endr", ".endr has no .rept"),
        (".rept 9999\n.rept 9999\nnop\n.endr\n.endr", "line 5: .* more than 262144 lines"),
        pytest.param(".rept 1\n" * 65, "more than 64 levels", id="deep"),
        pytest.param(f".rept 9999\n.byte {'0+' * 999}0\n.endr", "repeated characters", id="wide"),
        pytest.param("x" * 9999, r"^.{1000,2100}$", id="a huge line is not quoted whole"),
        (r'.ascii "\q"', "with C's escapes"),
        (r'.ascii "\777"', "with C's escapes"),
        (".rept 9\nnop\n.p2align 20\n.endr", "passes the last address"),
        ("\x1b[2J", r"'\\x1b\[2J' is not"),
    ],
)
def test_errors_name_the_line_and_the_cause(source, message):
    with pytest.raises(FormatError, match=message):
        assemble(source, ISA)


def test_damaged_text_assembles_or_is_refused():
    rng = random.Random(4)
    refused = 0
    for _ in range(500):
        characters = list(PROGRAM)
        characters[rng.randrange(len(PROGRAM))] = rng.choice(
            ["", *"#,;:[]+-.09x \n\0\xb2\u0663\u017f"]
        )
        try:
            code = assemble("".join(characters), ISA).code
        except FormatError as error:
            refused += 1
            assert str(error).startswith("line ")
        else:
            assert sum(bundle.size for bundle in bundles(code, ISA)) == len(code)
    assert 0 < refused < 500
