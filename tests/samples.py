"""Small designs that several test modules use."""

import json

from aieplug.design.image import MM2S, S2MM, Image

WORDS = 16
SHIM, CORE = (0, 0), (0, 2)


def loopback(column=0):
    """Copies WORDS words from buffer 0 to buffer 1."""
    image = Image(column + 1)
    image.route((column, 0), "dma0", (column, 0), "dma0")
    image.stream.transfer(column, MM2S, 0, descriptor=0, buffer=0, length=WORDS)
    image.stream.transfer(column, S2MM, 0, descriptor=1, buffer=1, length=WORDS, token=True)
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
    (folder / "app.xclbin").write_bytes(image.xclbin())
    return folder / "app.xclbin"
