import json

import pytest

from tests import samples
from tests.log.tile import logging_design

RUN = "run design.xclbin --insts insts.bin zeros"


def test_each_runs_log_is_printed(command, tmp_path):
    samples.save(logging_design(), tmp_path)
    output = command(f"{RUN} --log 0 --runs 2")
    assert output.index("(0, 2) low 0 ") < output.index("(0, 3) high 7 ") < output.index("Ran on")
    (log,) = json.loads(command(f"{RUN} --log 0:256 --json"))["logs"]
    assert [record["row"] for record in log["records"]] == [3] * 4


def test_the_log_comes_before_a_hang(command, tmp_path):
    samples.save(logging_design(stuck_in=0), tmp_path)
    output = command(f"{RUN} --backend sim", status=1)
    assert output.index("(0, 2) low 1 ") < output.index("Error:")


@pytest.mark.parametrize("place", ["1", "x", "0:600", "0:8:4", "-1"])
def test_a_log_outside_the_buffers_is_refused(command, tmp_path, place):
    samples.save(logging_design(), tmp_path)
    assert "Error: --log" in command(f"{RUN} --log={place}", status=1)
