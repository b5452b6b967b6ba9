"""What the checks cost on the corpus: python -m benchmarks.checks ['npu1/matmul*' ...]

Processor time with checks over that without, for a first run with an empty cache and a warm run.
"""

import argparse
import functools
import os
import tempfile
import time

import numpy as np

from aieplug_sim.fabric.engine import load_engine, load_timed_engine
from tests.corpus.cases import Case, case_names, gather
from tests.debugging.programs import corpus_runner

WARM_RUNS = 15


def timed(action, *arguments):
    start = time.process_time()
    result = action(*arguments)
    return time.process_time() - start, result


def with_checks(case, checks):
    return corpus_runner(case, checks), {}


def measure(name, prepare):
    """Seconds for the first run and for the best warm one, without an option and with it.

    `prepare` gives a runner, and the keywords for its runs.
    """
    case = Case(name, gather(name))
    buffers = case.buffers(np.random.default_rng(0))
    runners, first, warm = [], [], [float("inf")] * 2
    for option in False, True:
        loading, (runner, keywords) = timed(prepare, case, option)
        run = functools.partial(runner.run, *buffers, **keywords)
        first.append(loading + timed(run)[0])
        runners.append((runner, run))
    for _ in range(WARM_RUNS):
        for index, (runner, run) in enumerate(runners):  # in turn, so both meet the same noise
            if case.runs == 1:
                runner.reset()
            warm[index] = min(warm[index], timed(run)[0])
    return first, warm


def report(description, prepare):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("patterns", nargs="*", default=["npu1/*"])
    names = [name for pattern in parser.parse_args().patterns for name in case_names(pattern)]
    print("| Design | First, s | Ratio | Warm, ms | Ratio |\n|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as os.environ["AIEPLUG_CACHE"]:
        load_engine()  # every design shares these, so the first must not pay for them
        load_timed_engine()
        for name in names:
            first, warm = measure(name, prepare)
            cells = f"{first[0]:.2f} | {first[1] / first[0]:.2f}"
            print(
                f"| {name} | {cells} | {1e3 * warm[0]:.2f} | {warm[1] / warm[0]:.2f} |", flush=True
            )


if __name__ == "__main__":
    report(__doc__, with_checks)
