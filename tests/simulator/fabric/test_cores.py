"""Cores among the rest of the array."""

from itertools import chain

import numpy as np
import pytest

import aieplug
from aieplug.arch import registers
from aieplug.arch.devices import NPU2
from aieplug.design.image import Image
from tests.simulator.fabric.rig import (
    CORE,
    SHIM,
    collect,
    feed,
    forever,
    open_runner,
    poll,
    program,
    run,
    streaming,
    words,
    zeros,
)

ALL = 0xFFFFFFFF


def test_a_core_reads_and_writes_streams():
    image, out = streaming(forever("mov r0, SS", "add r0, r0, #5", "mov ms, r0")), zeros(500)
    feed(image, 500)
    collect(image, 500)
    run(image, words(500), out)
    assert np.array_equal(out, words(500) + 5)


def test_a_core_can_try_an_empty_stream():
    lines = "mov.nb r0, SS", "mov r1, srSS0", "mov.nb ms, r1", "mov r0, SS", "mov ms, r0", "done"
    image, out = streaming(program(*lines)), zeros(2) + 9
    feed(image, 1)
    collect(image, 2)
    run(image, words(1, 77), out)
    assert out.tolist() == [0, 77]


@pytest.mark.parametrize(
    ("writer", "page", "lock"),
    [((1, 4), 0x40000, 0), ((2, 3), 0x50000, 16), ((1, 2), 0x60000, 32), ((1, 3), 0x70000, 48)],
)
def test_a_core_reaches_its_neighbours_memory_and_locks(writer, page, lock):
    image = Image(3)
    lines = f"movxm p0, #{page + 64}", "movxm r0, #1234", "st r0, [p0, #0]", "movxm r1, #2"
    image.program(writer, program(*lines, f"rel #{lock + 3}, r1", "done"))
    poll(image, (1, 3), registers.COMPUTE.locks[3], 63, 2)
    poll(image, (1, 3), 64, ALL, 1234)
    assert not run(image).warnings


def test_a_lock_beyond_the_edge_is_an_error():
    image = Image()
    image.program(CORE, program("rel #17, r0", "done"))
    with pytest.raises(aieplug.DesignError, match="lock 17, but has no compute tile to its west"):
        run(image)


@pytest.mark.parametrize(("source", "target"), [((0, 3), (0, 2)), ((0, 2), (1, 2))])
def test_the_cascade_runs_south_or_east(source, target):
    image, out, across = Image(2), zeros(20), source[0] != target[0]
    for tile in source, target:
        image.update(
            tile, registers.CASCADE_OFFSET, registers.CASCADE, from_west=across, to_east=across
        )
    image.route(SHIM, "dma0", source, "core0")
    image.route(target, "core0", SHIM, "dma0")
    image.program(source, forever("mov r0, SS", "vbcst.32 x0, r0", "vmov MCD, x0"))
    store = "movxm p0, #0x70000", "vst wh0, [p0, #0]", "lda r0, [p0, #28]"
    image.program(target, forever("vmov x0, SCD", *store, "mov ms, r0"))
    feed(image, 20)
    collect(image, 20)
    run(image, words(20), out)
    assert np.array_equal(out, words(20))


def test_a_cascade_value_waits_on_the_side_to_which_it_was_sent():
    image, out, target = Image(2), zeros(1), (1, 2)
    image.update(CORE, registers.CASCADE_OFFSET, registers.CASCADE, to_east=1)
    image.route(target, "core0", SHIM, "dma0")
    image.program(CORE, program("mova r0, #7", "vbcst.32 x0, r0", "vmov MCD, x0", "done"))
    wait = "mova r1, #-1", "acq #48, r1", "vmov x0, SCD", "movxm p0, #0x70000"
    send = "vst wh0, [p0, #0]", "lda r0, [p0, #28]", "mov ms, r0", "done"
    image.program(target, program(*wait, *send))
    image.stream.write(CORE, registers.CASCADE_OFFSET, 0)
    image.stream.update(target, registers.CASCADE_OFFSET, registers.CASCADE, from_west=1)
    image.stream.lock(target, 0, 1)
    collect(image, 1, buffer=0)
    run(image, out)
    assert out[0] == 7


def test_a_negative_index_takes_nothing_from_the_cascade():
    """AMD's Strix matrix kernels add six times from index -2, and are sent four words."""
    image, out, quarters = Image(device=NPU2), zeros(4), ("bmll0", "bmlh0", "bmhl0", "bmhh0")
    image.route(CORE, "core0", SHIM, "dma0")
    sends = [(f"mova r0, #{n}", "vbcst.32 x0, r0", "vmov mcd, x0") for n in (1, 2, 3, 4)]
    image.program((0, 3), program(*chain(*sends), "done"))
    sums = ["mova r31, #-2", "mova r0, #0", "vclr dm0", *["vadd dm0, dm0, scd[r31++], r0"] * 6]
    reports = [(f"vst {each}, [p0, #0]", "lda r1, [p0, #0]", "mov ms, r1") for each in quarters]
    image.program(CORE, program(*sums, "movxm p0, #0x70000", *chain(*reports), "done"))
    collect(image, 4, buffer=0)
    run(image, out)
    assert list(out) == [1, 2, 3, 4]


def test_a_cascade_with_no_reader_fills():
    image = Image()
    image.program(CORE, forever("vmov MCD, x0"))
    poll(image, CORE, 0, ALL, 1)
    with pytest.raises(aieplug.Hang, match=r"core \(0, 2\) waits for room on the cascade"):
        run(image)


def test_a_core_polling_memory_sees_the_streams_write():
    spin = "movxm p0, #0x70100", "lda r0, [p0, #0]", "jz r0, #again", "mov ms, r0", "done"
    image, out = streaming("again:\n", program(*spin)), zeros(1)
    image.stream.write(CORE, 0x100, 42)
    collect(image, 1, buffer=0)
    run(image, out)
    assert out[0] == 42


def test_a_core_does_not_see_a_write_before_its_time():
    read = "movxm r1, #-1", "acq #48, r1", "movxm p0, #0x70100", "lda r0, [p0, #0]", "mov ms, r0"
    image, out = streaming(program(*read, "done")), zeros(1)
    image.stream.write(CORE, 0x100, 1)
    image.stream.lock(CORE, 0, 1)
    image.stream.write(CORE, 0x100, 2)
    collect(image, 1, buffer=0)
    run(image, out)
    assert out[0] == 1


def test_the_processor_bus_reaches_the_tiles_registers():
    lines = "movxm p0, #0x9f020", "lda.tm r0, [p0]", "add r0, r0, #1", "st.tm r0, [p0]", "done"
    image = streaming(program(*lines))
    image.lock(CORE, 2, 6)
    poll(image, CORE, registers.COMPUTE.locks[2], 63, 7)
    with pytest.raises(aieplug.DesignError, match="processor bus, which is not enabled"):
        run(image)
    image.update(CORE, registers.PROCESSOR_BUS_OFFSET, registers.PROCESSOR_BUS, enable=1)
    assert not run(image).warnings


def test_the_timer_and_the_profile_count_bundles():
    timed = "event #0", "mov r17:r16, cntr", "mov r19:r18, cntr", "event #1"
    image = streaming(forever("mov r0, SS", *timed, "sub r0, r18, r16", "mov ms, r0"))
    feed(image, 700)
    collect(image, 700)
    out = zeros(700)
    with open_runner(image) as runner:
        for _ in range(2):
            tile = runner.run(words(700), out, profile=True).profile.tiles[CORE]
            assert list(tile.intervals) == [27] * 700
            assert set(out) == {9}
    assert tile.bundles == 700 * (7 * 9 + 6)  # the jump has five delay slots


def test_a_finished_core_restarts_only_after_a_reset():
    image, out = streaming(program("mov r0, SS", "mov ms, r0", "done")), zeros(1)
    feed(image, 1)
    collect(image, 1)
    poll(image, CORE, registers.CORE_STATUS_OFFSET, 1 << 20, 1 << 20)
    with open_runner(image) as runner:
        runner.run(words(1), out)
        with pytest.raises(aieplug.Hang, match=r"core \(0, 2\) has finished, and will not restart"):
            runner.run(words(1), out)

    for value in 2, 1:
        image.stream.write(CORE, registers.CORE_CONTROL_OFFSET, value)
    with open_runner(image) as runner:
        for value in 5, 6:
            runner.run(words(1, value), out)
            assert out[0] == value
