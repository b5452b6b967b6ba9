"""What the checks cost on the corpus: python -m benchmarks.checks ['npu1/matmul*' ...]

Processor time with checks over that without, for a first run with an empty cache and a warm run.
"""

import argparse
import os
import tempfile
import time

import numpy as np

from tests.corpus.cases import Case, case_names, gather
from tests.debugging.programs import corpus_runner

WARM_RUNS = 15


def timed(action, *arguments):
    start = time.process_time()
    result = action(*arguments)
    return time.process_time() - start, result


def measure(name):
    """Seconds for the first run and for the best warm one, without checks and with them."""
    case = Case(name, gather(name))
    buffers = case.buffers(np.random.default_rng(0))
    runners, first, warm = [], [], [float("inf")] * 2
    for checks in False, True:
        loading, runner = timed(corpus_runner, case, checks)
        first.append(loading + timed(runner.run, *buffers)[0])
        runners.append(runner)
    for _ in range(WARM_RUNS):
        for index, runner in enumerate(runners):  # in turn, so that both meet the same noise
            if case.runs == 1:
                runner.reset()
            warm[index] = min(warm[index], timed(runner.run, *buffers)[0])
    return first, warm


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["npu1/*"])
    names = [name for pattern in parser.parse_args().patterns for name in case_names(pattern)]
    print("| Design | First, s | Ratio | Warm, ms | Ratio |\n|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as os.environ["AIEPLUG_CACHE"]:
        for name in names:
            first, warm = measure(name)
            cells = f"{first[0]:.2f} | {first[1] / first[0]:.2f}"
            print(
                f"| {name} | {cells} | {1e3 * warm[0]:.2f} | {warm[1] / warm[0]:.2f} |", flush=True
            )


if __name__ == "__main__":
    main()
