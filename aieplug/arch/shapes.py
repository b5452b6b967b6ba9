"""The shapes of a vector multiply: which elements meet in each accumulator lane."""

from collections.abc import Callable
from typing import NamedTuple


class Layout(NamedTuple):
    """Each of `lanes` results is the sum of `terms` products."""

    lanes: int
    terms: int
    pick: Callable[[int, int], tuple[int, int]]  # (lane, term) to an element of A and one of B
    sparse_columns: int = 0

    def transposed(self, columns: int) -> "Layout":
        """This product of matrices, with B stored column after column."""

        def pick(lane: int, term: int) -> tuple[int, int]:
            return self.pick(lane, term)[0], lane % columns * self.terms + term

        return self._replace(pick=pick)


def matrix(rows: int, inner: int, columns: int, channels: int = 1) -> Layout:
    """Row-major matrices, with the channels of an element side by side."""

    def pick(lane: int, term: int) -> tuple[int, int]:
        cell, channel = divmod(lane, channels)
        row, column = divmod(cell, columns)
        a, b = row * inner + term, term * columns + column
        return a * channels + channel, b * channels + channel

    return Layout(rows * columns * channels, inner, pick)


def sparse(rows: int, inner: int, columns: int) -> Layout:
    """B keeps two of every four rows. This picks the first of the four elements of A on offer."""

    def pick(lane: int, term: int) -> tuple[int, int]:
        row, column = divmod(lane, columns)
        return row * inner + term // 2 * 4, term * columns + column

    return Layout(rows * columns, inner // 2, pick, columns)


def elementwise(lanes: int, terms: int) -> Layout:
    return Layout(lanes, terms, lambda lane, term: (term * lanes + lane,) * 2)


def convolution(outputs: int, taps: int, channels: int = 1) -> Layout:
    def pick(lane: int, tap: int) -> tuple[int, int]:
        return lane + tap * channels, tap * channels + lane % channels

    return Layout(outputs * channels, taps, pick)


def complex_elementwise(numbers: int, products: int) -> Layout:
    """All terms are added: it is the negation mask that makes this a complex product."""

    def pick(lane: int, term: int) -> tuple[int, int]:
        product, part = divmod(term, 2)
        real = 2 * (product * numbers + lane // 2)
        return real + part, real + (part ^ lane % 2)

    return Layout(2 * numbers, 2 * products, pick)


def _only_all_or_none(lane: int, term: int) -> int:
    return 0xFF


class Shape(NamedTuple):
    a_bits: int
    b_bits: int
    layout: Layout
    # The bits of the negation mask that govern a term. Only their agreement has a known meaning.
    negators: Callable[[int, int], int] = _only_all_or_none
