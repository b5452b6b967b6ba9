"""Compiled functions must do what Python does with the same source."""

from enum import IntEnum
from pathlib import Path
from typing import Annotated, cast

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aieplug.cache import digest
from aieplug_sim.native import NativeModule
from aieplug_sim.native.compiler import compile_functions
from aieplug_sim.native.intrinsics import (
    address_of,
    copy_bytes,
    count_bits,
    load_word,
    size_of,
    store_word,
    zero_bytes,
)
from aieplug_sim.native.records import Array, Byte, Record, Ref, Word, record

SCALE = 7


class Colour(IntEnum):
    RED = 1
    BLUE = 5


@record
class Point(Record):
    x: int
    y: int


@record
class Node(Record):
    weight: int
    next: Ref["Node | None"]


@record
class Shape(Node):
    corners: Annotated[Array[Point], 3]
    data: Annotated[Array[Byte], 16]
    words: Annotated[Array[Word], 2]


def arithmetic(a: int, b: int) -> int:
    """A docstring is allowed."""
    size = max(a, -a)
    total = (a + b * SCALE - (a ^ b)) >> 2 | (a & b) << 3
    total += size // 5 + size % 9 + min(a, b)
    total += count_bits(size) + (b in (0, SCALE, a)) + (a & ~b)
    return total if a != b else Colour.BLUE


def control(a: int, b: int) -> int:
    total = 0
    for i in range(a & 15):
        if i == 3 or (i > 8 and not b < 0):
            continue
        while total >= 10:
            total -= 7
            if total <= b:
                break
        total += i
    return total + (a > 0 and b > 0) + greatest_divisor(a & 255, b & 255)


def greatest_divisor(a: int, b: int) -> int:
    return a if b == 0 else greatest_divisor(b, a % b)


def total_weight(node: Node | None) -> int:
    total = 0
    while node is not None and node.weight > 0:
        total += node.weight
        node = node.next
    return total


def scramble(node: Node, value: int) -> None:
    shape = cast(Shape, node)
    data = address_of(shape.data)
    shape.corners[1].y = value
    copy_bytes(
        address_of(shape.corners[2]), address_of(shape.corners[1]), size_of(shape.corners[1])
    )
    store_word(data + 1, value & 0xFFFFFFFF)
    copy_bytes(data + 3, data, 8)
    zero_bytes(data + 5, 1)
    shape.data[15] = value & 255
    shape.words[1] = value & 0xFFFFFFFF
    shape.weight = load_word(data + 4) + shape.data[15] + shape.words[1]


def is_even(n: int) -> bool:
    return n == 0 or is_odd(n - 1)


def is_odd(n: int) -> bool:
    return not (n == 0 or not is_even(n - 1))


@pytest.fixture(scope="module", params=[(), (control, is_odd, scramble)], ids=["plain", "hot"])
def module(request):
    edition = digest(Path(__file__).read_bytes()).hex()  # the cache does not notice edits to tests
    return NativeModule(f"test-{edition}-{len(request.param)}", *ENTRIES, hot=request.param)


ENTRIES = (arithmetic, control, total_weight, scramble, is_even)
numbers = st.integers(-(2**40), 2**40) | st.integers(-20, 20)


@settings(derandomize=True, deadline=None)
@given(numbers, numbers)
def test_arithmetic_and_control_flow(module, a, b):
    for function in (arithmetic, control):
        assert module.bind(function)(a, b) == function(a, b)


def test_functions_may_call_each_other_in_turn(module):
    assert [module.bind(is_even)(n) for n in range(5)] == [1, 0, 1, 0, 1]


@settings(derandomize=True, deadline=None, max_examples=30)
@given(numbers)
def test_records_and_raw_memory(module, value):
    compiled, interpreted = Shape(), Shape()
    module.bind(scramble)(compiled, value)
    scramble(interpreted, value)
    assert bytes(compiled) == bytes(interpreted)
    assert compiled.corners[2].y == value


def test_references_set_in_python_are_followed(module):
    nodes = [Node(weight=3), Shape(weight=40), Node(weight=500)]
    nodes[0].next, nodes[1].next = nodes[1], nodes[2]
    assert module.bind(total_weight)(nodes[0]) == 543
    assert module.bind(total_weight)(None) == 0
    assert nodes[0].next == nodes[1] and nodes[2].next is None


def uses_a_list(a: int) -> int:
    return [a]


def uses_a_float(a: int) -> int:
    return a * 0.5


def misspells_a_field(point: Point) -> int:
    return point.z


def passes_the_wrong_record(point: Point) -> int:
    return total_weight(point)


def calls_a_library(a: int) -> int:
    return np.sqrt(a)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (uses_a_list, "outside the native subset"),
        (uses_a_float, "outside the native subset"),
        (misspells_a_field, "not a field of Point"),
        (passes_the_wrong_record, "passes Point for Node"),
        (calls_a_library, "outside the native subset"),
    ],
)
def test_other_python_is_refused(function, message):
    with pytest.raises(SyntaxError, match=f"{function.__name__}: .*{message}"):
        compile_functions([function])
