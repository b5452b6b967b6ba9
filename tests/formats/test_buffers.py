import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from aieplug.design.image import MM2S, S2MM, Script
from aieplug.formats.streams.buffers import BufferUse, buffer_uses
from aieplug.formats.streams.commands import MaskPoll

SMALL, STEPS = st.integers(1, 6), st.integers(1, 50)


@given(st.integers(1, 80), SMALL, SMALL, st.tuples(STEPS, STEPS, STEPS, STEPS), SMALL, SMALL)
def test_the_size_is_the_farthest_word_touched(length, wrap0, wrap1, steps, iterations, repeats):
    script = Script(1)
    names = "step0", "step1", "step2", "iteration_step"
    fields = dict(zip(names, steps, strict=True), wrap0=wrap0, wrap1=wrap1, length=length)
    fields |= {"iteration_wrap": iterations, "repeats": repeats}
    script.transfer(0, MM2S, 0, descriptor=0, buffer=0, offset=12, **fields)
    indices = np.unravel_index(np.arange(length), (length, wrap1, wrap0))
    words = np.dot(steps[2::-1], indices).max() + (np.arange(repeats) % iterations).max() * steps[3]
    assert buffer_uses(script.commands)[0].size == 12 + 4 * words + 4


def test_rings_are_followed_once_and_idle_descriptors_not_at_all():
    script = Script(1)
    script.host_descriptor(0, 1, buffer=2, length=3, next=0)
    script.host_descriptor(0, 2, buffer=3, length=100)
    script.transfer(0, MM2S, 0, descriptor=0, buffer=0, length=2, next=1)
    unused = BufferUse()
    first, second = (BufferUse(size, read=True, capacity=size) for size in (8, 12))
    assert buffer_uses(script.commands) == (first, unused, second, unused)


def test_only_awaited_writes_demand_a_size():
    script = Script(2)
    script.transfer(0, S2MM, 0, descriptor=0, buffer=0, length=2, token=True)
    script.transfer(0, S2MM, 1, descriptor=1, buffer=1, length=1000)
    script.transfer(1, S2MM, 0, descriptor=0, buffer=2, length=3, release_value=1)
    script.wait(0, S2MM, 0)
    script.commands.append(MaskPoll(script.address((1, 0), 0x14000), 1, 1))
    uses = buffer_uses(script.commands)
    assert [(use.size, use.capacity) for use in uses] == [(8, 8), (0, 4000), (12, 12)]


def test_a_poll_for_an_idle_channel_awaits_that_channels_writes():
    script = Script(1)
    for channel in 0, 1:
        script.transfer(0, S2MM, channel, descriptor=channel, buffer=channel, length=2)
    script.commands.append(MaskPoll(0x1D224, 0x78003C, 0))  # as aie-rt waits
    assert [use.size for use in buffer_uses(script.commands)] == [0, 8]
