"""The design that the conformance tests compute with: max(a + b, 0) on int16, in assembly."""

from aieplug.design.image import MM2S, S2MM, Image
from aieplug.design.rings import OWN_TILE, Move, write_ring

ELEMENTS = 1 << 16

_SHIM, _CORE = (0, 0), (0, 2)
_BLOCK_BYTES = 4096

# Each array has two blocks in the core's memory, so that DMA fills one while the core works on the
# other. Its even lock counts the empty blocks, and its odd lock the full ones.
_CHANNELS = {"a": (S2MM, 0), "b": (S2MM, 1), "result": (MM2S, 0)}

_START = """
        mova r0, #-1; movx r1, #1
        mova r3, #0
        vbcst.16 x4, r3
        .align 16
forever:
"""

_BLOCK = """
        movxm p0, #{a}
        movxm p1, #{b}
        movxm p2, #{result}
        movxm r2, #{vectors}
        acq #{locks}+1, r0  // a full block of a
        {pause}
        acq #{locks}+3, r0  // a full block of b
        {pause}
        acq #{locks}+4, r0  // an empty block for the result
        {pause}
        .align 16
{loop}: vlda wl0, [p0], #32; vldb wl1, [p1], #32
        vlda wh0, [p0], #32; vldb wh1, [p1], #32
        add r2, r2, #-1
        {pause}
        nop
        jnz r2, #{loop}  // five more bundles run first
        vadd.16 x2, x0, x1  // seven bundles after its last load
        vmax_lt.s16 x3, r16, x2, x4
        nop
        vst wl3, [p2], #32
        vst wh3, [p2], #32
        {pause}
        rel #{locks}+0, r1
        {pause}
        rel #{locks}+2, r1
        {pause}
        rel #{locks}+5, r1
        {pause}
"""

_END = """
        j #forever
        .rept 5
        nop
        .endr
"""


def _block_address(array: int, half: int) -> int:
    return (2 * array + half) * 0x2000  # no two arrays share a memory bank


def _assembly() -> str:
    blocks = (
        _BLOCK.format(
            **{
                name: hex(OWN_TILE.address + _block_address(i, half))
                for i, name in enumerate(_CHANNELS)
            },
            vectors=_BLOCK_BYTES // 64,
            locks=OWN_TILE.lock,
            loop=f"loop{half}",
            pause="\n        ".join(["nop"] * 3),
        )
        for half in (0, 1)
    )
    return _START + "".join(blocks) + _END


def build() -> Image:
    image = Image()
    image.program(_CORE, _assembly())
    for array, (to_stream, channel) in enumerate(_CHANNELS.values()):
        empty, full = 2 * array, 2 * array + 1
        image.lock(_CORE, empty, 2)
        locks = (full, empty) if to_stream else (empty, full)
        moves = [Move(_block_address(array, half), _BLOCK_BYTES, *locks) for half in (0, 1)]
        write_ring(image, _CORE, [2 * array, 2 * array + 1], moves)
        image.start(_CORE, to_stream, channel, 2 * array)
        source, target = (_CORE, _SHIM) if to_stream else (_SHIM, _CORE)
        image.route(source, f"dma{channel}", target, f"dma{channel}")
        image.stream.transfer(
            0,
            not to_stream,
            channel,
            descriptor=array,
            buffer=array,
            length=ELEMENTS // 2,
            token=to_stream,
        )
    image.stream.wait(0, S2MM, 0)
    return image
