"""Descriptors' access patterns, against NumPy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aieplug.design.image import MM2S, S2MM
from tests.simulator.fabric.rig import (
    CORE,
    MEMORY,
    OWN,
    collect,
    feed,
    loopback,
    own,
    route_tokens,
    run,
    through,
    wait,
    words,
    zeros,
)

SIZE = 4096
quick = settings(derandomize=True, deadline=None, max_examples=40)


@st.composite
def patterns(draw, most_dimensions):
    """Descriptor fields, and the offsets that they visit. The last row may be cut short."""
    sizes = draw(st.lists(st.integers(1, 12), min_size=1, max_size=most_dimensions))
    steps = [draw(st.sampled_from([1, 2, 3, 17, 64, *sizes])) for _ in sizes]
    offsets = np.tensordot(steps[::-1], np.indices(sizes[::-1]), 1).ravel()
    offsets = offsets[: draw(st.integers(max(1, offsets.size - 5), offsets.size))][:SIZE]
    fields = {f"step{axis}": step for axis, step in enumerate(steps)}
    fields |= {f"wrap{axis}": size for axis, size in enumerate(sizes[:-1])}
    return fields | {"length": offsets.size}, offsets


def scattered(offsets, values):
    result = zeros(SIZE)
    for offset, value in zip(offsets, values, strict=True):  # the last write wins
        result[offset] = value
    return result


@quick
@given(patterns(3), st.integers(0, 9))
def test_the_shim_gathers(pattern, start):
    (fields, offsets), image, out = pattern, loopback(), zeros(SIZE)
    feed(image, offset=4 * start, **fields)
    collect(image, offsets.size)
    run(image, words(SIZE), out)
    assert np.array_equal(out[: offsets.size], words(SIZE)[start + offsets])
    assert not out[offsets.size :].any()


@quick
@given(patterns(3))
def test_the_shim_scatters(pattern):
    (fields, offsets), image, out = pattern, loopback(), zeros(SIZE)
    feed(image, offsets.size)
    collect(image, **fields)
    run(image, words(SIZE), out)
    assert np.array_equal(out, scattered(offsets, words(offsets.size)))


@pytest.mark.parametrize(("tile", "dimensions"), [(MEMORY, 4), (CORE, 3)])
@quick
@given(st.data())
def test_a_tile_scatters_and_gathers(tile, dimensions, data):
    (writing, written), (reading, read) = (data.draw(patterns(dimensions)) for _ in range(2))
    image, out, (address, lock) = through(tile), zeros(read.size), own(tile)
    image.descriptor(tile, 0, address=address + 5, release_lock=lock, release_value=1, **writing)
    image.descriptor(tile, 1, address=address + 5, acquire_lock=lock, acquire_value=-1, **reading)
    image.start(tile, S2MM, 0, 0)
    image.start(tile, MM2S, 0, 1)
    feed(image, written.size)
    collect(image, read.size)
    run(image, words(SIZE), out)
    assert np.array_equal(out, scattered(written, words(written.size))[read])


@quick
@given(st.lists(st.tuples(*[st.integers(0, 3)] * 2, st.integers(1, 4)), min_size=3, max_size=3))
def test_a_memory_tile_pads_with_zeros(axes):
    shape = [2] + [size for _, _, size in axes[::-1]]
    source = words(np.prod(shape)).reshape(shape)
    expected = np.pad(source, [(0, 0)] + [(before, after) for before, after, _ in axes[::-1]])
    fields = {f"step{axis}": stride // 4 for axis, stride in enumerate(source.strides[::-1])}
    for axis, (before, after, size) in enumerate(axes):
        fields |= {f"before{axis}": before, f"after{axis}": after, f"wrap{axis}": size}

    image, out = through(MEMORY), np.full(expected.shape, 99, np.uint32)
    image.data(MEMORY, 0, source.tobytes())
    image.descriptor(MEMORY, 0, address=OWN, length=expected.size, **fields)
    image.start(MEMORY, MM2S, 0, 0)
    collect(image, expected.size, buffer=0)
    run(image, out)
    assert np.array_equal(out, expected)


def test_a_receiver_ignores_padding():
    image, out = through(MEMORY), zeros(8)
    padding = {"wrap0": 2, "step1": 2, "before0": 1, "after0": 3}
    image.descriptor(MEMORY, 0, address=OWN, length=8, **padding)
    image.descriptor(MEMORY, 1, address=OWN, length=8)
    route_tokens(image, MEMORY)
    image.start(MEMORY, S2MM, 0, 0, token=True)
    feed(image, 8)
    wait(image, MEMORY, S2MM)
    image.stream.start(MEMORY, MM2S, 0, 1)
    collect(image, 8)
    run(image, words(8), out)
    assert np.array_equal(out, words(8))


@quick
@given(st.integers(1, 20), st.integers(1, 30), st.integers(1, 6), st.integers(1, 12))
def test_each_repeat_steps_the_iteration(length, step, wrap, repeats):
    image, out = loopback(), zeros(length * repeats)
    feed(image, length, repeats=repeats, iteration_step=step, iteration_wrap=wrap)
    collect(image, out.size)
    run(image, words(SIZE), out)
    offsets = (np.arange(repeats) % wrap * step)[:, None] + np.arange(length)
    assert np.array_equal(out, words(SIZE)[offsets.ravel()])


def test_a_large_transposition():
    source = words(300 * 200).reshape(300, 200)
    image, out = loopback(), zeros(source.size).reshape(200, 300)
    feed(image, source.size, step0=200, wrap0=300, step1=1)
    collect(image, source.size)
    run(image, source, out)
    assert np.array_equal(out, source.T)
