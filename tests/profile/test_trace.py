import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aieplug.arch.devices import NPU1, NPU2
from aieplug.errors import FormatError
from aieplug.formats.streams.commands import Write
from aieplug.formats.streams.instructions import write_instructions
from aieplug.formats.trace import packets as frames
from aieplug.formats.trace.dump import read_dump
from aieplug.formats.trace.events import Module, event_names
from aieplug.formats.trace.setup import trace_units
from aieplug.profile.collector import collect
from aieplug.profile.trace import Setup, decode_trace
from aieplug.profile.views.timeline import perfetto_timeline

START = frames.START.encode(t=1000)
STOP = frames.STOP.encode()
EVENT_0, EVENT_1, LOCK_STALL = range(3)


def single(slot, quiet):
    return frames.SINGLES[2].encode(s=slot, q=quiet)


def calls(*lengths):
    return [frame for n in lengths for frame in (single(EVENT_0, 5), single(EVENT_1, n - 1))]


def packets(encoded, column=1, row=2, kind=0):
    data = b""
    for frame in encoded:
        if len(frame) > -len(data) % 4:
            data += b"\xfe" * (-len(data) % 4)
        data += frame
    payload = np.frombuffer(data + b"\xfe" * (-len(data) % 28), ">u4").reshape(-1, 7)
    header = column << 21 | row << 16 | kind << 12 | 1
    header |= (header.bit_count() + 1) % 2 << 31
    return np.insert(payload.astype(np.uint32), 0, header, axis=1).ravel()


def core_writes(column=0, start=122):
    tile = column << 25 | 2 << 20
    values = {0x340D0: start << 16, 0x340D4: 1, 0x340E0: 0x1A2221}
    return [Write(tile | offset, value) for offset, value in values.items()]


def setup_of(commands, device=NPU1, **fields):
    return Setup(trace_units(commands, device), device, **fields)


SETUP = setup_of(core_writes())


def intervals(words):
    trace = decode_trace(np.asarray(words, np.uint32), SETUP)
    return collect(trace).tiles[0, 2].intervals, " ".join(trace.warnings)


@pytest.fixture(params=[3, 1 << 16])
def in_pieces(request, monkeypatch):
    monkeypatch.setattr("aieplug.profile.trace.frames._PIECE", request.param)


@pytest.mark.usefixtures("in_pieces")
@settings(max_examples=50)
@given(st.lists(st.tuples(st.integers(1, 255), st.integers(0, 3), st.integers(0, 20)), min_size=1))
def test_frames_decode_to_the_cycles_that_they_describe(story):
    encoded, masks = [START], [0]
    for turn, (mask, quiet, repeats) in enumerate(story):
        if mask.bit_count() == 1:
            encoded.append(frames.SINGLES[turn % 3].encode(s=mask.bit_length() - 1, q=quiet))
        else:
            encoded.append(frames.MULTIPLES[turn % 3].encode(e=mask, q=quiet))
        encoded += [frames.REPEATS[n].encode(n=(repeats + n) // 2) for n in (0, 1) if repeats]
        masks += ([0] * quiet + [mask]) * (1 + repeats)
    decoded = decode_trace(packets(encoded), SETUP).units[0].frames
    assert decoded.cycles == len(masks) - 1
    for slot in range(8):
        firing = np.array(masks) >> slot & 1
        edges = np.flatnonzero(np.diff(firing, prepend=0, append=0))
        assert decoded.totals()[slot] == firing.sum()
        for limit in (1, 2, 1 << 20):
            starts, lengths = decoded.spans(slot, limit)
            assert starts.tolist() == edges[::2].tolist()[:limit]
            assert lengths.tolist() == (edges[1::2] - edges[::2]).tolist()[:limit]


@given(
    st.lists(st.integers(0, 2**32 - 1) | st.sampled_from([0x00220001, 0, 0xF0000000, 0xE5E5DC00]))
)
def test_any_words_decode(words):
    trace = decode_trace(np.array(words, np.uint32), SETUP)
    assert trace.units or trace.warnings
    assert all(n > 0 for tile in collect(trace).tiles.values() for n in tile.intervals)
    perfetto_timeline(collect(trace), [])


def test_a_long_interval_carries_through_a_sync_frame():
    """The bytes and the answer are from a capture in mlir-aie's tests."""
    assert intervals(packets([START, b"\x09", b"\xff", b"\xa4\xae\x39"]))[0] == [306746]


@pytest.mark.parametrize("shift", range(6))
def test_the_column_shift_is_worked_out(shift):
    setup = setup_of(core_writes(0) + core_writes(2), NPU2)
    words = [packets([START, *calls(10 + column)], column + shift) for column in (0, 2)]
    tiles = collect(decode_trace(np.concatenate(words), setup)).tiles
    assert {place: tile.intervals for place, tile in tiles.items()} == {(0, 2): [10], (2, 2): [12]}


def test_an_uncertain_shift_and_a_silent_unit_are_reported():
    commands = core_writes(0) + core_writes(1)
    words = packets([START, *calls(9)], column=2)
    assert "any of columns [1, 2]" in decode_trace(words, setup_of(commands)).warnings[0]
    trace = decode_trace(words, setup_of(commands, start_columns=(2,)))
    assert trace.units[0].tile == (0, 2)
    assert trace.warnings[0].startswith("core (1, 2) sent nothing")


def test_shims_and_memory_tiles_have_their_own_events_and_ports():
    commands = [
        *(Write(0x340D4, 0x2001), Write(0x340E0, 78), Write(0x3FF00, 0x22)),
        *(Write(0x1940D4, 0x3001), Write(0x1940E0, 81), Write(0x1B0F00, 0x03)),
    ]
    story = [START, single(0, 4), frames.REPEATS[0].encode(n=6)]
    words = np.concatenate([packets(story, 1, 0, 2), packets(story, 1, 1, 3)])
    tiles = collect(decode_trace(words, setup_of(commands))).tiles
    assert tiles[0, 0].ports == {"to south0": {"running": 7}}
    assert tiles[0, 1].ports == {"from dma3": {"stalled": 7}}


def test_event_tables_end_where_the_drivers_do():
    ends = {module: max(event_names(module, "aie2").items()) for module in Module}
    assert ends == {
        Module.CORE: (127, "USER_EVENT_3"),
        Module.MEMORY: (127, "USER_EVENT_3"),
        Module.SHIM: (127, "USER_EVENT_1"),
        Module.MEMORY_TILE: (160, "USER_EVENT_1"),
    }
    assert event_names(Module.CORE, "aie2p")[70] == "SPARSITY_OVERFLOW"


LENGTHS = list(range(100, 120))
WHOLE = packets([START, *calls(*LENGTHS), STOP])


@pytest.mark.parametrize("padding", [0, 30])
def test_a_truncated_trace_gives_what_is_there(padding):
    found, warnings = intervals([*WHOLE[:13], *[0] * padding])
    assert found == LENGTHS[:4]
    assert "truncated" in warnings


def test_a_wrapped_buffer_is_put_in_order():
    found, warnings = intervals([*WHOLE[40:], *WHOLE[16:40]])
    assert found == LENGTHS[6:]
    assert "wrapped" in warnings


def test_no_interval_spans_a_lost_word_or_packet():
    found, warnings = intervals(np.delete(WHOLE, [10, 11]))
    assert set(found) < set(LENGTHS)
    assert "missing" in warnings
    found, warnings = intervals([*WHOLE[:8], 0xDEADBEEF, *WHOLE[9:]])
    assert found == LENGTHS[:2] + LENGTHS[6:]
    assert "8 words belong to no trace packet" in warnings


@pytest.mark.parametrize("timer", [1500, 500], ids=["running", "reset at the start"])
def test_an_overrun_drops_its_interval_and_keeps_the_clock(timer):
    story = [START, single(EVENT_0, 0), frames.START.encode(o=1, t=timer), single(EVENT_1, 0)]
    trace = decode_trace(packets(story), SETUP)
    assert trace.units[0].calls() == ([], [])
    assert trace.units[0].frames.cycles == 501
    assert "overruns: 1" in trace.warnings[0]


def test_execution_mode_is_refused():
    trace = decode_trace(packets([frames.START.encode(m=2)]), SETUP)
    assert not trace.units
    assert "execution mode" in trace.warnings[0]


@pytest.mark.parametrize(
    ("setup", "cause"),
    [
        (Setup(), "may not be traced"),
        (setup_of([]), "sets up no trace unit"),
        (setup_of(core_writes(start=0)), "no start event"),
        (setup_of(core_writes(), has_routes=True), "no route"),
        (SETUP, "start event (BROADCAST_15)"),
    ],
)
def test_an_empty_trace_is_explained(setup, cause):
    assert cause in decode_trace(np.zeros(64, np.uint32), setup).warnings[0]


@pytest.mark.parametrize("form", ["{:08x}\n", "0x{:08X}\r\n\r\n", "{:#x}, ", " {:08x} # word\n"])
def test_text_as_people_save_it(form):
    text = "\ufeff" + "".join(map(form.format, WHOLE))
    assert read_dump(text.encode(), []).tolist() == WHOLE.tolist()


def test_text_that_is_cut_or_is_not_hex():
    warnings = []
    assert read_dump(b"00220001\nf0000000\n0004", warnings).tolist() == [0x220001, 0xF0000000]
    assert "inside a word" in warnings[0]
    for bad in (b"hello", b"123456789", b"-5"):
        with pytest.raises(FormatError, match="line 2"):
            read_dump(b"00220001\n" + bad + b"\n", [])


def test_the_command(command, tmp_path):
    np.save("trace.npy", packets([START, single(LOCK_STALL, 0), b"\xe9", *calls(70, 90)]))
    (tmp_path / "insts.bin").write_bytes(write_instructions(core_writes()))
    (tmp_path / "empty.txt").touch()

    def run(line, status=0):
        return command(f"trace {line} --insts insts.bin", status)

    (tile,) = json.loads(run("trace.npy --json --perfetto out.json"))["tiles"]
    assert (tile["column"], tile["row"], tile["intervals"]) == (0, 2, [70, 90])
    assert tile["stalls"] == {"lock": 10}
    events = json.loads((tmp_path / "out.json").read_text())["traceEvents"]
    assert [(e["ts"], e["dur"]) for e in events if e["name"] == "LOCK_STALL"] == [(1, 10)]
    assert "median cycles" in run("trace.npy")
    assert "the trace is empty, though" in run("empty.txt", 1)
    assert "has another use" in run("trace.npy --perfetto trace.npy", 1)
