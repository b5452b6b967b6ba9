"""The tile's side of printf in AIE2 assembly, and a design that runs it."""

from aieplug.design.image import MM2S, S2MM, Image
from aieplug.log import include_dir, layout

TILES = (0, 2), (0, 3)
OWN, RECORD, LOG, LOG_WORDS = 0x70000, 0x70800, 0x71000, 32
CAPACITY = LOG_WORDS - layout.HEADER_WORDS
FORMATS = {(0, 2): (0x100, b"low %d %u\n\0"), (0, 3): (0x240, b"high %d %u\n\0")}


def slowly(*lines):
    """Each instruction has finished, and each jump landed, before the next begins."""
    return "".join(
        f".align 16\n{line}\n" if line.endswith(":") else f"{line}\n" + "nop\n" * 7
        for line in lines
    )


# printf(format, r2, r3), with the record built in the delay slots of the call.
CALL = """
    movxm r4, #{format}
    jl #append
    st r4, [p6, #0]
    st r2, [p6, #4]
    st r3, [p6, #8]
    mov p0, p6
    mova r0, #2
"""

# p0 is the record, r0 its argument words, and p7 the buffer.
APPEND = slowly(
    *("append:", "lda r4, [p7, #16]", "lda r5, [p7, #12]", "lda r6, [p7, #20]"),
    *("add r7, r4, r0", "add r7, r7, #1", "ltu r5, r5, r7", "or r5, r5, r6", "jnz r5, #drop"),
    *("mova r5, #2", "lshl r4, r4, r5", "add r4, r4, #24", "mov m0, r4", "mov p1, p7"),
    *("padda [p1], m0", f"mova r5, #{layout.COUNT_SHIFT}", "lshl r5, r0, r5"),
    *(f"movxm r6, #{layout.MARK}", "or r5, r5, r6", "lda r6, [p0], #4", "or r6, r6, r5"),
    *("copy:", "st r6, [p1], #4", "jz r0, #copied", "lda r6, [p0], #4", "add r0, r0, #-1"),
    *("j #copy", "copied:", "st r7, [p7, #16]", "ret lr"),
    *("drop:", "add r6, r6, #1", "st r6, [p7, #20]", "ret lr"),
)


def program(tile, records, stuck_in):
    """Each flush counts `records` times, with the cycle. Flush `stuck_in` never ends."""
    header = (
        *(f"movxm r4, #{layout.MAGIC - (1 << 32)}", "st r4, [p7, #0]"),
        *("mov r4, CORE_ID", "st r4, [p7, #4]", "st r16, [p7, #8]"),
        *(f"mova r4, #{CAPACITY}", "st r4, [p7, #12]"),
        *("mova r4, #0", "st r4, [p7, #16]", "st r4, [p7, #20]"),
    )
    return (
        slowly(f"movxm p6, #{RECORD}", f"movxm p7, #{LOG}", "mova r16, #0", "mova r2, #0")
        + slowly("mova r20, #-1", "mova r21, #1", "flush:", "acq #48, r20", *header)
        + slowly(f"mova r17, #{records}", "again:", "jl #aieplug_cycles", ".align 16", "mov r3, r0")
        + CALL.format(format=OWN + FORMATS[tile][0])
        + slowly("add r2, r2, #1", "add r17, r17, #-1", "jnz r17, #again")
        + slowly(f"add r4, r16, #{-stuck_in}", "jnz r4, #send", "acq #55, r20")
        + slowly("send:", "add r16, r16, #1", "rel #49, r21", "j #flush")
        + APPEND
        + (include_dir().parent / "cycles.s").read_text()
    )


def logging_design(records=2, flushes=2, stuck_in=-1):
    """Buffer 0 receives the first tile's flushes, and then the second's."""
    image = Image()
    for channel, tile in enumerate(TILES):
        image.program(tile, program(tile, records, stuck_in))
        image.data(tile, *FORMATS[tile])
        image.lock(tile, 0, 1)
        locks = {"acquire_lock": 1, "acquire_value": -1, "release_lock": 0, "release_value": 1}
        image.descriptor(tile, 0, address=(LOG - OWN) // 4, length=LOG_WORDS, next=0, **locks)
        image.start(tile, MM2S, 0, 0)
        image.route(tile, "dma0", (0, 0), f"dma{channel}")
        length = flushes * LOG_WORDS
        place = {"buffer": 0, "offset": 4 * length * channel, "length": length}
        image.stream.transfer(0, S2MM, channel, descriptor=channel, token=True, **place)
    for channel in range(len(TILES)):
        image.stream.wait(0, S2MM, channel)
    return image
