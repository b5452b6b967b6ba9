"""Small designs, and a mock backend, that several test modules use."""

import json
import struct

import numpy as np

from aieplug import Runner
from aieplug.arch.devices import NPU1
from aieplug.backend import Backend, Outcome, Session
from aieplug.design.image import MM2S, S2MM, Image
from aieplug.formats.containers.xclbin import CONNECTION, SectionKind, read_sections, write_sections

WORDS = 16
SHIM, CORE = (0, 0), (0, 2)


# Kernels' arguments. A star marks a pointer.
PLAIN = "*instr ninstr *bo0 *bo1 *bo2"
OVERLAY = "opcode *ifm *param *ofm *inter *instruct nistruct *out2"


class Recorder(Backend, Session):
    """A backend that computes nothing."""

    name = "recorder"

    def __init__(self):
        self.calls = []

    def open(self, design, options):
        self.options = options
        return self

    def run(self, launch):
        self.calls.append(launch)
        return Outcome(warnings=("careful",))

    def reset(self):
        self.calls.append("reset")

    def close(self):
        self.calls.append("close")


def open_runner(image, backend):
    return Runner(image.xclbin(), image.instructions(), backend=backend)


def words(count=WORDS):
    return np.arange(1, count + 1, dtype=np.int32)


def loopback(column=0, device=NPU1, source=0, target=1):
    """Copies WORDS words from one buffer to another."""
    image = Image(column + 1, device)
    image.route((column, 0), "dma0", (column, 0), "dma0")
    image.stream.transfer(column, MM2S, 0, descriptor=0, buffer=source, length=WORDS)
    image.stream.transfer(column, S2MM, 0, descriptor=1, buffer=target, length=WORDS, token=True)
    image.stream.wait(column, S2MM, 0)
    return image


def starved(program=None):
    """Waits for a word from a core that never sends it."""
    image = Image()
    if program:
        image.program(CORE, program)
    image.route(CORE, "core0", SHIM, "dma0")
    image.stream.transfer(0, S2MM, 0, descriptor=0, buffer=0, length=1, token=True)
    image.stream.wait(0, S2MM, 0)
    return image


def spinning():
    return starved("again: j #again\nadd r0, r0, #1\n.rept 4\nnop\n.endr")


def xclbin_with_kernel(image, arguments, instance="MLIRAIE"):
    """Only the instruction buffer is connected to the second bank."""
    data = image.xclbin()
    uuid, places = read_sections(data)
    sections = {kind: data[at : at + size] for kind, (at, size) in places.items()}
    names = list(enumerate(arguments.split()))
    declared = "".join(
        f'<arg name="{name.lstrip("*")}" addressQualifier="{name.count("*")}" id="{number}"/>'
        for number, name in names
    )
    sections[SectionKind.EMBEDDED_METADATA] = (
        '<project><kernel name="MLIR_AIE"><extended-data dpu_kernel_id="0x901"/>'
        f'{declared}<instance name="{instance}"/></kernel></project>'
    ).encode()
    wires = [CONNECTION.pack(number, 0, "instr" in name) for number, name in names if "*" in name]
    sections[SectionKind.GROUP_CONNECTIVITY] = struct.pack("<i", len(wires)) + b"".join(wires)
    return write_sections(sections, uuid)


def save(image, folder):
    (folder / "design.xclbin").write_bytes(image.xclbin())
    (folder / "insts.bin").write_bytes(image.instructions())
    return folder / "design.xclbin", folder / "insts.bin"


def save_application(folder):
    """In Riallto's form. Returns its parameters: `low.gain`, `low.level` and `high.level`."""
    image = Image()
    image.route(CORE, "dma0", SHIM, "dma0")
    image.route((0, 3), "dma0", SHIM, "dma1")
    for channel, (tile, ports) in enumerate([(CORE, (1, 2)), ((0, 3), (0,))]):
        image.descriptor(tile, 0, address=0x100, length=len(ports))
        for index, port in enumerate(ports):
            image.stream.write(tile, 0x400 + 4 * index, port)
        image.stream.start(tile, MM2S, 0, 0)
        where = {"descriptor": channel, "buffer": 0, "offset": 8 * channel, "length": len(ports)}
        image.stream.transfer(0, S2MM, channel, token=True, **where)
        image.stream.wait(0, S2MM, channel)

    def parameter(name, c_type, value):
        return {name: {"name": name, "ctype": "rtp", "c_dtype": c_type, "value": value}}

    low = {"out": {"name": "out", "ctype": "buffer"}}
    low |= parameter("gain", "int16_t", -3) | parameter("level", "uint8_t", 40)
    high = parameter("level", "int8_t", 7)
    kernels = {
        "shim": {"name": "shim", "type": "IT", "tloc": None, "ports": {}},
        "low": {"name": "low", "type": "CT", "tloc": [0, 2], "ports": low},
        "high": {"name": "high", "type": "CT", "tloc": [0, 3], "ports": high},
    }
    (folder / "app.json").write_text(json.dumps({"application": "MLIR_AIE", "kernels": kernels}))
    (folder / "app.seq").write_bytes(image.instructions("sequence"))
    (folder / "app.xclbin").write_bytes(xclbin_with_kernel(image, PLAIN, "Riallto"))
    return folder / "app.xclbin"
