"""Compiles C++ on the AIE API with Peano (llvm-aie), where it is installed."""

import os
import shutil
from collections.abc import Iterator, Sequence
from importlib import metadata
from pathlib import Path
from tempfile import TemporaryDirectory

from aieplug.cache import cached
from aieplug.compiler.tools import run_compiler
from aieplug.design.linking import ObjectFile, read_object
from aieplug.errors import UsageError
from aieplug.log import include_dir

# Those of mlir-aie's programming_examples/makefile-common.
_FLAGS = (
    *("-O2", "-std=c++20", "-DNDEBUG", "-Wno-parentheses", "-Wno-attributes"),
    *("-Wno-macro-redefined", "-Wno-empty-body"),
    "-Wno-missing-template-arg-list-after-template-kw",
)
# So that the linker can drop what is not used.
_SECTIONS = "-ffunction-sections", "-fdata-sections"
_PATIENCE = 600  # seconds
NOT_INSTALLED = (
    "Peano is not installed: install the llvm-aie and mlir-aie wheels, "
    "or set PEANO_INSTALL_DIR to the folder that holds bin/clang++"
)

PathLike = str | os.PathLike[str]


def find_peano() -> Path | None:
    """Its clang++: under PEANO_INSTALL_DIR, else in the llvm-aie wheel, else on PATH."""
    if named := os.environ.get("PEANO_INSTALL_DIR"):
        if not (compiler := _compiler_in(Path(named, "bin"))):
            raise UsageError(f"PEANO_INSTALL_DIR is {named!r}, which has no bin/clang++")
        return compiler
    folders = [root / "bin" for root in _wheel("llvm-aie", "llvm-aie")]
    folders += map(Path, os.get_exec_path())
    for compiler in filter(None, map(_compiler_in, folders)):
        # The host's own clang has no AIE libraries beside it.
        if any(compiler.resolve().parents[1].glob("lib/aie2*-none-unknown-elf")):
            return compiler
    return None


def compile_cpp(
    source: str | Path, isa: str, include_dirs: Sequence[PathLike] = (), flags: Sequence[str] = ()
) -> ObjectFile:
    """Compile text, or the file at a `Path`. It is compiled again if any header has changed."""
    compiler = find_peano()
    if compiler is None:
        raise UsageError(NOT_INSTALLED)
    folders = [*include_dirs, include_dir(), *_api_folders()]
    command = [str(compiler), *_FLAGS, *_SECTIONS, f"--target={isa}-none-unknown-elf"]
    command += [*(f"-I{os.fspath(folder)}" for folder in folders), *flags, "-x", "c++"]
    command.append(str(source.absolute()) if isinstance(source, Path) else "-")
    text = b"" if isinstance(source, Path) else source.encode()

    def run(*options: str) -> bytes:
        return run_compiler("Peano", [*command, *options], text, _PATIENCE)[0]

    def compiled() -> bytes:
        with TemporaryDirectory() as scratch:
            output = Path(scratch, "kernel.o")
            run("-c", "-o", str(output))
            return output.read_bytes()

    key = repr((command, compiler.stat().st_mtime_ns)).encode() + run("-E")
    name = source.name if isinstance(source, Path) else "the C++ source"
    return read_object(cached("peano", key, compiled), name)


def _compiler_in(folder: Path) -> Path | None:
    found = shutil.which("clang++", path=folder)
    return Path(found) if found else None


def _wheel(name: str, folder: str) -> Iterator[Path]:
    return (Path(str(each.locate_file(folder))) for each in metadata.distributions(name=name))


def _api_folders() -> list[Path]:
    """Where mlir-aie keeps <aie_api/aie.hpp>."""
    named = os.environ.get("MLIR_AIE_INSTALL_DIR")
    return [
        root / "include" for root in ([Path(named)] if named else _wheel("mlir-aie", "mlir_aie"))
    ]
