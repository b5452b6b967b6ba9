"""What the compiler gives up when a kernel's code does not fit."""

import numpy as np
import pytest

import aieplug
from aieplug import In, Out
from aieplug.compiler import building
from aieplug.compiler import codegen as backend

SOURCE = np.arange(83, dtype=np.int32) * 37


def taps(dst: Out[np.int32], src: In[np.int32]):
    i = aieplug.global_id()
    dst[i] = 0
    for k in range(20):
        dst[i] += src[i + k] ^ k


def first(dst: Out[np.int32], src: In[np.int32]):
    dst[0] = src[0] // src[1]


@pytest.fixture(autouse=True)
def empty_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("AIEPLUG_CACHE", str(tmp_path))


@pytest.mark.parametrize(
    ("room", "loss", "has_vectors"),
    [(800, "Unrolling is", True), (100, "Vectors and unrolling are", False)],
)
def test_unrolling_goes_before_vectors(monkeypatch, room, loss, has_vectors):
    monkeypatch.setattr(building, "_ROOM", room)
    kernel, result = aieplug.kernel(taps), np.zeros(64, np.int32)
    kernel.run(result, SOURCE, size=64)
    assert kernel.explain().startswith(f"{loss} given up")
    assert (kernel.build().lanes > 1) == has_vectors
    np.testing.assert_array_equal(result, sum(SOURCE[k : k + 64] ^ k for k in range(20)))


def test_a_kernel_with_nothing_to_give_up_is_compiled_once(monkeypatch):
    modules, compile_module = [], backend.compile_module
    monkeypatch.setattr(building, "_ROOM", 10)
    monkeypatch.setattr(
        backend, "compile_module", lambda x, isa: modules.append(x) or compile_module(x, isa)
    )
    aieplug.kernel(first).build(SOURCE.copy(), SOURCE)
    assert sum("first" in each.functions for each in modules) == 1
