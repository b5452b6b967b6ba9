"""Small graphs, and a check of what they compute."""

import numpy as np

from aieplug import Runner
from aieplug.design import Graph, Pattern, event, loop
from tests.design.kernels import offset


def numbers(shape, seed=0):
    return np.random.default_rng(seed).integers(-1000, 1000, shape, np.int32)


def check(graph, source, expected):
    """Three runs, since the items of one need not fill a ring a whole number of times."""
    with Runner(graph.build(), backend="sim", checks=True) as runner:
        for _ in range(3):
            result = np.zeros(expected.shape, expected.dtype)
            assert runner.run(source, result).warnings == []
            np.testing.assert_array_equal(result, expected)


def offsetting(source, target, items, amount):
    for _ in loop(items):
        item, result = source.acquire(), target.acquire()
        event(0)
        offset(item, result, source.fifo.size, amount)
        event(1)
        source.release()
        target.release()


def one_core(device, body, *arguments, shapes=(80, 80), item=16, depth=2, **options):
    graph = device if isinstance(device, Graph) else Graph(device)
    inward, outward = (graph.fifo(item, np.int32, depth) for _ in range(2))
    graph.worker(body, inward.consumer(), outward.producer(), *arguments, **options)
    graph.fill(inward, graph.argument(shapes[0], np.int32))
    graph.drain(outward, graph.argument(shapes[1], np.int32))
    return graph


def every_core(device, body, **options):
    """Three items of 64 numbers for each column, split over its four cores and joined again."""
    graph = Graph(device)
    shape = graph.columns, 3, 4, 16
    source, result = (graph.argument(shape, np.int32) for _ in range(2))
    for column in range(graph.columns):
        inward, outward = graph.fifo(64, np.int32), graph.fifo(64, np.int32)
        for row, (a, b) in enumerate(zip(inward.split(4), outward.join(4), strict=True)):
            graph.worker(body, a.consumer(), b.producer(), 3, row, **options)
        graph.fill(inward, source, Pattern(shape)[column])
        graph.drain(outward, result, Pattern(shape)[column])
    return graph, numbers(shape), numbers(shape) + np.arange(4, dtype=np.int32)[:, None]
