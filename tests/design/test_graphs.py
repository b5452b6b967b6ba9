"""What each part of a graph does, on the simulator with its checks on."""

from unittest.mock import Mock

import ml_dtypes
import numpy as np
import pytest

from aieplug import DesignError, Runner
from aieplug.design import Buffer, Graph, Pattern, flush_log, loop, tiling
from aieplug.drivers import stand_in
from tests.design.kernels import add, function, offset, put, say
from tests.design.rig import check, every_core, numbers, offsetting, one_core

pytestmark = pytest.mark.parametrize("device", ["npu1", "npu2"])


@pytest.mark.parametrize("depth", [1, 2, 3, 63])
def test_host_to_core_to_host(device, depth):
    check(one_core(device, offsetting, 5, 7, depth=depth), numbers(80), numbers(80) + 7)


def test_a_third_input_arrives_in_the_tile_to_the_north(device):
    def body(first, second, third, target):
        for _ in loop(5):
            result = target.acquire()
            add(first.acquire(), second.acquire(), result, 16)
            add(result, third.acquire(), result, 16)
            for end in (first, second, third, target):
                end.release()

    graph = Graph(device)
    source = graph.argument(240, np.int32)
    *inward, outward = (graph.fifo(16, np.int32) for _ in range(4))
    ends = [fifo.consumer(north=fifo is inward[2]) for fifo in inward]
    worker = graph.worker(body, *ends, outward.producer())
    for number, fifo in enumerate(inward):
        graph.fill(fifo, source, Pattern(80, offset=80 * number))
    graph.drain(outward, graph.argument(80, np.int32))
    check(graph, numbers((3, 80)), numbers((3, 80)).sum(axis=0, dtype=np.int32))
    worker.tile = 0, 5
    with pytest.raises(DesignError, match="no tile to its north"):
        graph.build()


def test_a_sliding_window_reads_each_line_once(device):
    def body(lines, sums):
        for _ in loop(9):
            above, middle, below = lines.acquire(3)
            total = sums.acquire()
            add(above, middle, total, 16)
            add(total, below, total, 16)
            lines.release()
            sums.release()
        lines.release(2)

    image = numbers((11, 16))
    graph = one_core(device, body, shapes=(image.shape, (9, 16)), depth=4)
    check(graph, image, image[:-2] + image[1:-1] + image[2:])


def test_a_memory_tile_repeats_a_panel_tile_by_tile(device):
    graph, matrix = Graph(device), numbers((24, 8))
    panels = graph.fifo((8, 8), np.int32)
    graph.fill(panels, graph.argument(matrix.shape, np.int32))
    tiles = panels.forward((4, 4), read=tiling((8, 8), (4, 4)), repeat=20)
    expected = np.stack([matrix.reshape(3, 2, 4, 2, 4).swapaxes(2, 3)] * 20, axis=1)
    graph.drain(tiles, graph.argument(expected.shape, np.int32))
    check(graph, matrix, expected)


def test_every_core_through_split_and_join(device):
    check(*every_core(device, offsetting))


@pytest.mark.parametrize("size", [1 << 16, 32])
def test_the_log_and_the_trace_get_out_of_a_full_array(device, size):
    """Joins of four take every stream to the south. A trace that overflows holds none up."""

    def body(*arguments):
        say(0)
        offsetting(*arguments)

    graph, source, expected = every_core(device, body, log=64)
    graph.trace(size)
    with Runner(graph.build(), backend="sim") as runner:
        for _ in range(2):
            outcome = runner.run(source, result := np.zeros_like(source))
            np.testing.assert_array_equal(result, expected)
            assert len({each.tile for each in outcome.log}) == len(graph.workers)
            if size == 32:
                assert "larger size" in outcome.warnings[0]
            else:
                calls = [len(unit.calls()[0]) for unit in outcome.profile.trace.units]
                assert calls == [3] * len(graph.workers)


def test_a_full_trace_is_cut_short(device):
    graph = one_core(device, offsetting, 100, 1, shapes=(1600, 1600))
    graph.trace(64)
    with Runner(graph.build(), backend="sim") as runner:
        outcome = runner.run(numbers(1600), result := np.zeros(1600, np.int32))
    np.testing.assert_array_equal(result, numbers(1600) + 1)
    assert 0 < len(outcome.profile.trace.units[0].calls()[0]) < 100
    assert any("full" in each for each in outcome.warnings)


def test_many_tasks_wait_for_room_in_the_order_that_the_worker_needs(device):
    """All of one input must arrive before any of the other is taken."""

    def body(first, second, target):
        offsetting(first, target, 9, 1)
        offsetting(second, target, 9, 2)

    graph, source = Graph(device), numbers((9, 64))
    first, second, outward = (graph.fifo(64, np.int32, 1) for _ in range(3))
    graph.worker(body, first.consumer(), second.consumer(), outward.producer())
    given, result = graph.argument(source.shape, np.int32), graph.argument((18, 64), np.int32)
    for fifo in (second, first):
        graph.fill(fifo, given, Pattern(source.shape)[::-1])
    graph.drain(outward, result, Pattern(result.shape)[::-1])
    check(graph, source, np.concatenate([source + 2, source + 1]))


def test_a_later_phase_reads_what_an_earlier_one_wrote(device):
    graph = Graph(device)
    inward, outward = graph.fifo(16, np.int32), graph.fifo(16, np.int32)
    graph.worker(offsetting, inward.consumer(), outward.producer(), 4, 1)
    given, result = graph.argument(32, np.int32), graph.argument((2, 32), np.int32)
    graph.fill(inward, given)
    graph.drain(outward, result, Pattern(32))
    graph.wait()
    graph.fill(inward, result, Pattern(32))
    graph.drain(outward, result, Pattern(32, offset=32))
    check(graph, numbers(32), np.stack([numbers(32) + 1, numbers(32) + 2]))


def test_more_counters_and_arguments_than_registers(device):
    last = function("last", "lda r0, [sp, #-4]", "lda p0, [sp, #-8]", "st r0, [p0, #0]")
    spare = Buffer(1, np.int32)

    def nest(item, index, depth):
        if not depth:
            return last(*[spare] * 6, *range(8), 3 * index - 1, item.at(index))
        for turn in loop(2):
            nest(item, 2 * index + turn, depth - 1)

    def body(source, target):
        source.acquire()
        nest(target.acquire(), 0, 9)
        source.release()
        target.release()

    graph = one_core(device, body, shapes=(512, 512), item=512, depth=3)
    check(graph, numbers(512), 3 * np.arange(512, dtype=np.int32) - 1)


def test_parameters_take_effect_at_once_and_buffers_last(device):
    graph, total = Graph(device), Buffer(1, np.int32, 100)
    turns, step = graph.parameter("turns", 2), graph.parameter("step", -1, np.int8)
    reals = graph.parameter("x", 0.5, np.float32), graph.parameter("y", 1, ml_dtypes.bfloat16)

    def body(target):
        item = target.acquire()
        for _ in loop(turns):
            offset(total, total, 1, step)
        offset(total, item, 1, 0)
        for index, value in enumerate(reals, 1):
            put(item.at(index), value)
        target.release()

    outward = graph.fifo(3, np.int32)
    graph.worker(body, outward.producer())
    graph.drain(outward, graph.argument(3, np.int32))
    result = np.zeros(3, np.int32)
    with Runner(graph.build(), backend="sim", checks=True) as runner:
        for given, expected in [
            ({}, [98, 0x3F000000, 0x3F80]),
            ({"turns": 5, "step": 10, "x": -2.0}, [148, -0x40000000, 0x3F80]),
            ({"turns": 0, "y": 2.0}, [148, 0x3F000000, 0x4000]),
            ({}, [146, 0x3F000000, 0x3F80]),
        ]:
            assert runner.run(result, **given).warnings == []
            assert result.tolist() == expected


def test_logs_need_no_wiring(device):
    def body(number):
        for turn in loop(2):
            say(turn + 10 * number)
            flush_log()

    graph = Graph(device)
    for number in range(6):
        graph.worker(body, number)
    expected = [((n // 4, 2 + n % 4), f"value {10 * n + x}\n") for n in range(6) for x in (0, 1)]
    with Runner(graph.build(), backend="sim", checks=True) as runner:
        for _ in range(2):
            result = runner.run()
            assert sorted((each.tile, each.text) for each in result.log) == expected
            assert result.warnings == []


@pytest.mark.parametrize("backend", ["sim", "xrt"])
def test_a_saved_design_keeps_its_parameters_log_and_trace(device, backend, tmp_path):
    def body(source, target, amount):
        say(amount)
        offsetting(source, target, 5, amount)

    graph = Graph(device)
    one_core(graph, body, graph.parameter("amount"))
    unused = [np.zeros(graph.argument(1, np.int32).shape, np.int32) for _ in range(3)]
    graph.trace(512, events=["INSTR_EVENT_0", "INSTR_EVENT_1"])
    path, result, seen = graph.build().save(tmp_path), np.zeros(80, np.int32), []
    with stand_in.installed(device), Runner(path, backend=backend) as runner:
        for amount in range(40):  # the trace goes round its buffer
            outcome = runner.run(numbers(80), result, *unused, amount=amount)
            np.testing.assert_array_equal(result, numbers(80) + amount)
            assert outcome.log.texts == [f"value {amount}\n"]
            assert outcome.warnings == []
            (unit,) = outcome.profile.trace.units
            assert len(unit.calls()[0]) == 5
            seen += outcome.profile.tiles[0, 2].intervals
    assert len(seen) == 200
    assert 16 * 35 < min(seen) <= max(seen) < 16 * 45


def test_a_run_after_ctrl_c_is_traced(device, monkeypatch):
    graph = one_core(device, offsetting, 4, 1, shapes=(64, 64))
    graph.trace(4096)
    arrays = numbers(64), np.zeros(64, np.int32)
    with Runner(graph.build(), backend="sim") as runner:
        expected = len(runner.run(*arrays).profile.trace.units[0].calls()[0])
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(runner.session.machine, "bundles", Mock(side_effect=KeyboardInterrupt))
            runner.run(*arrays)
        assert len(runner.run(*arrays).profile.trace.units[0].calls()[0]) == expected > 0
