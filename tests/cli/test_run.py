import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from aieplug.design import Graph, Kernel
from tests import samples

RUN = "run design.xclbin --insts insts.bin"
SOURCE = np.arange(samples.WORDS, dtype=np.int32)


@pytest.fixture(autouse=True)
def copier(tmp_path):
    samples.save(samples.loopback(), tmp_path)
    np.save(tmp_path / "a.npy", SOURCE)


def snapshot():
    return {path: path.read_bytes() for path in Path().iterdir()}


def test_npy_and_raw_files_go_in_and_out(command):
    command(f"{RUN} a.npy out=b.raw")
    assert Path("b.raw").read_bytes() == SOURCE.tobytes()
    command(f"{RUN} in=b.raw out:int32:4x4=c.NPY zeros")
    assert np.load("c.NPY").tolist() == SOURCE.reshape(4, 4).tolist()
    command(f"{RUN} c.NPY out:bfloat16=d.npy")
    assert np.load("d.npy").shape == (32,)


def test_a_tilde_after_the_role_is_the_home_folder(command, monkeypatch, tmp_path):
    (tmp_path / "home").mkdir()
    for name in "HOME", "USERPROFILE":
        monkeypatch.setenv(name, str(tmp_path / "home"))
    command(f"{RUN} a.npy out:int32=~/b.raw")
    assert Path("home/b.raw").read_bytes() == SOURCE.tobytes()
    assert "not an ordinary file" in command(f"{RUN} home zeros", 1)


def test_inout_keeps_what_the_design_leaves_alone(command):
    np.save("b.npy", np.full(20, -1, np.int32))
    command(f"{RUN} a.npy inout=b.npy")
    assert np.load("b.npy").tolist() == [*SOURCE, -1, -1, -1, -1]


def test_reports(command):
    assert "cycles" in command(f"{RUN} --backend sim a.npy zeros --profile")
    report = json.loads(command(f"{RUN} --backend sim a.npy out=b --profile --json --runs 2"))
    assert report["outputs"] == ["b"]
    assert report["profile"]["cycles"] >= samples.WORDS


def test_parameters(command):
    samples.save_application(Path())
    command("run app.xclbin out:int32=b.npy -p gain=-09 -p high.level=0x10")
    assert np.load("b.npy").tolist() == [-9, 40, 16]
    assert "another use" in command("run app.xclbin out=app.seq", status=1)


@pytest.mark.parametrize(
    ("dtype", "text"), [("float32", "2"), ("float32", "-1.5"), ("int32", "-3")]
)
def test_a_built_designs_parameter_arrives_as_its_type(command, dtype, text):
    store = Kernel("store", ".globl store\nstore: st r0, [p0, #0]\nret lr\n.rept 5\nnop\n.endr")
    graph = Graph("npu1")
    outward, gain = graph.fifo(1, dtype), graph.parameter("gain", 0, dtype)

    def body(end):
        store(end.acquire(), gain)
        end.release()

    graph.worker(body, outward.producer())
    graph.drain(outward, graph.argument(1, dtype))
    graph.build().save("built")
    command(f"run built/design.xclbin out:{dtype}=b.npy -p gain={text} --backend sim")
    assert np.load("b.npy").tolist() == [float(text)]


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("a.npy", "too few buffers"),
        ("a.npy a.npy", "writes buffer 1: give it as out=FILE"),
        ("a.npy out=./a.npy", "another use"),
        ("a.npy out=insts.bin", "another use"),
        ("a.npy out=b out:int8:4=b", "another use"),
        ("a.npy out=absent/b", "cannot write"),
        ("a.npy out=.", "cannot write"),
        ("a.npy out:int32:4=b", "too small"),
        ("a.npy out:object=b", "not a number type"),
        ("a.npy out:int32:-4=b", "not a usable shape"),
        ("a.npy out:int8:999999999x999999999=b", "allocate"),
        ("a.npy zeros out=b", "does not show the size of buffer 2"),
        ("a.npy out", "is not a buffer"),
        ("a.csv out=b", "not .csv files"),
        ("absent.npy out=b", "cannot read absent.npy"),
        ("cut.npy out=b", "cut.npy is not a usable .npy file"),
        ("pickled.npy out=b", "pickled.npy is not a usable .npy file"),
        ("a.npy out=b -p 3", "NAME=NUMBER"),
        ("a.npy out=b -p gain", "NAME=NUMBER"),
        ("a.npy out=b -p timeout=3", "no parameter 'timeout'"),
        ("a.npy out=b --timeout -1", "positive"),
        ("a.npy out=b --backend abacus", "no backend 'abacus'"),
        ("'x\x1b[2J\n[red]' out=b", r"x\x1b[2J\n[red]"),
    ],
)
def test_mistakes_get_one_line_and_change_nothing(command, arguments, complaint):
    Path("cut.npy").write_bytes(Path("a.npy").read_bytes()[:-4])
    np.save("pickled.npy", SOURCE.astype(object))
    before = snapshot()
    (line,) = command(f"{RUN} {arguments}", status=1).splitlines()
    assert line.startswith("Error: ")
    assert complaint in line
    assert snapshot() == before


def test_a_hang_keeps_the_old_output(command):
    samples.save(samples.starved(), Path())
    before = snapshot()
    assert "waits" in command(f"{RUN} out=a.npy --backend sim", status=1)
    assert snapshot() == before


def test_a_failed_write_keeps_every_old_output(command, monkeypatch):
    def fill_the_disk(descriptor):
        if os.fstat(descriptor).st_size == 4:
            raise OSError(28, "No space left on device")

    before = snapshot()
    monkeypatch.setattr(os, "fsync", fill_the_disk)
    assert "No space" in command(f"{RUN} --backend sim zeros out=a.npy out:int8:4=b", status=1)
    assert snapshot() == before


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_a_terminal_shows_progress_and_ctrl_c_stops(tmp_path):
    samples.save(samples.spinning(), tmp_path)
    terminal, child_side = os.openpty()
    command = [sys.executable, "-m", "aieplug", *RUN.split(), "out=b", "--backend=sim"]
    with subprocess.Popen(
        [*command, "--timeout=60"],
        cwd=tmp_path,
        stderr=child_side,
        env=os.environ | {"TERM": "xterm"},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as child:
        os.close(child_side)
        shown = b""
        while b"," not in shown:  # a count in the thousands
            shown += os.read(terminal, 4096)
        child.send_signal(signal.SIGINT)
        while b"Stopped." not in shown:
            shown += os.read(terminal, 4096)
    os.close(terminal)
    assert child.returncode == 130
    assert b"cycles" in shown
    assert not (tmp_path / "b").exists()
