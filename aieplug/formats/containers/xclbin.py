"""The xclbin container, as XRT's xclbin.h lays it out."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, IntEnum
from struct import Struct
from xml.etree import ElementTree

from aieplug.errors import FormatError, UsageError
from aieplug.formats.files.binary import padded, part, unpack
from aieplug.formats.files.metadata import read_xml, refusing

MAGIC = b"xclbin2\0"

# Magic, signature, unique ID, length, time, version (patch, major, minor), UUID, sections.
_HEADER = Struct("<8s288s8sQQ8xHBB84x16s16xI4x")
_SECTION = Struct("<I16s4xQQ")  # kind, name, offset, size
# Name, operations a cycle, two fingerprints, width; count and offset of start columns and of PDIs;
# the kernel's commit.
_PARTITION = Struct("<4xII4xQQH6xII72xIII52x")
_PDI = Struct("<16sIIII64x")  # UUID; size and offset of the image; count and offset of groups
_CDO_GROUP = Struct("<IB3xQIIII64x")  # name, type, PDI ID; kernel IDs; groups to load before it
_COLUMN, _ID = Struct("<H"), Struct("<Q")
_COUNT, _PADDED_COUNT = Struct("<i"), Struct("<i4x")
BANK = Struct("<BB6xQQ16s")  # type, used, kilobytes, base address, tag
IP = Struct("<IHHq64s")  # type, subtype, kernel ID, base address, name
CONNECTION = Struct("<iii")  # argument, IP, bank
_DRAM, _PS_KERNEL, _DPU = 2, 7, 1  # a type of bank; a type of IP, and its subtype
_BUFFERS_FIRST_ARGUMENTS = 7  # up to the count


class SectionKind(IntEnum):
    EMBEDDED_METADATA = 2
    MEM_TOPOLOGY = 6
    CONNECTIVITY = 7
    IP_LAYOUT = 8
    AIE_METADATA = 25
    GROUP_TOPOLOGY = 26
    GROUP_CONNECTIVITY = 27
    AIE_PARTITION = 32


class Convention(Enum):
    """The order and meaning of a kernel's arguments on a board."""

    OPCODE = "opcode, instructions, count, buffers"  # mlir-aie
    PLAIN = "instructions, count, buffers"  # Riallto and early mlir-aie
    ADDRESSES = "opcode, instructions, count, buffer addresses"  # AMD's DPU kernels
    BUFFERS_FIRST = "opcode, four buffers, instructions, count, a buffer"  # AMD's overlays
    BUFFERS = "buffers"  # a full ELF's


@dataclass(frozen=True, slots=True)
class Kernel:
    name: str
    arguments: tuple[str, ...]
    convention: Convention
    pdi: bytes = field(repr=False)
    instance: str = ""  # its name, in an xclbin

    @property
    def buffer_count(self) -> int:
        """The most buffers that a launch can pass."""
        others = {Convention.BUFFERS: 0, Convention.PLAIN: 2}.get(self.convention, 3)
        return len(self.arguments) - others


@dataclass(frozen=True, slots=True)
class Xclbin:
    data: bytes = field(repr=False)
    uuid: bytes
    columns: int
    start_columns: tuple[int, ...]
    kernels: tuple[Kernel, ...]  # those that run on the array: no dummies

    def kernel(self, name: str | None = None) -> Kernel:
        return choose_kernel(self.kernels, name, "the xclbin")


def choose_kernel(kernels: Sequence[Kernel], name: str | None, container: str) -> Kernel:
    """Return the kernel of that name, or the only one. "a" will do for a lone "a:b"."""
    found = [each for each in kernels if name in (None, each.name, each.name.partition(":")[0])]
    if len(found) == 1:
        return found[0]
    problem = "name a kernel" if name is None or found else f"there is no kernel {name!r}"
    names = ", ".join(repr(kernel.name) for kernel in kernels) or "none"
    raise UsageError(f"{problem}; {container} has {names}")


def read_sections(data: bytes) -> tuple[bytes, dict[int, tuple[int, int]]]:
    """Return the UUID, and the offset and size of each kind of section."""
    if not data.startswith(MAGIC):
        raise FormatError("not an xclbin")
    _, _, _, length, *_, uuid, count = unpack(_HEADER, data, 0, "the xclbin's header")
    part(data, 0, length, "the xclbin")
    table = _array(_SECTION, data, count, _HEADER.size, "the xclbin's section table")
    return uuid, {kind: (offset, size) for kind, _, offset, size in table}


def read_xclbin(data: bytes) -> Xclbin:
    uuid, places = read_sections(data)

    def section(kind: SectionKind) -> bytes:
        if kind not in places:
            raise FormatError(f"the xclbin has no {kind.name} section, so it is not for an NPU")
        return part(data, *places[kind], f"section {kind.name}")

    partition = section(SectionKind.AIE_PARTITION)
    header = unpack(_PARTITION, partition, 0, "the partition's header")
    *_, columns, starts, starts_at, pdis, pdis_at, _ = header
    listed = _array(_COLUMN, partition, starts, starts_at, "the list of start columns")
    start_columns = tuple(column for (column,) in listed)
    images = _read_images(partition, pdis, pdis_at)
    kernels = tuple(_read_kernels(section(SectionKind.EMBEDDED_METADATA), images))
    if not kernels:
        raise FormatError("the xclbin has no kernel with an image for the array")
    return Xclbin(data, uuid, columns, start_columns, kernels)


def _array(
    layout: Struct, data: bytes, count: int, offset: int, what: str
) -> Iterator[tuple[int, ...]]:
    return layout.iter_unpack(part(data, offset, count * layout.size, what))


def _read_images(partition: bytes, count: int, offset: int) -> dict[int, bytes]:
    """Return the PDI of each kernel ID."""
    unclaimed = len(partition)

    def claim(size: int, at: int, what: str) -> bytes:
        nonlocal unclaimed
        data = part(partition, at, size, what)
        unclaimed -= size
        if unclaimed < 0:
            raise FormatError("the xclbin's images overlap")
        return data

    images = {}
    for _, size, at, groups, groups_at in _array(_PDI, partition, count, offset, "the PDI table"):
        image = claim(size, at, "a PDI")
        table = claim(groups * _CDO_GROUP.size, groups_at, "a PDI's groups")
        for _, _, _, ids, ids_at, _, _ in _CDO_GROUP.iter_unpack(table):
            for (kernel_id,) in _ID.iter_unpack(claim(ids * _ID.size, ids_at, "a PDI's kernels")):
                images[kernel_id] = image
    return images


def _read_kernels(metadata: bytes, images: dict[int, bytes]) -> Iterator[Kernel]:
    with refusing("the xclbin's kernel metadata is damaged"):
        for kernel in read_xml(metadata).iter("kernel"):
            extended = kernel.find("extended-data[@dpu_kernel_id]")
            if extended is None:
                continue
            if image := images.get(int(extended.attrib["dpu_kernel_id"], 0)):
                arguments = kernel.findall("arg")
                names = tuple(argument.attrib["name"] for argument in arguments)
                pointers = [argument.get("addressQualifier") == "1" for argument in arguments]
                instance = next((each.get("name", "") for each in kernel.iter("instance")), "")
                convention = _convention(names, pointers)
                yield Kernel(kernel.attrib["name"], names, convention, image, instance)


def _convention(names: tuple[str, ...], pointers: list[bool]) -> Convention:
    if pointers[0]:
        return Convention.PLAIN
    if pointers[2]:
        if len(names) < _BUFFERS_FIRST_ARGUMENTS:
            raise ValueError("a kernel has no arguments for its instruction stream")
        return Convention.BUFFERS_FIRST
    return Convention.ADDRESSES if "argv0" in names else Convention.OPCODE


def write_xclbin(
    pdi: bytes,
    *,
    columns: int,
    start_columns: tuple[int, ...],
    kernel: str = "MLIR_AIE",
    buffers: int = 5,
) -> bytes:
    """Pack one PDI as mlir-aie does. The same arguments give the same bytes."""
    from hashlib import sha256

    digest = sha256(repr((pdi, columns, start_columns, kernel, buffers)).encode()).digest()
    kernel_id, instance = 0x901, "MLIRAIE"
    name = f"{kernel}:{instance}".encode()
    if len(name) >= 64:
        raise UsageError(f"the kernel name {kernel!r} is too long for an xclbin")
    banks = _PADDED_COUNT.pack(2) + b"".join(
        BANK.pack(_DRAM, True, kilobytes, 0x4000000, tag)
        for kilobytes, tag in ((0x10000, b"HOST"), (0xC000, b"SRAM"))
    )
    # The instruction buffer lies in the second bank, and the others in the first.
    connections = CONNECTION.pack(1, 0, 1) + b"".join(
        CONNECTION.pack(3 + index, 0, 0) for index in range(buffers)
    )
    ip = IP.pack(_PS_KERNEL, _DPU, kernel_id, -1, name)
    sections = {
        SectionKind.MEM_TOPOLOGY: banks,
        SectionKind.AIE_PARTITION: _partition(pdi, digest[16:], kernel_id, columns, start_columns),
        SectionKind.EMBEDDED_METADATA: _metadata(kernel, instance, kernel_id, buffers),
        SectionKind.IP_LAYOUT: _PADDED_COUNT.pack(1) + ip,
        SectionKind.CONNECTIVITY: _COUNT.pack(1 + buffers) + connections,
        SectionKind.GROUP_CONNECTIVITY: _COUNT.pack(2 * (1 + buffers)) + 2 * connections,
        SectionKind.GROUP_TOPOLOGY: banks,
    }
    return write_sections(sections, digest[:16])


def write_sections(sections: Mapping[SectionKind, bytes], uuid: bytes) -> bytes:
    body_at = _HEADER.size + len(sections) * _SECTION.size
    table = body = b""
    for kind, content in sections.items():
        table += _SECTION.pack(kind, b"", body_at + len(body), len(content))
        body += padded(content, 8)
    unsigned, length, version = b"\xff" * 288, body_at + len(body), (0, 2, 21)
    header = _HEADER.pack(MAGIC, unsigned, uuid[:8], length, 0, *version, uuid, len(sections))
    return header + table + body


def _partition(
    pdi: bytes, uuid: bytes, kernel_id: int, columns: int, start_columns: tuple[int, ...]
) -> bytes:
    heap = bytearray()

    def place(data: bytes) -> int:
        offset = _PARTITION.size + len(heap)
        heap.extend(padded(data, 8))
        return offset

    name, commit = place(b"\0"), place(b"\0")
    starts = place(b"".join(map(_COLUMN.pack, start_columns)))
    image, group_name = place(pdi), place(b"DPU\0")
    kernels, groups_before = place(_ID.pack(kernel_id)), place(_ID.pack(0xC1))
    group = place(_CDO_GROUP.pack(group_name, 1, 1, 1, kernels, 1, groups_before))
    table = place(_PDI.pack(uuid, len(pdi), image, 1, group))
    fixed = (2048, 23423, 12345)  # mlir-aie gives every design this rate and these fingerprints
    places = len(start_columns), starts, 1, table, commit
    return _PARTITION.pack(name, *fixed, columns, *places) + heap


def _metadata(name: str, instance: str, kernel_id: int, buffers: int) -> bytes:
    add = ElementTree.SubElement
    project = ElementTree.Element("project")
    core = add(add(add(project, "platform"), "device"), "core")
    kernel = add(core, "kernel", name=name, language="c", type="dpu")
    add(kernel, "extended-data", dpu_kernel_id=hex(kernel_id), functional="0", subtype="1")
    arguments = [("opcode", "uint64_t", 8), ("instr", "char *", 8), ("ninstr", "uint32_t", 4)]
    arguments += [(f"bo{index}", "void*", 8) for index in range(buffers)]
    offset = 0
    for index, (argument, c_type, size) in enumerate(arguments):
        attributes = {
            "name": argument,
            "addressQualifier": "1" if c_type.endswith("*") else "0",
            "id": str(index),
            "size": hex(size),
            "offset": f"0x{offset:02X}",
            "hostOffset": "0x0",
            "hostSize": hex(size),
            "type": c_type,
        }
        add(kernel, "arg", attributes)
        offset += size
    add(kernel, "instance", name=instance)
    ElementTree.indent(project)
    text: bytes = ElementTree.tostring(project, encoding="utf-8", xml_declaration=True)
    return text
