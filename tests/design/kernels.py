"""Scalar kernels over int32, the same text for both devices."""

from aieplug.design import Kernel
from tests.log.tile import slowly


def function(name, *lines):
    return Kernel(name, f".globl {name}\n" + slowly(f"{name}:", *lines, "ret lr"))


def _each(name, *lines):
    return function(name, ".Lagain:", *lines, "add r0, r0, #-1", "jnz r0, #.Lagain")


# offset(source, target, count, amount)
offset = _each("offset", "lda r2, [p0], #4", "add r2, r2, r1", "st r2, [p1], #4")
# add(a, b, target, count)
add = _each("add", "lda r2, [p0], #4", "lda r3, [p1], #4", "add r2, r2, r3", "st r2, [p2], #4")
# put(target, value)
put = function("put", "st r0, [p0, #0]")
# say(value) prints it.
say = Kernel(
    "say",
    ".globl say\n"
    + slowly(
        *("say:", "movxm p0, #record", "movxm r1, #format", "st r1, [p0, #0]", "st r0, [p0, #4]"),
        *("mova r0, #1", "j #aieplug_log_append"),
    )
    + '.rodata\nformat: .asciz "value %d\\n"\n.bss\n.p2align 2\nrecord: .zero 8',
)
