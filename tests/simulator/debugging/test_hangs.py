"""A hang is explained from its root."""

import numpy as np
import pytest

import aieplug
from aieplug.design.example import build as build_example
from aieplug.design.image import MM2S, Image
from tests.corpus.cases import Case
from tests.simulator.debugging.programs import Example, assembled, corpus_runner
from tests.simulator.fabric.rig import CORE, SHIM, collect, open_runner, zeros

HEADLINE = (
    "  the instruction stream waits for a token from S2MM 0 of shim tile (0, 0),"
    " and nothing can advance"
)


def explanation(runner, *arrays):
    with runner, pytest.raises(aieplug.Hang) as raised:
        runner.run(*arrays)
    return str(raised.value).splitlines()


def test_a_lock_that_nothing_releases():
    example = Example("jl #take", take=["movxm r1, #-2", "here: acq #53, r1"])
    example.image.lock(CORE, 5, 1)
    assert explanation(example.runner(), zeros(16)) == [
        "core (0, 2) waits for lock 5 of compute tile (0, 2) to be at least 2; it is 1,"
        f" in take at {example.labels['here']:#x}, called from main, and nothing else releases it",
        HEADLINE,
        "  S2MM 0 of shim tile (0, 0) waits for data, after 0 of 64 bytes of descriptor 8",
        "  MM2S 0 of compute tile (0, 2) waits for lock 0 of compute tile (0, 2) to be at least 1;"
        " it is 0, in descriptor 0 (result)",
    ]


def test_a_cycle_of_waits():
    example = Example("movxm r1, #-1", "acq #49, r1")
    locks = {"acquire_lock": 0, "acquire_value": -1, "release_lock": 1, "release_value": 1}
    example.image.descriptor(CORE, 0, address=0x100, length=16, **locks)
    lines = explanation(example.runner(), zeros(16))
    assert lines[0] == "deadlock: core (0, 2) and MM2S 0 of compute tile (0, 2) wait for each other"
    assert "core (0, 2) waits for lock 1 of compute tile (0, 2) (of result) to be" in lines[-1]


def test_an_input_that_is_too_short():
    image = build_example()
    image.stream.commands.clear()
    for channel, length in enumerate([2048, 1500]):
        image.stream.transfer(0, MM2S, channel, descriptor=channel, buffer=channel, length=length)
    collect(image, 2048, buffer=2)
    lines = explanation(open_runner(image), zeros(2048), zeros(2048), zeros(2048))
    assert lines[0] == (
        "MM2S 1 of shim tile (0, 0) has no task left: its last moved 6000 bytes by descriptor 1"
    )
    assert "S2MM 1 of compute tile (0, 2) waits for data, after 1904 of 4096 bytes" in lines[-1]


def test_a_sender_that_was_never_started():
    image = Image()
    image.route(CORE, "dma1", SHIM, "dma0")
    collect(image, 4, buffer=0)
    assert (
        explanation(open_runner(image), zeros(4))[0] == "MM2S 1 of compute tile (0, 2) has no task"
    )


def test_a_port_with_no_route():
    image = Image()
    collect(image, 4, buffer=0)
    assert explanation(open_runner(image), zeros(4))[0].endswith(", and no route leads to it")


def test_a_long_chain_keeps_its_ends():
    image, previous = Image(4), SHIM
    relay = assembled({"main": ["mov r0, SS", "mov ms, r0", "j #main"]}).code
    for tile in [(column, row) for column in range(4) for row in range(2, 6)]:
        image.program(tile, relay)
        image.route(tile, "core0", previous, "dma0" if previous == SHIM else "core0")
        previous = tile
    collect(image, 4, buffer=0)
    lines = explanation(open_runner(image), zeros(4))
    assert len(lines) == 12
    assert lines[0] == "core (3, 5) waits for data, at 0x0, and no route leads to it"
    assert lines[3] == "  ... 7 more, each waiting for the next ..."


def test_memory_can_be_read_after_a_hang():
    example = Example("movxm r0, #77", "st r0, [p2, #0]", finish=["done"])
    with example.runner() as runner:
        with pytest.raises(aieplug.Hang):
            runner.run(zeros(16))
        assert runner.session.memories()[CORE][0x2000] == 77


def test_a_third_run_finds_the_core_finished(corpus):
    name = "npu1/row_pair_sum_i32"
    case = Case(name, corpus(name))
    runner = corpus_runner(case, checks=False)
    buffers = case.buffers(np.random.default_rng(0))
    for _ in range(2):
        runner.run(*buffers)
    lines = explanation(runner, *buffers)
    assert lines[0].startswith(
        "core (0, 2) has finished, and will not restart: its program ended in _main_init at 0x"
    )
    assert "(output_fifo_buff_" in lines[-1]
