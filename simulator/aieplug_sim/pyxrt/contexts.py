"""The device, and its hardware contexts."""

from __future__ import annotations

import json
import warnings
from copy import copy
from typing import ClassVar
from weakref import WeakSet

from aieplug import __version__
from aieplug.formats.containers.xclbin import Kernel, Xclbin, read_xclbin

from . import board
from .calls import Handle, Unsigned, as_xrt_errors, overloads
from .constants import Constant, xrt_info_device
from .files import elf, uuid, xclbin
from .scheduler import Scheduler

_BDF = "0000:00:00.1"
_Settings = dict[str, int]  # of quality of service, which mean nothing to a simulator


def enumerate_devices() -> int:
    return 1


class device(Handle):
    _registered: ClassVar[dict[str, xclbin]] = {}  # every handle is on the same device

    def _by_index(self, index: Unsigned) -> None:
        if index:
            raise RuntimeError(f"Could not open device with index '{index}'")
        self._bdf, self._loaded = _BDF, b""

    def _by_address(self, bdf: str) -> None:
        if bdf not in (_BDF, _BDF.partition(":")[2], "0"):
            raise RuntimeError(f"No such device '{bdf}'")
        self._by_index(0)

    __init__ = overloads(Handle._empty, _by_index, _by_address)

    @overloads
    def register_xclbin(self, xclbin: xclbin) -> uuid:
        self._check_open()
        self._registered[xclbin.get_uuid().to_string()] = copy(xclbin)
        return xclbin.get_uuid()

    def _load_path(self, xclbin_path: str) -> None:
        self._load(xclbin(xclbin_path))

    def _load(self, xclbin: xclbin) -> None:
        warnings.warn("pyxrt.device.load_xclbin() is deprecated", DeprecationWarning, stacklevel=3)
        raise RuntimeError(
            "load_xclbin: Operation not supported on an NPU; use register_xclbin and hw_context"
        )

    load_xclbin = overloads(_load_path, _load)

    def get_xclbin_uuid(self) -> uuid:
        """Of the xclbin that `load_xclbin` loaded, which is none."""
        return uuid(bytes(16).hex())

    @overloads
    def get_info(self, key: xrt_info_device, /) -> str:
        self._check_open()
        if key is xrt_info_device["name"]:
            return " or ".join(board.NAMES[each] for each in board.presented(self._loaded))
        if key is xrt_info_device.bdf:
            return self._bdf
        if key is xrt_info_device.host:
            return json.dumps({"version": f"stand-in of aieplug {__version__}"})
        raise RuntimeError(f"No such query request: the stand-in has no {key._name_}")

    def _check_open(self) -> None:
        assert self._bdf  # an empty handle raises


class hw_context(Handle):
    class access_mode(Constant):
        exclusive = 0
        shared = 1

    exclusive, shared = access_mode
    _open: ClassVar[WeakSet[hw_context]] = WeakSet()
    _xclbin: xclbin | None
    _contents: Xclbin | None
    _mode: access_mode

    def _of_uuid(self, device: device, uuid: uuid) -> None:
        if uuid.to_string() not in device._registered:
            raise RuntimeError(f"No xclbin with uuid '{uuid.to_string()}' is registered")
        file = device._registered[uuid.to_string()]
        with as_xrt_errors():
            contents = read_xclbin(file._data)
        self._create(device, file._data)
        self._xclbin, self._contents = file, contents

    def _of_uuid_in_mode(self, device: device, uuid: uuid, mode: hw_context.access_mode) -> None:
        self._of_uuid(device, uuid)
        self._mode = mode

    def _of_uuid_set(self, device: device, uuid: uuid, cfg_param: _Settings) -> None:
        self._of_uuid(device, uuid)

    def _of_xclbin(self, device: device, xclbin: xclbin) -> None:
        self._of_uuid(device, device.register_xclbin(xclbin))

    def _of_xclbin_in_mode(
        self, device: device, xclbin: xclbin, mode: hw_context.access_mode
    ) -> None:
        self._of_uuid_in_mode(device, device.register_xclbin(xclbin), mode)

    def _of_xclbin_set(self, device: device, xclbin: xclbin, cfg_param: _Settings) -> None:
        self._of_xclbin(device, xclbin)

    def _of_path(self, device: device, xclbin_path: str) -> None:
        self._of_xclbin(device, xclbin(xclbin_path))

    def _of_path_in_mode(
        self, device: device, xclbin_path: str, mode: hw_context.access_mode
    ) -> None:
        self._of_xclbin_in_mode(device, xclbin(xclbin_path), mode)

    def _of_path_set(self, device: device, xclbin_path: str, cfg_param: _Settings) -> None:
        self._of_path(device, xclbin_path)

    def _staged(self, device: device, cfg_param: _Settings, mode: hw_context.access_mode) -> None:
        self._create(device, b"")
        self._mode = mode

    def _of_elf(self, device: device, elf: elf) -> None:
        self._create(device, elf._file.data)
        self.add_config(elf)

    def _of_elf_set(
        self, device: device, elf: elf, cfg_param: _Settings, mode: hw_context.access_mode
    ) -> None:
        self._of_elf(device, elf)
        self._mode = mode

    __init__ = overloads(
        Handle._empty,
        *(_of_uuid, _of_uuid_in_mode, _of_uuid_set),
        *(_of_xclbin, _of_xclbin_in_mode, _of_xclbin_set),
        *(_of_path, _of_path_in_mode, _of_path_set),
        *(_staged, _of_elf, _of_elf_set),
    )

    def _create(self, device: device, file: bytes) -> None:
        device._check_open()
        possible = board.devices_for(file)
        if pinned := board.pinned():
            if pinned not in possible:
                raise RuntimeError(f"the design is for {possible[0].name}, not {pinned.name}")
            possible = [pinned]
        limit = max(board.CONTEXT_LIMITS[each] for each in possible)
        if len(self._open) >= limit:
            # mlir-aie looks for these words, and then frees a context.
            raise RuntimeError(
                "DRM_IOCTL_AMDXDNA_CREATE_HWCTX IOCTL failed (err=-2): No such file or directory "
                f"(all {limit} hardware contexts are in use)"
            )
        self._device, self._mode, self._scheduler = device, self.shared, Scheduler()
        self._xclbin = self._contents = None
        self._elf_kernels: dict[str, tuple[elf, Kernel]] = {}
        self._open.add(self)
        device._loaded = file
        board.opened.clear()

    @overloads
    def add_config(self, elf: elf) -> None:
        if self._xclbin or not elf._kernels:
            raise RuntimeError("only a full ELF configures a context, and one without an xclbin")
        if any(each._file.columns != elf._file.columns for each, _ in self._elf_kernels.values()):
            raise RuntimeError("can not add config to ctx with different configuration")
        if any(kernel.name in self._elf_kernels for kernel in elf._kernels):
            raise RuntimeError("kernel already exists, cannot use this ELF with this hw ctx")
        self._elf_kernels |= {kernel.name: (elf, kernel) for kernel in elf._kernels}

    def get_device(self) -> device:
        return self._device

    def get_xclbin(self) -> xclbin:
        return self._xclbin or xclbin()

    def get_xclbin_uuid(self) -> uuid:
        return self._xclbin.get_uuid() if self._xclbin else uuid(bytes(16).hex())

    def get_mode(self) -> hw_context.access_mode:
        return self._mode
