"""What the integer and floating-point multiply tests share."""

import numpy as np

ZERO_ACC, SHIFT16, SUB_PRODUCT, SUB_ACC, SUB_ACC2 = 1, 1 << 10, 1 << 11, 1 << 12, 1 << 13

# The signs of the product, the first accumulator and the second; zero where there is none.
SIGNS = {
    "vmul": (1, 0, 0),
    "vnegmul": (-1, 0, 0),
    "vmac": (1, 1, 0),
    "vmsc": (-1, 1, 0),
    "vnegmac": (-1, -1, 0),
    "vnegmsc": (1, -1, 0),
    "vaddmac": (1, 1, 1),
    "vaddmsc": (-1, 1, 1),
    "vsubmac": (1, 1, -1),
    "vsubmsc": (-1, 1, -1),
    "vadd": (0, 1, 1),
    "vsub": (0, 1, -1),
    "vnegadd": (0, -1, -1),
    "vnegsub": (0, -1, 1),
    "vneg": (0, -1, 0),
}


def configuration(amode, bmode, variant, a_signed=0, b_signed=0, mask=0):
    return amode << 1 | bmode << 3 | variant << 5 | b_signed << 8 | a_signed << 9 | mask << 16


def statement(mnemonic, first, second):
    """The instruction on accumulators `first` (also the result) and `second`, x0, x1 and r0."""
    product, acc, acc2 = SIGNS[mnemonic.removesuffix(".f")]
    operands = [first, *[first] * abs(acc), *[second] * abs(acc2), *["x0", "x1"] * abs(product)]
    return f"{mnemonic} {', '.join(operands)}, r0"


def signs(mnemonic, word):
    product, acc, acc2 = SIGNS[mnemonic.removesuffix(".f")]
    return (
        -product if word & SUB_PRODUCT else product,
        0 if word & ZERO_ACC else -acc if word & SUB_ACC else acc,
        -acc2 if word & SUB_ACC2 else acc2,
    )


def thinned(rng, dense):
    """A copy of a matrix with at most two non-zero elements in every four of a column."""
    groups = dense.T.reshape(-1, 4)
    keep = rng.random(groups.shape).argsort() < rng.integers(0, 3, (len(groups), 1))
    return (groups * keep).reshape(dense.T.shape).T


def compressed(matrix):
    """The vector and the mask that a sparse load and a transpose make of a matrix (UG1583)."""
    kept = []
    for group in matrix.T.reshape(-1, 4):
        rows = np.flatnonzero(group)
        if len(rows) == 2:
            kept.append(group[rows])
        else:
            kept.append([group[0] | group[1], group[2] | group[3]])
    data = np.array(kept, matrix.dtype).reshape(matrix.shape[1], -1).T
    mask = np.packbits(np.ascontiguousarray(matrix.T).view(np.uint8) != 0, bitorder="little")
    return data, mask
