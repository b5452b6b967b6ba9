"""Runs the clang in the ziglang wheel, for a 32-bit target whose C types are a tile's."""

import json
import shutil
import subprocess
import warnings
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

from aieplug.cache import cached
from aieplug.compiler.errors import CompileError
from aieplug.errors import UsageError
from aieplug.log import include_dir
from aieplug.log.conversions import readable

_INCLUDE = Path(__file__).with_name("include")
_FLAGS = (
    *(
        "--target=riscv32",
        "-ffreestanding",
        "-fsigned-char",
        "-ffp-contract=off",
        "-fno-math-errno",
    ),
    *(
        "-S",
        "-emit-llvm",
        "-g",
        "-fno-discard-value-names",
        "-O2",
        "-Xclang",
        "-disable-llvm-passes",
    ),
    *(
        "-fno-color-diagnostics",
        "-Wno-unknown-pragmas",
        "-Werror=return-type",
        "-fdebug-compilation-dir=.",
    ),
)
_CPP = (
    *("-x", "c++", "-std=c++20", "-fno-exceptions", "-fno-rtti", "-fno-threadsafe-statics"),
    *("-Xclang", "-mno-constructor-aliases", "-include", str(_INCLUDE / "cpp.h")),
)
_OPENCL = (
    *("-x", "cl", "-cl-std=CL1.2", "-cl-no-stdinc", "-Wno-pedantic-core-features"),
    *("-Xclang", "-cl-ext=+cl_khr_fp64", "-include", str(_INCLUDE / "opencl.h")),
)
_LIBRARY_HEADERS = (
    *("algorithm", "cfloat", "climits", "cmath", "cstddef", "cstdint", "cstdio", "cstdlib"),
    *("cstring", "math.h", "stdio.h", "stdlib.h", "string.h", "utility"),
)
_PATIENCE = 60  # seconds


def compile_to_ir(text: str, file: str, is_opencl: bool, flags: Sequence[str]) -> str:
    """LLVM's text, not optimised. clang's warnings become Python's."""
    spec = find_spec("ziglang")
    home = Path(spec.origin).parent if spec and spec.origin else None
    zig = home and shutil.which("zig", path=home)
    if not home or not zig:
        raise UsageError('C++ and OpenCL C kernels need clang: pip install "aieplug[cxx]"')
    command = [zig, "clang", *_FLAGS, *(_OPENCL if is_opencl else _CPP), *flags]
    command += ["-isystem", str(home / "lib" / "include"), "-I", str(include_dir())]
    source = f"#line 1 {json.dumps(file, ensure_ascii=False)}\n{text}".encode()

    def compiled() -> bytes:
        with TemporaryDirectory() as headers:
            for name in _LIBRARY_HEADERS:
                shutil.copy(_INCLUDE / "library.h", Path(headers, name))
            folders = ["-isystem", headers, "-isystem", str(_INCLUDE)]
            return _run([*command, *folders, "-o", "-", "-"], source)

    has_own_headers = flags or '#include"' in text.replace(" ", "")
    key = repr((command, Path(zig).stat().st_mtime_ns)).encode() + source
    output = compiled() if has_own_headers else cached("clang", key, compiled)
    ir_text, _, diagnostics = output.partition(b"\0")
    if diagnostics:
        warnings.warn(readable(diagnostics), stacklevel=5)
    return ir_text.decode()


def _run(command: list[str], source: bytes) -> bytes:
    try:
        done = subprocess.run(command, input=source, capture_output=True, timeout=_PATIENCE)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise CompileError(f"clang did not finish: {error}") from None
    if done.returncode:
        raise CompileError(readable(done.stderr.replace(b"\r", b"")).rstrip())
    return done.stdout.replace(b"\r\n", b"\n") + b"\0" + done.stderr
