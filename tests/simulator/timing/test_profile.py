"""What the simulator counts, against programs whose answers can be read from their text."""

import pickle
from dataclasses import replace

import numpy as np
import pytest

from aieplug.arch.devices import NPU1, NPU2
from aieplug.design.image import MM2S, S2MM, Image
from tests.simulator.fabric.rig import (
    CORE,
    SHIM,
    collect,
    feed,
    forever,
    open_runner,
    program,
    run,
    streaming,
    through,
    words,
    zeros,
)
from tests.simulator.timing.rig import BOTH, OWN, SOUTH, loop, pointers


def profiled(text, device=NPU1):
    image = Image(device=device)
    image.program(CORE, text + program("done"))
    return run(image, profile=True).profile.tiles[CORE]


@BOTH
def test_every_bundle_is_counted(device):
    tile = profiled(pointers(p0=OWN) + loop(500, "st r0, [p0], #4"), device)
    (counts,) = tile.programs
    assert sum(counts.executions.values()) == tile.bundles
    assert sorted(set(counts.executions.values())) == [1, 500]
    assert (tile.loaded_bytes, tile.stored_bytes) == (0, 2000)


@pytest.mark.parametrize(
    ("device", "distance", "stalls"),
    [(NPU1, 16, 0), (NPU1, 32, 24), (NPU1, 0x4000, 0), (NPU2, 16, 24), (NPU2, 32, 0)],
)
def test_a_load_and_a_store_collide_in_one_bank(device, distance, stalls):
    """Silicon stalls once in each of 24 such bundles (xdna-emu). The banks are the manuals'."""
    body = "lda r1, [p1, #0]; st r0, [p0, #0]"
    text = pointers(p0=OWN, p1=OWN + distance) + loop(24, body)
    tile = profiled(text, device)
    (counts,) = tile.programs
    assert tile.stalls["memory"] == stalls
    assert all(counts.executions[address] == 24 for address in counts.stalls["memory"])


@pytest.mark.parametrize(("distance", "collides"), [(0, True), (0x4000, False)])
def test_neighbours_collide_in_the_memory_that_they_share(distance, collides):
    image = Image()
    for tile, address in (CORE, OWN), ((0, 3), SOUTH + distance):
        image.program(tile, pointers(p0=address) + loop(9000, "st r0, [p0, #0]") + program("done"))
    tiles = run(image, profile=True).profile.tiles
    assert (sum(tile.stalls["memory"] for tile in tiles.values()) > 2000) == collides


def marching(address, phase, transfers=16):
    """xdna-emu's probe: a core stores a word a cycle while its DMA sends 256 words from bank 0."""
    image = through(CORE)
    image.lock(CORE, 0, 1)
    locks = {"acquire_lock": 1, "acquire_value": -1, "release_lock": 0, "release_value": 1}
    image.descriptor(CORE, 0, address=0x900, length=256, next=0, **locks)
    image.start(CORE, MM2S, 0, 0)
    before = pointers(p0=OWN + address) + program("mov r2, #-1", "mov r3, #1", "acq #48, r2")
    march = loop(1500, "st r0, [p0], #4").replace("event #0", "rel #49, r3" + "\nnop" * phase)
    image.program(CORE, f".p2align 4\nagain:\n{before}{march}" + program("j #again"))
    image.stream.transfer(0, S2MM, 0, descriptor=0, buffer=0, length=256 * transfers, token=True)
    image.stream.wait(0, S2MM, 0)
    return image


def march_stalls(address, phase):
    profile = run(marching(address, phase), zeros(4096), profile=True).profile
    return profile.tiles[CORE].stalls["memory"]


def test_a_core_and_its_dma_fall_into_step():
    """Silicon stalls for 18 to 20 cycles in 1,024 accesses, and for none in another bank.

    Both change banks every four cycles, and silicon's phase between them is not known.
    """
    stalls = [march_stalls(0x400, phase) for phase in range(8)]
    assert min(stalls) <= 18 and 20 <= max(stalls) < 64
    assert march_stalls(0x8000, stalls.index(max(stalls))) == 0


@pytest.mark.parametrize(
    ("device", "text", "configuration", "macs"),
    [
        (NPU1, "vmul cm0, x0, x1, r0", 1 << 3, {"int8xint8": 4 * 8 * 8}),
        (NPU1, "vmul cm0, x0, x1, r0", 0, {"int8xint4": 4 * 16 * 8}),
        (NPU1, "vmul.f bml0, x0, x1, r0", 28, {"bfloat16xbfloat16": 4 * 8 * 4}),
        (NPU2, "vmul dm0, x0, x2, r0", 1 << 3, {"int8xint8": 8 * 8 * 8}),
        (NPU1, "vadd cm0, cm1, cm2, r0", 0, {}),
    ],
)
def test_products_are_counted_by_their_shape(device, text, configuration, macs):
    tile = profiled(pointers(r0=configuration) + loop(10, text), device)
    assert tile.macs == {name: 10 * count for name, count in macs.items()}


@pytest.mark.parametrize("profiles", [(True, True), (False, True, True, False, True)])
def test_a_run_is_split_among_its_causes_whatever_ran_before(profiles):
    image = streaming(forever("mov r0, SS", "mov ms, r0"))
    feed(image, 100)
    collect(image, 100)
    with open_runner(image) as runner:
        for number, profile in enumerate(profiles):
            starts_up = number == 0  # as far as its first read
            out = zeros(100)
            result = runner.run(words(100), out, profile=profile).profile
            assert np.array_equal(out, words(100))
            if profile:
                tile = result.tiles[CORE]
                (counts,) = tile.programs
                assert tile.bundles == sum(counts.executions.values()) == 100 * 24 + starts_up
                assert tile.cycles == tile.bundles + tile.stalls["stream"]
                assert 0 <= tile.cycles - result.cycles < 24  # it ends its last iteration
                assert sum(counts.stalls["stream"].values()) == tile.stalls["stream"]
                assert sum(span.end - span.start for span in tile.spans) == result.cycles
                assert result.traffic["host"] == (400, 400)


def echo_between(before, after):
    """The profile of a core that passes on one word, between loops of so many bundles."""
    echo, late = program("mov r0, SS", "mov ms, r0"), loop(after, "nop", label="late")
    image = streaming(loop(before, "nop"), echo, late, program("done"))
    feed(image, 1)
    collect(image, 1)
    return run(image, zeros(1), zeros(1), profile=True).profile


@pytest.mark.parametrize(("before", "after"), [(300, 1), (1, 300), (5000, 1), (1, 5000)])
def test_work_outside_a_run_is_counted_and_changes_neither_its_total_nor_its_waits(before, after):
    short, long = echo_between(1, 1), echo_between(before, after)
    tile, more = long.tiles[CORE], before + after - 2
    (counts,) = tile.programs
    assert tile.bundles == sum(counts.executions.values()) == short.tiles[CORE].bundles + more
    assert np.array_equal(
        np.subtract(tile.intervals, short.tiles[CORE].intervals), [before - 1, after - 1]
    )
    assert long.cycles == short.cycles < tile.cycles
    assert tile.stalls == short.tiles[CORE].stalls
    waited = sum(span.end - span.start for span in tile.spans if span.state == "stream")
    assert sum(counts.stalls["stream"].values()) == tile.stalls["stream"] == waited > 0
    (note,) = long.notes
    assert note.startswith("core (0, 2) also worked") and f"cover {tile.cycles:,} cycles" in note


def test_a_profile_that_is_read_late_is_still_of_its_own_run():
    image = streaming(forever("mov r0, SS", "mov ms, r0"))
    feed(image, 100)
    collect(image, 100)
    with open_runner(image) as runner:
        at_once = runner.run(words(100), zeros(100), profile=True).profile
        dict(at_once.tiles), dict(at_once.traffic)
        runner.reset()
        late, _ = (runner.run(words(100), zeros(100), profile=True).profile for _ in range(2))
    assert pickle.loads(pickle.dumps(replace(late, design=None))) == at_once


@pytest.mark.parametrize("ending", ["j #again", "done"])
def test_a_core_that_spins_does_not_lengthen_the_run(ending):
    image = Image()
    image.program(CORE, forever(f"movxm p0, #{OWN}", "lda r0, [p0, #0]", "jz r0, #again", ending))
    image.stream.write(CORE, 0, 1)
    profile = run(image, profile=True).profile
    assert profile.cycles == 100 and "core (0, 2) also worked" in profile.notes[0]


@BOTH
def test_a_stream_moves_its_width_each_cycle(device):
    image = Image(device=device)
    image.route(SHIM, "dma0", SHIM, "dma0")
    feed(image, 20_000)
    collect(image, 20_000)
    channel = run(image, words(20_000), zeros(20_000), profile=True).profile.tiles[SHIM].channels
    assert (channel["s2mm0"].bytes, channel["s2mm0"].descriptors) == (80_000, 1)
    assert channel["s2mm0"].cycles["running"] == 20_000 // {"npu1": 1, "npu2": 2}[device.name]


def test_a_long_timeline_is_cut_but_its_totals_are_whole():
    image = streaming(
        program("mov r0, SS") + loop(20_000, "rel #48, r0") + program("mov ms, r0"), program("done")
    )
    feed(image, 1)
    collect(image, 1)
    profile = run(image, zeros(1), zeros(1), profile=True).profile
    tile = profile.tiles[CORE]
    assert tile.stalls["lock"] == 20_000
    assert tile.spans[-1].end == profile.timeline_end < profile.cycles


def test_the_timer_reads_the_same_with_and_without_a_profile():
    body = "lda r1, [p0, #0]; st r0, [p0, #0]"
    lines = program("mov r0, SS") + pointers(p0=OWN) + loop(50, body)
    image = streaming(lines, program("mov r17:r16, cntr", "mov ms, r16", "done"))
    feed(image, 1)
    collect(image, 1)
    plain, timed = zeros(1), zeros(1)
    run(image, words(1), plain)
    run(image, words(1), timed, profile=True)
    assert plain == timed != 0
