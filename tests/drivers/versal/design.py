"""A made-up Versal design, with the fields that XRT's parser reads. libxrt.c plays its part."""

import json
import struct

from aieplug.formats.containers.xclbin import write_sections

UUID = bytes(range(16))


def _parameter(name, alias, is_input):
    flags = {"is_input": is_input, "is_asynchronous": True, "is_PL_RTP": False}
    return {"graph_id": 0, "port_name": name, "alias_name": alias, "number_of_bytes": 4, **flags}


METADATA = {
    "driver_config": {"hw_gen": 2, "num_columns": 38, "aie_tile_num_rows": 8},
    "graphs": {"graph0": {"id": 0, "name": "g", "core_columns": [6], "core_rows": [0]}},
    "RTPs": {
        "rtp0": _parameter("g.k.in[1]", "g.gain", True),
        "rtp1": _parameter("g.k.inout[0]", "g.total", False),
    },
    "GMIOs": {
        f"gmio{n}": {"name": f"g.{name}", "logical_name": f"gm{n}", "type": n % 2, "shim_column": 6}
        for n, name in enumerate(["in", "out", "text", "log"])
    },
    "PLIOs": {"plio0": {"logical_name": "pl", "slaveOrMaster": 0, "shim_column": 7}},
    "TraceGMIOs": {},
}

_ARGUMENTS = [
    ("from", 1, "void*", 8),
    ("stream", 4, "stream", 0),
    ("to", 1, "void*", 8),
    ("count", 0, "int", 4),
    ("factor", 0, "float", 4),
    ("bias", 0, "unsigned long long", 8),
]
XML = (
    '<project name="p"><platform><device><core><kernel name="scale">'
    + "".join(
        f'<arg name="{name}" addressQualifier="{qualifier}" id="{n}" port="P" size="{size:#x}" '
        f'offset="{16 + 8 * n:#x}" hostOffset="0x0" hostSize="{size:#x}" type="{c_type}"/>'
        for n, (name, qualifier, c_type, size) in enumerate(_ARGUMENTS)
    )
    + '<port name="P" mode="slave" range="0x1000" dataWidth="32" portType="addressable" base="0"/>'
    '<instance name="scale_0"><addrRemap base="0x10000" range="0x10000" port="P"/></instance>'
    "</kernel></core></device></platform></project>"
).encode()


def as_text(node):
    """As xclbinutil stores JSON: every value a string, and so is an empty group."""
    if isinstance(node, dict):
        return {key: as_text(value) for key, value in node.items()} or ""
    if isinstance(node, list):
        return list(map(as_text, node)) or ""
    return node if isinstance(node, str) else json.dumps(node)


def xclbin(metadata=METADATA, xml=XML):
    bank = struct.pack("<BB6xQQ16s", 2, 1, 1 << 20, 0, b"DDR")
    sections = {
        25: json.dumps(as_text({"aie_metadata": metadata})).encode(),
        2: xml,
        6: struct.pack("<i4x", 2) + 2 * bank,
        8: struct.pack("<i4xIIQ64s", 1, 1, 0, 0x10000, b"scale:scale_0"),
        7: struct.pack("<7i", 2, 0, 0, 0, 2, 0, 1),
    }
    return write_sections(sections, UUID)
