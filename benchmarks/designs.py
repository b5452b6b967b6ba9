"""Time the simulator on the corpus: python -m benchmarks.designs ['npu1/matmul*' ...]

Each design runs in a fresh process with an empty cache, and then in another with that cache.
"""

import argparse
import json
import os
import platform
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from tests.corpus.cases import Case, Unavailable, case_names, gather

REPEAT_SECONDS, MOST_REPEATS = 2, 20
LONG_RUN = 1_000_000  # bundles; in shorter runs, the launch outweighs them
COLUMNS = {
    "Cold, s": "{cold:.2f}",
    "Cached, s": "{cached:.2f}",
    "Warm, ms": "{warm_ms:,.2f}",
    "NumPy, ms": "{numpy_ms:,.2f}",
    "M bundles/s": "{bundle_rate:,.1f}",
    "Cycles": "{cycles:,}",
    "Slowdown": "{slowdown:,.1f}",
}


def timed(action):
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def best(measure):
    deadline = time.perf_counter() + REPEAT_SECONDS
    times = [measure()]
    while len(times) < MOST_REPEATS and time.perf_counter() < deadline:
        times.append(measure())
    return min(times)


def measure(name, first_only):
    """Time loading and the first run, then warm runs and the reference."""
    case = Case(name, gather(name))
    buffers = case.buffers(np.random.default_rng(0))
    inputs = [buffer.copy() for buffer in buffers]
    start = time.perf_counter()
    runner = case.runner("sim")
    runner.run(*buffers)
    first = time.perf_counter() - start
    if first_only:
        return {"first": first}
    for _ in range(case.runs - 1):
        runner.run(*buffers)
    case.check(buffers, case.expected(inputs))

    def prepare():
        # Some designs are defined only for their first runs after loading.
        if case.runs == 1:
            runner.reset()

    def warm_run():
        prepare()
        return timed(lambda: runner.run(*buffers))

    warm = best(warm_run)
    prepare()
    profile = runner.run(*buffers, profile=True).profile
    bundles = sum(tile.bundles or 0 for tile in profile.tiles.values())
    return {
        "first": first,
        "bundles": bundles,
        "warm_ms": 1e3 * warm,
        "numpy_ms": 1e3 * best(lambda: timed(lambda: case.expected(inputs))),
        "bundle_rate": bundles / warm / 1e6,
        "cycles": profile.cycles,
        "slowdown": warm / (profile.cycles / runner.design.device.clock_hz),
    }


def measure_apart(name):
    def child(*options):
        command = [sys.executable, "-m", "benchmarks.designs", name, "--child", *options]
        root, environment = Path(__file__).parent.parent, os.environ | {"AIEPLUG_CACHE": cache}
        return json.loads(subprocess.check_output(command, cwd=root, env=environment))

    with tempfile.TemporaryDirectory() as cache:
        figures = child()
        return figures | {"cold": figures["first"], "cached": child("--first-only")["first"]}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["npu?/*"])
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("--first-only", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    names = [name for pattern in options.patterns for name in case_names(pattern)]
    if not names:
        parser.error("no design matches")
    if options.child:
        print(json.dumps(measure(names[0], options.first_only)))
        return False

    print(f"{platform.machine()}, {os.cpu_count()} CPUs, Python {platform.python_version()}\n")
    print(f"| Design | {' | '.join(COLUMNS)} |\n|---|{'--:|' * len(COLUMNS)}")
    failed, rates = False, {}
    for name in names:
        try:
            gather(name)
            figures = measure_apart(name)
            cells = " | ".join(COLUMNS.values()).format(**figures)
            if figures["bundles"] >= LONG_RUN:
                rates[name] = figures["bundle_rate"]
        except (Unavailable, subprocess.CalledProcessError) as error:
            cells, failed = str(error), True
        print(f"| {name.partition('/')[2]} | {cells} |", flush=True)
    if rates:
        slowest = min(rates, key=rates.get)
        print(
            f"\nOver the {len(rates)} designs that execute {LONG_RUN:,} bundles or more, the"
            f" geometric mean is {statistics.geometric_mean(rates.values()):,.0f} M bundles/s."
            f" The slowest is {slowest}, at {rates[slowest]:,.1f} M."
        )
    return failed


if __name__ == "__main__":
    sys.exit(main())
