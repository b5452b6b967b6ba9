"""Objects link into programs that run, and what cannot link says why."""

import io
import random
import struct

import pytest
from elftools.elf.elffile import ELFFile

from aieplug import Error, FormatError
from aieplug.arch.disassembler import bundles
from aieplug.arch.isa import load_isa
from aieplug.design.linking import CONVENTIONS, LinkError, assemble_object, link, read_object
from aieplug.formats.code.elf import read_elf

ISAS = "aie2", "aie2p"
DELAY = "nop\n" * 5


def assembled(text, isa="aie2", name="a.s"):
    return assemble_object(text, load_isa(isa), name)


def function(name, body="", frame=0, isa="aie2", binding="globl"):
    grow = f"{CONVENTIONS[isa].stack_adder} [sp], #{{}}\n".format
    body = grow(frame) + body + grow(-frame) if frame else body
    return f".section .text.{name}\n.{binding} {name}\n{name}:\n{body}ret lr\n{DELAY}"


def calls(*names):
    return "".join(f"jl #{name}\n{DELAY}" for name in names)


def texts(program, name):
    size = next(each.size for each in read_elf(program.elf).symbols if each.name == name)
    start = program.symbols[name]
    found = bundles(program.code, load_isa(program.isa), start, start + size)
    return [each.text for bundle in found for each in bundle.instructions if each.text[:3] != "nop"]


@pytest.mark.parametrize("isa", ISAS)
def test_addresses_reach_every_bundle_format_and_data(isa):
    table, rng = load_isa(isa), random.Random(1)
    fillers = {"lda": "nopa", "ldb": "nopb", "st": "nops", "vec": "nopv"}
    body, expected, given = "", [], {}
    for number, layout in enumerate(each for each in table.formats if "lng" in each.slots):
        others = "".join(f"; {fillers[slot]}" for slot in layout.slots if slot in fillers)
        given |= {f"far{number}": rng.getrandbits(31) - 8, f"near{number}": rng.getrandbits(20)}
        body += f"movxm r3, #(far{number}+8){others}\njz r1, #near{number}{others}\n"
        expected += [f"movxm r3, #{given[f'far{number}'] + 8}", f"jz r1, #{given[f'near{number}']}"]
    data = ".data\n.byte -1\n.align 4\ntable: .word main+2, far0\n"
    data += '.asciz "é//\\n"\n.short end-table\nend:'
    source = function("main", body + "movxm p0, #table\n") + data
    program = link([assembled(source, isa)], symbols=given)
    assert texts(program, "main") == [*expected, f"movxm p0, #{program.data_address + 4}", "ret lr"]
    words = struct.pack("<iII", 255, program.symbols["main"] + 2, given["far0"])
    assert program.data.startswith(words + "é//\n\0".encode() + b"\x10\0")


@pytest.mark.parametrize("isa", ISAS)
def test_calls_return_to_a_multiple_of_16_as_compilers_make_them(isa):
    for before in range(8):
        body = "nop\n" * before + "jl #f\nmova r0, #1\nnop\nnop\nmovxm r1, #2\nnop\nback:\n"
        program = link([assembled(function("main", body) + function("f"), isa)])
        start, back = program.symbols["main"], program.symbols["back"]
        assert back % 16 == 0
        assert len(list(bundles(program.code, load_isa(isa), start, back))) == before + 6


def test_unused_sections_are_dropped_with_their_undefined_symbols():
    source = function("main") + function("unused", calls("nowhere")) + ".bss\nbig: .zero 60000"
    program = link([assembled(source)])
    assert "unused" not in program.symbols and program.data == b""


def test_zero_initialised_data_is_in_the_image():
    program = link([assembled(function("main", "movxm p0, #z\n") + ".bss\nz: .zero 96")])
    assert program.data == bytes(96) and program.data_address == program.symbols["z"]


def test_a_strong_symbol_beats_a_weak_one_and_the_library_comes_last():
    weak = assembled(function("f", "mova r0, #1\n", binding="weak") + function("main", calls("f")))
    strong = assembled(function("f", "mova r0, #2\n" + calls("helper")), name="b.s")
    asked = []

    def library(name, isa):
        asked.append((name, isa))
        return assembled(function(name) + function("f"), name="library")

    assert texts(link([weak, strong], library=library), "f")[0] == "mova r0, #2"
    assert asked == [("helper", "aie2")]


def test_constructors_run_by_priority_before_the_entry():
    source = "".join(map(function, ["main", "late", "early"])) + ".text\nlocal: ret lr\n" + DELAY
    source += ".section .init_array\n.word late, local\n.section .init_array.101\n.word early"
    program = link([assembled(source)])
    made = [text for text in texts(program, "__start") if text.startswith("jl")]
    assert made == [f"jl #{program.symbols[x]}" for x in ("early", "late", "local", "main")]


@pytest.mark.parametrize("isa", ISAS)
def test_the_stack_is_the_deepest_path_of_a_random_call_graph(isa):
    rng = random.Random(2)
    for _ in range(10):
        source, depths = "", {}
        for name in [*"abcdefg", "main"]:
            callees, frame = rng.sample([*depths], min(len(depths), 2)), 64 * rng.randrange(9)
            depths[name] = frame + max((depths[each] for each in callees), default=0)
            source += function(name, calls(*callees), frame, isa)
        assert len(link([assembled(source, isa)]).stack) == depths["main"]


def test_a_call_through_a_pointer_may_reach_any_function_whose_address_is_taken():
    source = function("main", f"movxm p0, #table\njl p0\n{DELAY}", 64)
    source += function("small", "", 64) + function("large", "", 512) + function("apart", "", 2048)
    assert len(link([assembled(source + ".data\ntable: .word small, large")]).stack) == 576


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (function("main", calls("f")) + function("f", calls("main"), 32), "'f' and 'main' may be"),
        (function("main", "mov sp, p0\n"), "'main' computes its stack pointer"),
    ],
)
def test_a_stack_that_cannot_be_sized_must_be_given(source, message):
    with pytest.raises(LinkError, match=f"{message}.*stack_size="):
        link([assembled(source)])
    assert len(link([assembled(source)], stack_size=1000).stack) == 1024


@pytest.mark.parametrize(
    ("sources", "message"),
    [
        ([function("main", calls("gone"))], "'gone', which 0.s uses, is not defined"),
        ([function("_Z4mainPi")], 'extern "C"'),
        (["main: nop"], "add .globl"),
        ([function("main")] * 2, "'main' is defined twice: in 0.s and in 1.s"),
        ([function("main", ".rept 8200\nnop\n.endr\n")], r"16,5\d\d bytes, and a core has 16 KB"),
        ([function("main", "movxm p0, #z\n") + ".bss\nz: .zero 70000"], "64 KB"),
        ([function("main", "nop\nodd: j #odd\n")], "'odd' is a jump's target"),
        ([function("main", "j #z+0x100000\n") + ".data\nz: .word 0"], "too much for 20 bits"),
    ],
)
def test_errors_name_the_cause(sources, message):
    with pytest.raises(LinkError, match=message):
        link([assembled(source, name=f"{n}.s") for n, source in enumerate(sources)])


def test_instruction_sets_do_not_mix():
    with pytest.raises(LinkError, match="b is aie2p code"):
        link([assembled(function("main")), assembled("", "aie2p", "b")])


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("mova r0, #outside", "only a jump, movxm or .word"),
        ("movxm r0, #one+other", "one address plus a number"),
        (".data\nnop", "line 2: '.data' is for data"),
        (".byte 256", "does not fit 8 bits"),
        ('.ascii "open', "double quotes"),
        (".loc 1 4", "no .file"),
    ],
)
def test_assembly_errors(source, message):
    with pytest.raises(FormatError, match=f"a.s: .*{message}"):
        assembled(source)


def test_an_outside_reader_finds_the_lines():
    body = '.file 1 "k.py"\n.loc 1 700\nnop\n.loc 1 3 9\nnop\n'
    own = assemble_object(function("f"), load_isa("aie2"), path="f.s")
    program = link([assembled(function("main", body + calls("f"))), own])
    dwarf = ELFFile(io.BytesIO(program.elf)).get_dwarf_info()
    table = dwarf.line_program_for_CU(next(dwarf.iter_CUs()))
    states = [entry.state for entry in table.get_entries() if entry.state]
    found = [(x.address, table["file_entry"][x.file - 1].name, x.line) for x in states]
    main, f = program.symbols["main"], program.symbols["f"]
    assert found[:3] == [(main, b"k.py", 700), (main + 2, b"k.py", 3), (f, b"f.s", 4)]


def test_the_result_takes_its_register_before_the_arguments():
    call = CONVENTIONS["aie2"].call(
        ["word", "pointer", "pair", *["word"] * 4, "pair", "word"], "word"
    )
    assert call.result == ("r0",) and call.arguments[:3] == (("r1",), ("p0",), ("r2", "r3"))
    assert call.arguments[-2:] == ((-8, -4), (-12,)) and call.stack_bytes == 12


@pytest.mark.parametrize("isa", ISAS)
def test_every_corpus_function_links(corpus, isa):
    def library(name, isa):
        return assembled(function(name), isa)

    case, linked = corpus(f"objects/{isa}"), 0
    for path in sorted(case.glob("*.o"))[-9:]:
        file = read_object(path.read_bytes(), path.name)
        for name in [name for name, each in file.exports.items() if each.is_function]:
            program = link([file], name, library=library)
            starts = {bundle.address for bundle in bundles(program.code, load_isa(isa))}
            jumps = [x for x in texts(program, name) if x.startswith("j") and "#" in x]
            assert {int(text.partition("#")[2]) for text in jumps} <= starts - {0}
            linked += 1
    assert linked > 10


def test_a_damaged_object_links_or_is_refused(corpus):
    data, rng = (corpus("objects/aie2p") / "copy_tile.o").read_bytes(), random.Random(3)
    refused = 0
    for _ in range(300):
        damaged = bytearray(data)
        for _ in range(3):
            damaged[rng.randrange(len(data))] = rng.choice([0, 1, 0x7F, 0xFF, rng.randrange(256)])
        try:
            link([read_object(bytes(damaged))], "copy_tile_pythoc")
        except Error:
            refused += 1
    assert 0 < refused < 300


def test_a_variable_with_no_size_reaches_to_the_next():
    text = ".globl main\nmain: movxm p0, #a\n.data\na: .zero 8\nb: .zero 12\n"
    elf = read_elf(link([assemble_object(text, load_isa("aie2"), "main")], "main").elf)
    assert {x.name: x.size for x in elf.symbols if x.name in ("a", "b")} == {"a": 8, "b": 12}
