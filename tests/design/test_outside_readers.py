"""AMD's own XRT and bootgen open what we save."""

import ctypes.util
import shutil
import subprocess
import sys

import pytest

from aieplug.formats.design import load_design
from tests.design.rig import offsetting, one_core

# In another process, since XRT may abort on a file that it dislikes.
READ_WITH_XRT = """
import ctypes, sys
xrt = ctypes.CDLL(sys.argv[1])
xrt.xrtXclbinAllocFilename.restype = ctypes.c_void_p
handle = ctypes.c_void_p(xrt.xrtXclbinAllocFilename(sys.argv[2].encode()))
if not handle:
    sys.exit("refused")
uuid = ctypes.create_string_buffer(16)
xrt.xrtXclbinGetUUID(handle, uuid)
print(xrt.xrtXclbinGetNumKernels(handle), xrt.xrtXclbinGetNumKernelComputeUnits(handle))
print(uuid.raw.hex())
"""


def run(*command):
    return subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)


@pytest.fixture(params=["npu1", "npu2"])
def saved(request, tmp_path):
    return one_core(request.param, offsetting, 5, 1).build().save(tmp_path)


def test_xrt_finds_the_kernel(saved):
    if not (library := ctypes.util.find_library("xrt_coreutil")):
        pytest.skip("XRT is not installed; on Debian it is libxrt1")
    data = saved.read_bytes()
    command = sys.executable, "-c", READ_WITH_XRT, library, saved
    assert run(*command).stdout.split() == ["1", "1", data[416:432].hex()]
    saved.write_bytes(b"?" + data[1:])
    assert run(*command).returncode


def test_bootgen_reads_the_pdi_and_builds_the_same(saved):
    if not shutil.which("bootgen"):
        pytest.skip("bootgen is not installed; on Debian it is xilinx-bootgen")
    pdi = load_design(saved).pdi
    ours, cdo, recipe, theirs = map(saved.with_name, ["a.pdi", "a.bin", "a.bif", "b.pdi"])
    ours.write_bytes(pdi)
    listing = run("bootgen", "-arch", "versal", "-read", ours).stdout
    assert "IMAGE HEADER (aie_image)" in listing
    assert "partition_type[cdo]" in listing

    cdo.write_bytes(pdi[pdi.index(b"CDO\0") - 4 :])
    recipe.write_text(  # as mlir-aie words it
        "all: { id_code = 0x14ca8093\n extended_id_code = 0x01\n"
        f"image {{ name=aie_image, id=0x1c000000 {{ type=cdo\n file={cdo} }} }} }}"
    )
    assert run("bootgen", "-arch", "versal", "-image", recipe, "-o", theirs).returncode == 0
    assert theirs.read_bytes() == pdi
