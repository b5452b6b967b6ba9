"""Logs written by AIE code, through the runner and the command line."""

import json
from pathlib import Path

import numpy as np
import pytest

import aieplug
from aieplug.arch.assembler import assemble
from aieplug.arch.isa import load_isa
from aieplug.formats.code.elf import write_elf
from tests.log.buffers import Program, buffer, pack
from tests.log.tile import CALL, LOG_WORDS, TILES, logging_design
from tests.simulator.fabric.rig import open_runner, run, zeros


def counts(log, tile):
    name = "low" if tile == TILES[0] else "high"
    fields = [record.text.split() for record in log if record.tile == tile]
    assert {each[0] for each in fields} <= {name}
    cycles = [int(each[2]) for each in fields]
    assert cycles == sorted(set(cycles))
    return [int(each[1]) for each in fields]


def log_array():
    return zeros(4 * LOG_WORDS)


def test_a_call_with_two_integers_takes_under_40_bytes():
    call = "append:" + CALL.format(format=0x70100)
    assert len(assemble(call, load_isa("aie2")).code) == 32


def test_each_run_has_its_own_flushes_of_both_tiles():
    log = log_array()
    with open_runner(logging_design()) as runner:
        results = [runner.run(log, log=log) for _ in range(2)]
    for tile in TILES:
        assert [counts(each.log, tile) for each in results] == [[0, 1, 2, 3], [4, 5, 6, 7]]


def test_a_slice_of_the_array_and_a_full_buffer():
    array = log_array()
    log = run(logging_design(records=11), array, log=array[2 * LOG_WORDS :]).log
    assert (len(log), log.dropped, {record.tile for record in log}) == (18, 6, {TILES[1]})


@pytest.mark.parametrize("stuck_in", [0, 1])
def test_a_hang_has_every_record_once_flushed_or_not(stuck_in):
    log = log_array()
    with pytest.raises(aieplug.Hang) as caught:
        run(logging_design(stuck_in=stuck_in), log, log=log)
    for tile in TILES:
        assert counts(caught.value.log, tile) == list(range(2 * stuck_in + 2))


def test_a_hang_in_a_later_run_leaves_out_what_was_delivered():
    log = log_array()
    with open_runner(logging_design(stuck_in=3)) as runner:
        runner.run(log, log=log)
        with pytest.raises(aieplug.Hang) as caught:
            runner.run(log, log=log)
    assert counts(caught.value.log, TILES[0]) == [4, 5, 6, 7]


def test_a_hang_needs_no_log_array():
    with pytest.raises(aieplug.Hang) as caught:
        run(logging_design(stuck_in=0), log_array())
    assert counts(caught.value.log, TILES[1]) == [0, 1]


def test_log_command_with_a_design(command):
    image, array = logging_design(), log_array()
    run(image, array)
    np.save("log.npy", array)
    Path("a.xclbin").write_bytes(image.xclbin())
    lines = command("log log.npy --design a.xclbin").splitlines()
    assert [line.rsplit(" ", 1)[0] for line in lines[3:5]] == ["(0, 2) low 3", "(0, 3) high 0"]
    assert "give --design or --elf" in command("log log.npy", status=1)
    assert "holds no record" in command("log a.xclbin --design a.xclbin", status=1)


def test_log_command_with_an_elf_file(command):
    program = Program()
    Path("log.bin").write_bytes(pack(buffer(program.record("\a%d\n", -1), tile=(2, 3))))
    Path("core.elf").write_bytes(write_elf(program.elf()))
    assert command("log log.bin --elf core.elf") == "(2, 3) \\x07-1\n"
    assert json.loads(command("log log.bin --elf core.elf --first-column 1 --json")) == {
        "records": [{"column": 1, "row": 3, "text": "\\x07-1\n", "kind": "message"}],
        "dropped": 0,
        "damaged": 0,
    }
    assert "give --design too" in command("log log.bin --elf core.elf --elf core.elf", status=1)


def test_include_dir_command(command):
    assert (Path(command("include-dir").strip()) / "aieplug" / "printf.h").is_file()
