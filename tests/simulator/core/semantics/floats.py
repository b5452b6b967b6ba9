"""What the floating-point tests share: roundings, inputs and an exact model of the adder."""

import math
from fractions import Fraction

import ml_dtypes
import numpy as np


def to_nearest(tie):
    return lambda x: np.where(x % 1 == 0.5, tie(x), np.rint(x))


def away_from_zero(x):
    return np.copysign(np.ceil(abs(x)), x)


ROUNDINGS = {
    0: np.floor,
    1: np.ceil,
    2: np.trunc,
    3: away_from_zero,
    8: to_nearest(np.floor),
    9: to_nearest(np.ceil),
    10: to_nearest(np.trunc),
    11: to_nearest(away_from_zero),
    12: np.rint,
    13: to_nearest(lambda x: 2 * x - np.rint(x)),
}


def bfloats(numbers):
    return np.asarray(numbers).astype(ml_dtypes.bfloat16)


def scattered(rng, size, spread=6):
    numbers = rng.normal(size=size) * 2.0 ** rng.integers(-spread, spread, size)
    return numbers * (rng.random(size) > 0.1)


def aligned_sum(terms):
    """AM020's adder, in exact arithmetic. A term is the tuple of its finite, normal factors."""
    terms = [[float(factor) for factor in term] for term in terms if all(term)]
    if not terms:
        return 0
    largest = max(sum(math.frexp(factor)[1] - 1 for factor in term) for term in terms)
    unit = Fraction(2) ** (largest - 23)
    return np.float32(sum(round(Fraction(math.prod(term)) / unit) for term in terms) * unit)
