"""A board's time-out, explained by the simulator. The board is a mock."""

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from aieplug import Hang, Timeout
from aieplug.cli import main
from aieplug.design.image import MM2S, S2MM, Image
from aieplug.replay import _copies
from tests import samples
from tests.log.tile import logging_design
from tests.samples import Recorder, open_runner, words


class Board(Recorder):
    def __init__(self, good_runs=0):
        super().__init__()
        self.good_runs = good_runs

    def run(self, launch):
        if len(self.calls) == self.good_runs:
            raise Timeout("the board is silent")
        return super().run(launch)


def failure(image, *arrays, good_runs=0):
    with open_runner(image, Board(good_runs)) as runner, pytest.raises(Timeout) as caught:
        for _ in range(good_runs + 1):
            runner.run(*arrays)
    return caught.value


def test_the_offer_is_made_on_a_board_only():
    error = failure(samples.starved(), words())
    assert "print(error.replay())" in str(error)
    with pytest.raises(Hang) as caught:
        open_runner(samples.starved(), "sim").run(words())
    assert caught.value.replay is None
    assert error.replay().startswith(f"On the simulator, run 1 stops: {caught.value}\nNot repro")


def test_a_fault_of_a_later_run_is_reached():
    text = failure(logging_design(stuck_in=5), words(128), good_runs=2).replay()
    assert "run 3 stops" in text
    assert "the inputs of earlier runs (this was run 3" in text


def test_a_launch_that_ends_says_so_and_spares_the_arrays():
    target = np.zeros(samples.WORDS, np.int32)
    assert "the launch ends, after" in failure(samples.loopback(), words(), target).replay()
    assert not target.any()


def test_a_buffer_used_in_place_is_doubted():
    image = Image()
    image.route(samples.SHIM, "dma0", samples.SHIM, "dma0")
    image.stream.transfer(0, MM2S, 0, descriptor=0, buffer=0, length=4)
    image.stream.transfer(0, S2MM, 0, descriptor=1, buffer=0, length=4, token=True)
    image.stream.wait(0, S2MM, 0)
    assert "buffer 0 as it was" in failure(image, words()).replay()


@given(st.lists(st.tuples(st.integers(0, 20), st.integers(0, 20)), max_size=4))
def test_copies_overlap_as_their_originals_do(spans):
    memory = np.arange(20, dtype=np.uint8)
    originals = [memory[start:end] for start, end in spans]
    copies = _copies(originals)
    for original, copy in zip(originals, copies, strict=True):
        original += 1
        copy += 1
    assert [each.tolist() for each in copies] == [each.tolist() for each in originals]


def test_the_command_line_offers_it(tmp_path, monkeypatch):
    monkeypatch.setattr("aieplug.runner.chosen_backend", lambda *_: Board())
    design, insts = samples.save(samples.starved(), tmp_path)
    line = ["run", str(design), "--insts", str(insts), "zeros"]
    assert (
        "the board is silent\nTo learn why, add --replay" in CliRunner().invoke(main, line).output
    )
    result = CliRunner().invoke(main, [*line, "--replay"])
    assert (result.exit_code, "run 1 stops" in result.output) == (1, True)
