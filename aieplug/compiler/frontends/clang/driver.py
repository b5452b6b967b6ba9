"""Runs the clang in the ziglang wheel, for a 32-bit target whose C types are a tile's."""

import json
import re
import shutil
import warnings
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

from aieplug.cache import cached
from aieplug.compiler.tools import run_compiler
from aieplug.errors import CompileError, UsageError
from aieplug.log import include_dir
from aieplug.log.conversions import readable

_INCLUDE = Path(__file__).with_name("include")
_TARGET = ("--target=riscv32", "-ffreestanding", "-fsigned-char")
_FLOATS = ("-ffp-contract=off", "-fno-math-errno")
_OUTPUT = ("-S", "-emit-llvm", "-g", "-fno-discard-value-names", "-fdebug-compilation-dir=.")
_NOT_YET_OPTIMISED = ("-O2", "-Xclang", "-disable-llvm-passes")
_DIAGNOSTICS = ("-fno-color-diagnostics", "-Wno-unknown-pragmas", "-Werror=return-type")
_FLAGS = (*_TARGET, *_FLOATS, *_OUTPUT, *_NOT_YET_OPTIMISED, *_DIAGNOSTICS)
_CPP = (
    *("-x", "c++", "-std=c++20", "-fno-exceptions", "-fno-rtti", "-fno-threadsafe-statics"),
    *("-Xclang", "-mno-constructor-aliases", "-include", str(_INCLUDE / "cpp.h")),
)
_OPENCL = (
    *("-x", "cl", "-cl-std=CL1.2", "-cl-no-stdinc", "-Wno-pedantic-core-features"),
    *("-Xclang", "-cl-ext=+cl_khr_fp64", "-include", str(_INCLUDE / "opencl.h")),
)
_LIBRARY_HEADERS = (
    *("algorithm", "cfloat", "climits", "cmath", "cstddef", "cstdint", "cstdlib"),
    *("cstring", "math.h", "stdlib.h", "string.h", "utility"),
    *("array", "limits", "type_traits"),
)
_HEADERS = dict.fromkeys(_LIBRARY_HEADERS, "library.h")
_HEADERS |= dict.fromkeys(("assert.h", "cassert", "cstdio", "stdio.h"), "printing.h")
_SUPPLIED = {f"<{name}>" for name in (*_HEADERS, "aieplug/printf.h", "stddef.h", "stdint.h")}
_INCLUDED = re.compile(r"#\s*include\s*(\S+)")
_PATIENCE = 60  # seconds
_LONGEST_IR = 16 << 20  # bytes, of which a kernel that fills a tile needs 1 or 2 MiB


def compile_to_ir(text: str, file: str, is_opencl: bool, flags: Sequence[str]) -> str:
    """LLVM's text, not optimised. clang's warnings become Python's."""
    spec = find_spec("ziglang")
    home = Path(spec.origin).parent if spec and spec.origin else None
    zig = home and shutil.which("zig", path=home)
    if not home or not zig:
        raise UsageError('C++ and OpenCL C kernels need clang: pip install "aieplug[cxx]"')
    command = [zig, "clang", *_FLAGS, *(_OPENCL if is_opencl else _CPP), *flags]
    command += ["-isystem", str(home / "lib" / "include"), "-I", str(include_dir())]
    source = f"#line 1 {json.dumps(file, ensure_ascii=False)}\n{text}".encode(errors="replace")

    def compiled() -> bytes:
        with TemporaryDirectory() as headers:
            for name, original in _HEADERS.items():
                shutil.copy(_INCLUDE / original, Path(headers, name))
            folders = ["-isystem", headers, "-isystem", str(_INCLUDE)]
            whole = [*command, *folders, "-o", "-", "-"]
            code, diagnostics = run_compiler("clang", whole, source, _PATIENCE)
        if len(code) > _LONGEST_IR:
            raise CompileError("this source makes far too much code for a tile: use loops")
        return code.replace(b"\r\n", b"\n") + b"\0" + diagnostics

    has_own_headers = flags or not _SUPPLIED.issuperset(_INCLUDED.findall(text))
    key = repr((command, Path(zig).stat().st_mtime_ns)).encode() + source
    output = compiled() if has_own_headers else cached("clang", key, compiled)
    ir_text, _, diagnostics = output.partition(b"\0")
    if diagnostics:
        warnings.warn(readable(diagnostics), stacklevel=5)
    return ir_text.decode()
