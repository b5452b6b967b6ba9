"""A profile by function, loop and source line, as text, JSON and timelines."""

import io
import json
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
from elftools.elf.elffile import ELFFile
from hypothesis import given
from hypothesis import strategies as st

from aieplug.errors import FormatError
from aieplug.formats.code.source_lines import source_lines
from aieplug.profile import Span
from aieplug.profile.microcode import analyze
from aieplug.profile.page.lanes import pieces
from aieplug.profile.saved import profile_report
from aieplug.profile.spans import Spans, spells_by_state
from aieplug.profile.views.timeline import perfetto_timeline
from tests.profile.profiles import AT, TRIPS, elf, profile, with_core


def saved(whole):
    return json.loads(json.dumps(profile_report(whole)))


def test_time_is_split_by_function_loop_and_line():
    report = saved(profile([elf()]))
    assert report["format_version"] == 1
    kernel, main = report["functions"]
    assert (kernel["name"], main["name"], main["waiting_cycles"]) == ("kernel", "main", 500)
    (loop,) = kernel["loops"]
    assert (loop["ii"], loop["iterations"], loop["measured_ii"]) == (4, TRIPS, 5)
    lines = [(x["file"], x["line"], x["busy_cycles"]) for x in report["source_lines"]]
    assert lines == [("src/kernel.cc", n, cycles) for n, cycles in ((4, 300), (5, 200), (3, 3))]
    total = sum(x["busy_cycles"] + x["waiting_cycles"] for x in report["functions"])
    assert total == report["cycles"]


def test_without_symbols_functions_go_by_address_and_copies_add_up():
    kernel, main = saved(profile(buffers=(0x70400, 0x70800, 0x70400)))["functions"]
    assert (kernel["name"], main["name"]) == (hex(AT["kernel"]), "0x0")
    assert [tile["row"] for tile in main["tiles"]] == [2, 3, 4]
    assert (kernel["loops"][0]["iterations"], main["waiting_cycles"]) == (3 * TRIPS, 1500)


def test_text_spells_out_control_codes_and_demangles():
    text = str(profile([elf("\x1b[2J[bold]x", "\x07.cc")]))
    assert r"\x1b[2J[bold]x" in text
    assert r"\x07.cc:4" in text
    assert text.isascii()  # which every terminal can show
    assert all(line.isprintable() for line in text.split("\n"))
    assert "dsp::fir " in str(profile([elf("_ZN3dsp3firEPi")]))


def test_a_damaged_line_table_costs_only_the_lines():
    data = bytearray(elf())
    start = ELFFile(io.BytesIO(data)).get_section_by_name(".debug_line")["sh_offset"]
    data[start + 2] = 0x7F  # in its length
    report = saved(profile([bytes(data)]))
    assert report["functions"][0]["name"] == "kernel"
    assert "source_lines" not in report
    assert "line table is damaged" in report["notes"][0]


@given(st.lists(st.tuples(st.integers(-30, 90), st.integers(0, 255)), max_size=4))
def test_any_line_table_is_read_or_refused(changes):
    data = bytearray(_ELF)
    for offset, value in changes:
        data[_ELF.index(b"src/kernel.cc") + offset] = value
    with suppress(FormatError):
        assert len(source_lines(bytes(data), 256)) == 256


_ELF = elf()


def test_analysis_of_an_elf_has_its_lines():
    (loop,) = analyze(_ELF).loops
    assert [str(line.source) for line in loop.lines] == ["kernel.cc:4"] * 3 + ["kernel.cc:5"]


@pytest.mark.parametrize(
    ("address", "expected"),  # chosen from readelf's rows
    [
        (0x11C, "22_0.cc:27"),  # the last of its own rows, and not a header's
        (0x14E, "22_0.cc:27"),
        (0x4, "me_basic.c:88"),  # after the sequence has stepped backwards
        (0xA4C, "atexit.c:52"),  # the statement
        (0xAD0, "None"),
    ],
)
def test_a_line_table_from_chess(corpus, address, expected):
    data = (corpus("listings/aie1_entropy_float") / "22_0").read_bytes()
    assert str(source_lines(data, address + 1)[address]) == expected


def test_the_perfetto_timeline_has_cores_and_channels():
    warnings = []
    whole = replace(profile(), timeline_end=900)
    events = json.loads(perfetto_timeline(whole, warnings))["traceEvents"]
    spans = {(e["name"], e["ts"], e["dur"]) for e in events if e["ph"] == "X"}
    assert spans == {("lock", 0, 500), ("compute", 500, whole.cycles - 500), ("running", 100, 400)}
    assert "stops at cycle 900" in warnings[0]
    perfetto_timeline(with_core(profile(), spans=(), channels={}), warnings)
    assert "empty" in warnings[1]


def test_spans_in_arrays_read_as_a_list_of_them():
    edges, codes = np.array([0, 4, 4, 6, 9, 12]), np.array([1, 2, 0, 2, 1])
    spans = Spans(edges, codes, {1: "lock", 2: "compute", 3: "stream"})
    listed = [Span(0, 4, "lock"), Span(6, 9, "compute"), Span(9, 12, "lock")]
    assert (spans, spans[-1], spans[1:], len(spans)) == (listed, listed[-1], listed[1:], 3)
    for each in spans, listed:
        found = {state: np.array(own).tolist() for state, own in spells_by_state(each).items()}
        assert found == {"lock": [[0, 9], [4, 3]], "compute": [[6], [3]]}


@given(st.lists(st.tuples(st.integers(0, 999), st.integers(1, 999)), min_size=1), st.integers(1, 9))
def test_merging_spells_keeps_their_total_and_their_end(steps, limit):
    gaps, lengths = np.array(steps).T
    ends = np.cumsum(gaps + lengths)
    merged = np.reshape(pieces((ends - lengths, lengths), limit), (-1, 3))
    assert len(merged) <= limit
    assert merged.min() >= 0
    assert (merged[:, 1] - merged[:, 2]).sum() == lengths.sum()
    assert merged[:, :2].sum() == ends[-1]
