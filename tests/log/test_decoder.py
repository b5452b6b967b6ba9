import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import aieplug
from aieplug.design.image import Image
from aieplug.formats.code.elf import read_elf, write_elf
from aieplug.formats.design import load_design
from aieplug.log import LogDecoder, Record
from aieplug.log.strings import design_strings, elf_strings
from tests.log.buffers import Program, buffer, pack, raw


def counting(program, count):
    head, name = program.record("%d %s", 0, 0)[0], program.address("x")
    return [[head, number, name] for number in range(count)]


def messages(log):
    return [record.text for record in log if record.kind == "message"]


def design(constants, columns=1, elfs=()):
    """Cores that share their code, with constants at the start of those tiles' memories."""
    image = Image(columns)
    for tile, data in constants.items():
        image.program(tile, "done")
        image.data(tile, 0, data)
    return load_design(image.xclbin(), elfs=elfs)


def test_flushes_of_several_tiles_whole_or_cut_with_old_records_after_them():
    program = Program()
    a, b, c, old = counting(program, 4)
    cut = buffer(b, tile=(1, 3), spare=[0] * 50)[:9]
    words = buffer(a, spare=[*old, 0xA1E10601]) + cut + buffer(c, sequence=1) + [0] * 9 + buffer(a)
    log = program.decode(words)
    assert log[:3] == [Record((0, 2), "0 x"), Record((1, 3), "1 x"), Record((0, 2), "2 x")]
    assert (len(log), log[-1].text, log.damaged) == (4, "0 x", 0)
    assert str(log).splitlines()[1] == "(1, 3) 1 x"


def test_drops_are_reported_where_they_happened():
    program = Program()
    a, b = counting(program, 2)
    log = program.decode(buffer(a, dropped=7) + buffer(b, dropped=1))
    assert log.dropped == 8
    assert log.texts == [
        *("0 x", "[the log was full: 7 records were dropped]\n"),
        *("1 x", "[the log was full: 1 record was dropped]\n"),
    ]


@given(st.sets(st.integers(0, 19)), st.sampled_from([0, 0xDEADBEEF, 0x62012345, 0x61070400]))
def test_only_damaged_records_are_lost(hit, junk):
    program = Program()
    records = counting(program, 20)
    for index in hit:
        records[index][0] = junk
    log = program.decode(buffer(*records))
    assert messages(log) == [f"{n} x" for n in range(20) if n not in hit]
    assert log.damaged == sum(index - 1 not in hit for index in hit)


def test_damage_is_named_in_its_place():
    program = Program()
    a, b = counting(program, 2)
    log = program.decode(buffer(a, program.record("%d %d\n", 1), b, [0x60012345], a, b[:2]))
    assert log.texts[1::2] == [
        '[damaged: "%d %d\\n" does not take 4 bytes of arguments; 8 bytes skipped]\n',
        "[damaged: no format string is at 0x12345; 4 bytes skipped]\n",
        "[damaged: a record is cut short; 8 bytes skipped]\n",
    ]
    assert log.texts[::2] == ["0 x", "1 x", "0 x"]


def test_an_argument_that_looks_like_a_head_is_an_argument():
    program = Program()
    (head,) = program.record("no")
    assert program.decode(buffer(program.record("%x", head), [head])).texts == [f"{head:x}", "no"]


@pytest.mark.parametrize(("word", "kept"), [(0, 2), (1, 1), (4, 2)])
def test_a_damaged_header_spares_other_buffers(word, kept):
    program = Program()
    a, b = counting(program, 2)
    words = buffer(a) + buffer(b)
    words[word] = 0xFFFFFFFF
    log = program.decode(words)
    assert (messages(log), log.damaged) == (["0 x", "1 x"][-kept:], 1)


def test_a_short_array_and_another_version():
    program = Program()
    words = buffer(*counting(program, 2))
    assert program.decode(words[:-3]).texts == ["0 x", "[damaged: the last 12 bytes are missing]\n"]
    with pytest.raises(aieplug.FormatError, match="format 2, and this aieplug reads format 1"):
        program.decode([words[0] + 1, *words[1:]])
    assert program.decode([0] * 8) == program.decode([]) == []


@given(st.lists(st.tuples(st.integers(0, 59), st.integers(0, 2**32 - 1) | st.integers(0, 40))))
def test_any_damage_gives_printable_text(changes):
    program = Program()
    records = [program.record("%*.*f %s %c", 3, 2, 0, program.base, 65) for _ in range(4)]
    words = buffer(*records) + buffer(*records, tile=(1, 2))
    for index, value in changes:
        words[index] = value
    lines = list(program.decode(words).lines())
    assert lines or not any(words) or words[4] == 0
    assert all(line.replace("\t", "").isprintable() and len(line) < 20_000 for line in lines)


def test_control_characters_are_spelled_out():
    program = Program()
    string = program.address(b"\x9b\r" + "\u202e".encode())
    log = program.decode(buffer(program.record("\x1b[2J%c%s\t%s%s\n", 7, string, 0, 0x7F000)))
    assert log.texts == ["\\x1b[2J\\x07\\x9b\\r\\u202e\t(null)[no constant string at 0x7f000]\n"]


def test_each_tile_has_its_own_strings_and_sees_its_neighbours():
    source = design({(0, 2): b"low\0", (0, 3): b"high\0"})
    own, south = [0x60070000], [0x60040000]
    words = buffer(own, tile=(1, 2)) + buffer(own, south, tile=(1, 3))
    log = LogDecoder(source).decode(np.array(words, np.uint32))
    assert [record[:2] for record in log] == [((0, 2), "low"), ((0, 3), "high"), ((0, 3), "low")]


def test_the_partition_is_placed_where_the_log_makes_sense():
    source = design({(0, 2): b"west\0", (1, 2): b"east\0"}, columns=2)
    west, east = (buffer([0x60070000], tile=(column, 2)) for column in (3, 4))
    assert LogDecoder(source).decode(pack(west + east)).texts == ["west", "east"]
    assert LogDecoder(source, first_column=3).decode(pack(west)) == [Record((0, 2), "west")]


def test_an_elf_serves_the_cores_that_run_it_unless_the_image_differs():
    program = Program(0x70000, ".data")
    first, second = program.record("one"), program.record("only in the ELF")
    constants = {(0, 2): b"one\0", (0, 4): b"two\0"}
    elf = write_elf(program.elf(design(constants).programs()[0, 2]))
    words = buffer(first, second, tile=(1, 2)) + buffer(first, tile=(1, 4))
    log = LogDecoder(design(constants, elfs=[elf])).decode(pack(words))
    assert log.texts == ["one", "only in the ELF", "two"]


@pytest.mark.parametrize("case", ["npu1/scale_i16", "npu1/exp_bf16_lut"])  # Chess, Peano
def test_real_elf_files_and_their_xclbins_hold_the_same_constants(corpus, case):
    folder = corpus(case)
    elf = read_elf((folder / "core_0_2.elf").read_bytes())
    (section,) = (each for each in elf.sections if not each.is_code)
    image = design_strings(load_design(next(folder.glob("*.xclbin"))))[0, 2]
    expected = [section.data[n:].split(b"\0")[0] for n in range(32)]
    for strings in (image, elf_strings(elf)):
        assert [strings.at(section.address + n) for n in range(32)] == expected


def legacy_records(program):
    start, where = program.address("Starting\n"), program.address("col=%u row=%u %.1f %llu\n")
    return [start, where, 1, start, *raw("f", 2.5), 99], [
        "Starting\n",
        f"col=1 row={start} 2.5 99\n",
    ]


def test_mlir_aie_log():
    program = Program()
    words, texts = legacy_records(program)
    full = program.address("Log buffer is full -- we have dropped %u messages")
    assert program.decode([*words, 0, 0, 0]) == [Record(None, text) for text in texts]
    assert program.decode([*words, full, 4, 0]).dropped == 5  # the count lags by one
    log = program.decode([*words, 0xBAD, 5, *words])
    assert (messages(log), log.damaged) == (texts * 2, 1)


def test_riallto_log_ends_at_its_tildes():
    program = Program(0x70000)
    words, texts = legacy_records(program)
    words.append(program.address("~" * 13))
    log = LogDecoder(design({(0, 2): program.data, (0, 5): b""})).decode(pack(words * 2))
    assert log == [Record((0, 2), text) for text in texts]
    assert program.decode([*words, 3, 0])[-1].kind == "dropped"
