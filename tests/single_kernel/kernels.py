"""Small kernels in assembly that both instruction sets read. None is meant to be fast."""

import numpy as np

from aieplug.single_kernel import IN, IN_OUT, Kernel, Scalar
from tests.log.tile import slowly


def integers(count, seed=0):
    return np.random.default_rng(seed).integers(-(2**31), 2**31, count, np.int32)


def kernel(*lines, data=""):
    return ".globl kernel\n" + slowly("kernel:", *lines, "ret lr") + data


def for_each(index, end, *body):
    """Runs the body while `index` rises to `end`."""
    test = f"lt r24, {index}, {end}", "jz r24, #finished"
    return "again:", *test, *body, f"add {index}, {index}, #1", "j #again", "finished:"


# (int *out, const int *in, int factor, int count): out[i] = in[i] * factor
SCALE = kernel(
    "mova r2, #0",
    *for_each("r2", "r1", "lda r3, [p1], #4", "mul r3, r3, r0", "st r3, [p0], #4"),
)
SCALE_KERNEL = Kernel("kernel", SCALE, [IN_OUT, IN, Scalar(np.int32), Scalar(np.int32, "n")])

# (u8 *out, const u8 *in, const u8 *table, int first, int end, int a, int b, int c, int d):
# out[a * i + b] = table[in[c * i + d]] + in[c * i + d + 1], unless that is a multiple of 4
MAPPED = kernel(
    *for_each(
        *("r0", "r1", "mul r6, r0, r4", "add r6, r6, r5", "mov dj0, r6", "lda.u8 r7, [p1, dj0]"),
        *("add r6, r6, #1", "mov dj0, r6", "lda.u8 r25, [p1, dj0]"),
        *("mov dj0, r7", "lda.u8 r7, [p2, dj0]", "add r7, r7, r25"),
        *("mova r25, #3", "and r25, r25, r7", "jz r25, #skip"),
        *("mul r6, r0, r2", "add r6, r6, r3", "mov dj0, r6", "st.s8 r7, [p0, dj0]", "skip:"),
    )
)


def total(operation):
    """(int *result, const int *in, int count)"""
    body = "lda r3, [p1], #4", f"{operation} r1, r1, r3"
    return kernel(
        "lda r1, [p0, #0]", "mova r2, #0", *for_each("r2", "r0", *body), "st r1, [p0, #0]"
    )


def incrementing(count):
    """(int *a0, ..., int count): adds k + 1 to each element of the k-th. Six are in registers."""
    lines = ["mova r2, #0"]
    body = ["mova r3, #2", "lshl r3, r2, r3", "mov dj0, r3"]
    for k in range(count):
        body += [f"lda p0, [sp, #{-4 * (k - 5)}]"] if k > 5 else []
        pointer = "p0" if k > 5 else f"p{k}"
        body += [f"lda r3, [{pointer}, dj0]", f"add r3, r3, #{k + 1}", f"st r3, [{pointer}, dj0]"]
    return kernel(*lines, "mov r4, p0", *for_each("r2", "r0", "mov p0, r4", *body))


# (int *out, ...): stores r0 to r7 and the first three words on the stack
SPILL = kernel(
    *(f"st r{number}, [p0], #4" for number in range(8)),
    *(line for at in (-4, -8, -12) for line in (f"lda r0, [sp, #{at}]", "st r0, [p0], #4")),
)

# (int first, int count): prints both
PRINT = kernel(
    *("movxm p0, #record", "st r0, [p0, #4]", "st r1, [p0, #8]", "mova r0, #2"),
    "j #aieplug_log_append",
    data='.data\nrecord: .word text, 0, 0\ntext: .asciz "%d and %d more\\n"',
)

# (int *out): counts its calls, and reports the rounding mode before it changes that
STATEFUL = kernel(
    *("movxm p1, #calls", "lda r0, [p1, #0]", "add r0, r0, #1", "st r0, [p1, #0]"),
    *("st r0, [p0, #0]", "mov r0, crRnd", "st r0, [p0, #4]", "mova r0, #12", "movx crRnd, r0"),
    data=".bss\ncalls: .zero 4",
)
