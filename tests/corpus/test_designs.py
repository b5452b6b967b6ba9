"""Designs that others compiled give the right bytes."""

import numpy as np
import pytest

from tests.corpus.cases import Case, case_names


@pytest.fixture
def load(corpus):
    return lambda name: Case(name, corpus(name))


@pytest.mark.parametrize("name", case_names("npu?/*"))
def test_design_matches_its_reference(load, backend, name):
    case = load(name)
    buffers = case.buffers(np.random.default_rng(0))
    expected = case.expected([buffer.copy() for buffer in buffers])
    with case.runner(backend) as runner:
        for _ in range(case.runs):
            runner.run(*buffers)
    case.check(buffers, expected)


def test_riallto_parameters_by_name(load, backend):
    case = load("npu1/riallto_color_threshold_v1_720p")
    frame, out = case.buffers(np.random.default_rng(0))
    with case.runner(backend) as runner:
        for _ in range(case.runs):
            runner.run(frame, out, thresholdValue1=10, thresholdValue3=99, thresholdType=2)
    np.testing.assert_array_equal(out, np.minimum(frame, [10, 200, 99, 0]))  # type 2 truncates


@pytest.fixture
def recording(corpus):
    folder = corpus("silicon/design_outputs")

    def read(name, dtype):
        numbers = (folder / f"{name}.txt").read_text().replace(",", " ").split()
        return np.array(numbers, np.int64).astype(dtype)

    return read


def test_avgpool_matches_silicon(load, recording, backend):
    out = np.zeros(256, np.uint8)
    with load("npu1/avgpool_u8").runner(backend) as runner:
        runner.run(recording("avgpool_u8__after_ifm_mem_fmt_1x1", np.uint8), out)
    np.testing.assert_array_equal(out, recording("avgpool_u8__after_ofm_mem_fmt_final", np.uint8))


def test_convolution_matches_silicon(load, recording, backend):
    activations = recording("conv1x1_cascade_i8__after_ifm_mem_fmt", np.uint8)
    weights = recording("conv1x1_cascade_i8__after_weights_mem_fmt_final", np.int8)
    out = np.zeros((7, 8, 7, 8), np.int8)
    with load("npu1/conv1x1_cascade_i8").runner(backend) as runner:
        runner.run(activations, weights, out)
    by_channel = out.transpose(1, 3, 0, 2).ravel()
    logged = recording("conv1x1_cascade_i8__after_ofm_mem_fmt_final", np.int8)
    np.testing.assert_array_equal(by_channel, logged)


def test_retiling_matches_silicon(load, recording, backend):
    unused, out = np.zeros((2, 160), np.int32)
    with load("npu1/dma_retile_i32").runner(backend) as runner:
        runner.run(np.arange(160, dtype=np.int32), unused, out)
    np.testing.assert_array_equal(out, recording("dma_retile_i32__output", np.int32))
