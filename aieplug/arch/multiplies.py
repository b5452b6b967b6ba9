"""The shape that each `amode`, `bmode` and `variant` of the configuration word selects.

Mode numbers are from llvm-aie's aiev2_vmult.h and aie2p_vmult.h. Layouts are from Xilinx/aie_api,
AMD's intrinsics guide (UG1583) and recordings of a Phoenix NPU. docs/reference/arithmetic.md
says which.
"""

from collections.abc import Sequence

from aieplug.arch import registers
from aieplug.arch.shapes import Shape, complex_elementwise, convolution, elementwise, matrix, sparse

Mode = tuple[int, int, int]  # amode, bmode and variant
CONFIGURATION = registers.Layout(
    "zero_acc:0 amode:1-2 bmode:3-4 variant:5-7 b_signed:8 a_signed:9 shift16:10"
    " subtract_product:11 subtract_acc:12 subtract_acc2:13 negation_mask:16-23"
)
ZERO_ACCUMULATOR = CONFIGURATION.word(zero_acc=1)
SHIFT_16 = CONFIGURATION.word(shift16=1)  # the first accumulator moves up by 16 bits


def _by_term(lane: int, term: int) -> int:
    return 1 << lane % 2 * 4 + term % 4


def _by_term_pair(lane: int, term: int) -> int:
    return _by_term(lane, term // 2)


def _by_alternate_terms(lane: int, term: int) -> int:
    return _by_term(lane, term // 4 + term % 2 * 2)


def _by_lane_parity(lane: int, term: int) -> int:
    return _by_term(lane, 0)


def _by_lane_and_term(lane: int, term: int) -> int:
    return 1 << lane % 4 * 2 + term


def _by_lane_and_term_pair(lane: int, term: int) -> int:
    return _by_lane_and_term(lane, term // 2)


def _by_term_twice(lane: int, term: int) -> int:
    return _by_term(lane, term) | _by_term(lane, term + 2)


_INT16_INTO_64 = [
    Shape(16, 16, matrix(2, 4, 8), _by_term),
    Shape(16, 16, matrix(4, 4, 4), _by_term),
    Shape(16, 16, elementwise(16, 2), _by_term),
    Shape(16, 16, convolution(16, 4), _by_term),
    Shape(16, 16, complex_elementwise(8, 2), _by_term),
    Shape(16, 16, sparse(2, 8, 8), _by_term),
]

# By (amode, bmode), then by variant. None is a shape that exists but whose layout is unpublished.
# With a variant past the end of its list, the multiplier contributes nothing.
AIE2_INTEGER_SHAPES: dict[tuple[int, int], Sequence[Shape | None]] = {
    (0, 0): [Shape(8, 4, matrix(4, 16, 8)), None],
    (0, 1): [
        Shape(8, 8, matrix(4, 8, 8), _by_alternate_terms),
        Shape(8, 8, elementwise(32, 2), _by_lane_parity),
        Shape(8, 8, convolution(4, 4, channels=8)),
        Shape(8, 8, convolution(8, 8, channels=4), _by_alternate_terms),
        Shape(8, 8, convolution(32, 8)),
        Shape(8, 8, sparse(4, 16, 8)),
    ],
    (0, 2): [
        Shape(16, 8, matrix(4, 4, 8), _by_lane_and_term_pair),
        Shape(16, 8, matrix(4, 4, 4, channels=2), _by_lane_and_term_pair),
    ],
    (0, 3): [Shape(16, 16, matrix(4, 2, 8), _by_lane_and_term), Shape(16, 16, elementwise(32, 1))],
    (1, 0): [
        Shape(32, 16, matrix(4, 2, 4)),
        Shape(32, 16, complex_elementwise(8, 1), _by_term_twice),
    ],
    (1, 1): _INT16_INTO_64,
    (1, 2): [
        Shape(16, 8, matrix(2, 8, 8)),
        Shape(16, 8, matrix(4, 8, 4)),
        Shape(16, 8, sparse(2, 16, 8), _by_term_pair),
    ],
    (1, 3): _INT16_INTO_64,
}

# By variant, when amode is 2 or 3. These ignore bmode.
AIE2_FLOAT_SHAPES = [
    Shape(16, 16, matrix(4, 8, 4), _by_term),
    Shape(16, 16, elementwise(16, 2), _by_term),
    Shape(16, 16, sparse(4, 16, 4), _by_term),
]

# The rest are by (amode, bmode, variant).
AIE2P_INTEGER_SHAPES = {
    (0, 1, 0): Shape(8, 8, matrix(8, 8, 8)),
    (0, 1, 1): Shape(8, 8, elementwise(64, 2)),
    (0, 1, 2): Shape(8, 8, convolution(8, 8, channels=8)),
    (0, 1, 4): Shape(8, 8, convolution(64, 8)),
    (0, 1, 6): Shape(8, 8, matrix(4, 8, 16)),
    (0, 2, 0): Shape(16, 8, matrix(8, 4, 8)),
    (0, 2, 1): Shape(16, 8, matrix(4, 4, 4, channels=4)),
    (0, 3, 0): Shape(16, 16, matrix(8, 2, 8)),
    (0, 3, 1): Shape(16, 16, elementwise(64, 1)),
    (1, 0, 0): Shape(32, 16, matrix(4, 2, 8)),
    (1, 2, 0): Shape(16, 8, matrix(4, 8, 8)),
    (1, 3, 0): Shape(16, 16, matrix(4, 4, 8)),
    (1, 3, 1): Shape(16, 16, convolution(4, 4, channels=8)),
    (1, 3, 2): Shape(16, 16, elementwise(32, 2)),
    (1, 3, 3): Shape(16, 16, convolution(32, 4)),
}

# aie_api uses these, but no public header numbers them. They have the numbers of their AIE2
# counterparts, all of which AIE2P's published shapes leave free.
AIE2P_INFERRED_SHAPES = {
    (0, 1, 5): Shape(8, 8, sparse(8, 16, 8).transposed(8)),
    (1, 0, 1): Shape(32, 16, complex_elementwise(16, 1), _by_term_twice),
    (1, 2, 2): Shape(16, 8, sparse(4, 16, 8).transposed(8)),
    (1, 3, 4): Shape(16, 16, complex_elementwise(16, 2), _by_term),
    (1, 3, 5): Shape(16, 16, sparse(4, 8, 8).transposed(8)),
}

AIE2P_FLOAT_SHAPES = {(2, 3, 1): Shape(16, 16, elementwise(64, 1))}

# Block floating point. The eight terms of a lane are one block of A and one of B.
AIE2P_BLOCK_SHAPES = {
    (2, 1, 0): Shape(8, 8, matrix(8, 8, 8).transposed(8)),
    (2, 1, 6): Shape(8, 8, matrix(4, 8, 16).transposed(16)),
}


def configuration(mode: Mode, a_signed: bool = False, b_signed: bool = False) -> int:
    amode, bmode, variant = mode
    return CONFIGURATION.word(
        amode=amode, bmode=bmode, variant=variant, a_signed=a_signed, b_signed=b_signed
    )


def dense_shapes(isa_name: str, floating: bool) -> dict[Mode, Shape]:
    """The published shapes of plain integers or bfloat16, in the modes that AMD's headers use."""
    if isa_name != "aie2":
        return AIE2P_FLOAT_SHAPES if floating else AIE2P_INTEGER_SHAPES
    families = {(2, 3): AIE2_FLOAT_SHAPES} if floating else AIE2_INTEGER_SHAPES
    return {
        (amode, bmode, variant): shape
        for (amode, bmode), shapes in families.items()
        for variant, shape in enumerate(shapes)
        if shape and not shape.layout.sparse_columns and (amode, bmode) != (1, 1)
    }
