"""`piece=` on Python kernels that ask for no id."""

import numpy as np
import pytest

import aieplug
from aieplug import In, Out, UsageError
from tests.single_kernel.kernels import integers


@aieplug.kernel
def numbered(out: Out[np.int32], source: In[np.int32]):
    for i in range(len(out)):
        out[i] = source[i] + i


@aieplug.kernel
def running_sums(out: Out[np.int32], source: In[np.int32]):
    total = np.int32(0)
    for i in range(len(out)):
        total += source[i]
        out[i] = total


@aieplug.kernel
def look_up(out: Out[np.int32], source: In[np.int32], table: In[np.int32], count: np.int32):
    for i in range(count):
        out[i] = table[source[i] % len(table)]


def test_a_loop_over_an_arrays_length_is_cut_by_proof():
    source, out = integers(1000), np.zeros(1000, np.int32)
    result = numbered.run(out, source, piece=256, profile=True)
    np.testing.assert_array_equal(out, source + np.arange(1000, dtype=np.int32))
    assert len(result.profile.tiles[0, 2].intervals) == 4


def test_without_a_proof_it_is_refused():
    with pytest.raises(UsageError, match="could change the answer"):
        running_sums.run(np.zeros(1024, np.int32), integers(1024), piece=256)


def test_a_kernel_that_is_told_its_length_may_be_declared():
    source, table, out = integers(1000), integers(16, 1), np.zeros(1000, np.int32)
    look_up.run(out, source, table, 1000, piece=300, length="count", whole="table")
    np.testing.assert_array_equal(out, table[source % 16])
