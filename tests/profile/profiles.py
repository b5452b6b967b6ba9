"""Model-written profiles of a small program, whose figures can be worked out on paper."""

from dataclasses import replace

from aieplug.arch.assembler import assemble
from aieplug.arch.isa import load_isa
from aieplug.arch.objects import SourceLine
from aieplug.design.image import Image
from aieplug.formats.code.elf import Elf, Section, Symbol, write_elf
from aieplug.formats.design import load_design
from aieplug.profile import ChannelProfile, Profile, ProgramProfile, Span, TileProfile, Traffic

TRIPS = 100

_NOPS = ".rept 5\nnop\n.endr"
_TEXT = f"""
main:   movxm p0, #{{buffer}}
wait:   acq #48, r0
        jl #kernel
        {_NOPS}
        done
        .align 16
kernel: movxm ls, #first
        movxm le, #last
        mova lc, #{TRIPS}
first:  vlda wl0, [p0], #32
spill:  vst wl0, [sp, #-32]
        vlda wl1, [sp, #-32]
last:   vst wl1, [p1], #32
exit:   ret lr
        {_NOPS}
        .align 16
unused: ret lr
        {_NOPS}
"""


def assembled(buffer=0x70400):
    return assemble(_TEXT.format(buffer=buffer), load_isa("aie2"))


AT = assembled().symbols


def elf(name="kernel", file="src/kernel.cc"):
    symbols = (Symbol("main", 0, 0, True), Symbol(name, AT["kernel"], 0, True))
    lines = [(AT["kernel"], file, 3), (AT["first"], file, 4), (AT["last"], file, 5)]
    lines.append((AT["exit"], file, 0))
    section = Section(".text", 0, assembled().code, True, symbols)
    return write_elf(Elf("aie2", (section,)), [SourceLine(*each) for each in lines])


def core(code):
    """Waits 500 cycles for its lock; each pass of the loop stalls for a cycle on its last store."""
    isa, executions, address = load_isa("aie2"), {}, 0
    while address < AT["unused"]:
        executions[address] = TRIPS if AT["first"] <= address <= AT["last"] else 1
        address += isa.decode(code, address).size
    stalls = {"lock": {AT["wait"]: 500}, "memory": {AT["last"]: TRIPS}}
    bundles = sum(executions.values())
    cycles = bundles + 500 + TRIPS
    states = {"running": 400, "lock": 0, "stream": 0, "idle": cycles - 400}
    return TileProfile(
        bundles,
        cycles=cycles,
        stalls={"lock": 500, "memory": TRIPS},
        programs=[ProgramProfile("aie2", code, executions, stalls)],
        spans=[Span(0, 500, "lock"), Span(500, cycles, "compute")],
        channels={"s2mm0": ChannelProfile(1600, 1, states, [Span(100, 500, "running")])},
        macs={"int8xint8": 25_600},
    )


def profile(elfs=(), buffers=(0x70400,)):
    image, tiles = Image(), {}
    for row, buffer in enumerate(buffers, 2):
        image.program((0, row), assembled(buffer).code)
        tiles[0, row] = core(assembled(buffer).code)
    design = load_design(image.xclbin(), elfs=elfs)
    return Profile(tiles[0, 2].cycles, tiles, traffic={"host": Traffic(1600, 0)}, design=design)


def with_core(whole, **changes):
    return replace(whole, tiles={(0, 2): replace(whole.tiles[0, 2], **changes)})
