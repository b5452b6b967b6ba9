"""What all commands owe their users, whatever goes wrong."""

import errno
import inspect
import os
import shlex
from importlib import import_module
from pathlib import Path

import pytest
from click.testing import CliRunner

from aieplug.cli import main
from tests import samples
from tests.profile.profiles import elf

DESIGN = "design.xclbin --insts insts.bin"
READERS = [
    "info {}",
    "info design.xclbin --insts {}",
    "disasm {}",
    "analyze {}",
    "analyze core.elf {}",
    "trace {}",
    "trace insts.bin --design {}",
    "log {} --elf core.elf",
    "log insts.bin --elf {}",
    "run {}",
    f"run {DESIGN} {{}} zeros",
    f"run {DESIGN} zeros zeros --elf {{}}",
    f"compare {DESIGN} --against {{}}",
    "compare {} --backend sim --backend sim",
]
WRITERS = [
    "analyze core.elf --report {}",
    "trace insts.bin --perfetto {}",
    f"run {DESIGN} zeros out={{}}",
    f"run {DESIGN} zeros zeros --report {{}}",
    f"compare {DESIGN} --backend sim --save {{}}",
]
NAME, SHOWN = "é [red]\x9b2J", r"é [red]\x9b2J"


@pytest.fixture(autouse=True)
def files(tmp_path):
    samples.save(samples.loopback(), tmp_path)
    (tmp_path / "core.elf").write_bytes(elf("\N{CJK UNIFIED IDEOGRAPH-8A08}é"))


def work(name):
    return import_module(f"aieplug.cli.work.{name.replace('-', '_')}")


@pytest.mark.parametrize("name", main.commands)
def test_the_work_takes_the_options_that_are_declared(name):
    declared = dict.fromkeys(each.name for each in main.commands[name].params)
    assert inspect.signature(work(name).main).bind(**declared).arguments or not declared


@pytest.mark.parametrize("is_folder", [False, True])
@pytest.mark.parametrize("line", READERS + WRITERS)
def test_a_missing_file_or_a_folder_is_named_in_one_line(command, line, is_folder):
    if is_folder:
        Path(NAME).mkdir()
    path = NAME if is_folder else f"{NAME}/missing"
    (error,) = command(line.format(shlex.quote(path)), status=1).splitlines()
    assert error.startswith("Error: ")
    assert SHOWN in error


@pytest.mark.parametrize("line", ["{}", "info a {}", "info --{}", "run a --runs {}"])
def test_a_usage_error_spells_out_control_codes(command, line):
    assert SHOWN in command(line.format(shlex.quote(NAME)), status=2)


def test_a_terminal_that_lacks_a_letter_gets_its_code(command):
    result = CliRunner("latin-1").invoke(main, ["analyze", "core.elf"], catch_exceptions=False)
    assert result.output.startswith("\\u8a08é: ")
    assert result.output.count("\\u") == 1


@pytest.mark.parametrize(
    ("failure", "status", "output"),
    [
        (KeyboardInterrupt(), 130, "Stopped.\n"),
        (MemoryError(), 1, "Error: out of memory\n"),
        (OSError(errno.EPIPE, os.strerror(errno.EPIPE)), 1, ""),
    ],
)
def test_being_cut_short_shows_no_traceback(command, monkeypatch, failure, status, output):
    def fail(**options):
        raise failure

    monkeypatch.setattr(work("doctor"), "main", fail)
    assert command("doctor", status) == output
