"""Simulated cycles against a trace from silicon, interval by interval."""

import numpy as np

from benchmarks.measuring import print_table
from tests.corpus.cases import gather
from tests.simulator.timing.matmul import recorded_and_simulated


def row(name, silicon, simulator):
    (real, real_stalls), (ours, our_stalls) = silicon, simulator
    cycles = (f"{each:,.0f}" for each in (real, ours))
    return name, *cycles, f"{ours / real - 1:+.1%}", f"{real_stalls:,.0f}", f"{our_stalls:,.0f}"


if __name__ == "__main__":
    both = recorded_and_simulated(gather)
    rows = [row(number, *pair) for number, pair in enumerate(zip(*both, strict=True))]
    for name, summary in ("Median", np.median), ("Total", np.sum):
        rows.append(row(name, *summary(both, axis=1)))
    headings = ["Interval", "Silicon", "Simulator", "Error", "Silicon's stalls", "Simulator's"]
    print_table(headings, rows)
