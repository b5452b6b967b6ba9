"""How fast traces decode, from a file's bytes to a `Profile`.

python -m benchmarks.traces [TRACE --insts FILE]
"""

import argparse
import timeit
from pathlib import Path

import numpy as np

from aieplug.formats.trace_dump import read_dump
from aieplug.profile.collector import collect
from aieplug.profile.trace import Setup, decode_trace
from tests.corpus.cases import cache_folder

CASE = cache_folder() / "traces" / "aie2_matmul_i8_with_binary"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trace", type=Path, nargs="?", default=CASE / "trace.txt")
    parser.add_argument("--insts", type=Path, default=CASE / "insts_512x480x480_64x120x96.txt")
    options = parser.parse_args()
    setup = Setup.read(insts=options.insts)
    recorded = read_dump(options.trace.read_bytes(), [])
    for megabytes in (1, 16):
        words = np.resize(recorded, megabytes << 18)
        text = "".join(f"{word:08x}\n" for word in words.tolist())
        for form, data in (("binary", words.tobytes()), ("text", text.encode())):
            seconds = min(
                timeit.repeat(
                    lambda data=data: collect(decode_trace(read_dump(data, []), setup)),
                    number=1,
                    repeat=5,
                )
            )
            print(f"{megabytes:3} MiB of words as {form:6}  {len(data) / seconds / 1e6:6.1f} MB/s")


if __name__ == "__main__":
    main()
