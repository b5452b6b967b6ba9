"""The programs and the notebook in host/."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

import aieplug
from aieplug import In, Out
from aieplug.drivers import stand_in
from host import bilinear, conv2d, gemm, hello_printf, transposes

both_devices = pytest.mark.parametrize("device", ["npu1", "npu2"])
HELLO = r"\((\d), (\d)\) Hello from column \d, row \2: copied 4096 bytes in (\d+) cycles"


def cycles_a_pixel(output):
    return [float(each) for each in re.findall(r"\d  +(\d+\.\d\d)  ", output)]


@both_devices
def test_the_ladder_ends_below_its_target(device, capsys):
    bilinear.main(["-d", device, "--backend", "sim", "-s", "2.7"])
    output = capsys.readouterr().out
    first, *_, last = steps = cycles_a_pixel(output)
    assert len(steps) == 5
    assert last == min(steps) <= 0.8
    assert first < 1.5  # its interleaved records are vectorised too
    assert max(steps) < 1.25 * first and last < first / 1.5
    assert 0 < float(re.search(r"at most (\S+) of 255", output)[1]) <= 1.5


def test_a_boards_trace_times_the_ladder_as_the_simulator_does(capsys):
    bilinear.climb("npu1", "sim")
    simulated = cycles_a_pixel(capsys.readouterr().out)
    with stand_in.installed("npu1"):
        bilinear.climb("npu1", "xrt")
    assert cycles_a_pixel(capsys.readouterr().out) == pytest.approx(simulated, rel=0.05)


@pytest.mark.parametrize(("shape", "scale"), [((7, 5, 3), 3), ((1, 1), 4), ((4, 9), 1)])
def test_a_file_is_enlarged_as_pillow_does_it(shape, scale, tmp_path):
    Image = pytest.importorskip("PIL.Image")
    small = Image.fromarray(np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8))
    source, target = tmp_path / "small.png", tmp_path / "large.png"
    small.save(source)
    bilinear.main([str(source), "-s", str(scale), "-o", str(target), "--backend", "sim"])
    expected = small.convert("RGB").resize([scale * n for n in small.size], Image.BILINEAR)
    with Image.open(target) as large:
        np.testing.assert_allclose(np.asarray(large, float), np.asarray(expected, float), atol=2)
    with pytest.raises(ValueError, match="overwrite"):
        bilinear.main([str(source), "-o", str(source)])


@pytest.mark.parametrize("scale", ["0.5", "nan", "inf", "1000"])
def test_a_scale_out_of_range_is_refused(scale):
    with pytest.raises(ValueError, match="--scale must be from 1 to 121"):
        bilinear.main(["-s", scale])


def test_a_wrong_step_fails(monkeypatch):
    @aieplug.kernel
    def nearest(out: Out[np.uint8], records: In[np.uint8]):
        for i in range(len(out)):
            out[i] = records[i, 0]

    monkeypatch.setattr(bilinear, "naive", nearest)
    with pytest.raises(SystemExit, match="FAIL: naive"):
        bilinear.climb("npu1", "sim")


def test_a_terminal_shows_the_picture(monkeypatch, capsys):
    monkeypatch.delenv("NO_COLOR", raising=False)
    for name, value in ("FORCE_COLOR", "1"), ("TERM", "xterm"), ("COLORTERM", "truecolor"):
        monkeypatch.setenv(name, value)
    bilinear.show(np.array([[[1, 2, 3]], [[4, 5, 6]]], np.uint8))
    assert "38;2;1;2;3;48;2;4;5;6m▀" in capsys.readouterr().out


@both_devices
def test_every_core_says_hello(device, capsys):
    pytest.importorskip("ziglang")
    hello_printf.main(["-d", device, "--cores", "3", "--backend", "sim"])
    lines = re.findall(HELLO, capsys.readouterr().out)
    assert len({(column, row) for column, row, _ in lines}) == 3
    assert all(4096 // 64 <= int(cycles) < 256 for *_, cycles in lines)


@pytest.mark.parametrize(
    ("program", "flags"),
    [
        (bilinear, "-s 1"),
        (conv2d, "--height 2 --width 32"),
        (gemm, "-M 9 -K 7 -N 5"),
        (hello_printf, ""),
        (transposes, "-s shuffle"),
    ],
)
def test_a_program_follows_the_board(program, flags, monkeypatch, capsys):
    if program is hello_printf:
        pytest.importorskip("ziglang")
    if program in (conv2d, gemm):
        pytest.importorskip("islpy")
    monkeypatch.setattr(program, "draw", lambda *_: None, raising=False)
    with stand_in.installed("npu2"):
        program.main(["--backend", "xrt", *flags.split()])
    assert "PASS!" in capsys.readouterr().out


def test_the_notebook_runs(monkeypatch, tmp_path, capsys):
    pytest.importorskip("ziglang")
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.setenv("AIEPLUG_BACKEND", "sim")
    shell = pytest.importorskip("IPython").InteractiveShell()
    notebook = json.loads(Path(hello_printf.__file__).with_suffix(".ipynb").read_bytes())
    for cell in notebook["cells"]:
        if cell["cell_type"] == "code":
            shell.run_cell("".join(cell["source"])).raise_error()
    assert re.search(HELLO, capsys.readouterr().out)
    assert "Hello from column" in shell.user_ns["result"]._repr_html_()
