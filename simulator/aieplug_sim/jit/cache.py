"""The disk cache of host code. It is safe to delete or damage, and to share between processes."""

import contextlib
import functools
import hashlib
import os
import tempfile
from pathlib import Path

import llvmlite
from llvmlite import binding as llvm

import aieplug.arch
from aieplug.settings import cache_folder

_DIGEST_BYTES = 16


def digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()[:_DIGEST_BYTES]


@functools.cache
def _version() -> str:
    """Changes with anything that changes the code we would generate."""
    roots = Path(__file__).parents[1], Path(aieplug.arch.__file__).parent
    sources = [path for root in roots for path in root.rglob("*") if path.suffix in (".py", ".isa")]
    host = [
        llvmlite.__version__,
        llvm.get_process_triple(),
        llvm.get_host_cpu_name(),
        llvm.get_host_cpu_features().flatten(),
    ]
    return digest(b"".join([*map(Path.read_bytes, sorted(sources)), *map(str.encode, host)])).hex()


def _folder(shelf: str) -> Path:
    return cache_folder() / f"code-{_version()}" / shelf


def _private(folder: Path) -> bool:
    """What is cached gets executed, so nobody else may be able to put it there."""
    if not hasattr(os, "getuid"):
        return True
    status = folder.parent.stat()
    return status.st_uid == os.getuid() and not status.st_mode & 0o077


def read(shelf: str) -> list[bytes]:
    """Every undamaged item on a shelf."""
    items = []
    folder = _folder(shelf)
    with contextlib.suppress(OSError):
        for path in sorted(folder.glob("*.bin")) if _private(folder) else ():
            item = path.read_bytes()
            if digest(item).hex() == path.stem:
                items.append(item)
    return items


def write(shelf: str, item: bytes) -> None:
    """Add an item, if the disk allows: a run does not need the cache."""
    folder = _folder(shelf)
    with contextlib.suppress(OSError):
        folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if _private(folder):
            folder.mkdir(exist_ok=True)
            with tempfile.TemporaryDirectory(dir=folder) as scratch:
                draft = Path(scratch, "draft")
                draft.write_bytes(item)
                draft.replace(folder / f"{digest(item).hex()}.bin")
