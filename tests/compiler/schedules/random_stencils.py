"""Random stencils under random schedules, against NumPy.

python -m tests.compiler.schedules.random_stencils FIRST_SEED COUNT
"""

import random
import sys
from itertools import product

import numpy as np

import aieplug

AXES = "zyx"


def random_term(rng, name, axes, shape):
    """An array, the code that adds its window to `total`, and what NumPy makes of that."""
    sizes = [rng.choice([1, 2, 3, 3] if len(axes) < 3 else [1, 2, 2]) for _ in axes]
    strides = [rng.choice([1, 1, 1, 2, 3, -1]) for _ in axes]
    gaps = [rng.choice([1, 1, 2]) for _ in axes]
    starts = [rng.randrange(2) + max(0, -s * (n - 1)) for s, n in zip(strides, shape, strict=True)]
    grids = zip(np.indices(shape), strides, starts, strict=True)
    corners = [grid * stride + start for grid, stride, start in grids]
    lengths = [c.max() + g * n for c, g, n in zip(corners, gaps, sizes, strict=True)]
    dtype = rng.choice(["int8", "uint8", "int16", "int32"])
    array = np.random.default_rng(rng.getrandbits(32)).integers(-999, 999, lengths).astype(dtype)

    def element(taps):
        sums = zip(axes, strides, starts, gaps, taps, strict=True)
        index = ", ".join(f"{s} * {axis} + {o} + {g} * {tap}" for axis, s, o, g, tap in sums)
        return f"np.int32({name}[{index}])"

    offsets = list(product(*map(range, sizes)))
    if rng.random() < 0.5:  # a rectangle, as loops
        taps = [name + axis for axis in axes]
        lines = [" " * d + f"for {tap} in range({sizes[d]}):" for d, tap in enumerate(taps)]
        lines.append(" " * len(taps) + f"total += {element(taps)} * ({' + 2 * '.join(taps)} + 1)")
        weights = {at: at[0] + 2 * sum(at[1:]) + 1 for at in offsets}
    else:  # any shape
        chosen = rng.sample(offsets, rng.randint(1, min(5, len(offsets))))
        weights = {at: rng.randint(-5, 5) or 7 for at in chosen}
        lines = ["total += " + " + ".join(f"{element(at)} * {w}" for at, w in weights.items())]
    expected = sum(
        array[tuple(c + g * k for c, g, k in zip(corners, gaps, at, strict=True))].astype(int) * w
        for at, w in weights.items()
    )
    return array, lines, expected


def random_schedule(rng, loops, inputs):
    schedule, loops = aieplug.Schedule(), list(loops)
    for _ in range(rng.choice([0, 0, 1, 1, 2])):
        axis = rng.choice(loops)
        schedule = schedule.split(axis, rng.choice([2, 3, 4, 16, 64]))
        loops[loops.index(axis) : loops.index(axis) + 1] = f"{axis}_outer", f"{axis}_inner"
    if rng.random() < 0.3:
        schedule = schedule.reorder(*rng.sample(loops, rng.randint(1, len(loops))))
    for array, axis in product(inputs, loops):
        if rng.random() < 0.45:
            schedule = schedule.reuse_at(array, axis)
    return schedule.buffer_at("out", rng.choice(loops)) if rng.random() < 0.2 else schedule


def check(seed, device):
    rng = random.Random(seed)
    axes = AXES[-(seed % 3 + 1) :]
    shape = [rng.randint(1, 6) for _ in axes[1:]] + [rng.randint(1, 200 // len(axes) ** 2)]
    terms = {name: random_term(rng, name, axes, shape) for name in "abc"[: rng.randint(1, 3)]}
    dtype, assign, has_ids = rng.choice(["int16", "int32"]), rng.choice(["=", "+="]), seed % 4 == 0
    parameters = [f"{name}: aieplug.In[np.{term[0].dtype}]" for name, term in terms.items()]
    lines = [f"def stencil(out: aieplug.Out[np.{dtype}], {', '.join(parameters)}, bias: int):"]
    for d, axis in enumerate(axes):
        over = f"for {axis} in range({shape[d]}):"
        lines.append(f" {axis} = aieplug.global_id({d})" if has_ids else " " * (d + 1) + over)
    body = [f"total = np.int32(bias + {axes[0]})"]
    body += [line for _, code, _ in terms.values() for line in code]
    body.append(f"out[{', '.join(f'{axis} + 1' for axis in axes)}] {assign} np.{dtype}(total)")
    text = "\n".join(lines + [" " * (1 if has_ids else len(axes) + 1) + line for line in body])

    out = np.random.default_rng(seed).integers(99, size=[n + 2 for n in shape]).astype(dtype)
    expected, inside = out.copy(), (slice(1, -1),) * len(axes)
    total = sum(term[2] for term in terms.values()) + seed + np.indices(shape)[0]
    expected[inside] = total + out[inside] * (assign == "+=")
    schedule = random_schedule(rng, axes, terms)
    plan = aieplug.kernel(text).plan(
        out,
        *(term[0] for term in terms.values()),
        seed,
        size=shape if has_ids else None,
        schedule=schedule,
        device=device,
    )
    result, story = plan.run(profile=True, checks=True), f"{text}\n{schedule}\n{plan}"
    assert (out == expected).all(), story
    assert result.profile.traffic["host"] == plan.host_bytes, story
    assert not result.warnings, f"{story}\n{result.warnings}"


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    for seed in range(first, first + count):
        try:
            check(seed, f"npu{seed % 2 + 1}")
        except (aieplug.Error, AssertionError) as error:
            print(f"seed {seed}: {type(error).__name__}: {error}", flush=True)
