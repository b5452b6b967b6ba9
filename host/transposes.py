"""An M x K matrix is transposed on the NPU, in one of four ways: see host/README.md."""

import argparse
import sys
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

import aieplug
from aieplug.design import Buffer, BuiltDesign, End, Graph, Kernel, Pattern, loop, tiling

# The bytes of an element, M and K.
DEFAULTS = {
    "dma": (4, 64, 64),
    "dma_packet": (4, 64, 32),
    "shuffle": (1, 16, 16),
    "combined": (4, 128, 128),
    "auto": (4, 128, 128),
}
VECTOR = 64  # bytes
LOAD_LATENCY, SHUFFLE_LATENCY, DELAY_SLOTS = 7, 2, 5
CORE_ITEM = 8192  # bytes; four such items leave each other's banks alone

# VSHUFFLE's modes, from llvm-aie's aiev2_enums.h. By an element's bytes, the one that interleaves
# the low halves of two vectors; the next mode does the high halves.
ZIP = {1: 20, 2: 18, 4: 16}
# By a block's side and an element's bytes, those that transpose the blocks within one vector.
WITHIN = {(8, 1): [35], (4, 1): [36, 34], (4, 2): [39], (4, 4): [34]}


@dataclass(frozen=True)
class Request:
    device: str
    strategy: str
    dtype_bytes: int
    M: int
    K: int
    m: int = 32
    n: int = 32
    s: int = 8

    @property
    def dtype(self) -> str:
        return f"uint{8 * self.dtype_bytes}"

    def __str__(self) -> str:
        tiles = f" (m={self.m}, n={self.n}, s={self.s})" if self.strategy == "combined" else ""
        return f"{self.strategy}{tiles} on {self.device}, {self.M} x {self.K} {self.dtype}"

    def check(self) -> None:
        """Raises ValueError outside the strategy's envelope."""
        if self.dtype_bytes not in ZIP:
            raise ValueError(f"--dtype-bytes must be 1, 2 or 4, not {self.dtype_bytes}")
        if min(self.M, self.K, self.m, self.n) < 1:
            raise ValueError("-M, -K, -m and -n must be positive")
        if self.M * self.K * self.dtype_bytes > 1 << 30:
            raise ValueError("the matrix must take 1 GB at most")
        if self.strategy in ("dma", "dma_packet") and self.dtype_bytes != 4:
            raise ValueError(
                f"{self.strategy} needs 4-byte elements, since a DMA's stride is 4 bytes at least; "
                "use --strategy combined"
            )
        if self.strategy == "shuffle" and (self.M, self.K) != (16, 16):
            raise ValueError("shuffle needs M = K = 16; use --strategy combined")
        if self.strategy != "combined":
            return
        if self.s not in (4, 8):
            raise ValueError(f"--ss must be 4 or 8, not {self.s}")
        for part, whole in ("mM", "nK", "sm", "sn"):
            small, large = getattr(self, part), getattr(self, whole)
            if large % small:
                raise ValueError(f"combined needs {part} = {small} to divide {whole} = {large}")
        if self.s == 8 and min(self.m, self.n) < 32:
            raise ValueError("with s = 8, combined needs m and n of 32 at least; use --ss 4")


class Shuffle(NamedTuple):
    """A VSHUFFLE of vector registers. Results alternate between x0-x3 and x4-x7."""

    result: int
    first: int
    second: int
    mode: int


def zips(size: int, block: int, vectors: int, rounds: int) -> Iterator[Shuffle]:
    """A round interleaves the halves of each block of vectors, which rotates every element's index
    by a bit. So log2(s) rounds transpose an s x s block."""
    for turn in range(rounds):
        old, new = (4, 0) if turn % 2 else (0, 4)
        for x in range(vectors):
            low = old + x // block * block + x % block // 2
            yield Shuffle(new + x, low, low + block // 2, ZIP[size] + x % 2)


def within_vectors(modes: Sequence[int], vectors: int) -> Iterator[Shuffle]:
    for turn, mode in enumerate(modes):
        old, new = (4, 0) if turn % 2 else (0, 4)
        yield from (Shuffle(new + x, old + x, old + x, mode) for x in range(vectors))


def shuffler(device: str, shuffles: Sequence[Shuffle], stride: int) -> Kernel:
    """`shuffle(source, target, turns)`. A turn loads vectors, shuffles them and stores them.

    A turn's vectors lie `stride` bytes apart in the source, and together in the target.
    """
    vectors = 1 + max(each.result % 4 for each in shuffles)
    halves = ["wl", "wh"] if device == "npu1" else ["x"]  # AIE2 loads 32 bytes at a time
    width = VECTOR // len(halves)
    modes = list(dict.fromkeys(each.mode for each in shuffles))  # in r1 and up
    bundles = defaultdict(list, {0: ["add r0, r0, #-1"]})
    free, ready = {"load": 0, "shuffle": 0, "store": 0}, dict[int, int]()  # from these cycles

    def issue(slot: str, text: str, *sources: int) -> int:
        cycle = max([free[slot], *(ready[each] for each in sources)])
        bundles[cycle].append(text)
        free[slot] = cycle + 1
        return cycle

    for x in range(vectors):
        onward = "m0" if x + 1 < vectors else "m1"  # to the next vector, or the next turn's first
        for half in halves:
            step = onward if half == halves[-1] else f"#{width}"
            ready[x] = issue("load", f"vlda {half}{x}, [p0], {step}") + LOAD_LATENCY
    for x, a, b, mode in shuffles:
        text = f"vshuffle x{x}, x{a}, x{b}, r{1 + modes.index(mode)}"
        ready[x] = issue("shuffle", text, a, b) + SHUFFLE_LATENCY
    for x, *_ in shuffles[-vectors:]:
        for half in halves:
            issue("store", f"vst {half}{x}, [p1], #{width}", x)
    free["shuffle"] = max(free["shuffle"], max(bundles) - DELAY_SLOTS)  # a jump takes that slot
    last = issue("shuffle", "jnz r0, #.Lturn") + DELAY_SLOTS

    to_next_turn = VECTOR * vectors if stride == VECTOR else VECTOR
    lines = [
        ".globl shuffle",
        f"shuffle: movxm m0, #{stride - VECTOR + width}",
        f"movxm m1, #{to_next_turn - (vectors - 1) * stride - VECTOR + width}",
        *(f"mova r{1 + number}, #{mode}" for number, mode in enumerate(modes)),
        ".p2align 4",
        ".Lturn:",
        *("; ".join(bundles[cycle]) or "nop" for cycle in range(last + 1)),
        "ret lr",
        *["nop"] * DELAY_SLOTS,
    ]
    return Kernel("shuffle", "\n".join(lines))


def block_transposer(request: Request, side: int, nbytes: int) -> tuple[Kernel, int]:
    """A kernel that transposes each of a run of blocks, and its turns for so many bytes."""
    size = request.dtype_bytes
    block = max(1, side * side * size // VECTOR)  # in vectors
    vectors = block if nbytes % (4 * VECTOR) else 4
    if block > 1:
        shuffles = zips(size, block, vectors, rounds=side.bit_length() - 1)
    else:
        shuffles = within_vectors(WITHIN[side, size], vectors)
    return shuffler(request.device, list(shuffles), VECTOR), -(-nbytes // (vectors * VECTOR))


def largest_part(count: int, unit: int, limit: int) -> int:
    """The greatest divisor of `count` for which so many units fit the limit, or else 1."""
    return max(x for x in range(1, max(1, min(count, limit // unit)) + 1) if not count % x)


def by_dma(graph: Graph, request: Request) -> None:
    """The shim reads the matrix by columns, and a core's DMA sends it back. No core runs."""
    M, K, dtype = request.M, request.K, request.dtype
    item = largest_part(M * K, 4, CORE_ITEM // 8)
    inward = graph.fifo(item, dtype, packet=request.strategy == "dma_packet")
    graph.fill(inward, graph.argument((M, K), dtype), Pattern((K, M), (1, K)))
    graph.drain(inward.forward(tile=(0, 2)), graph.argument((K, M), dtype))


def by_shuffle(graph: Graph, request: Request) -> None:
    """The DMA moves the matrix as it is, and a core transposes it."""
    inward, outward = (graph.fifo((16, 16), request.dtype) for _ in range(2))

    def body(source: End, target: End) -> None:
        matrix, result, size = source.acquire(), target.acquire(), request.dtype_bytes
        if size == 1:
            kernel, turns = block_transposer(request, 16, inward.nbytes)
            kernel(matrix, result, turns)
        else:  # too large for the registers: two rounds into memory, and two more
            kernel = shuffler(request.device, list(zips(size, 4, 4, 2)), inward.nbytes // 4)
            halfway = Buffer((16, 16), request.dtype)
            kernel(matrix, halfway, size)
            kernel(halfway, result, size)
        source.release()
        target.release()

    graph.worker(body, inward.consumer(), outward.producer())
    graph.fill(inward, graph.argument((16, 16), request.dtype))
    graph.drain(outward, graph.argument((16, 16), request.dtype))


def by_both(graph: Graph, request: Request) -> None:
    """DMAs transpose the order of tiles and of their s x s blocks, and a core each block."""
    M, K, m, n, s, dtype = request.M, request.K, request.m, request.n, request.s, request.dtype
    rows = s * largest_part(n // s, s * m * request.dtype_bytes, CORE_ITEM)  # of a result tile
    tiles, results = graph.fifo((m, n), dtype), graph.fifo((rows, m), dtype)
    blocks = tiles.forward((rows, m), read=tiling((m, n), (s, s), by_columns=True))
    kernel, turns = block_transposer(request, s, blocks.nbytes)

    def body(source: End, target: End) -> None:
        for _ in loop(M * K // blocks.size):
            kernel(source.acquire(), target.acquire(), turns)
            source.release()
            target.release()

    graph.worker(body, blocks.consumer(), results.producer())
    graph.fill(tiles, graph.argument((M, K), dtype), tiling((M, K), (m, n)))
    graph.drain(
        results.forward(write=tiling((rows, m), (s, s))),
        graph.argument((K, M), dtype),
        tiling((K, M), (n, m), by_columns=True),
    )


def build(request: Request) -> BuiltDesign:
    request.check()
    graph = Graph(request.device)
    try:
        {"shuffle": by_shuffle, "combined": by_both}.get(request.strategy, by_dma)(graph, request)
        return graph.build()
    except aieplug.DesignError as error:
        raise ValueError(f"{request} does not fit: {error}") from None


def candidates(request: Request) -> Iterator[tuple[Request, BuiltDesign]]:
    """The design asked for, or, for `auto`, every one that can do the job."""
    if request.strategy != "auto":
        yield request, build(request)
        return
    request.check()
    options = [replace(request, strategy=name) for name in DEFAULTS if name != "auto"]
    for s in (8, 4):
        for longest in (16, 32, 64, 128):
            m, n = (s * largest_part(x // s, s, longest) for x in (request.M, request.K))
            options.append(replace(request, strategy="combined", m=m, n=n, s=s))
    for option in dict.fromkeys(options):
        with suppress(ValueError):
            yield option, build(option)


def measure(request: Request, design: BuiltDesign, backend: str | None) -> tuple[int | None, float]:
    """Check a run against NumPy. Gives its cycles, which a board does not count, and seconds."""
    values = 1 << 8 * request.dtype_bytes
    matrix = np.random.default_rng(0).integers(values, size=(request.M, request.K))
    matrix, result = matrix.astype(request.dtype), np.zeros((request.K, request.M), request.dtype)
    with aieplug.Runner(design, backend=backend) as runner:
        start = time.perf_counter()
        profile = runner.run(matrix, result, profile=True).profile
        seconds = time.perf_counter() - start
    if wrong := np.count_nonzero(result != matrix.T):
        sys.exit(f"FAIL: {request}: {wrong} elements differ from NumPy's")
    return profile.cycles if profile else None, seconds


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("-d", "--dev", "--device", choices=["npu", "npu1", "npu2"], help="by default the board's")
    add("-s", "--strategy", choices=DEFAULTS, default="dma")
    add("--dtype-bytes", type=int, help="of an element: 1, 2 or 4")
    add("-M", type=int, help="rows of the input")
    add("-K", type=int, help="columns of the input")
    add("-m", type=int, default=32, help="rows of a tile, for combined")
    add("-n", type=int, default=32, help="columns of a tile, for combined")
    add("--ss", type=int, default=8, help="the side of a block that the core transposes: 4 or 8")
    add("--backend", help="such as sim or xrt; by default a board, or else the simulator")
    add("--save", metavar="FOLDER", help="write design.xclbin and insts.bin there")
    given = parser.parse_args(arguments)
    sizes = zip((given.dtype_bytes, given.M, given.K), DEFAULTS[given.strategy], strict=True)
    size, M, K = (default if value is None else value for value, default in sizes)
    device = aieplug.chosen_device("npu1" if given.dev == "npu" else given.dev, given.backend)
    asked = Request(device.name, given.strategy, size, M, K, given.m, given.n, given.ss)

    runs = [(*measure(*each, given.backend), *each) for each in candidates(asked)]
    if not runs:
        raise ValueError(f"no strategy fits {asked}: small elements need M and K in multiples of 4")
    cycles, seconds, request, design = min(runs, key=lambda run: run[0] or run[1])
    print(request)
    if simulated := cycles is None:
        print(f"{1e6 * seconds:.0f} microseconds on the host's clock")
        cycles, _ = measure(request, design, "sim")
    assert cycles
    rate, peak = M * K * size / cycles, 4 * device.stream_words
    print(
        f"{cycles} cycles{' on the simulator' * simulated}, {rate:.2f} bytes a cycle each way: "
        f"{rate / peak:.0%} of a stream's {peak}"
    )
    if given.save:
        print(f"saved {design.save(given.save)}")
    print("PASS!")


if __name__ == "__main__":
    try:
        main()
    except (ValueError, OSError, aieplug.Error) as error:
        sys.exit(f"{type(error).__name__}: {error}")
