"""Times the building of designs: the first in a process, and later ones with new code."""

import statistics
import time

import numpy as np

from aieplug.design import Graph, Kernel, Pattern, loop

RETURN = Kernel("kernel", ".globl kernel\nkernel: ret lr\n.rept 5\nnop\n.endr")


def body(source, target, number):
    for _ in loop(16):
        RETURN(source.acquire(), target.acquire(), number)
        source.release()
        target.release()


def build(columns, rows, trial):
    """Each core has a program of its own, so nothing is reused."""
    graph = Graph("npu2")
    shape = columns, 16, rows, 256
    source, result = (graph.argument(shape, np.int32) for _ in range(2))
    for column in range(columns):
        inward, outward = (graph.fifo(shape[2:], np.int32) for _ in range(2))
        for row, (a, b) in enumerate(zip(inward.split(rows), outward.join(rows), strict=True)):
            graph.worker(body, a.consumer(), b.producer(), 100 * trial + rows * column + row)
        graph.fill(inward, source, Pattern(shape)[column])
        graph.drain(outward, result, Pattern(shape)[column])
    graph.trace()
    return graph.build()


def milliseconds(*arguments):
    start = time.process_time()
    build(*arguments)
    return 1000 * (time.process_time() - start)


if __name__ == "__main__":
    print(f"first build, which reads the instruction table: {milliseconds(1, 1, 0):.0f} ms")
    for columns, rows in ((1, 1), (8, 4)):
        times = [milliseconds(columns, rows, trial) for trial in range(1, 6)]
        print(f"{columns * rows:2} cores: {statistics.median(times):.0f} ms")
