"""What the checks and profiling cost on the corpus, as time with each over time without.

A first run includes loading the design and translating it, with an empty cache.
"""

from contextlib import ExitStack
from functools import partial

import numpy as np

from aieplug import Runner
from benchmarks import inputs
from benchmarks.measuring import chosen_designs, empty_cache, now, print_table, reloading, seconds
from tests.corpus.cases import Case, gather
from tests.simulator.debugging.programs import corpus_runner

WARM_RUNS = 15
MODES = (False, False), (True, False), (False, True)  # checks, and a profile


def warm_up():
    """All designs share the simulator's own code, so the first must not pay for it."""
    design = inputs.shifting_graph(1, 1, blocks=1, words=64).build()
    for checks, profile in MODES:
        with Runner(design, backend="sim", checks=checks) as runner:
            runner.run(*np.zeros((2, 64), np.int32), profile=profile)


def row(name):
    case = Case(name, gather(name))
    buffers = case.buffers(np.random.default_rng(0))
    runs, first, warm = [], [], [float("inf")] * len(MODES)
    with ExitStack() as runners:
        for checks, profile in MODES:
            start = now()
            runner = runners.enter_context(corpus_runner(case, checks))
            run = partial(runner.run, *buffers, profile=profile)
            run()
            first.append(now() - start)
            runs.append((reloading(case, runner), run))
        for _ in range(WARM_RUNS):
            for index, (prepare, run) in enumerate(runs):  # in turn, so all meet the same noise
                prepare()
                warm[index] = min(warm[index], seconds(run))
    return name, f"{first[0]:.2f}", *ratios(*first), f"{1e3 * warm[0]:.2f}", *ratios(*warm)


def ratios(plain, *others):
    return [f"{each / plain:.2f}" for each in others]


if __name__ == "__main__":
    names, modes = chosen_designs(__doc__), ("With checks", "Profiled")
    with empty_cache():
        warm_up()
        print_table(["Design", "First, s", *modes, "Warm, ms", *modes], map(row, names))
