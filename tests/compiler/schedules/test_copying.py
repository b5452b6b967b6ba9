"""Copies at affine indices, against the same loops in Python."""

import random
import tracemalloc

import numpy as np
import pytest

from aieplug.compiler.schedules.affine import Affine

pytest.importorskip("islpy")

from aieplug.compiler.schedules.streaming import copying
from aieplug.compiler.schedules.streaming.copying import Indexed, copy

Y, X = Affine.counter("y"), Affine.counter("x")


@pytest.mark.parametrize("small", [1, 20])
def test_random_indices_and_conditions(small, monkeypatch):
    monkeypatch.setattr(copying, "_SMALL", small)
    rng = random.Random(small)
    source = np.arange(1, 1201).reshape(40, 30).T[::-1, ::2]

    def any_sum():
        return Y * rng.randint(-2, 2) + X * rng.randint(-2, 2) + rng.randint(-3, 20)

    for _ in range(40):
        index = any_sum(), any_sum()
        condition = tuple(
            tuple(any_sum() for _ in range(rng.randint(0, 2))) for _ in range(rng.randint(1, 2))
        )
        got, expected = np.zeros((2, 9, 13), int)
        for y, x in np.ndindex(9, 13):
            turn = {"y": y, "x": x}
            row, column = (each.at(turn) for each in index)
            holds = any(all(each.at(turn) >= 0 for each in clause) for clause in condition)
            if holds and 0 <= row < 30 and 0 <= column < 20:
                expected[y, x] = source[row, column]
        copy(Indexed(got, (Y, X)), Indexed(source, index), {"y": 9, "x": 13}, condition)
        np.testing.assert_array_equal(got, expected)


def test_a_large_triangle_needs_no_array_of_indices():
    source, got = np.ones((1500, 1500), np.uint8), np.zeros((1500, 1500), np.uint8)
    tracemalloc.start()
    copy(Indexed(got, (Y, X)), Indexed(source, (X, Y)), {"y": 1500, "x": 1500}, ((X - Y,),))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (got == np.triu(source)).all() and peak < got.nbytes // 2
