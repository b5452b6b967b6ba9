"""Runs many vector instructions as one program, since each translation takes milliseconds."""

import numpy as np

from tests.simulator.core.harness import BASE, Machine

_SAVES = {
    "x4": ["vst wl4", "vst wh4"],
    "wl4": ["vst wl4"],
    "bml4": ["vst amll4", "vst amlh4"],
    "cm4": ["vst amll4", "vst amlh4", "vst amhl4", "vst amhh4"],
    "r20": ["st r20"],
    "r21:r20": ["st r20", "st r21"],
}
_RESULT_BYTES = 256


class Batch:
    """Each statement's results go to registers numbered 4 (x4, cm4 ...), or to r20 and r21."""

    def __init__(self, statements):
        self.layouts, lines = {}, []
        for number, statement in enumerate(statements):
            lines += [f"movxm p7, #{BASE + number * _RESULT_BYTES}", statement, *["nop"] * 9]
            self.layouts[statement] = []
            for register in statement.replace(",", " ").split():
                if register in _SAVES:
                    saves = _SAVES[register]
                    size = 32 if saves[0].startswith("v") else 4
                    lines += [f"{save}, [p7], #{size}" for save in saves]
                    self.layouts[statement].append(size * len(saves))
        self.machine = Machine("\n".join(lines))

    def run(self, **registers):
        """For each statement, the bytes of each of its results."""
        self.machine.run(**registers)
        results = {}
        for number, (statement, sizes) in enumerate(self.layouts.items()):
            saved = self.machine.get(BASE + number * _RESULT_BYTES, np.uint8, sum(sizes))
            results[statement] = [part.tobytes() for part in np.split(saved, np.cumsum(sizes)[:-1])]
        return results


def lane_dtype(bits, signed):
    return np.dtype(f"<{'i' if signed else 'u'}{bits // 8}")


def random_lanes(rng, dtype, size=64):
    """`size` bytes of lanes, of every magnitude and with many at the edges of their range."""
    limits, count = np.iinfo(dtype), size // np.dtype(dtype).itemsize
    lanes = rng.integers(limits.min, limits.max, count, dtype, endpoint=True)
    lanes >>= rng.integers(0, limits.bits, count, dtype)
    edges = np.array([limits.min, limits.min + 1, 0, 1, limits.max], dtype)
    return np.where(rng.random(count) < 0.3, rng.choice(edges, count), lanes)
