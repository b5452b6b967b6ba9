"""The driver, on Debian's XRT with the shim that does nothing: real symbols and error paths."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.drivers.versal import design

PROGRAM = """
import sys, numpy as np, aieplug
def attempt(call):
    try:
        call()
    except aieplug.DeviceError as error:
        print(error)
def drive():
    with aieplug.Runner(sys.argv[1], backend="xrt") as runner:
        data = runner.buffer(8, np.int32)
        data[:] = 5
        print(runner.pl_kernel().start(data, np.zeros(8), 8, 1.5, 1 << 40).wait(timeout=20).backend)
        attempt(runner.graph)
        attempt(runner.counter("running_to_idle", "in").__enter__)
    print(data.sum())
attempt(drive)
"""


@pytest.fixture
def drive(tmp_path):
    shim = next(Path("/usr/lib").glob("*/libxrt_noop.so.2"), None)
    if not shim:
        pytest.skip("XRT's no-op shim is not installed; Debian 12's libxrt1 has it")
    (tmp_path / "lib").symlink_to(shim.parent)
    (tmp_path / "design").write_bytes(design.xclbin())

    def run(root):
        command = [sys.executable, "-c", PROGRAM, "design"]
        variables = os.environ | {"XCL_EMULATION_MODE": "noop", "XILINX_XRT": str(root)}
        # With these, a use of freed memory crashes every time.
        variables |= {"MALLOC_PERTURB_": "165", "GLIBC_TUNABLES": "glibc.malloc.tcache_count=0"}
        return subprocess.check_output(command, env=variables, cwd=tmp_path, text=True, timeout=60)

    return run


def test_kernels_run_and_graph_calls_are_refused(drive, tmp_path):
    output = drive(tmp_path)
    assert "xrt" in output.splitlines()
    assert "(xrtGraphOpen: Operation not supported). On a PCIe card" in output
    assert "(xrtAIEStartProfiling: Operation not supported)" in output
    assert output.endswith("40\n")


def test_a_wrong_installation_is_an_error_and_no_crash(drive):
    assert "check that XILINX_XRT names its folder" in drive("/usr")
