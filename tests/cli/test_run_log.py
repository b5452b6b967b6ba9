import json

import pytest

from tests import samples
from tests.log.tile import logging_design

RUN = "run design.xclbin --insts insts.bin zeros"


def test_each_runs_log_is_printed(aieplug, tmp_path):
    samples.save(logging_design(), tmp_path)
    output = aieplug(f"{RUN} --log 0 --runs 2")
    assert output.index("(0, 2) low 0 ") < output.index("(0, 3) high 7 ") < output.index("Ran on")
    (log,) = json.loads(aieplug(f"{RUN} --log 0:256 --json"))["logs"]
    assert [record["row"] for record in log["records"]] == [3] * 4


def test_the_log_comes_before_a_hang(aieplug, tmp_path):
    samples.save(logging_design(stuck_in=0), tmp_path)
    output = aieplug(f"{RUN} --backend sim", status=1)
    assert output.index("(0, 2) low 1 ") < output.index("Error:")


@pytest.mark.parametrize("place", ["1", "x", "0:600", "0:8:4", "-1"])
def test_a_log_outside_the_buffers_is_refused(aieplug, tmp_path, place):
    samples.save(logging_design(), tmp_path)
    assert "Error: --log" in aieplug(f"{RUN} --log={place}", status=1)
