"""Tasks, chains, locks and channel modes."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import aieplug
from aieplug.arch import registers
from aieplug.design.image import MM2S, S2MM, Image
from tests.simulator.fabric.rig import (
    CORE,
    MEMORY,
    OWN,
    OWN_LOCK,
    SHIM,
    collect,
    control,
    feed,
    loopback,
    open_runner,
    poll,
    ring,
    route_tokens,
    run,
    through,
    wait,
    words,
    zeros,
)


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.sampled_from([MEMORY, CORE, (1, 4)]), st.integers(1, 300), st.integers(1, 4))
def test_data_flows_through_a_ring_run_after_run(tile, length, depth):
    image, out = through(tile, columns=2), zeros(7 * length)
    ring(image, tile, length, depth)
    image.lock(tile, 0, depth)
    feed(image, out.size)
    collect(image, out.size)
    with open_runner(image) as runner:
        for first in (1, 5000):
            assert not runner.run(words(out.size, first), out).warnings
            assert np.array_equal(out, words(out.size, first))


@pytest.mark.parametrize(("owner", "address", "lock"), [(0, 0, 0), (2, 2 * OWN, 2 * OWN_LOCK)])
def test_a_memory_tile_uses_its_neighbours(owner, address, lock):
    image, out = through((1, 1), columns=3), zeros(64)
    ring(image, (1, 1), 16, 1, address, lock)
    image.lock((owner, 1), 0, 1)
    feed(image, 64)
    collect(image, 64)
    poll(image, (owner, 1), 0, 0xFFFFFFFF, 49)
    run(image, words(64), out)
    assert np.array_equal(out, words(64))


def test_a_repeat_restarts_the_whole_chain_and_tasks_keep_their_order():
    image, out = loopback(), zeros(13)
    image.stream.host_descriptor(0, 0, 0, offset=0, length=2, next=1)
    image.stream.host_descriptor(0, 1, 0, offset=40, length=3)
    image.stream.host_descriptor(0, 2, 0, offset=80, length=3)
    image.stream.start(SHIM, MM2S, 0, 0, repeats=2)
    image.stream.start(SHIM, MM2S, 0, 2)
    collect(image, 13)
    run(image, words(32, 0), out)
    assert out.tolist() == [0, 1, 10, 11, 12] * 2 + [20, 21, 22]


def test_a_descriptor_is_read_when_the_channel_reaches_it():
    image, out = through(CORE), zeros(4)
    image.data(CORE, 0, words(64, 0).tobytes())
    image.descriptor(CORE, 0, address=0, length=2, acquire_lock=0, acquire_value=-1, next=1)
    image.descriptor(CORE, 1, address=10, length=2)
    image.start(CORE, MM2S, 0, 0)
    image.stream.descriptor(CORE, 0, address=20, length=2)  # too late
    image.stream.descriptor(CORE, 1, address=30, length=2)
    image.stream.lock(CORE, 0, 1)
    collect(image, 4, buffer=0)
    run(image, out)
    assert out.tolist() == [0, 1, 30, 31]


def test_a_reset_drops_a_channels_tasks():
    image, out = through(CORE), zeros(2)
    image.data(CORE, 0, words(64, 0).tobytes())
    image.descriptor(CORE, 0, length=2, acquire_lock=0, acquire_value=-1)
    image.descriptor(CORE, 1, address=7, length=2)
    image.start(CORE, MM2S, 0, 0)
    image.start(CORE, MM2S, 0, 0)
    status = registers.COMPUTE.channel_statuses[2]
    poll(image, CORE, status, 0x780004, 0x180004)  # one queued, running, stalled on its lock
    control(image.stream, CORE, MM2S, reset=1)
    control(image.stream, CORE, MM2S, reset=0)
    poll(image, CORE, status, 0xFFFFFF, 0)
    image.stream.lock(CORE, 0, 2)
    image.stream.start(CORE, MM2S, 0, 1)
    collect(image, 2, buffer=0)
    run(image, out)
    assert out.tolist() == [7, 8]


@pytest.mark.parametrize(
    ("held", "wanted", "left"), [(3, -2, 1), (2, -2, 0), (1, -2, None), (2, 2, 2), (3, 2, None)]
)
def test_acquiring_at_least_and_exactly(held, wanted, left):
    image = Image()
    image.lock(CORE, 5, held)
    image.descriptor(CORE, 0, acquire_lock=5, acquire_value=wanted)
    route_tokens(image)
    image.stream.start(CORE, MM2S, 0, 0, token=True)
    wait(image, CORE, MM2S)
    poll(image, CORE, registers.COMPUTE.locks[5], 63, left or 0)
    if left is None:
        with pytest.raises(aieplug.Hang, match=rf"lock 5 of compute tile \(0, 2\).*it is {held}"):
            run(image)
    else:
        assert not run(image).warnings


def test_the_stream_takes_and_gives_locks_by_reading():
    image = Image()
    requests = registers.MEMORY.lock_requests
    poll(image, MEMORY, requests + 40 * 0x400 + (5 << 2), 1, 1)  # release 5
    poll(image, MEMORY, requests + 40 * 0x400 + 0x200 + (-2 % 128 << 2), 1, 1)  # acquire 2
    poll(image, MEMORY, registers.MEMORY.locks[40], 63, 3)
    poll(image, MEMORY, requests + 40 * 0x400 + (63 << 2), 1, 1)
    poll(image, MEMORY, registers.MEMORY.lock_overflows[1], 0xFFFFFFFF, 1 << 8)
    assert list(run(image).warnings) == [
        "lock 40 of memory tile (0, 1) was released beyond 0 to 63"
    ]


@pytest.mark.parametrize(
    ("finish", "expected"), [(0, [1, 2, 3, 4, 5, 6, 7, 8]), (1, [1, 2, 3, 4, 5, 0, 0, 0])]
)
def test_tlast_ends_a_descriptor_only_if_asked_to(finish, expected):
    image, out = loopback(), zeros(8)
    control(image, SHIM, S2MM, finish_on_tlast=finish)
    image.stream.host_descriptor(0, 0, 0, length=2, suppress_tlast=1, next=1)
    image.stream.host_descriptor(0, 1, 0, offset=8, length=3, next=2)
    image.stream.host_descriptor(0, 2, 0, offset=20, length=3)
    image.stream.start(SHIM, MM2S, 0, 0)
    collect(image, 8)
    run(image, words(8), out)
    assert out.tolist() == expected


def test_a_packet_too_long_for_its_descriptor_halts_the_channel():
    image = loopback()
    control(image, SHIM, S2MM, finish_on_tlast=1)
    feed(image, 8)
    collect(image, 4)
    with pytest.raises(aieplug.Hang, match="descriptor 8 was filled before TLAST came"):
        run(image, words(8), zeros(4))


def test_out_of_order_packets_choose_their_descriptors():
    image, out, order = loopback(), zeros(12), [2, 0, 1]
    control(image, SHIM, S2MM, out_of_order=1)
    for index, place in enumerate(order):
        link = {"next": index + 1} if index < 2 else {}
        packet = {"packet": 1, "order_id": 8 + place}
        image.stream.host_descriptor(0, index, 0, 16 * index, length=4, **packet | link)
        image.stream.host_descriptor(0, 8 + index, 1, 16 * index, length=4)
    image.stream.start(SHIM, MM2S, 0, 0)
    image.stream.start(SHIM, S2MM, 0, 0, repeats=3, token=True)
    image.stream.wait(0, S2MM, 0)
    run(image, words(12), out)
    assert np.array_equal(out.reshape(3, 4)[order].ravel(), words(12))


def test_a_fifth_queued_task_is_reported():
    image, out = loopback(), zeros(6 * 20_000)
    image.stream.transfer(0, S2MM, 0, descriptor=8, buffer=1, length=out.size, token=True)
    for _ in range(6):
        feed(image, 20_000)
    image.stream.wait(0, S2MM, 0)
    (warning,) = run(image, words(20_000), out).warnings
    assert "MM2S 0 of shim tile (0, 0) was given a task while its queue was full" in warning
    assert np.array_equal(out, np.tile(words(20_000), 6))


def test_a_stream_moves_a_word_a_cycle():
    def cycles(length):
        image = loopback()
        feed(image, length)
        collect(image, length)
        return run(image, words(length), zeros(length), profile=True).profile.cycles

    assert cycles(30_000) - cycles(10_000) == 20_000


def test_a_descriptor_counts_its_iterations_in_its_register():
    image, out = through(CORE), zeros(5)
    image.data(CORE, 0, words(64, 0).tobytes())
    image.descriptor(CORE, 0, length=1, iteration_step=10, iteration_wrap=3)
    image.start(CORE, MM2S, 0, 0, repeats=5)
    collect(image, 5, buffer=0)
    poll(image, CORE, 0x1D010, 0x3F << 19, 2 << 19)
    run(image, out)
    assert out.tolist() == [0, 10, 20, 0, 10]


def test_a_task_for_a_queue_that_never_empties_is_lost():
    image = Image()
    image.descriptor(CORE, 0, acquire_lock=0, acquire_value=-1)
    for _ in range(6):
        image.stream.start(CORE, MM2S, 0, 0)
    poll(image, CORE, 0x1DF10, 1 << 18, 1 << 18)
    assert run(image).warnings == [
        "MM2S 0 of compute tile (0, 2) lost a task, because its queue was full"
    ]
