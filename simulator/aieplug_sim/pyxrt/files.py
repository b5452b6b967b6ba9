"""xclbins and ELFs, as a program sees them."""

from __future__ import annotations

from typing import Any
from uuid import UUID

from aieplug.errors import FormatError
from aieplug.formats.containers.control_elf import ControlElf
from aieplug.formats.containers.xclbin import BANK, CONNECTION, IP, SectionKind, read_sections
from aieplug.formats.files.binary import part, reading
from aieplug.formats.files.metadata import read_xml, refusing

from . import board
from .calls import Handle, as_xrt_errors, overloads, unconvertible

_PLATFORM_NAME = slice(352, 416)  # in an xclbin's header


class uuid:
    @overloads
    def __init__(self, text: str, /) -> None:
        try:
            self._value = UUID(text)
        except ValueError:
            raise RuntimeError(f"{text!r} is not a UUID") from None

    def to_string(self) -> str:
        return str(self._value)


class xclbinip_vector(list["xclbin.xclbinip"]):
    pass


class xclbinkernel_vector(list["xclbin.xclbinkernel"]):
    pass


class xclbinmem_vector(list["xclbin.xclbinmem"]):
    pass


class xclbin(Handle):
    class xclbinip(Handle):
        _name: str

        def get_name(self) -> str:
            return self._name

    class xclbinkernel(Handle):
        _name: str
        _arguments: int

        def get_name(self) -> str:
            return self._name

        def get_num_args(self) -> int:
            return self._arguments

    class xclbinmem(Handle):
        _index: int
        _used: int
        _kilobytes: int
        _base: int
        _tag: str

        def get_tag(self) -> str:
            return self._tag

        def get_base_address(self) -> int:
            return self._base

        def get_size_kb(self) -> int:
            return self._kilobytes

        def get_used(self) -> bool:
            return bool(self._used)

        def get_index(self) -> int:
            return self._index

    def _read(self, filename: str, /) -> None:
        with as_xrt_errors(), reading(filename) as data:
            self._data = data
            self._uuid, self._places = read_sections(data)
        board.opened[self] = data

    __init__ = overloads(Handle._empty, _read)
    get_axlf = unconvertible

    def get_uuid(self) -> uuid:
        return uuid(self._uuid.hex())

    def get_xsa_name(self) -> str:
        return _text(self._data[_PLATFORM_NAME])

    def get_kernels(self) -> list[xclbinkernel]:
        """Dummies too."""
        with as_xrt_errors(), refusing("the xclbin's kernel metadata is damaged"):
            metadata = self._section(SectionKind.EMBEDDED_METADATA) or b"<none/>"
            found = read_xml(metadata).iter("kernel")
        return [
            _made(xclbin.xclbinkernel, _name=each.get("name"), _arguments=len(each.findall("arg")))
            for each in found
        ]

    def get_mems(self) -> list[xclbinmem]:
        banks = self._table(BANK, 8, SectionKind.GROUP_TOPOLOGY, SectionKind.MEM_TOPOLOGY)
        return [
            _made(
                xclbin.xclbinmem, _index=i, _used=used, _kilobytes=size, _base=at, _tag=_text(tag)
            )
            for i, (_, used, size, at, tag) in enumerate(banks)
        ]

    def _banks(self, kernel: str) -> dict[int, set[int]]:
        """Those that each of a kernel's arguments is connected to."""
        names = [_text(each[-1]) for each in self._table(IP, 8, SectionKind.IP_LAYOUT)]
        units = [index for index, name in enumerate(names) if name.partition(":")[0] == kernel]
        kinds = SectionKind.GROUP_CONNECTIVITY, SectionKind.CONNECTIVITY
        banks: dict[int, set[int]] = {}
        for argument, unit, bank in self._table(CONNECTION, 4, *kinds):
            if unit in units:
                banks.setdefault(argument, set()).add(bank)
        return banks

    def _section(self, kind: SectionKind) -> bytes:
        with as_xrt_errors():
            return part(self._data, *self._places.get(kind, (0, 0)), f"section {kind.name}")

    def _table(self, layout: Any, start: int, *kinds: SectionKind) -> list[Any]:
        """The rows of the first of these sections that the file has."""
        data = next(filter(None, map(self._section, kinds)), bytes(start))
        with as_xrt_errors():
            rows = part(data, start, int.from_bytes(data[:4], "little") * layout.size, "a table")
        return list(layout.iter_unpack(rows))


class elf:
    @overloads
    def __init__(self, filename: str, /) -> None:
        with as_xrt_errors(), reading(filename) as data:
            self._file = ControlElf(data)
            self._kernels = self._file.kernels()  # only a full ELF has any
        board.opened[self] = data


class program:
    @overloads
    def __init__(self, file: elf, /) -> None:
        self._elf = file

    def get_partition_size(self) -> int:
        with as_xrt_errors():
            if (columns := self._elf._file.columns) is None:
                raise FormatError("ELF is missing xrt configuration info")
        return columns


class module:
    @overloads
    def __init__(self, elf: elf) -> None:
        self._elf = elf

    def get_hw_context(self) -> Any:
        """An empty one, since a module made from an ELF belongs to no context."""
        from .contexts import hw_context

        return hw_context()


def _made(kind: type[Handle], **attributes: object) -> Any:
    made = kind()
    vars(made).update(attributes)
    return made


def _text(data: bytes) -> str:
    return data.partition(b"\0")[0].decode(errors="replace")
