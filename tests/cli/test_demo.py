import json
import re
from pathlib import Path

import numpy as np
import pytest

from aieplug import In, Out
from aieplug.backend import SIMULATOR, load_backend
from aieplug.drivers import stand_in


def test_the_saved_demo_runs_as_it_says(command, monkeypatch):
    output = command("demo --save kept")
    assert "results match" in output
    assert "2048 sums in" in output
    assert command("demo --save kept") == output
    monkeypatch.chdir("kept")
    command(output.splitlines()[-1].strip().removeprefix("aieplug"))
    a, b, out = (np.load(f"{name}.npy") for name in ("a", "b", "out"))
    np.testing.assert_array_equal(out, np.maximum(a + b, 0))


def test_the_demo_reports_its_log_and_keeps_its_arrays_in_separate_banks(command):
    report = json.loads(command("demo --backend sim --json"))
    assert (report["matching"], len(report["log"])) == (3 * 2048, 3)
    floor = 2048 * 2 // 32  # a store of 32 bytes a cycle
    assert all(floor <= int(line.split()[3]) < 1.6 * floor for line in report["log"])


@pytest.mark.parametrize("device", ["npu1", "npu2"])
def test_the_demo_is_compiled_for_the_board_that_is_there(command, device):
    with stand_in.installed(device):
        output = command("demo --backend xrt")
    assert f"Compiled it for {device}" in output
    assert "2048 sums in" in output


def test_the_demo_overwrites_nothing_of_the_users(command):
    Path("a.npy").write_text("mine")
    assert "a.npy exists" in command("demo --save .", status=1)
    assert [path.read_text() for path in Path().iterdir()] == ["mine"]


def test_the_demo_notices_a_wrong_result(command, monkeypatch):
    def wrong(a: In[np.int16], b: In[np.int16], out: Out[np.int16]):
        for i in range(len(out)):
            out[i] = a[i] + b[i]

    monkeypatch.setattr("aieplug.cli.work.demo.add_relu", wrong)
    assert "differ from NumPy's" in command("demo", status=1)


def test_the_demo_asks_the_board_that_the_settings_name(command, monkeypatch):
    def devices(self, options):
        return [("npu1",), ("npu2",)][options.device_index]

    monkeypatch.setattr(type(load_backend(SIMULATOR)), "devices", devices)
    Path("pyproject.toml").write_text("[tool.aieplug]\ndevice_index = 1\n")
    assert "Compiled it for npu2" in command("demo --backend sim")


def test_the_demos_profile_leads_to_its_kernel(command):
    command("demo --backend sim --save .")
    report = json.loads(
        command("run design.xclbin a.npy b.npy zeros --backend sim --profile --json")
    )
    assert report["profile"]["functions"][0]["name"] == "add_relu"
    hottest = report["profile"]["source_lines"][0]
    saved = Path(Path(hottest["file"]).name).read_text().splitlines()
    assert saved[hottest["line"] - 1].strip() == "out[i] = max(a[i] + b[i], 0)"
    tables = command("run design.xclbin a.npy b.npy zeros --backend sim --profile")
    assert re.search(rf"0x\w+ +add_relu +add_relu.py:{hottest['line']} +2 +2 ", tables)


def test_info_lists_the_buffers_that_a_run_takes_without_the_log(command):
    command("demo --backend sim --save .")
    buffers = json.loads(command("info design.xclbin --json"))["buffers"]
    assert [each["use"] for each in buffers] == ["input", "input", "output"]


def test_compare_makes_up_the_buffers_that_a_run_takes_without_the_log(command):
    command("demo --backend sim --save .")
    output = command("compare design.xclbin --backend sim --backend sim")
    assert f"No difference in {3 * 3 * 2048 * 2:,} bytes of 3 buffers" in output
