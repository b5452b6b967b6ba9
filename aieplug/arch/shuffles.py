"""What each mode of `vshuffle` does."""

# The shuffle modes in order, from llvm-aie's aiev2_enums.h and aie2p_enums.h. Each transposes a
# matrix, given as (bits of an element, rows, columns). One that fills both sources takes two modes,
# for the low and the high half of the result. A smaller one is repeated along the first source.
Matrices = tuple[tuple[int, int, int], ...]
FLIPS = FLIP_16, FLIP_32, FLIP_8 = (16, 1, 2), (32, 1, 16), (8, 1, 4)  # these reverse a row
AIE2_MATRICES = (
    *[(8, 64, 2), (16, 32, 2), (32, 16, 2), (64, 8, 2), (128, 4, 2), (256, 2, 2), (128, 2, 4)],
    *[(64, 2, 8), (32, 2, 16), (16, 2, 32), (8, 2, 64), (512, 1, 2), (16, 16, 4), (16, 4, 16)],
    *[(16, 8, 4), (16, 4, 8), (32, 8, 4), (32, 4, 8), (32, 4, 4), (8, 8, 8), (8, 16, 4)],
    *[(8, 4, 16), FLIP_16, (16, 4, 4), (16, 4, 2), (16, 2, 4), (16, 8, 2), (16, 2, 8)],
    *[(16, 16, 2), (16, 2, 16), (8, 8, 4), (8, 4, 8)],
)
AIE2P_MATRICES = (
    *AIE2_MATRICES,
    *[(32, 8, 2), (32, 2, 8), (64, 4, 2), (64, 2, 4), (16, 8, 8), FLIP_32, FLIP_8],
)
EXPONENT_MATRICES = ((64, 1, 2), (32, 2, 2), (16, 4, 2), (8, 8, 2), (16, 2, 4), (8, 2, 8))

_VECTOR_BITS = 512


def mode_of(matrix: tuple[int, int, int]) -> int:
    """The first mode that moves this matrix. AIE2P numbers AIE2's modes as AIE2 does."""
    before = AIE2P_MATRICES[: AIE2P_MATRICES.index(matrix)]
    return sum(1 + (bits * rows * columns > _VECTOR_BITS) for bits, rows, columns in before)
