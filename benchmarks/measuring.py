"""The timing and the tables that all benchmarks share."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from functools import partial
from unittest.mock import patch

from tests.corpus.cases import case_names


def now():
    if os.environ.get("AIEPLUG_BENCHMARK_CLOCK") != "cpu":
        return time.perf_counter()
    spent = os.times()
    return time.process_time() + spent.children_user + spent.children_system


def seconds(action):
    start = now()
    action()
    return now() - start


def fastest(action, *, prepare=lambda: None, runs=20, budget=2.0):
    """The least of two times or more, since noise only adds. `prepare` is not timed."""
    times = []
    while len(times) < 2 or (len(times) < runs and sum(times) < budget):
        prepare()
        times.append(seconds(action))
    return min(times)


@contextmanager
def empty_cache():
    """For this process, and those that it starts."""
    with tempfile.TemporaryDirectory() as cache, patch.dict(os.environ, AIEPLUG_CACHE=cache):
        yield


def run_python(*arguments, folder, may_fail=False):
    """A new process on the simulator. It keeps its bytecode, as an installed package does."""
    environment = os.environ | {"AIEPLUG_BACKEND": "sim", "PYTHONDONTWRITEBYTECODE": ""}
    streams = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    done = subprocess.run([sys.executable, *arguments], cwd=folder, env=environment, **streams)
    if done.returncode and not may_fail:
        sys.exit(f"python {' '.join(arguments)} failed:\n{done.stderr.decode()}")


def cold_and_cached(script, folder):
    """Seconds from a process's start to its exit, with an empty cache and then with a full one."""
    run = partial(run_python, script, folder=folder)
    with empty_cache():
        return seconds(run), fastest(run, runs=2)


def chosen_designs(description):
    """The corpus designs that the command line asks for."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("patterns", nargs="*", default=["npu?/*"], help="such as 'npu1/matmul*'")
    names = [name for pattern in parser.parse_args().patterns for name in case_names(pattern)]
    if not names:
        parser.error("no design matches")
    return names


def reloading(case, runner):
    """What precedes a warm run: some designs are defined only for their first after loading."""
    return runner.reset if case.runs == 1 else lambda: None


def print_table(headings, rows, labels=1):
    """Each row appears when it has been measured. Columns after the labels are aligned right."""
    print(f"| {' | '.join(headings)} |")
    print("|" + "---|" * labels + "--:|" * (len(headings) - labels))
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
    print()
