"""Kernels that aieplug compiles, called from a worker's body."""

from itertools import pairwise

import numpy as np
import pytest

import aieplug
from aieplug import In, InOut, Out, Runner
from aieplug.design import Buffer, Graph, loop
from aieplug.design.building.arrangement import Arrangement
from aieplug.design.building.loading import _allocate

WIDTH, HEIGHT = 100, 6  # a line is no whole number of vectors


@aieplug.kernel
def grey(dst: Out[np.uint8], rgb: In[np.uint8]) -> None:
    x = aieplug.global_id()
    r, g, b = np.int32(rgb[x, 0]), np.int32(rgb[x, 1]), np.int32(rgb[x, 2])
    dst[x] = aieplug.shift_right(77 * r + 150 * g + 29 * b, 8, np.uint8)


@aieplug.kernel
def blur(dst: Out[np.uint8], above: In[np.uint8], line: In[np.uint8], bias: np.int16) -> None:
    for x in range(len(dst)):
        dst[x] = aieplug.saturate((np.int16(above[x]) + line[x] >> 1) + bias, np.uint8)


@aieplug.kernel
def divide(x: InOut[np.float32], by: np.float32) -> None:
    for i in range(len(x)):
        x[i] /= by


@aieplug.kernel
def join(dst: Out[np.float32], a: In[np.float32], b: In[np.float32], turn: int) -> None:
    for i in range(len(dst)):
        dst[i] = a[i] + b[0]
    aieplug.printf("turn %d\n", turn)


def pipeline(device):
    graph = Graph(device)
    pairs = graph.fifo((2, WIDTH, 3), np.uint8)
    greys, results = graph.fifo(WIDTH, np.uint8, 3), graph.fifo(WIDTH, np.uint8)
    bias = graph.parameter("bias", 0, np.int16)

    def first(source, target):
        for _ in loop(HEIGHT):
            grey(target.acquire(), source.acquire(), size=WIDTH)
            source.release()
            target.release()

    def second(source, target):
        for _ in loop(HEIGHT - 1):
            blur(target.acquire(), *source.acquire(2), bias=bias)
            source.release()
            target.release()
        source.release()

    graph.worker(first, pairs.forward((WIDTH, 3)).consumer(), greys.producer())
    graph.worker(second, greys.consumer(), results.producer())
    graph.fill(pairs, graph.argument((HEIGHT, WIDTH, 3), np.uint8))
    graph.drain(results, graph.argument((HEIGHT - 1, WIDTH), np.uint8))
    return graph


def one_call(call):
    """`call` gets the graph and an item of four floats, which it may change."""
    graph = Graph("npu1")
    results = graph.fifo(4, np.float32)

    def body(target):
        call(graph, target.acquire())
        target.release()

    graph.worker(body, results.producer())
    graph.drain(results, graph.argument(4, np.float32))
    return graph


@pytest.mark.parametrize("device", ["npu1", "npu2"])
def test_two_kernels_make_a_pipeline(device):
    rgb = np.random.default_rng(0).integers(256, size=(HEIGHT, WIDTH, 3), dtype=np.uint8)
    out = np.zeros((HEIGHT - 1, WIDTH), np.uint8)
    with Runner(pipeline(device).build(), backend="sim", checks=True) as runner:
        assert not runner.run(rgb, out, bias=-90).warnings
    lines = rgb.astype(int) @ [77, 150, 29] + 128 >> 8
    np.testing.assert_array_equal(out, np.clip((lines[1:] + lines[:-1]) // 2 - 90, 0, 255))


def test_every_item_has_a_vector_of_room_at_each_end():
    arrangement = Arrangement(pipeline("npu1"))
    rings = [each for each in arrangement.plumbing.distinct_rings if each.tile == (0, 2)]
    _allocate(arrangement, (0, 2), rings)
    items = sorted((start, start + ring.nbytes) for ring in rings for start in ring.addresses)
    assert len(items) == 5 and items[0][0] >= arrangement.cores[0, 2].layout.memory_size + 64
    assert all(start % 64 == 0 and start - end >= 64 for (_, end), (start, _) in pairwise(items))


def test_one_worker_calls_a_kernel_with_two_shapes_and_the_runtime_is_linked():
    four, one = Buffer(4, np.float32, [1, 2, 3, 4]), Buffer(1, np.float32, 10)

    def call(graph, item):
        divide(four, 3)  # an int, for a float
        divide(one, graph.parameter("by", 7.0, np.float32))
        divide(four, 0.5)
        for turn in loop(2):
            join(item, four, one, 5 * turn - 1)

    out, f32 = np.zeros(4, np.float32), np.float32
    with Runner(one_call(call).build(), backend="sim", checks=True) as runner:
        assert runner.run(out).log.texts == ["turn -1\n", "turn 4\n"]
    np.testing.assert_array_equal(out, f32([1, 2, 3, 4]) / f32(3) * f32(2) + f32(10) / f32(7))


def test_a_run_time_int_may_have_any_size():
    @aieplug.kernel
    def square(x: Out[np.float32], n: int) -> None:
        for i in range(len(x)):
            x[i] = (n + i) * n >> 40

    out, n = np.zeros(4, np.float32), 2_000_000_000
    graph = one_call(lambda graph, item: square(item, graph.parameter("n", 1)))
    with Runner(graph.build(), backend="sim") as runner:
        runner.run(out, n=n)
    assert out.tolist() == [(n + i) * n >> 40 for i in range(4)]


def test_cpp_takes_a_length_that_only_the_core_knows():
    pytest.importorskip("ziglang", reason="C++ needs the extra cxx")
    count = aieplug.cpp_kernel("void count(float *x, int n) { while (n--) x[n] = n; }")
    out = np.zeros(4, np.float32)
    graph = one_call(lambda graph, item: count(item, graph.parameter("n", 4)))
    with Runner(graph.build(), backend="sim") as runner:
        runner.run(out)
    assert out.tolist() == [0, 1, 2, 3]


REFUSALS = {
    "takes 2 arguments": lambda graph, item: divide(item),
    r"\(x, by\), not 3": lambda graph, item: divide(item, 1, 2),
    "an acquired item or a Buffer, not a ndarray": lambda graph, item: divide(np.ones(4), 1),
    "array of float32, not int32": lambda graph, item: divide(Buffer(4, np.int32), 1),
    "a whole item": lambda graph, item: divide(item.at(1), 1),
    "must be a number": lambda graph, item: divide(item, item),
    "'by' is float32, and .* is int32": lambda graph, item: divide(item, graph.parameter("by")),
    "dst shares memory with a": lambda graph, item: join(item, item, Buffer(1, np.float32), 0),
    "index reaches 3": lambda graph, item: join(item, *[Buffer(2, np.float32)] * 2, 0),
    "size and vectorise, not 'cores'": lambda graph, item: divide(item, 1, cores=2),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_a_wrong_call_is_refused(message):
    with pytest.raises(aieplug.Error, match=message):
        one_call(REFUSALS[message])
