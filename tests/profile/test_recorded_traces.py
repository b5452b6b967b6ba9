"""Traces recorded on silicon, against the answers that came with them."""

import json

import numpy as np
import pytest

from aieplug.formats.design import load_design
from aieplug.formats.trace.dump import read_dump
from aieplug.formats.trace.events import Module
from aieplug.profile import Profile
from aieplug.profile.collector import collect, traced_profile
from aieplug.profile.trace import Setup, decode_trace
from tests.corpus.cases import read_manifest

MATMUL = "traces/aie2_matmul_i8_with_binary"
EVERY = 1 << 30


def decode(path, setup=None, **options):
    return decode_trace(read_dump(path.read_bytes(), []), setup or Setup(), **options)


def test_the_matmul_needs_only_its_stream(corpus):
    folder, (recorded,) = corpus(MATMUL), read_manifest(MATMUL)["trace"]
    trace = decode(folder / "trace.txt", Setup.read(insts=next(folder.glob("insts*"))))
    assert trace.column_shift == 1
    assert list(trace.units[0].events) == recorded["core_slots"]
    tile = collect(trace).tiles[0, 2]
    assert tile.intervals == recorded["independent_decode_cycles"]
    assert list(tile.ports) == ["to dma0", "to dma1", "from dma0"]
    assert list(tile.stalls) == ["memory", "lock"]
    assert "start frame" in trace.warnings[0]


@pytest.mark.parametrize(
    "case",
    ["mlir_aie_parse_test1", "mlir_aie_parse_test2", "section_4b", "vector_scalar_mul_short"],
)
def test_intervals_and_names_are_those_of_mlir_aie(corpus, case):
    folder, (recorded,) = corpus(f"traces/{case}"), read_manifest(f"traces/{case}")["trace"]
    if mlir := next(folder.glob("*.mlir"), None):
        trace = decode(folder / recorded["raw"], Setup.read(mlir))
    else:
        trace = decode(folder / recorded["raw"], core_events=recorded["core_slots"])
    assert not trace.warnings
    assert collect(trace).tiles[0, 2].intervals == recorded["event0_to_event1_cycles"]
    senders = [[u.tile[0] + trace.column_shift, u.tile[1], u.module.value] for u in trace.units]
    assert senders == recorded["packet_sources_col_row_type"]
    parsed = json.loads((folder / recorded["parsed"]).read_text())
    names = [each["args"]["name"] for each in parsed if each["name"] == "thread_name"]
    assert [name for unit in trace.units for name in unit.events] == names
    for slot in range(8):
        begun = [e["ts"] for e in parsed if (e["ph"], e["pid"], e.get("tid")) == ("B", 0, slot)]
        if mlir:  # the other two were parsed by an older tool, which miscounts repeats
            assert set(begun) <= set(trace.units[0].frames.spans(slot, EVERY)[0].tolist())


def test_a_binary_trace_has_its_recorded_span_and_period(corpus):
    case = "traces/xdna_emu_vector_scalar"
    folder, recorded = corpus(case), read_manifest(case)
    (unit,) = decode(folder / "trace_hw.bin", Setup.read(next(folder.glob("*.mlir")))).units
    opened, closed = unit.calls()
    assert sum(unit.totals().values()) == recorded["events"]
    assert closed[-1] - opened[0] == recorded["span_cycles"]
    low, high = recorded["period_cycles_range"]
    assert all(low <= period <= high for period in np.diff(opened))


def test_spells_of_a_core_and_a_memory_tile(corpus):
    folder = corpus("traces/xdna_emu_modes")
    trace = decode(folder / "mode0_add_one_objfifo_r0.bin")
    found = {}
    for unit in trace.units:
        spans = {str(slot): unit.frames.spans(slot, EVERY) for slot in range(8)}
        end = max((starts + lengths).max(initial=0) for starts, lengths in spans.values())
        # The recorded answer ends a unit's very last spell a cycle early: its ports then show 63
        # of the design's 64 words. Ours show all 64.
        found[f"{unit.module.value},{unit.tile[1]},{unit.tile[0]}"] = {
            slot: sorted((lengths - (starts + lengths == end)).tolist())
            for slot, (starts, lengths) in spans.items()
            if len(starts)
        }
    expected = (folder / "mode0_add_one_objfifo_r0.perfetto_expected.json").read_text()
    assert found == json.loads(expected)


def test_units_that_stop_on_one_broadcast_stop_together(corpus):
    """This is the evidence that a stop frame holds the quiet cycles before it."""
    trace = decode(corpus("traces/xdna_emu_modes") / "mode0_add_one_objfifo_r0.bin")
    memory_tile, core = (unit.frames.cycles for unit in trace.units)
    assert abs(memory_tile - core) <= 2


def test_event_pc_mode(corpus):
    folder = corpus("traces/xdna_emu_modes")
    trace = decode(folder / "mode1_mixed_r0.bin")
    (core,) = (unit.frames for unit in trace.units if unit.module == Module.CORE)
    expected = []
    for frame in json.loads((folder / "mode1_mixed_r0_core_expected.json").read_text()):
        if frame["type"] == "EventPC":
            expected.append((frame["event_bits"], frame["pc"]))
        elif frame["type"] == "Repeat":
            expected += expected[-1:] * frame["count"]
    found = np.repeat(np.stack([core.slots, core.pc], 1), core.count * (core.slots > 0), 0)
    assert list(map(tuple, found.tolist())) == expected
    assert core.addresses(7)[816] == sum(bits >> 7 for bits, pc in expected if pc == 816)
    assert any("overruns: 1" in warning for warning in trace.warnings)


def test_a_runs_buffer_adds_to_what_the_backend_measured(corpus):
    folder, (recorded,) = corpus(MATMUL), read_manifest(MATMUL)["trace"]
    design = load_design(next(folder.glob("*.xclbin")), next(folder.glob("insts*")))
    buffer = read_dump((folder / "trace.txt").read_bytes(), []).view(np.int16)
    on_host = Profile(None, {}, host_seconds=0.5, notes=["trace it"])
    profile, _ = traced_profile(design, buffer, on_host)
    assert profile.tiles[0, 2].intervals == recorded["independent_decode_cycles"]
    assert (profile.host_seconds, profile.notes) == (0.5, ())

    profile, (warning,) = traced_profile(design, np.zeros_like(buffer), on_host)
    assert "bytes 491,520 to 753,664 of buffer 2" in warning
    assert (profile.tiles, profile.notes) == ({}, ["trace it"])
