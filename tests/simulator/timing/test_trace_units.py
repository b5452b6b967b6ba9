"""The simulator's trace packets, read by the decoder that reads silicon's."""

import numpy as np
import pytest

from aieplug.arch import registers
from aieplug.arch.devices import NPU1
from aieplug.design.image import S2MM, registers_of
from aieplug.formats.files.binary import to_words
from aieplug.formats.trace import setup as trace_setup
from aieplug.formats.trace.events import Module, event_names
from aieplug.formats.trace.packets import Mode
from tests.simulator.fabric.rig import (
    CORE,
    MEMORY,
    SHIM,
    collect,
    feed,
    program,
    ring,
    run,
    streaming,
    through,
    words,
    zeros,
)
from tests.simulator.timing.rig import BOTH, OWN, loop, pointers

MARKERS = "INSTR_EVENT_0", "INSTR_EVENT_1"
TILES = {Module.CORE: CORE, Module.MEMORY: CORE, Module.MEMORY_TILE: MEMORY, Module.SHIM: SHIM}


def block(module):
    return registers_of(TILES[module]).event_blocks[module == Module.MEMORY]


def number(module, name):
    return {each: number for number, each in event_names(module, "aie2").items()}[name]


def trace(image, module, events, start="TRUE", mode=Mode.EVENT_TIME, length=4096):
    """Trace into buffer 2, until user event 1."""
    tile, stream = TILES[module], image.stream
    image.route(tile, f"trace{int(module == Module.MEMORY)}", SHIM, "dma1")
    stream.transfer(0, S2MM, 1, descriptor=15, buffer=2, length=length)
    slots = bytes(number(module, name) for name in events).ljust(8, b"\0")
    for index, word in enumerate(to_words(slots)):
        stream.write(tile, block(module) + trace_setup.TRACE_EVENTS_OFFSET + 4 * index, word)
    packet = trace_setup.TRACE_PACKET.word(id=1, type=module.value)
    stream.write(tile, block(module) + trace_setup.TRACE_PACKET_OFFSET, packet)
    ends = {"start_event": number(module, start), "stop_event": number(module, "USER_EVENT_1")}
    control = registers.TRACE_CONTROL.word(mode=mode, **ends)
    stream.write(tile, block(module) + registers.TRACE_CONTROL_OFFSET, control)


def finish(image, module, length, room=4096):
    feed(image, length)
    collect(image, length)
    stop = number(module, "USER_EVENT_1")
    image.stream.write(TILES[module], block(module) + registers.GENERATE_OFFSET, stop)
    buffer = zeros(room)
    return run(image, words(length), zeros(length), buffer, trace=buffer)


def with_core(text, device=NPU1):
    return streaming(program("mov r0, SS"), text, program("mov ms, r0", "done"), device=device)


def colliding(count, label="body"):
    return pointers(p0=OWN) + loop(count, "lda r1, [p0, #0]; st r0, [p0, #0]", label)


@BOTH
@pytest.mark.parametrize("count", [1, 17, 1025, 300_000])
def test_a_cores_trace_agrees_with_its_program(device, count):
    image = with_core(colliding(count), device)
    trace(image, Module.CORE, [*MARKERS, "INSTR_STREAM_GET", "INSTR_STREAM_PUT"])
    result = finish(image, Module.CORE, 1)
    (unit,), tile = result.profile.trace.units, result.profile.tiles[CORE]
    assert not result.warnings
    assert np.subtract(*unit.calls()[::-1]).tolist() == tile.intervals
    assert 2 * count < tile.intervals[0] < 2 * count + 30
    assert unit.totals()["INSTR_STREAM_PUT"] == 1


def test_stalls_and_accesses_are_traced_cycle_by_cycle():
    image = with_core(colliding(300))
    trace(image, Module.CORE, ["MEMORY_STALL", "INSTR_LOAD", "INSTR_STORE", "INSTR_VECTOR"])
    (unit,) = finish(image, Module.CORE, 1).profile.trace.units
    assert list(unit.totals().values()) == [300, 300, 300, 0]
    starts, lengths = unit.frames.spans(0, 1000)
    assert set(np.diff(starts)) == {2} and set(lengths) == {1}  # as on silicon


def test_event_pc_mode_names_the_bundles():
    image = with_core(colliding(40))
    trace(image, Module.CORE, ["INSTR_STORE"], mode=Mode.EVENT_PC)
    profile = finish(image, Module.CORE, 1).profile
    executions = profile.tiles[CORE].programs[0].executions
    body = {address: count for address, count in executions.items() if count == 40}
    assert profile.trace.units[0].frames.addresses(0) == body


def test_a_broadcast_of_a_cores_event_starts_its_memorys_trace():
    image = with_core(colliding(70, "early").replace("event #0", "nop") + colliding(9))
    image.write(
        CORE, block(Module.CORE) + registers.BROADCAST_OFFSET, number(Module.CORE, MARKERS[0])
    )
    trace(image, Module.MEMORY, ["CONFLICT_DM_BANK_0", "CONFLICT_DM_BANK_1"], start="BROADCAST_0")
    (unit,) = finish(image, Module.MEMORY, 1).profile.trace.units
    assert list(unit.totals().values()) == [9, 0]


def relaying(tile, device=NPU1):
    """Three buffers of 500 words pass through a tile's memory."""
    image = through(tile, device=device)
    image.lock(tile, 0, 1)
    ring(image, tile, 500, depth=1)
    return image


@BOTH
@pytest.mark.parametrize(
    ("module", "totals"),
    [
        (Module.MEMORY, {"DMA_S2MM_0_FINISHED_BD": 3, "LOCK_0_REL": 3, "LOCK_SEL0_ACQ_GE": 3}),
        (Module.MEMORY_TILE, {"DMA_MM2S_SEL0_FINISHED_BD": 3, "LOCK_SEL0_REL": 3}),
        (Module.SHIM, {"DMA_MM2S_0_START_TASK": 1, "DMA_S2MM_0_FINISHED_TASK": 1}),
    ],
)
def test_dma_and_lock_events(device, module, totals):
    image = relaying(CORE if module == Module.MEMORY else MEMORY, device)
    trace(image, module, totals)
    result = finish(image, module, 1500)
    assert not result.warnings
    assert result.profile.trace.units[0].totals() == totals


def test_a_port_is_always_running_stalled_or_idle():
    image = relaying(MEMORY)
    selection = trace_setup.PORT_SELECTION.word(master=1, port=0)
    image.write(MEMORY, registers.MEMORY.switch + trace_setup.PORT_SELECTION_OFFSET, selection)
    trace(image, Module.MEMORY_TILE, ["PORT_RUNNING_0", "PORT_STALLED_0", "PORT_IDLE_0", "TRUE"])
    profile = finish(image, Module.MEMORY_TILE, 1500).profile
    port = profile.tiles[MEMORY].ports["to dma0"]
    assert port["running"] == 1500
    assert 800 < port["stalled"] <= 1000  # twice, while its one buffer is sent on
    assert sum(port.values()) == profile.trace.units[0].totals()["TRUE"]


@pytest.mark.parametrize(
    ("events", "mode", "warning"),
    [
        (["PERF_CNT_0", "GROUP_STALL"], Mode.EVENT_TIME, "never shows PERF_CNT_0, GROUP_STALL"),
        (MARKERS, Mode.EXECUTION, "execution mode is not modelled"),
    ],
)
def test_what_is_not_modelled_is_named(events, mode, warning):
    image = with_core("")
    trace(image, Module.CORE, events, mode=mode)
    assert warning in finish(image, Module.CORE, 1).warnings[0]


@pytest.mark.parametrize("length", [64, 1 << 20])
def test_a_trace_that_outgrows_its_buffer_does_not_spoil_the_run(length):
    image = with_core(colliding(100_000))
    trace(image, Module.CORE, ["MEMORY_STALL", "INSTR_LOAD"], length=length)
    result = finish(image, Module.CORE, 1, room=64)
    assert result.profile.trace.units[0].totals()["MEMORY_STALL"] > 50
    assert any("cut short" in each for each in result.warnings) == (length > 64)
