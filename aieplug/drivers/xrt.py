"""The backend for boards. It is imported to look for one, so it loads little until it is used."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

from aieplug.backend import Backend, Options, Session
from aieplug.drivers import host
from aieplug.errors import DeviceError

if TYPE_CHECKING:
    from aieplug.drivers.versal.session import VersalSession
    from aieplug.formats.containers.versal import VersalDesign
    from aieplug.formats.design import Design


class Xrt(Backend):
    name = "xrt"

    def board_attached(self) -> bool:
        if sys.platform != "win32" and "pyxrt" not in sys.modules:
            return bool(host.npus()) or host.has_versal()
        from aieplug.drivers.npu.binding import import_pyxrt

        try:
            return bool(import_pyxrt().enumerate_devices() or host.npus())
        except (DeviceError, RuntimeError, AttributeError):  # pyxrt 2.16 cannot count devices
            return bool(host.npus())

    def devices(self, options: Options) -> tuple[str, ...]:
        from aieplug.drivers.npu import binding

        if host.has_versal():
            return ("versal",)
        xrt = binding.import_pyxrt()
        name = binding.open_device(xrt, options.device_index).get_info(xrt.xrt_info_device.name)
        # XRT names other cards after their platform, such as xilinx_vck5000_gen4x8_qdma_base_2.
        if "vck5000" in name:
            return ("versal",)
        found = [each.name for each in binding.devices_named(name)]
        if not found:
            raise DeviceError(f"device {options.device_index} ({name!r}) has no known AI Engine")
        return tuple(found)

    def open(self, design: Design, options: Options) -> Session:
        from aieplug.drivers.npu.session import NpuSession

        return NpuSession(design, options.device_index)

    def open_versal(self, design: VersalDesign, options: Options) -> VersalSession:
        from aieplug.drivers.versal.session import VersalSession

        return VersalSession(design, options.device_index)
