"""Kernels run on arrays of any size, in pieces only where that is safe, and agree with NumPy."""

import numpy as np
import pytest
from ml_dtypes import bfloat16

from aieplug import Timeout, UsageError
from aieplug.drivers import stand_in
from aieplug.single_kernel import IN, Array, Footprint, Ids, Kernel, Scalar, loaded
from tests.single_kernel import kernels
from tests.single_kernel.kernels import SCALE_KERNEL, integers

both_devices = pytest.mark.parametrize("device", ["npu1", "npu2"])
WORDS = Footprint(4, 0, 4)


@both_devices
def test_one_call_leaves_what_it_does_not_write(device):
    source, out = integers(7000), integers(7000, 1)
    expected = np.concatenate([source[:6001] * -3, out[6001:]])
    result = SCALE_KERNEL.run(out, source, -3, 6001, device=device, profile=True)
    np.testing.assert_array_equal(out, expected)
    ((interval,),) = (tile.intervals for tile in result.profile.tiles.values() if tile.intervals)
    assert 6001 * 54 < interval < 6001 * 54 + 60  # the bundles of the loop, for each element


def test_arrays_may_have_any_layout_and_need_no_signature():
    source, base = integers(60).reshape(6, 10).T.astype(">i4"), np.zeros((10, 12), np.int32)
    Kernel("kernel", kernels.SCALE).run(base[:, ::2], source, 2, 60)
    np.testing.assert_array_equal(base[:, ::2], source.astype(np.int32) * 2)
    assert not base[:, 1::2].any()


@pytest.mark.parametrize(
    ("device", "cores"), [("npu1", 1), ("npu1", 16), ("npu2", 11), ("npu2", 32)]
)
def test_declared_pieces_spread_over_cores(device, cores):
    source, out = integers(50_001), np.zeros(50_001, np.int32)
    options = {"device": device, "cores": cores, "profile": True}
    result = SCALE_KERNEL.run(out, source, 5, len(out), piece=700, length="n", **options)
    np.testing.assert_array_equal(out, source * 5)
    calls = [len(tile.intervals) for tile in result.profile.tiles.values() if tile.intervals]
    assert (len(calls), sum(calls)) == (cores, 72)


@both_devices
@pytest.mark.parametrize("seed", range(8))
def test_random_footprints_agree_with_numpy(device, seed):
    rng = np.random.default_rng(seed)
    size = int(rng.choice([1, 63, 1001, 9_999, 40_001]))
    a, c = (int(rng.choice([-3, -1, 1, 2, 5])) for _ in range(2))
    b, d = (int(rng.integers(70)) + max(-stride, 0) * (size - 1) for stride in (a, c))
    written, read = a * np.arange(size) + b, c * np.arange(size) + d
    out, source, table = (
        rng.integers(0, 256, count, np.uint8) for count in (written.max() + 4, read.max() + 2, 256)
    )
    expected, values = out.copy(), table[source[read]] + source[read + 1]
    expected[written[values % 4 > 0]] = values[values % 4 > 0]
    arrays = Array(footprint=Footprint(a, b, b + 1)), Array(False, Footprint(c, d, d + 2)), IN
    parameters = [*arrays, Ids.FIRST, Ids.END, *[Scalar()] * 4]
    kernel = Kernel("kernel", kernels.MAPPED, parameters, granule=int(rng.choice([1, 7, 64])))
    cores = int(rng.choice([1, 1, 2, 5, 13]))
    kernel.run(out, source, table, a, b, c, d, size=size, device=device, cores=cores)
    np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize(
    ("name", "ufunc"), [("add", np.add), ("xor", np.bitwise_xor), ("or", np.bitwise_or)]
)
@pytest.mark.parametrize("size", [0, 30_001])
def test_reductions_combine_over_pieces_and_cores(name, ufunc, size):
    source, result = integers(size) & 0x0F0F0F0F, np.array([0x7001], np.int32)
    parameters = [Array(reduction=name), Array(False, WORDS), Ids.COUNT]
    Kernel("kernel", kernels.total(name), parameters).run(result, source, size=size, cores=2)
    assert result[0] == ufunc.reduce(source, dtype=np.int32, initial=0x7001)


@both_devices
def test_more_arrays_than_registers_or_descriptors(device):
    arrays = [integers(3000, seed) for seed in range(9)]
    expected = [array + k for k, array in enumerate(arrays, 1)]
    kernel = Kernel("kernel", kernels.incrementing(9), [*[Array(footprint=WORDS)] * 9, Ids.COUNT])
    kernel.run(*arrays, size=3000, device=device)
    np.testing.assert_array_equal(arrays, expected)


@both_devices
def test_scalars_travel_as_peano_passes_them(device):
    out = np.zeros(11, np.uint32)
    numbers = np.int8(-2), np.uint16(65535), 1.5, bfloat16(1), np.int64(3 << 32 | 4), True
    Kernel("kernel", kernels.SPILL).run(out, *numbers, np.float64(2), 2**31, 9, device=device)
    expected = [2**32 - 2, 65535, 0x3FC00000, 0x3F80, 4, 3, 1, 2**31, 0x40000000, 0, 9]
    assert out.tolist() == expected


@both_devices
def test_the_checks_find_nothing_in_the_flow_or_a_kernels_frame(device):
    arrays = [integers(100, seed) for seed in range(8)]
    kernel = Kernel("kernel", kernels.incrementing(8))
    options = {"piece": 30, "length": 8, "cores": 2, "device": device, "checks": True}
    assert kernel.run(*arrays, 100, **options).warnings == []


def test_a_new_value_needs_no_new_build(monkeypatch):
    source, out = integers(10), np.zeros(10, np.int32)
    SCALE_KERNEL.run(out, source, 1, 10)
    monkeypatch.setattr(loaded, "build", None)
    monkeypatch.setattr(loaded, "_idle", {})
    loaded._built.cache_clear()  # which leaves the disk's copy
    SCALE_KERNEL.run(out, source, 9, 10)
    np.testing.assert_array_equal(out, source * 9)


@both_devices
def test_the_log_needs_no_wiring(device):
    kernel = Kernel("kernel", kernels.PRINT, [Ids.FIRST, Ids.COUNT], granule=1)
    log = kernel.run(size=7, piece=3, cores=2, device=device).log
    assert sorted(log.texts) == ["0 and 3 more\n", "3 and 3 more\n", "6 and 1 more\n"]
    assert len({record.tile for record in log}) == 2 and not log.dropped + log.damaged


def test_a_kernel_that_never_returns_leaves_its_log_and_the_arrays():
    source = kernels.PRINT.replace("j #aieplug_log_append", "jl #aieplug_log_append")
    source = source.replace("ret lr", ".align 16\nstuck: j #stuck")
    with pytest.raises(Timeout) as caught:
        Kernel("kernel", source).run(4, 5, timeout=0.3)
    assert caught.value.log.texts == ["4 and 5 more\n"]


@pytest.mark.parametrize(("device", "cores"), [("npu1", 1), ("npu1", 16), ("npu2", 9)])
def test_a_board_is_profiled_through_its_trace(device, cores):
    source, out = integers(4096), np.zeros(4096, np.int32)
    options = {"device": device, "cores": cores, "profile": True, "piece": 128, "length": 3}
    with stand_in.installed(device):
        traced = SCALE_KERNEL.run(out, source, 7, len(out), backend="xrt", **options).profile
    np.testing.assert_array_equal(out, source * 7)
    simulated = SCALE_KERNEL.run(out, source, 7, len(out), **options).profile
    for profile in traced, simulated:
        assert sum(len(tile.intervals) for tile in profile.tiles.values()) == 32
    assert traced.tiles[0, 2].intervals == pytest.approx(simulated.tiles[0, 2].intervals, rel=0.01)


BIG, SMALL = np.zeros(20_000, np.int32), np.zeros(8, np.int32)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((BIG, BIG, 1, 5), {}, "(?s)80,000 bytes for argument 0.*compiler proves.*piece="),
        ((SMALL, SMALL, 1, 8), {"cores": 2}, "cores=2 could change the answer"),
        ((BIG, BIG, 1, 20_000), {"piece": 9000, "length": 3}, "2 x 36,000 .* smaller piece"),
        ((BIG, BIG, 1, 20_000), {"piece": 300}, "not a multiple of piece=300"),
        ((BIG, SMALL, 1, 20_000), {"piece": 300, "length": 3}, "name it in whole="),
        ((BIG, BIG, 1, 20_000), {"piece": 8, "length": 3, "whole": 0}, "write anywhere in arg"),
        ((BIG, BIG, 1, 5), {"piece": 8, "length": 0}, "does not name an integer"),
        ((BIG, BIG, 1, 5), {"piece": 8, "length": "m"}, "no argument 'm'"),
        ((BIG, BIG, 1, 5), {"piece": 8, "length": 3, "whole": 2.5}, "no argument 2.5"),
        ((SMALL, SMALL, 1), {}, "takes 4 arguments, and 3"),
        (([1], SMALL, 1, 1), {}, "argument 0 must be a NumPy array, not list"),
        ((SMALL, SMALL, 1.5, 1), {}, "must be an integer"),
        ((SMALL, SMALL, 1, 2**31), {}, "'n' is 2147483648, which does not fit int32"),
        ((np.broadcast_to(SMALL, 8), SMALL, 1, 1), {}, "read-only"),
        ((SMALL, SMALL, 1, 1), {"cores": 17}, "cores on npu1 .* from 1 to 16"),
        ((SMALL, SMALL, 1, 1), {"device": "gpu"}, "'npu1' or 'npu2'"),
    ],
)
def test_refusals_name_the_cause_and_the_way_out(arguments, options, message):
    with pytest.raises(UsageError, match=message):
        SCALE_KERNEL.run(*arguments, **options)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"dtype": "zz"}, "not a NumPy type"),
        ({"reduction": "mean"}, "no reduction 'mean'"),
        ({"footprint": (4, 0, 4)}, "write Footprint"),
        ({"footprint": Footprint(0.5, 0, 4)}, "whole number"),
    ],
)
def test_a_parameter_is_checked_when_it_is_made(fields, message):
    with pytest.raises(UsageError, match=message):
        Array(**fields)


def test_ids_that_write_the_same_elements_are_never_cut():
    kernel = Kernel("kernel", kernels.SCALE, [Array(footprint=Footprint(4, 0, 8)), Ids.COUNT])
    with pytest.raises(UsageError, match="neighbouring pieces use the same elements"):
        kernel.run(BIG, size=19_999)


def test_a_run_of_countless_pieces_is_refused_at_once():
    kernel = Kernel("kernel", kernels.PRINT, [Ids.FIRST, Ids.COUNT], granule=1)
    with pytest.raises(UsageError, match="use larger pieces"):
        kernel.run(size=2**31 - 1, piece=1)


def test_two_written_arguments_may_not_overlap():
    with pytest.raises(UsageError, match="share memory"):
        Kernel("kernel", kernels.SCALE).run(SMALL, SMALL[2:], 1, 1)
