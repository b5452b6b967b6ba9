"""A C++ kernel copies an array, and prints its tile and cycle count: see host/README.md."""

import argparse
import sys
from collections.abc import Sequence

import numpy as np

import aieplug

BYTES = 4096  # for each core
SOURCE = r"""
#include <aieplug/printf.h>

void copy(const uint8_t *in, uint8_t *out, int bytes) {
    auto start = aieplug::cycles();
    for (int i = 0; i < bytes; i++) out[i] = in[i];
    auto cycles = aieplug::cycles() - start;
    aieplug::printf("Hello from column %u, row %u: copied %d bytes in %llu cycles\n",
                    aieplug::column(), aieplug::row(), bytes, cycles);
}
"""


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("-c", "--cores", type=int, choices=range(1, 33), default=1, metavar="N")
    add("-d", "--device", choices=["npu1", "npu2"], help="by default the board's")
    add("--backend", help="such as sim or xrt; by default a board, or else the simulator")
    given = parser.parse_args(arguments)

    source = np.random.default_rng(0).integers(256, size=given.cores * BYTES, dtype=np.uint8)
    out = np.zeros_like(source)
    copy = aieplug.cpp_kernel(SOURCE)
    result = copy.run(source, out, len(source), piece=BYTES, length="bytes", **vars(given))
    print(result.log)
    if wrong := np.count_nonzero(out != source):
        sys.exit(f"FAIL: {wrong} bytes differ")
    print("PASS!")


if __name__ == "__main__":
    try:
        main()
    except aieplug.Error as error:
        sys.exit(f"{type(error).__name__}: {error}")
