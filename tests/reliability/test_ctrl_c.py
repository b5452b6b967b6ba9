"""Ctrl-C leaves a Runner usable, with right results."""

import gc
import itertools
import signal
import sys

import numpy as np
import pytest

from aieplug import Runner
from aieplug.design import Graph, event, loop
from tests.reliability.adders import added, adder, opened
from tests.reliability.faults import posix, python


def interrupted(action, call):
    """Ctrl-C, as the action begins its Python call of that number. False if it ends first."""
    calls = itertools.count()

    def watch(frame, event, argument):
        # Python drops what a finaliser, or a generator that is being closed, raises.
        is_plain = frame.f_code.co_name != "__del__" and not frame.f_code.co_flags & 0x20
        if event == "call" and is_plain and next(calls) == call:
            raise KeyboardInterrupt

    try:
        gc.disable()  # and what a callback of the collector raises
        sys.setprofile(watch)
        action()
    except KeyboardInterrupt:
        return True
    finally:
        sys.setprofile(None)
        gc.enable()
    return False


@pytest.mark.parametrize("resetting", [False, True])
def test_ctrl_c_anywhere_leaves_the_runner_usable(resetting):
    with opened(adder(5)) as runner:
        assert added(runner) == {5}
        action, call = runner.reset if resetting else lambda: added(runner), 0
        while interrupted(action, call):
            assert added(runner) == {5}, call
            call += 1 + call // 10
    assert call > 20


def test_a_traced_design_keeps_tracing():
    """Its first run after loading differs from the rest, so the Runner must know which is next."""

    def body(source, target):
        for _ in loop(3):
            source.acquire(), target.acquire()
            event(0), event(1)
            source.release(), target.release()

    def calls():
        result = runner.run(*np.zeros((2, 48), np.int32))
        return len(result.profile.trace.units[0].calls()[0])

    graph = Graph("npu1")
    inward, outward = (graph.fifo(16, np.int32) for _ in range(2))
    graph.worker(body, inward.consumer(), outward.producer())
    graph.fill(inward, graph.argument(48, np.int32))
    graph.drain(outward, graph.argument(48, np.int32))
    graph.trace(512, events=["INSTR_EVENT_0", "INSTR_EVENT_1"])
    with Runner(graph.build(), backend="sim") as runner:
        assert calls() == 3
        for action in calls, runner.reset:
            for call in range(30 if action is calls else 6):
                assert interrupted(action, call)
                assert (calls(), calls()) == (3, 3), call


@posix
def test_a_real_signal_stops_translated_code():
    child = python("""import signal
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts without it
from tests.reliability.adders import DATA, added, adder, opened
runner = opened(adder(5))
for profile in False, True:
    cycles = []
    def announce(now):
        cycles.append(now)
        if len(cycles) == 1:
            print("running", flush=True)
    try:
        added(runner, DATA - 100, profile=profile, progress=announce)
    except KeyboardInterrupt:
        print(added(runner), flush=True)""")
    with child:
        for _ in range(2):
            assert child.stdout.readline() == "running\n"
            child.send_signal(signal.SIGINT)
            assert child.stdout.readline() == "{5}\n"
