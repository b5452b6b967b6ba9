"""A Versal design: graphs and ports from its AIE metadata, and PL kernels from its XML."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, Protocol, TypeVar
from xml.etree import ElementTree

from aieplug.arch.devices import Tile
from aieplug.errors import UsageError
from aieplug.formats.code.elf import Elf
from aieplug.formats.containers import xclbin
from aieplug.formats.files.binary import Source, part, reading
from aieplug.formats.files.metadata import read_json, read_xml, refusing

_NO_KERNELS = b"<project/>"
_GENERATIONS = {1: "AIE", 2: "AIE-ML"}
_GMIO_TO_ARRAY, _GMIO_FROM_ARRAY = 0, 1  # other types join memory to the programmable logic


@dataclass(frozen=True, slots=True)
class GraphParameter:
    name: str
    alias: str
    size: int  # bytes
    is_input: bool
    is_asynchronous: bool


@dataclass(frozen=True, slots=True)
class GraphLayout:
    name: str
    cores: Mapping[Tile, Sequence[str]]  # with their kernels; row 0 is the lowest row of cores
    parameters: Sequence[GraphParameter]

    @property
    def alias(self) -> str:
        return self.name


@dataclass(frozen=True, slots=True)
class Port:
    name: str
    alias: str  # its logical name
    kind: str  # "GMIO", to memory, or "PLIO", to the programmable logic
    is_input: bool  # as the array sees it
    column: int


class Passing(IntEnum):
    """An argument's address qualifier."""

    SCALAR, GLOBAL, CONSTANT, LOCAL, STREAM = range(5)


@dataclass(frozen=True, slots=True)
class Argument:
    name: str
    index: int
    passing: Passing
    c_type: str
    size: int


@dataclass(frozen=True, slots=True)
class PlKernel:
    """One instance of a kernel in the programmable logic."""

    name: str  # the instance's
    alias: str  # the kernel's
    arguments: Sequence[Argument]  # those that the host gives: no streams


@dataclass(frozen=True, eq=False)
class VersalDesign:
    generation: str
    columns: int
    core_rows: int
    megahertz: float | None
    graphs: Sequence[GraphLayout]
    ports: Sequence[Port]
    kernels: Sequence[PlKernel] = ()
    uuid: bytes | None = None
    xclbin: bytes | None = field(default=None, repr=False)  # None for the metadata alone
    elfs: Sequence[Elf] = ()


class _Named(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def alias(self) -> str: ...


_T = TypeVar("_T", bound=_Named)


def find(things: Sequence[_T], name: str | None, what: str) -> _T:
    """The thing with that name or alias, in full or from a dot on; with no name, the only one."""
    found = [each for each in things if name in (None, each.name)] or [
        each
        for each in things
        if any(f".{known}".endswith(f".{name}") for known in (each.name, each.alias))
    ]
    if len(found) == 1:
        return found[0]
    choices = ", ".join(repr(each.name) for each in found or things) or "none"
    if found:
        raise UsageError(f"more than one {what} fits; name one of {choices}")
    raise UsageError(f"there is no {what} {name!r}; the design has {choices}")


def load_versal(source: Source) -> VersalDesign | None:
    """Read a Versal xclbin, or the compiler's aie_control_config.json. None for anything else."""
    with reading(source) as data:
        if not data.startswith(xclbin.MAGIC):
            return _read(data) if b'"aie_metadata"' in data[:4096] else None
        uuid, places = xclbin.read_sections(data)
        if xclbin.SectionKind.AIE_METADATA not in places:
            return None
        place = places.get(xclbin.SectionKind.EMBEDDED_METADATA)
        xml = part(data, *place, "the kernel metadata") if place else _NO_KERNELS
        if b"dpu_kernel_id" in xml:  # some NPU designs carry AIE metadata too
            return None
        metadata = part(data, *places[xclbin.SectionKind.AIE_METADATA], "the AIE metadata")
        return _read(metadata, xml, uuid=uuid, xclbin=data)


def _read(metadata: bytes, xml: bytes = _NO_KERNELS, **container: Any) -> VersalDesign:
    with refusing("the Versal metadata is damaged"):
        tree = read_json(metadata)["aie_metadata"]
        array, clock = tree["driver_config"], (tree.get("DeviceData") or {}).get("AIEFrequency")
        generation = int(array["hw_gen"])
        return VersalDesign(
            _GENERATIONS.get(generation, f"generation {generation}"),
            int(array["num_columns"]),
            int(array["aie_tile_num_rows"]),
            float(clock) if clock else None,
            tuple(_graphs(tree)),
            tuple(_ports(tree)),
            tuple(_kernels(read_xml(xml))),
            **container,
        )


# xclbinutil passes the JSON through Boost, which makes every value text, and an empty group "".
def _entries(node: Any, key: str) -> Iterable[Any]:
    group = node.get(key) or ()
    return group.values() if isinstance(group, dict) else group


def _flag(value: object) -> bool:
    return value in (True, "true", "1")


def _graphs(tree: Any) -> Iterator[GraphLayout]:
    functions: defaultdict[Tile, list[str]] = defaultdict(list)
    for kernel in _entries(tree.get("TileMapping") or {}, "AIEKernelToTileMapping"):
        functions[int(kernel["column"]), int(kernel["row"])].append(str(kernel["function"]))
    parameters: defaultdict[int, list[GraphParameter]] = defaultdict(list)
    for each in _entries(tree, "RTPs"):
        if not _flag(each["is_PL_RTP"]):
            parameters[int(each["graph_id"])].append(_parameter(each))
    for graph in _entries(tree, "graphs"):
        columns, rows = (map(int, _entries(graph, key)) for key in ("core_columns", "core_rows"))
        cores = {tile: functions[tile] for tile in zip(columns, rows, strict=True)}
        yield GraphLayout(str(graph["name"]), cores, parameters[int(graph["id"])])


def _parameter(entry: Any) -> GraphParameter:
    return GraphParameter(
        str(entry["port_name"]),
        str(entry["alias_name"]),
        int(entry["number_of_bytes"]),
        _flag(entry["is_input"]),
        _flag(entry["is_asynchronous"]),
    )


def _ports(tree: Any) -> Iterator[Port]:
    for kind, direction in ("GMIO", "type"), ("PLIO", "slaveOrMaster"):
        for port in _entries(tree, f"{kind}s"):
            way = int(port[direction])  # a PLIO's numbers mean the same as a GMIO's
            if way in (_GMIO_TO_ARRAY, _GMIO_FROM_ARRAY):
                alias = str(port["logical_name"])
                name = str(port.get("name") or alias)
                yield Port(name, alias, kind, way == _GMIO_TO_ARRAY, int(port["shim_column"]))


def _kernels(project: ElementTree.Element) -> Iterator[PlKernel]:
    for kernel in project.iter("kernel"):
        declared = (
            Argument(
                each.attrib["name"],
                int(each.attrib["id"]),
                Passing(int(each.attrib["addressQualifier"])),
                each.attrib["type"],
                int(each.attrib["size"], 0),
            )
            for each in kernel.findall("arg")
            if each.get("id")
        )
        # An argument has an entry for each port that it uses.
        given = {each.index: each for each in declared if each.passing <= Passing.CONSTANT}
        arguments = tuple(given[index] for index in sorted(given))
        for instance in kernel.findall("instance"):
            yield PlKernel(instance.attrib["name"], kernel.attrib["name"], arguments)
