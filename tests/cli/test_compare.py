import json
import zipfile
from contextlib import nullcontext
from hashlib import sha256
from pathlib import Path

import numpy as np
import pytest

from aieplug import Runner
from aieplug.cli.work import compare
from aieplug.drivers.stand_in import installed
from tests import samples

COMPARE = "compare design.xclbin --insts insts.bin"
SOURCE = np.arange(samples.WORDS, dtype="<i4")


@pytest.fixture(autouse=True)
def copier(tmp_path):
    samples.save(samples.loopback(), tmp_path)
    np.save(tmp_path / "a.npy", SOURCE)


def digest(data):
    return sha256(data).hexdigest()


def save_version_1(output=SOURCE, unfinished=None, **changes):
    """As the first release wrote it. Every later one must still read this."""
    source, blank, after = SOURCE.tobytes(), bytes(64), output.tobytes()
    index = {
        "format": "aieplug-run",
        "version": 1,
        "backend": "xrt",
        "versions": {"aieplug": "0.1.0", "device": "Phoenix\x1b[2J"},
        "hashes": {
            "design": digest(Path("design.xclbin").read_bytes()),
            "instructions": digest(Path("insts.bin").read_bytes()),
        },
        "kernel": "MLIR_AIE",
        "parameters": {},
        "buffers": [
            {"type": "int32", "shape": [16], "before": digest(source)},
            {"type": "int32", "shape": [4, 4], "before": digest(blank)},
        ],
        "runs": [{"after": [digest(source), digest(after)], "unfinished": unfinished}],
    }
    with zipfile.ZipFile("board.run", "w") as archive:
        archive.writestr("run.json", json.dumps(index | changes))
        for content in {source, blank, after}:
            archive.writestr(digest(content), content)


def test_a_version_1_file_still_opens(command):
    save_version_1()
    output = command(f"{COMPARE} --against board.run")
    assert "No difference in 128 bytes of 2 buffers" in output
    assert "device Phoenix\\x1b[2J" in output


def test_the_first_difference_is_reported(command):
    save_version_1(np.where(SOURCE % 6 == 0, SOURCE * 257, SOURCE).astype("<i4"))
    assert (
        "Run 1 differs: buffer 1 at [1, 2] (byte 25) is 1542 (0x00000606) on xrt and "
        "6 (0x00000006) on sim; 2 of its 16 elements differ"
    ) in command(f"{COMPARE} --against board.run", status=1)
    report = json.loads(command(f"{COMPARE} --against board.run --json", status=1))
    assert (report["same"], report["difference"]["byte"]) == (False, 25)
    assert "64 bytes of 1 buffers" in command(f"{COMPARE} --against board.run --ignore 1")


def test_a_hang_on_one_side_is_a_difference_and_on_both_is_not(command, tmp_path):
    save_version_1(unfinished="watchdog")
    output = command(f"{COMPARE} --against board.run", status=1)
    assert "it ends on sim, but not on xrt: watchdog" in output
    samples.save(samples.starved(), tmp_path)
    assert "does not end on either" in command(f"{COMPARE} --backend sim --backend sim --runs 3")


def test_a_board_run_is_saved_and_checked_later(command):
    with installed():
        report = json.loads(command(f"{COMPARE} a.npy zeros:bfloat16 --runs 2 --save x --json"))
    assert [each["backend"] for each in report["backends"]] == ["xrt", "sim"]
    assert report["same"]
    with zipfile.ZipFile("x") as archive:
        index = json.loads(archive.read("run.json"))
        assert archive.read(index["runs"][1]["after"][1]) == SOURCE.tobytes()
    assert "No difference" in command(f"{COMPARE} --against x")


def test_inputs_are_made_up_and_parameters_are_kept(command, tmp_path):
    assert "128 bytes of 2 buffers" in command(f"{COMPARE} --backend sim --backend sim")
    samples.save_application(tmp_path)
    command("compare app.xclbin -p gain=9 --backend sim --save x")
    assert "No difference" in command("compare app.xclbin --against x")


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"version": 2}, "it has version 2, and this aieplug reads 1"),
        ({"hashes": {"design": "00"}}, "saved with other design bytes"),
        ({"runs": []}, "it has no run"),
        ({"runs": [{"after": ["f00", "f00"]}]}, "it lacks 'f00'"),
        ({"buffers": [{"type": "O", "shape": [8], "before": digest(bytes(64))}]}, "not a usable"),
        ({"parameters": {"timeout": None}}, "no parameter 'timeout'"),
    ],
)
def test_a_bad_file_is_refused(command, changes, complaint):
    save_version_1(**changes)
    assert complaint in command(f"{COMPARE} --against board.run", status=1)


@pytest.mark.parametrize("name", ["design.xclbin", "a.npy", "notes.txt"])
def test_saving_destroys_no_other_file(command, name):
    Path("notes.txt").write_text("mine")
    before = Path(name).read_bytes()
    command(f"{COMPARE} a.npy zeros --backend sim --save {name}", status=1)
    assert Path(name).read_bytes() == before


@pytest.mark.parametrize("options", ["--backend sim", "a.npy --against x", "--against x --save y"])
def test_options_that_do_not_go_together(command, options):
    command(f"{COMPARE} {options}", status=2)


def test_both_runs_report_their_progress(command, monkeypatch):
    given, run = [], Runner.run

    def noting(self, *arrays, progress=None):
        given.append(progress)
        return run(self, *arrays)

    monkeypatch.setattr(Runner, "run", noting)
    monkeypatch.setattr(compare, "cycle_progress", lambda: nullcontext(print))
    command(f"{COMPARE} --backend sim --backend sim")
    assert given == [print, print]
