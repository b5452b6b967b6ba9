"""host/transposes.py, whose saved designs are checked here apart from its own check."""

import re

import numpy as np
import pytest

from aieplug import Runner
from aieplug.drivers import stand_in
from host.transposes import main

both_devices = pytest.mark.parametrize("device", ["npu1", "npu2"])


@both_devices
@pytest.mark.parametrize(
    ("flags", "shape", "size"),
    [
        ("", (64, 64), 4),
        ("-s dma -M 1031 -K 3", (1031, 3), 4),
        ("-s dma_packet", (64, 32), 4),
        ("-s shuffle", (16, 16), 1),
        ("-s shuffle --dtype-bytes 2", (16, 16), 2),
        ("-s shuffle --dtype-bytes 4", (16, 16), 4),
        ("-s combined", (128, 128), 4),
        ("-s combined --dtype-bytes 1 -M 80 -m 40", (80, 128), 1),
        ("-s combined --dtype-bytes 2 -m 128 -n 64", (128, 128), 2),
        ("-s combined --ss 4 --dtype-bytes 1 -M 24 -K 20 -m 12 -n 4", (24, 20), 1),
        ("-s combined --ss 4 --dtype-bytes 2", (128, 128), 2),
        ("-s combined --ss 4 -M 1040 -K 8 -m 4 -n 4", (1040, 8), 4),
        ("-s auto --dtype-bytes 1 -M 12 -K 8", (12, 8), 1),
    ],
)
def test_a_saved_design_transposes(device, flags, shape, size, tmp_path, capsys):
    with stand_in.installed(device):
        main(["-d", device, "--backend", "xrt", "--save", str(tmp_path), *flags.split()])
    assert re.search(r"\d+ cycles.* bytes a cycle", capsys.readouterr().out)
    matrix = np.random.default_rng(1).integers(0, 1 << 8 * size, shape, f"u{size}")
    result = np.zeros(shape[::-1], matrix.dtype)
    files = ((tmp_path / name).read_bytes() for name in ("design.xclbin", "insts.bin"))
    with Runner(*files, backend="sim") as runner:
        assert runner.run(matrix, result).warnings == []
    np.testing.assert_array_equal(result, matrix.T)


@both_devices
@pytest.mark.parametrize("size", [1, 4])
def test_combined_keeps_its_streams_busy(device, size, capsys):
    main(f"-d {device} -s combined -M 1024 -K 1024 --dtype-bytes {size} --backend sim".split())
    cycles = int(re.search(r"(\d+) cycles", capsys.readouterr().out)[1])
    assert 1024 * 1024 * size / cycles > 0.9 * {"npu1": 4, "npu2": 8}[device]


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        ("-s dma --dtype-bytes 2", "4-byte"),
        ("-s dma_packet --dtype-bytes 1", "4-byte"),
        ("-s dma -M 0", "positive"),
        ("-s shuffle -M 32 -K 32", "M = K = 16"),
        ("-s combined --dtype-bytes 3", "1, 2 or 4"),
        ("-s combined -M 100", "m = 32 to divide M = 100"),
        ("-s combined -K 36 -n 36", "s = 8 to divide n = 36"),
        ("-s combined -m 16", "32 at least"),
        ("-s combined --ss 0", "4 or 8"),
        ("-s combined -M 512 -K 512 -m 512 -n 512", "does not fit"),
        ("-s auto --dtype-bytes 1 -M 7", "no strategy fits"),
    ],
)
def test_envelopes(flags, reason):
    with pytest.raises(ValueError, match=reason):
        main(flags.split())
