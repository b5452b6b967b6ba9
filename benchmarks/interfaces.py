"""Every feature through each interface that users call, on a small input and on a large one.

Unless a row says "warm", a time is from a new process's start to its exit, with the cache filled.
Words on the command line choose the features that contain them.
"""

import gc
import os
import shutil
import sys
import tempfile
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np

import aieplug
from aieplug.formats.code.elf import write_elf
from benchmarks import inputs
from benchmarks.measuring import fastest, print_table, run_python
from tests.corpus.cases import gather

MEGABYTE = 1_000_000

OPEN = "import aieplug, numpy as np; runner = aieplug.Runner('copy/design.xclbin', backend={!r}); "
LOAD = "a = np.load('a.npy'); out = np.zeros_like(a); "
PROFILE = (
    "import aieplug, numpy as np; runner = aieplug.Runner('events/design.xclbin'); "
    "arrays = [np.zeros(use.capacity, np.uint8) for use in runner.buffer_uses]; "
    "result = runner.run(*arrays, profile=True); "
)
PROFILED = "aieplug run events/design.xclbin zeros zeros --no-checks"
ON_A_BOARD = OPEN.format("xrt") + LOAD + "runner.run(a, out)"
TESTS = """
import numpy as np, pytest

@pytest.mark.parametrize("seed", range({count}))
def test_shift(open_runner, seed):
    a, out = np.full(256, seed, np.int32), np.zeros(256, np.int32)
    open_runner("../small/copy/design.xclbin").run(a, out)
    assert (out == a).all()
"""

# By feature, each interface: a command line, or what the API is asked to do and the Python for it.
FEATURES = {
    "Start": [("Python alone", "pass"), "aieplug --help", "aieplug doctor", "aieplug demo"],
    "Describe: 7 KB and 1.5 MB xclbins": [
        ("`load_design`", "from aieplug.formats.design import *; load_design('code.xclbin')"),
        "aieplug info code.xclbin",
        "aieplug info code.xclbin --json",
    ],
    "Disassemble those xclbins": [
        "aieplug disasm code.xclbin",
        "aieplug disasm code.xclbin --json",
    ],
    "Analyse those xclbins": [
        ("`analyze`", "from aieplug.profile.microcode import *; analyze('code.xclbin')"),
        "aieplug analyze code.xclbin",
        "aieplug analyze code.xclbin --json",
        "aieplug analyze code.xclbin --report out.html",
    ],
    "Analyse listings: 42 and 660 KB": [
        ("`analyze`", "from aieplug.profile.microcode import *; analyze('code.lst')"),
        "aieplug analyze code.lst --code",
    ],
    "Trace: 0.1 and 50 MB": [
        (
            "`decode_trace`, `collect`",
            "import numpy as np; from aieplug.profile.trace import *; "
            "from aieplug.profile.collector import collect; "
            "collect(decode_trace(np.fromfile('trace.bin', 'u4'), Setup.read(insts='insts.txt')))",
        ),
        "aieplug trace trace.bin --insts insts.txt",
        "aieplug trace trace.txt --insts insts.txt",
        "aieplug trace trace.bin --insts insts.txt --json",
        "aieplug trace trace.bin --insts insts.txt --perfetto out.json --report out.html",
    ],
    "Log: 100 and 1,000,000 records": [
        (
            "`LogDecoder.decode`, `texts`",
            "from aieplug.log import *; from aieplug.formats.code.elf import read_elf; "
            "elf, data = (open(name, 'rb').read() for name in ('log.elf', 'log.bin')); "
            "LogDecoder(read_elf(elf)).decode(data).texts",
        ),
        "aieplug log log.bin --elf log.elf",
        "aieplug log log.bin --elf log.elf --json",
    ],
    "Run: 1 KB on a core, 100 MB on 32": [
        (
            "`Runner.run`, `np.save`",
            OPEN.format("sim") + LOAD + "runner.run(a, out); np.save('out.npy', out)",
        ),
        "aieplug run copy/design.xclbin a.npy out:int32=out.npy --no-checks",
        "aieplug run copy/design.xclbin a.raw out=out.raw --no-checks",
        "aieplug run copy/design.xclbin a.npy inout=out.npy --no-checks --json",
        "aieplug run copy/design.xclbin a.npy out:int32=out.npy",
        "aieplug compare copy/design.xclbin a.npy zeros --backend sim --backend sim",
        "aieplug compare copy/design.xclbin a.npy zeros --backend sim --save out.run --json",
        "aieplug compare copy/design.xclbin --against out.run",
        "aieplug exec --no-checks host.py",
    ],
    "Profile: 4 intervals on a core, 160,000 on 32": [
        ("`run(profile=True)`", PROFILE),
        ("that and `str(profile)`", PROFILE + "str(result.profile)"),
        ("that and `save_report`", PROFILE + "result.save_report('out.html')"),
        f"{PROFILED} --profile",
        f"{PROFILED} --profile --json",
        f"{PROFILED} --report out.html",
        f"{PROFILED} --perfetto out.json",
        f"{PROFILED} --roofline out.svg",
    ],
    "Test: 1 and 500 tests, each loading a design": [
        "pytest -q tests",
        "pytest -q tests --no-kernel-checks",
    ],
}


def write_inputs(folder, is_large):
    def sized(small, large):
        return large if is_large else small

    (folder / "tests").mkdir(parents=True)
    cores, blocks, words = sized(((1, 1), 1, 256), ((8, 4), 768, 1024))
    inputs.shifting_graph(*cores, blocks, words).build().save(folder / "copy")
    inputs.shifting_graph(*cores, sized(4, 5000), 64).build().save(folder / "events")
    array = np.random.default_rng(0).integers(0, 1 << 20, (*cores, blocks, words), np.int32)
    array.tofile(folder / "a.raw")
    for name in "a.npy", "out.npy":
        np.save(folder / name, array)
    trace_size = sized(100_000, 50 * MEGABYTE)
    for name, content in {
        "trace.bin": inputs.repeated_trace(trace_size, as_text=False),
        "trace.txt": inputs.repeated_trace(trace_size, as_text=True),
        "log.bin": inputs.random_log(inputs.LOG_FORMATS, sized(100, 1_000_000)),
        "log.elf": write_elf(inputs.logging_program(inputs.LOG_FORMATS)),
        "host.py": ON_A_BOARD.encode(),
        "tests/conftest.py": b"pytest_plugins = ['aieplug.pytest_plugin']",
        "tests/test_shift.py": TESTS.format(count=sized(1, 500)).encode(),
    }.items():
        (folder / name).write_bytes(content)
    designs, listings = gather("decode/aie2"), gather("listings/aie2p_kernels")
    for name, path in {
        "insts.txt": inputs.traced_stream(),
        "code.xclbin": (max if is_large else min)(designs.glob("*.xclbin"), key=os.path.getsize),
        "code.lst": (max if is_large else min)(listings.glob("*.lst"), key=os.path.getsize),
    }.items():
        shutil.copy(path, folder / name)


def process_rows(feature, folders):
    for interface in FEATURES[feature]:
        if isinstance(interface, str):
            label, arguments = f"`{interface}`", ["-m", *interface.split()]
        else:
            label, arguments = interface[0], ["-c", interface[1]]
        run = partial(run_python, *arguments, may_fail="doctor" in arguments)  # it finds no board
        small, large = (partial(run, folder=folder) for folder in folders)
        times = [fastest(small, runs=3, budget=0.6)]
        if feature != "Start":
            times.append(fastest(large, runs=2))
        yield label, *(f"{each:.2f} s" for each in times), *[""] * (2 - len(times))


def shifting_runner(blocks):
    runner = aieplug.Runner(inputs.shifting_graph(2, 4, blocks, 256).build(), backend="sim")
    return runner, [np.zeros(use.capacity, np.uint8) for use in runner.buffer_uses]


def warm_run(blocks, **options):
    runner, arrays = shifting_runner(blocks)
    with runner:
        return fastest(lambda: runner.run(*arrays, **options), runs=5)


def warm_kernel(size):
    @aieplug.kernel
    def double(target: aieplug.Out[np.int32], source: aieplug.In[np.int32]):
        target[aieplug.global_id()] = 2 * source[aieplug.global_id()]

    target, source = np.zeros((2, size), np.int32)
    return fastest(lambda: double.run(target, source, size=size, backend="sim"), runs=5)


def scaling_rows():
    for label, measure, size in (
        ("warm `Runner.run`", warm_run, 500),
        ("warm `run(profile=True)`", lambda blocks: warm_run(blocks, profile=True), 500),
        ("warm `kernel.run`", warm_kernel, MEGABYTE),
    ):
        yield label, *(f"{1e3 * measure(n):,.1f} ms" for n in (size, 10 * size))


def memory_rows():
    """As tracemalloc sees it: Python's, NumPy's and ctypes', but not LLVM's."""
    for label, options in ("`Runner.run`", {}), ("`run(profile=True)`", {"profile": True}):
        tracemalloc.start()
        (runner, arrays), held = shifting_runner(4), []
        with runner:
            for runs in 100, 900:
                for _ in range(runs):
                    runner.run(*arrays, **options)
                gc.collect()
                held.append(f"{tracemalloc.get_traced_memory()[0] / MEGABYTE:.2f} MB")
        tracemalloc.stop()
        yield label, *held


def rows(words, root):
    folders = root / "small", root / "large"
    for is_large, folder in enumerate(folders):
        write_inputs(folder, is_large)
    groups = {feature: process_rows(feature, folders) for feature in FEATURES}
    groups["Ten times the size: 4 and 40 MB"] = scaling_rows()
    groups["Memory held after 100 and 1,000 runs"] = memory_rows()
    for feature, group in groups.items():
        if not words or any(word.lower() in feature.lower() for word in words):
            for index, row in enumerate(group):
                yield "" if index else feature, *row


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        headings = ["Feature", "Interface", "Small", "Large"]
        print_table(headings, rows(sys.argv[1:], Path(scratch)), labels=2)
