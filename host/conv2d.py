"""A 3x3 convolution, with and without reuse buffers: see docs/schedules.md."""

import argparse
import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

import aieplug
from aieplug import In, Out, Schedule
from aieplug.arch.devices import DEVICES
from aieplug.profile.roofline import DesignPoint, bar_chart, plot
from aieplug.profile.roofline.pictures import NEEDS_EXTRA, can_plot

SHIFT = 4  # so that any sum of nine products fits the result
WIDEST_ROW = 4096  # nine copies of it fit a tile
MOST_PIXELS = 1 << 26


@aieplug.kernel
def conv2d(out: Out[np.int16], image: In[np.uint8], weights: In[np.int8]) -> None:
    for y in range(out.shape[0]):
        for x in range(out.shape[1]):
            total = np.int32(0)
            for r in range(3):
                for c in range(3):
                    total += np.int32(image[y + r, x + c]) * weights[r, c]
            out[y, x] = aieplug.shift_right(total, SHIFT, np.int16)


def schedules(width: int) -> dict[str, Schedule]:
    """The plainest first. A wide image is done in strips."""
    plain, x = Schedule(), "x"
    if width > WIDEST_ROW:
        strips = -(-width // WIDEST_ROW)
        plain, x = plain.split("x", -(-width // strips)).reorder("x_outer", "y"), "x_inner"
    window = plain.reuse_at("image", x)
    lines = window.reuse_at("image", "y").reuse_at("weights", "y")
    return {"no schedule": plain, "reuse_at x": window, "reuse_at x, y": lines}


def measure(
    name: str, schedule: Schedule, image: NDArray[Any], weights: NDArray[Any], given: Any
) -> tuple[DesignPoint, int]:
    """Check a run against NumPy. Gives its design point, and the host bytes predicted for it."""
    sums = np.einsum("yxrc,rc->yx", sliding_window_view(image, (3, 3)), weights.astype(np.int32))
    expected = (sums + (1 << SHIFT - 1)) >> SHIFT
    out = np.empty(expected.shape, np.int16)
    plan = conv2d.plan(out, image, weights, schedule=schedule, device=given.device)

    def checked(backend: str | None) -> aieplug.Result:
        out[...] = ~expected
        result = plan.run(profile=True, backend=backend)
        if wrong := np.count_nonzero(out != expected):
            sys.exit(f"FAIL: {name}: {wrong} elements differ from NumPy's")
        return result

    result = checked(given.backend)
    if result.backend != "sim":  # a board counts neither bytes nor cycles
        result = checked("sim")
    return DesignPoint.of_run(result, name, plan.macs), plan.predict().bytes("host")


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("-d", "--device", choices=DEVICES, default="npu1")
    add("--height", type=int, default=256, help="of the result")
    add("--width", type=int, default=2048, help="of the result")
    add("--backend", help="such as sim or xrt; by default a board, or else the simulator")
    add("--plots", type=Path, default=Path(), metavar="FOLDER", help="by default the current one")
    add("--json", action="store_true", help="print the design points, plainest first")
    given = parser.parse_args(arguments)
    if min(given.height, given.width) < 1 or given.height * given.width > MOST_PIXELS:
        parser.error(
            f"--height and --width must be positive, and make at most {MOST_PIXELS:,} pixels"
        )

    rng = np.random.default_rng(0)
    image = rng.integers(0, 256, (given.height + 2, given.width + 2), np.uint8)
    weights = rng.integers(-128, 128, (3, 3), np.int8)
    runs = [measure(*each, image, weights, given) for each in schedules(given.width).items()]
    points = [point for point, _ in runs]
    drawn = NEEDS_EXTRA
    if can_plot():
        given.plots.mkdir(parents=True, exist_ok=True)
        bar_chart(points, bars := given.plots / "conv2d_bars.svg")
        plot(points, roofline := given.plots / "conv2d_roofline.svg")
        drawn = f"drew {bars} and {roofline}"
    print(drawn, file=sys.stderr)
    if given.json:
        reports = [
            point.report() | {"bytes_predicted": predicted, "bytes_measured": point.bytes("host")}
            for point, predicted in runs
        ]
        print(json.dumps(reports, indent=2))
        return
    print(f"{'':14}{'sim. cycles':>12}{'bytes predicted':>17}{'measured':>12}  of its roof")
    for point, predicted in runs:
        figures = f"{point.cycles:12,}{predicted:17,}{point.bytes('host'):12,}"
        print(f"{point.name:14}{figures}{point.efficiency:13.0%}")
    print(f"With {points[0].name}: {points[0].advice}")
    print("PASS!")


if __name__ == "__main__":
    try:
        main()
    except (OSError, aieplug.Error) as error:
        sys.exit(f"{type(error).__name__}: {error}")
