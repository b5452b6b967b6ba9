"""Bilinear interpolation, from the naive form to one pixel a lane: see host/README.md.

The steps are those of AMD's tutorial "AI Engine Algorithm Performance Optimization". Pixels are
uint8, fractions are 256ths in a uint8, and sums are exact in int32 and rounded once.
"""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy import int32, uint8
from numpy.typing import NDArray
from rich.console import Console

import aieplug
from aieplug import In, Out

Array = NDArray[Any]
BATCH = 2048  # pixels that a step is timed on; they fit a tile with their work buffers
LANES = 32
MOST_VALUES = 1 << 25  # of an enlarged picture


def rounded(total: Any) -> Any:
    return (total + 0x8000) >> 16


def dot_product(fields: Any) -> Any:
    """A pixel's six fields are its four neighbours and its two fractions."""
    x, y = int32(fields[4]), int32(fields[5])
    weights = (256 - x) * (256 - y), x * (256 - y), (256 - x) * y, x * y
    return rounded(sum(weights[k] * fields[k] for k in range(4)))


def mix(first: Any, second: Any, fraction: Any) -> Any:
    return first * (256 - int32(fraction)) + second * int32(fraction)


def pairwise(fields: Any) -> Any:
    """The same sum in three pairs, with six products in place of eight."""
    top, bottom = mix(fields[0], fields[1], fields[4]), mix(fields[2], fields[3], fields[4])
    return rounded(mix(top, bottom, fields[5]))


# A record is a pixel's fields and two unused bytes.
@aieplug.kernel
def naive(out: Out[uint8], records: In[uint8]) -> None:
    for i in range(len(out)):
        out[i] = dot_product(records[i])


# One loop takes the records apart, into a vector of each field, and another does the arithmetic.
@aieplug.kernel
def split_loops(out: Out[uint8], records: In[uint8], work: Out[uint8]) -> None:
    for group in range(len(work)):
        for lane in range(LANES):
            for k in range(6):
                work[group, k, lane] = records[LANES * group + lane, k]
    for group in range(len(work)):
        for lane in range(LANES):
            out[LANES * group + lane] = dot_product([work[group, k, lane] for k in range(6)])


def take_apart(records: Any, corners: Any, x: Any, y: Any) -> None:
    for i in range(len(records)):
        for k in range(4):
            corners[k, i] = records[i, k]
        x[i], y[i] = records[i, 4], records[i, 5]


# Separate arguments never overlap, which is what `restrict` promises in C++.
@aieplug.kernel
def no_alias(
    out: Out[uint8], records: In[uint8], corners: Out[uint8], x: Out[uint8], y: Out[uint8]
) -> None:
    take_apart(records, corners, x, y)
    for i in range(len(out)):
        out[i] = dot_product(
            [corners[0, i], corners[1, i], corners[2, i], corners[3, i], x[i], y[i]]
        )


@aieplug.kernel
def pairwise_sums(
    out: Out[uint8], records: In[uint8], corners: Out[uint8], x: Out[uint8], y: Out[uint8]
) -> None:
    take_apart(records, corners, x, y)
    for i in range(len(out)):
        out[i] = pairwise([corners[0, i], corners[1, i], corners[2, i], corners[3, i], x[i], y[i]])


# Each field arrives in an array of its own, so one load gives it for a vector of pixels.
@aieplug.kernel
def pixel_a_lane(
    out: Out[uint8],
    top_left: In[uint8],
    top_right: In[uint8],
    bottom_left: In[uint8],
    bottom_right: In[uint8],
    x: In[uint8],
    y: In[uint8],
) -> None:
    for i in range(len(out)):
        out[i] = pairwise([top_left[i], top_right[i], bottom_left[i], bottom_right[i], x[i], y[i]])


def interpolated(fields: Sequence[Array], unit: int) -> Array:
    """NumPy's answer in float64, for fractions that count `unit` to a pixel."""
    *corners, x, y = (np.asarray(each, np.float64) for each in fields)
    x, y = x / unit, y / unit
    weights = (1 - x) * (1 - y), x * (1 - y), (1 - x) * y, x * y
    return np.asarray(sum(map(np.multiply, weights, corners)))


def checked_run(name: str, fields: Sequence[Array], kernel: Any, *rest: Array, **how: Any) -> Any:
    out = np.zeros(len(fields[0]), uint8)
    result = kernel.run(out, *rest, **how)
    if wrong := np.count_nonzero(out != np.floor(interpolated(fields, 256) + 0.5)):
        sys.exit(f"FAIL: {name}: {wrong} pixels differ from NumPy's")
    return out, result


def climb(device: str, backend: str | None) -> None:
    records = np.random.default_rng(0).integers(256, size=(BATCH, 8), dtype=uint8)
    fields, work = list(records.T[:6]), np.zeros((BATCH // LANES, 6, LANES), uint8)
    buffers = np.zeros((4, BATCH), uint8), *np.zeros((2, BATCH), uint8)
    steps = {
        "naive": (naive, records),
        "split loops": (split_loops, records, work),
        "no-alias buffers": (no_alias, records, *buffers),
        "pairwise sums": (pairwise_sums, records, *buffers),
        "one pixel a lane": (pixel_a_lane, *fields),
    }
    print(f"{'step on ' + device:<18}{'lanes':>5}  {'IIs':<14}{'cycles a pixel':>14}")
    before = None
    for name, step in steps.items():
        _, result = checked_run(name, fields, *step, device=device, backend=backend, profile=True)
        cycles = sum(sum(tile.intervals) for tile in result.profile.tiles.values()) / BATCH
        build = step[0].build()
        iis = ", ".join(map(str, build.iis))
        print(f"{name:<18}{build.lanes:>5}  {iis:<14}{cycles:>14.2f}  {verdict(before, cycles)}")
        before = cycles


def verdict(before: float | None, cycles: float) -> str:
    if not before or not cycles:
        return "" if cycles else "not measured"
    if 0.95 < before / cycles < 1.05:
        return "gains nothing"
    return f"{before / cycles:.1f}x faster" if cycles < before else f"{cycles / before:.1f}x slower"


def gathered(picture: Array, scale: float) -> tuple[list[Array], list[Array]]:
    """The six fields of each new value: exact, and as the kernels take them."""
    lengths = picture.shape[:2]
    if not scale >= 1 or not picture.size * scale * scale <= MOST_VALUES:
        most = (MOST_VALUES / picture.size) ** 0.5
        raise ValueError(f"--scale must be from 1 to {most:.3g} for a picture of this size")
    # Pixels' centres are aligned, and the border is repeated.
    y, x = (np.clip((np.arange(int(n * scale)) + 0.5) / scale - 0.5, 0, n - 1) for n in lengths)

    def fields(y: Array, x: Array) -> list[Array]:
        rows, columns = (
            [np.minimum(places.astype(int) + step, n - 1) for step in (0, 1)]
            for places, n in zip((y, x), lengths, strict=True)
        )
        corners = [picture[np.ix_(row, column)] for row in rows for column in columns]
        return [*corners, x[:, None] % 1, y[:, None, None] % 1]

    *corners, across, down = fields(np.rint(y * 256) / 256, np.rint(x * 256) / 256)
    fractions = [(256 * each).astype(uint8) for each in (across, down)]
    return fields(y, x), list(np.broadcast_arrays(*corners, *fractions))


def generated_picture() -> Array:
    """A sun over two ridges, in 32 x 24 pixels."""
    y, x = np.mgrid[:24, :32]
    picture = np.stack([70 + 10 * np.minimum(y, 18), 90 + 4 * y, 210 - 5 * y], axis=-1)
    picture[np.hypot(x - 21, y - 8) < 4.2] = 255, 235, 130
    picture[y > 9 + abs(x - 9) * 0.7] = 80, 60, 120
    picture[y > 18 + 2 * np.sin(x / 3.5)] = 20, 85, 70
    return picture.astype(uint8)


def read_picture(path: Path) -> Array:
    from PIL import Image, ImageOps

    try:
        with Image.open(path) as file:
            return np.asarray(ImageOps.exif_transpose(file).convert("RGB"))
    except Image.DecompressionBombError as error:
        raise ValueError(error) from None


def write_picture(picture: Array, path: Path) -> None:
    from PIL import Image

    Image.fromarray(picture).save(path)


def show(picture: Array) -> None:
    """In a terminal, as half blocks of colour."""
    console = Console(highlight=False)
    if console.color_system:
        step = -(-max(picture.shape) // min(console.width, 80))
        colours = [[f"#{x.tobytes().hex()}" for x in row] for row in picture[::step, ::step]]
        for rows in zip(colours[::2], colours[1::2], strict=False):
            console.print("".join(map("[{} on {}]▀[/]".format, *rows)))


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("picture", nargs="?", type=Path, help="a file to enlarge; by default one is generated")
    add("-s", "--scale", type=float, default=10, help="how many times wider, by default 10")
    add("-o", "--output", type=Path, help="write the enlarged picture there")
    add("-d", "--device", choices=["npu1", "npu2"], help="by default the board's")
    add("--backend", help="such as sim or xrt; by default a board, or else the simulator")
    given = parser.parse_args(arguments)
    picture = read_picture(given.picture) if given.picture else generated_picture()
    if given.picture and given.output and given.output.resolve() == given.picture.resolve():
        raise ValueError("--output would overwrite the picture")
    exact, fields = gathered(picture, given.scale)

    device = aieplug.chosen_device(given.device, given.backend).name
    climb(device, given.backend)
    flat = [each.ravel() for each in fields]
    out, result = checked_run(
        "the picture", flat, pixel_a_lane, *flat, device=device, backend=given.backend
    )
    out = out.reshape(fields[0].shape)
    error = abs(out - interpolated(exact, 1))
    show(out)
    print("\nEnlarged {1} x {0} to {3} x {2}".format(*picture.shape[:2], *out.shape), end=" ")
    print(f"on {result.backend}: uint8 pixels, 8-bit fractions, exact int32 sums.")
    print(f"Error from float64: at most {error.max():.2f} of 255, {error.mean():.2f} on average.")
    if given.output:
        write_picture(out, given.output)
    print("PASS!")


if __name__ == "__main__":
    try:
        main()
    except ModuleNotFoundError as error:
        sys.exit(f"{error}; picture files need Pillow: pip install pillow")
    except (ValueError, OSError, aieplug.Error) as error:
        sys.exit(f"{type(error).__name__}: {error}")
