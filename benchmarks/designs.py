"""The simulator's speed on the corpus's designs, each of which is also checked.

Cold and cached are from a new process's start to its exit, with an empty cache and a full one.
Warm is a later run in one process, NumPy is the design's reference, and the slowdown is the warm
time over the simulated time.
"""

import os
import platform
import statistics
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.measuring import (
    chosen_designs,
    cold_and_cached,
    fastest,
    print_table,
    reloading,
)
from tests.corpus.cases import Case, gather

LONG_RUN = 1_000_000  # bundles; in shorter runs, the launch outweighs them
COLUMNS = {
    "Design": "{name}",
    "Cold, s": "{cold:.2f}",
    "Cached, s": "{cached:.2f}",
    "Warm, ms": "{warm_ms:,.2f}",
    "NumPy, ms": "{numpy_ms:,.2f}",
    "M bundles/s": "{bundle_rate:,.1f}",
    "Cycles": "{cycles:,}",
    "Slowdown": "{slowdown:,.1f}",
}
FIRST_RUN = """
import aieplug, numpy as np
arrays = [np.fromfile(str(index), np.uint8) for index in range({count})]
aieplug.Runner(*{files!r}, kernel={kernel!r}).run(*arrays)
"""


def first_runs(case, buffers):
    manifest = case.manifest
    files = [str(case.folder / manifest[key]) for key in ("design", "insts") if key in manifest]
    script = FIRST_RUN.format(count=len(buffers), files=files, kernel=manifest.get("kernel"))
    with tempfile.TemporaryDirectory() as folder:
        for index, buffer in enumerate(buffers):
            Path(folder, str(index)).write_bytes(buffer.tobytes())
        Path(folder, "first.py").write_text(script, encoding="utf-8")
        return cold_and_cached("first.py", folder)


def measure(name):
    case = Case(name, gather(name))
    buffers = case.buffers(np.random.default_rng(0))
    inputs = [buffer.copy() for buffer in buffers]
    with case.runner("sim") as runner:
        for _ in range(case.runs):
            runner.run(*buffers)
        case.check(buffers, case.expected(inputs))
        prepare = reloading(case, runner)
        warm = fastest(lambda: runner.run(*buffers), prepare=prepare)
        prepare()
        profile = runner.run(*buffers, profile=True).profile
    bundles = sum(tile.bundles or 0 for tile in profile.tiles.values())
    cold, cached = first_runs(case, inputs)
    return {
        "name": name,
        "cold": cold,
        "cached": cached,
        "warm_ms": 1e3 * warm,
        "numpy_ms": 1e3 * fastest(lambda: case.expected(inputs), budget=1),
        "bundles": bundles,
        "bundle_rate": bundles / warm / 1e6,
        "cycles": profile.cycles,
        "slowdown": warm / (profile.cycles / runner.design.device.clock_hz),
    }


def main():
    names, rates = chosen_designs(__doc__), {}

    def row(name):
        figures = measure(name)
        if figures["bundles"] >= LONG_RUN:
            rates[name] = figures["bundle_rate"]
        return [cell.format(**figures) for cell in COLUMNS.values()]

    print(f"{platform.machine()}, {os.cpu_count()} CPUs, Python {platform.python_version()}\n")
    print_table(COLUMNS, map(row, names))
    if rates:
        slowest = min(rates, key=rates.get)
        print(
            f"Over the {len(rates)} designs that execute {LONG_RUN:,} bundles or more, the"
            f" geometric mean is {statistics.geometric_mean(rates.values()):,.0f} M bundles/s."
            f" The slowest is {slowest}, at {rates[slowest]:,.1f} M."
        )


if __name__ == "__main__":
    main()
