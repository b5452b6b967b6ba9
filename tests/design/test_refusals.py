"""What cannot work is refused when building, with the limit or the way round."""

import json

import numpy as np
import pytest

from aieplug import DesignError, FormatError, Hang, Runner, UsageError
from aieplug.design import Buffer, Graph, Pattern, loop, tiling
from aieplug.formats.containers.cdo import write_cdo
from aieplug.formats.containers.pdi import write_pdi
from aieplug.formats.design import load_design
from tests.design.kernels import put
from tests.design.rig import offsetting, one_core


def forwarded(shape=64, dtype=np.int32, **options):
    graph = Graph()
    fifo = graph.fifo(shape, dtype)
    graph.fill(fifo, graph.argument(shape, dtype))
    graph.drain(fifo.forward(**options), graph.argument(shape, dtype))
    return graph


def many_inputs(count, each_worker):
    def body(ends):
        for end in ends:
            end.acquire()
            end.release()

    graph = Graph(columns=2)
    array, fifos = graph.argument(4, np.int32), [graph.fifo(4, np.int32) for _ in range(count)]
    for first in range(0, count, each_worker):
        graph.worker(body, [fifo.consumer() for fifo in fifos[first : first + each_worker]])
    for fifo in fifos:
        graph.fill(fifo, array)
    return graph


def crowded(count, **options):
    graph = Graph()
    for _ in range(count):
        graph.worker(lambda: put(Buffer(1, np.int32), 1), **options)
    return graph


def with_body(body):
    return one_core("npu1", body)


def released_too_soon(source, target):
    item = source.acquire()
    for _ in loop(5):
        put(item, 1)
        source.release()


def with_a_break(source, target):
    for _ in loop(5):
        break


def starved():
    """The second consumer takes nothing until the first has had everything."""

    def body(first, second):
        for end in (first, second):
            for _ in loop(9):
                end.acquire()
                end.release()

    graph = Graph()
    fifo = graph.fifo(64, np.int32)
    graph.worker(body, fifo.consumer(), fifo.consumer())
    graph.fill(fifo, graph.argument((9, 64), np.int32), Pattern((9, 64))[::-1])
    return graph


REFUSALS = {
    "65,536 bytes of memory.*'fifo0'.*smaller": lambda: one_core(
        "npu1", offsetting, 1, 0, shapes=(8000, 8000), item=8000
    ),
    "no memory tile.*512 KB": lambda: forwarded(100_000),
    "2 DMA channels in.*need 3": lambda: many_inputs(3, 3),
    "no shim tile in 2 columns.*split": lambda: many_inputs(5, 1),
    "no core tile in 4 columns": lambda: crowded(17),
    r"\(0, 2\) has no room": lambda: crowded(2, tile=(0, 2)),
    r"choose from \(0, 2\) to \(3, 5\)": lambda: crowded(1, tile=(0, 1)),
    "more than 24 descriptors": lambda: forwarded(repeat=25),
    "has 16 descriptors, and needs": lambda: forwarded(repeat=16, tile=(0, 2)),
    "1-byte run.*4-byte words": lambda: forwarded(dtype=np.int8, read=Pattern((8, 8), (1, 8))),
    "elements 1 to 64, and an item has 64": lambda: forwarded(read=Pattern(64, offset=1)),
    "at most 63": lambda: forwarded(depth=64),
    "do not fit": lambda: tiling((10, 10), (4, 5)),
    "puts 320 bytes.*takes 256": lambda: one_core("npu1", offsetting, 4, 0),
    "depth of 4": lambda: with_body(lambda source, target: source.acquire(3)),
    "holding 1 of 'fifo0'": lambda: with_body(lambda *ends: [each.acquire() for each in ends]),
    "while it holds 0": lambda: with_body(lambda *ends: [each.release() for each in ends]),
    "no worker.*acquires": lambda: with_body(lambda source, target: None),
    "after its release": lambda: with_body(released_too_soon),
    "break": lambda: with_body(with_a_break),
    "Python cannot test": lambda: with_body(lambda *_: [turn == 0 for turn in loop(2)]),
    "belongs in the body": lambda: put(1),
    "a FIFO and then an argument": lambda: (x := Graph()).fill(
        x.argument(1, "i4"), x.fifo(1, "i4")
    ),
    "body is a function": lambda: Graph().worker(3),
    "is taken": lambda: Graph().parameter("timeout"),
    "cannot finish: worker 0 waits": starved,
}


@pytest.mark.parametrize("message", REFUSALS)
def test_refusal(message):
    with pytest.raises(DesignError, match=message):
        REFUSALS[message]().build()


def test_a_run_checks_its_arrays_and_parameters():
    graph = Graph()
    one_core(graph, offsetting, 5, graph.parameter("amount", dtype=np.uint8))
    array = np.zeros(80, np.int32)
    with Runner(graph.build(), backend="sim") as runner:
        with pytest.raises(UsageError, match="takes 2 arrays"):
            runner.run(array)
        with pytest.raises(UsageError, match="0 to 255, not 256"):
            runner.run(array, array, amount=256)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "version 2"),
        ({"crc32": {}}, "another xclbin"),
        ({"trace_start": 1 << 20}, "out of place"),
        ({"parameters": [{}]}, "lacks 'c_type'"),
        ({"cores": 7}, "not a design's metadata"),
    ],
)
def test_metadata_that_does_not_fit(change, message, tmp_path):
    xclbin = forwarded().build().save(tmp_path)
    path = tmp_path / "design.aieplug.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(FormatError, match=message):
        Runner(xclbin, backend="sim")


@pytest.mark.parametrize(
    ("address", "value"),
    [
        (0x21DE00, 0),  # ends a channel's reset
        (0x232000, 1),  # enables the core
        (0x1F000, 0x400),  # turns the shim's multiplexer
    ],
)
def test_the_simulator_misses_a_step_of_loading(address, value):
    built = one_core("npu1", offsetting, 5, 0).build()
    steps = load_design(built).configuration
    kept = [x for x in steps if (x.address, getattr(x, "value", None)) != (address, value)]
    assert len(kept) == len(steps) - 1
    arrays = np.zeros((2, 80), np.int32)
    runner = Runner(write_pdi(write_cdo(kept)), built.insts, backend="sim")
    with runner, pytest.raises(Hang):
        runner.run(*arrays)
