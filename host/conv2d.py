"""A 3x3 convolution, with and without reuse buffers: see host/README.md."""

import argparse
import json
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import aieplug
from aieplug import In, Out, Schedule
from aieplug.profile.roofline import DesignPoint, bar_chart, plot

SHIFT = 4  # so that any sum of nine products fits the result
WIDEST_ROW = 4096  # nine copies of it fit a tile
MOST_PIXELS = 1 << 26
ROW = "{name:26}{cycles:12,}{bytes_predicted:17,}{bytes_measured:12,}{efficiency:13.0%}"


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
    name: str, schedule: Schedule, given: argparse.Namespace
) -> tuple[DesignPoint, DesignPoint]:
    """The predicted point and the measured one, of a run that is checked against NumPy."""
    random = np.random.default_rng(0)
    image = random.integers(0, 256, (given.height + 2, given.width + 2), np.uint8)
    weights = random.integers(-128, 128, (3, 3), np.int8)
    sums = np.einsum("yxrc,rc->yx", sliding_window_view(image, (3, 3)), weights.astype(np.int32))
    expected = ((sums + (1 << SHIFT - 1)) >> SHIFT).astype(np.int16)
    out = ~expected
    device = aieplug.chosen_device(given.device, given.backend)
    plan = conv2d.plan(out, image, weights, schedule=schedule, device=device)
    result = plan.run(profile=True, backend=given.backend)
    if wrong := np.count_nonzero(out != expected):
        sys.exit(f"FAIL: {name}: {wrong} elements differ from NumPy's")
    if result.backend != "sim":  # a board counts neither bytes nor cycles
        result = plan.run(profile=True, backend="sim")
    return plan.predict(name), DesignPoint.of_run(result, name, plan.macs)


def draw(points: Sequence[DesignPoint], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    try:
        bar_chart(points, folder / "conv2d_bars.svg")
        plot(points, folder / "conv2d_roofline.svg")
        print(
            f"drew conv2d_bars.svg and conv2d_roofline.svg in {folder.resolve()}", file=sys.stderr
        )
    except aieplug.UsageError as error:  # matplotlib is an extra
        print(error, file=sys.stderr)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--height", type=int, default=256, help="of the result")
    add("--width", type=int, default=2048, help="of the result")
    add("-d", "--device", choices=["npu1", "npu2"], help="by default the board's")
    add("--backend", help="such as sim or xrt; by default a board, or else the simulator")
    add("--json", action="store_true", help="print the design points, and draw only if asked")
    add("-o", "--plots", type=Path, metavar="FOLDER", help="by default the current one")
    given = parser.parse_args(arguments)
    if min(given.height, given.width) < 1 or given.height * given.width > MOST_PIXELS:
        parser.error(f"--height and --width must make from 1 to {MOST_PIXELS:,} pixels")

    pairs = [measure(name, schedule, given) for name, schedule in schedules(given.width).items()]
    points = [measured for _, measured in pairs]
    rows = [
        point.report() | {"bytes_predicted": predicted.bytes(), "bytes_measured": point.bytes()}
        for predicted, point in pairs
    ]
    if given.json:
        print(json.dumps(rows, indent=2))
    else:
        print(f"{'':26}{'sim. cycles':>12}{'bytes predicted':>17}{'measured':>12}  of its roof")
        print("\n".join(map(ROW.format_map, rows)))
        print(f"With {points[0].name}: {points[0].advice}\nPASS!")
    if given.plots or not given.json:
        draw(points, given.plots or Path())


if __name__ == "__main__":
    try:
        main()
    except (OSError, aieplug.Error) as error:
        sys.exit(f"{type(error).__name__}: {error}")
