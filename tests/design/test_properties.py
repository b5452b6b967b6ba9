"""Random patterns and graphs against NumPy."""

import math
import random

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.lib.stride_tricks import as_strided, sliding_window_view

from aieplug import DesignError, Runner
from aieplug.design import Graph, Pattern, loop, tiling
from tests.design.kernels import add
from tests.design.rig import check, numbers, offsetting

devices = st.sampled_from(["npu1", "npu2"])


def strided(array, pattern):
    strides = [stride * array.itemsize for stride in pattern.strides]
    return as_strided(array.ravel()[pattern.offset :], pattern.sizes, strides)


@st.composite
def patterns(draw, per_word):
    """Some lengths are just beyond a wrap, an iteration or a repeat count."""
    axes = st.tuples(st.integers(1, 4), st.integers(-9, 40))
    loops = draw(st.lists(axes, max_size=4))
    long = st.tuples(st.sampled_from([65, 256, 257, 300, 1024, 1031]), st.integers(0, 3))
    if len(loops) < 3 and draw(st.booleans()):
        loops.insert(draw(st.integers(0, len(loops))), draw(long))
    offset = draw(st.integers(0, 3)) - sum((n - 1) * min(0, stride) for n, stride in loops)
    sizes = [*(n for n, _ in loops), per_word * draw(st.integers(1, 3))]
    return Pattern(sizes, [*(per_word * stride for _, stride in loops), 1], per_word * offset)


@settings(max_examples=80)
@given(devices, st.sampled_from([1, 2, 4]), st.integers(0, 2), st.integers(1, 5), st.data())
def test_any_dma_reads_as_numpy_strides(device, itemsize, row, depth, data):
    pattern, dtype = data.draw(patterns(4 // itemsize)), f"u{itemsize}"
    source = np.random.default_rng(0).integers(0, 1 << 8 * itemsize, (3, pattern.reach.stop), dtype)
    graph = Graph(device)
    argument = graph.argument(source.shape, dtype)
    fifo = graph.fifo(source.shape[1], dtype, depth, packet=data.draw(st.booleans()))
    expected = np.stack([strided(each, pattern) for each in source])
    try:
        if row == 0:
            rows = Pattern((3, *pattern.sizes), (source.shape[1], *pattern.strides), pattern.offset)
            graph.fill(fifo, argument, rows)
        else:
            graph.fill(fifo, argument)
            fifo = fifo.forward(read=pattern, tile=(0, row))
        graph.drain(fifo, graph.argument(expected.shape, dtype))
        graph.build()
    except DesignError as error:
        assume("descriptors" not in str(error) and "bytes" not in str(error))
        raise
    check(graph, source, expected)


@settings(max_examples=40)
@given(devices, st.integers(0, 2), st.lists(st.integers(1, 9), min_size=1, max_size=3), st.data())
def test_any_dma_writes_a_permutation(device, row, shape, data):
    order = data.draw(st.permutations(range(len(shape))))
    dense = Pattern(shape)
    pattern = Pattern([shape[x] for x in order], [dense.strides[x] for x in order])
    source = numbers(pattern.sizes)
    graph = Graph(device)
    fifo = graph.fifo(shape, np.int32)
    graph.fill(fifo, graph.argument(shape, np.int32))
    onward = fifo.forward(write=pattern, tile=(0, row)) if row else fifo
    graph.drain(onward, graph.argument(shape, np.int32), None if row else pattern)
    check(graph, source, source.transpose(np.argsort(order)))


@given(st.lists(st.tuples(*[st.integers(1, 4)] * 3), min_size=1, max_size=3))
def test_a_tiling_is_numpys_sliding_window(axes):
    _, tile, step = zip(*axes, strict=True)
    shape = [(count - 1) * apart + size for count, size, apart in axes]
    array = np.arange(math.prod(shape)).reshape(shape)
    windows = sliding_window_view(array, tile)[tuple(slice(None, None, each) for each in step)]
    pattern = tiling(shape, tile, step=step)
    np.testing.assert_array_equal(pattern.indices(), windows.ravel())
    np.testing.assert_array_equal(pattern[-1, ::-2].indices(), windows[-1, ::-2].ravel())
    both = tiling(shape, tile, step=step, by_columns=True, transposed=True)
    order = [*reversed(range(len(axes))), *reversed(range(len(axes), 2 * len(axes)))]
    np.testing.assert_array_equal(both.indices(), windows.transpose(order).ravel())


def test_a_picture_shows_each_elements_turn():
    assert tiling((2, 4), (2, 2), transposed=True).picture((3, 4)) == "0 2 4 6\n1 3 5 7\n. . . ."


class RandomGraph:
    """Stages, each of which takes a FIFO that lacks a consumer, and the items that it carries."""

    def __init__(self, device, seed):
        self.random, self.graph = random.Random(seed), Graph(device)
        self.tiles = [(x, y) for x in range(self.graph.columns) for y in range(2, 6)]
        self.scattered = self.random.random() < 0.5
        self.source = numbers((self.random.randint(6, 12), 12 * self.random.randint(1, 3)), seed)
        fifo = self.fifo(self.source.shape[1])
        backwards = Pattern(self.source.shape)[::-1]  # a task for each item
        self.graph.fill(fifo, self.graph.argument(self.source.shape, np.int32), backwards)
        items = self.source[::-1]
        stages = [self.worker, self.window, self.forward, self.split, self.diamond]
        for stage in self.random.choices(stages, k=self.random.randint(1, 4)):
            fifo, items = stage(fifo, items)
        result = self.graph.argument(items.shape, np.int32)
        self.graph.drain(fifo, result, Pattern(items.shape)[::-1])
        self.expected = items[::-1]

    def fifo(self, size):
        depth, packet = self.random.randint(1, 5), self.random.random() < 0.2
        return self.graph.fifo(size, np.int32, depth, packet=packet)

    def place(self, body, *arguments):
        index = self.random.randrange(len(self.tiles)) if self.scattered else 0
        self.graph.worker(body, *arguments, tile=self.tiles.pop(index))

    def worker(self, fifo, items, target=None):
        target, amount = target or self.fifo(fifo.size), self.random.randint(-5000, 5000)
        self.place(offsetting, fifo.consumer(), target.producer(), len(items), amount)
        return target, items + amount

    def window(self, fifo, items):
        width = self.random.randint(1, min(3, len(items)))

        def body(source, sums):
            for _ in loop(len(items) - width + 1):
                window = source.acquire(width)
                add(window[0], window[-1], sums.acquire(), fifo.size)
                sums.release()
                source.release()
            if width > 1:
                source.release(width - 1)

        target = self.fifo(fifo.size)
        self.place(body, fifo.consumer(depth=width + self.random.randint(0, 2)), target.producer())
        return target, items[: len(items) - width + 1] + items[width - 1 :]

    def forward(self, fifo, items):
        repeat, order = self.random.randint(1, 3), Pattern((fifo.size // 4, 4), (1, fifo.size // 4))
        items = items.reshape(len(items), 4, -1).swapaxes(1, 2).reshape(items.shape)
        return fifo.forward(read=order, repeat=repeat), items.repeat(repeat, axis=0)

    def split(self, fifo, items):
        cuts = sorted(self.random.sample(range(1, fifo.size), self.random.randint(1, 3)))
        parts = np.split(items, cuts, axis=1)
        sizes, target = [part.shape[1] for part in parts], self.fifo(fifo.size)
        branches = zip(fifo.split(sizes), parts, target.join(sizes), strict=True)
        return target, np.hstack([self.worker(*branch)[1] for branch in branches])

    def diamond(self, fifo, items):
        """A broadcast, whose branches meet again."""

        def body(a, b, sums):
            for _ in loop(len(items)):
                add(a.acquire(), b.acquire(), sums.acquire(), fifo.size)
                for end in (a, b, sums):
                    end.release()

        (branch, others), target = self.worker(fifo, items), self.fifo(fifo.size)
        self.place(body, fifo.consumer(), branch.consumer(), target.producer())
        return target, items + others


@pytest.mark.parametrize("device", ["npu1", "npu2"])
@pytest.mark.parametrize("seed", range(5))
def test_random_graphs(device, seed):
    made = RandomGraph(device, seed)
    result = np.zeros_like(made.expected, np.int32)
    with Runner(made.graph.build(), backend="sim") as runner:
        for _ in range(2):
            result[:] = 0
            assert runner.run(made.source, result).warnings == []
            np.testing.assert_array_equal(result, made.expected)
