"""An int8 matrix product on one core, from no schedule to the best: see host/README.md."""

import argparse
import json
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

import aieplug
from aieplug import In, Out, Schedule
from aieplug.profile.roofline import DesignPoint, bar_chart, plot

LONGEST_SIDE = 1024  # beyond it, the plain form takes too many of the host's transfers
ROW = "{name:26}{cycles:12,}{bytes_predicted:17,}{bytes_measured:12,}{efficiency:13.0%}"


@aieplug.kernel
def gemm(c: Out[np.int16], a: In[np.int8], b: In[np.int8]) -> None:
    for i in range(c.shape[0]):
        for j in range(c.shape[1]):
            c[i, j] = 0
            for k in range(a.shape[1]):
                c[i, j] += np.int16(a[i, k]) * np.int16(b[k, j])


def schedules() -> dict[str, Schedule]:
    tiled = Schedule().split("i", 64).split("j", 96).split("k", 120)
    tiled = tiled.reorder("i_outer", "j_outer", "k_outer", "i_inner", "j_inner", "k_inner")
    buffered = tiled.buffer_at("c", "j_outer")
    reused = buffered.reuse_at("a", "j_outer")
    blocks, within = ("i_inner_outer", "j_inner_outer"), ("i_inner_inner", "j_inner_inner")
    interleaved = reused.split("i_inner", 16).split("j_inner", 16)
    interleaved = interleaved.reorder(*blocks, "k_inner", *within).buffer_at("c", blocks[1])
    return {
        "no schedule": Schedule(),
        "split and reorder": tiled,
        "buffer in tile memory": buffered,
        "reuse of a": reused,
        "one accumulator": reused.buffer_at("c", "j_inner"),
        "interleaved accumulators": interleaved,
    }


def measure(
    name: str, schedule: Schedule, given: argparse.Namespace
) -> tuple[DesignPoint, DesignPoint]:
    """The predicted point and the measured one. Only the simulator counts bytes."""
    random = np.random.default_rng(0)
    a = random.integers(-128, 128, (given.M, given.K), np.int8)
    b = random.integers(-128, 128, (given.K, given.N), np.int8)
    c = np.ones((given.M, given.N), np.int16)
    device = aieplug.chosen_device(given.device, given.backend)
    plan = gemm.plan(c, a, b, schedule=schedule, device=device)
    result = plan.run(profile=True, backend=given.backend)
    if not np.array_equal(c, (a.astype(float) @ b).astype(np.int64).astype(np.int16)):
        sys.exit(f"FAIL: {name} differs from NumPy")
    on_board = result.backend != "sim"
    counted = plan.run(profile=True, backend="sim") if on_board else result
    measured = DesignPoint.of_run(counted, name, plan.macs)
    measured = replace(measured, traffic={"host": measured.traffic["host"]})
    if on_board and result.profile and result.profile.host_seconds:
        measured = measured.timed(result.profile.host_seconds)
    return plan.predict(name), measured


def draw(points: Sequence[DesignPoint], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    try:
        bar_chart(points, folder / "gemm_bars.svg")
        plot(points, folder / "gemm_roofline.svg")
        print(f"drew gemm_bars.svg and gemm_roofline.svg in {folder.resolve()}", file=sys.stderr)
    except aieplug.UsageError as error:  # matplotlib is an extra
        print(error, file=sys.stderr)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("-M", type=int, default=512, help="rows of a and c")
    add("-K", type=int, default=480, help="columns of a, and rows of b")
    add("-N", type=int, default=480, help="columns of b and c")
    add("-d", "--device", choices=["npu1", "npu2"], help="by default the board's")
    add("--backend", help="such as sim or xrt; by default a board, or else the simulator")
    add("--json", action="store_true", help="print the design points, and draw only if asked")
    add("-o", "--plots", type=Path, metavar="FOLDER", help="by default the current one")
    given = parser.parse_args(arguments)
    if not all(1 <= each <= LONGEST_SIDE for each in (given.M, given.K, given.N)):
        parser.error(f"-M, -K and -N must be from 1 to {LONGEST_SIDE}")

    pairs = [measure(name, schedule, given) for name, schedule in schedules().items()]
    points = [measured for _, measured in pairs]
    rows = [
        point.report() | {"bytes_predicted": predicted.bytes(), "bytes_measured": point.bytes()}
        for predicted, point in pairs
    ]
    if given.json:
        print(json.dumps(rows, indent=2))
    else:
        print(f"{'':26}{'cycles':>12}{'bytes predicted':>17}{'measured':>12}  of its roof")
        print("\n".join(map(ROW.format_map, rows)))
        print(f"{points[-1].advice}\nPASS!")
    if given.plots or not given.json:
        draw(points, given.plots or Path())


if __name__ == "__main__":
    try:
        main()
    except (OSError, aieplug.Error) as error:
        sys.exit(f"{type(error).__name__}: {error}")
