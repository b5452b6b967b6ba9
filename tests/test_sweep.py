"""Sweeps give the same trials here, on a process pool and on a Dask cluster."""

import linecache
import multiprocessing
import os
import pickle
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest

import aieplug
from aieplug import UsageError, sweep

# As in a notebook: a worker can neither import this nor find its text in a file.
CELL = """
import numpy as np
import aieplug
from aieplug.profile.roofline import DesignPoint

def triple(x):
    return 3 * x

@aieplug.kernel
def scale(dst: aieplug.Out[np.int16], src: aieplug.In[np.int16]) -> None:
    i = aieplug.global_id()
    dst[i] = triple(src[i])

src = np.arange(4096, dtype=np.int16)

def evaluate(candidate):
    kernel, options = candidate
    dst = np.zeros_like(src)
    result = kernel.run(dst, src, size=len(src), profile=True, backend="sim", **options)
    return DesignPoint.of_run(result), dst, result
"""
OPTIONS = [{"vectorise": False}, {"cores": 99}, {}, {}]


def process_pool(workers=2):
    return ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"))


@pytest.fixture(params=["threads", "processes", "dask"])
def executor(request, tmp_path):
    if request.param != "dask":
        with ThreadPoolExecutor(2) if request.param == "threads" else process_pool() as pool:
            yield pool
        return
    dask = pytest.importorskip("distributed", reason="install aieplug[dev] for Dask")
    # Even with no dashboard, a scheduler serves HTTP, by default on every interface.
    http = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        dask.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs=http,
            local_directory=str(tmp_path),
        ) as cluster,
        dask.Client(cluster) as client,
    ):
        yield client.get_executor()


def test_kernels_from_a_notebook_run_on_any_executor(executor, monkeypatch):
    monkeypatch.setitem(linecache.cache, "<cell>", (0, None, CELL.splitlines(True), "<cell>"))
    cell = {"__name__": "<notebook>"}
    exec(compile(CELL, "<cell>", "exec"), cell)
    candidates = [(cell["scale"], options) for options in OPTIONS]
    (here,) = sweep(cell["evaluate"], candidates[-1:]).values()  # a kernel that has been run
    trials = sweep(cell["evaluate"], candidates, executor)
    assert [each.candidate for each in trials] == candidates
    assert [each.reason for each in trials if "cores on npu1" not in str(each.reason)] == [None] * 3
    for point, dst, result in trials.values():
        np.testing.assert_array_equal(dst, 3 * np.arange(4096))
        assert f"{point.cycles:,} cycles" in str(result.profile)
    ranked = trials.ranked(lambda value: value[0].cycles)
    assert [each.candidate[1] for each in ranked] == [{}, {}, *OPTIONS[:2]]
    assert ranked[0].value[0] == here[0]


def test_failures_are_kept_and_ranked_last():
    trials = sweep(lambda n: 12 / n, iter([2, 0, 4]))
    assert [each.candidate for each in trials.ranked()] == [4, 2, 0]
    assert trials[1].reason.startswith("ZeroDivisionError") and "12 / n" in trials[1].traceback
    assert trials.best().value == 3
    assert pickle.loads(pickle.dumps(trials)) == trials
    with pytest.raises(UsageError, match=r"none of the 1 .* ZeroDivisionError"):
        sweep(lambda n: 1 / n, [0]).best()
    with pytest.raises(UsageError, match="key="):
        sweep(str, [1]).ranked()


def test_a_value_that_cannot_return_and_a_dead_worker_are_failures():
    steps = [lambda: 5, threading.Lock, lambda: os._exit(1)]
    with process_pool(1) as pool:
        good, unpicklable, dead = sweep(lambda step: step(), steps, pool)
    assert good.value == 5
    assert "pickle" in unpicklable.reason
    assert "BrokenProcessPool" in dead.reason


def test_bad_arguments_are_refused():
    with ThreadPoolExecutor(1) as pool, pytest.raises(UsageError, match="cannot be sent"):
        aieplug.sweep(str, [threading.Lock()], pool)
    with pytest.raises(UsageError, match="get_executor"):
        sweep(str, [1], executor=2)
    with pytest.raises(UsageError, match="takes a function"):
        sweep([1], str)
