"""A stand-in for XRT 2.25's Python binding, with the simulator for its one NPU.

Its names are pyxrt's, down to the classes in lower case. In the order of a launch:

    files      xclbins and ELFs
    board      which NPU they call for
    contexts   the device and its hardware contexts
    buffers    buffer objects, over `memory`
    runs       kernels, runs and lists of runs
    firmware   makes a stream and its buffers out of a run's arguments
    scheduler  runs them on the simulator, in the background

`ext` and `constants` are more of pyxrt's names, `calls` checks arguments as pybind11 does, and
`messages` warns of what would go wrong on a board.
"""

from . import ext
from .buffers import bo
from .constants import ert_cmd_state, xclBOSyncDirection, xrt_info_device, xrt_msg_level
from .contexts import device, enumerate_devices, hw_context
from .files import (
    elf,
    module,
    program,
    uuid,
    xclbin,
    xclbinip_vector,
    xclbinkernel_vector,
    xclbinmem_vector,
)
from .messages import StandInWarning, log_message
from .runs import kernel, run, runlist

XCL_BO_FLAGS_NONE = 0
emergency, alert, critical, error, warning, notice, info, debug = xrt_msg_level

__all__ = [
    "XCL_BO_FLAGS_NONE", "StandInWarning", "alert", "bo", "critical", "debug", "device", "elf",
    "emergency", "enumerate_devices", "error", "ert_cmd_state", "ext", "hw_context", "info",
    "kernel", "log_message", "module", "notice", "program", "run", "runlist", "uuid", "warning",
    "xclBOSyncDirection", "xclbin", "xclbinip_vector", "xclbinkernel_vector", "xclbinmem_vector",
    "xrt_info_device", "xrt_msg_level",
]  # fmt: skip
