"""The disk cache. It is safe to delete or damage, and to share between processes."""

import contextlib
import functools
import hashlib
import os
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

from aieplug.settings import cache_folder

_DIGEST_BYTES = 16


def digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()[:_DIGEST_BYTES]


def version_of(roots: Iterable[Path], facts: Iterable[str] = ()) -> str:
    """Changes with the source files under `roots`, and with the facts."""
    kinds = ".py", ".isa", ".s", ".h", ".ll"
    sources = sorted(path for root in roots for path in root.rglob("*") if path.suffix in kinds)
    return digest(b"".join([*map(Path.read_bytes, sources), *map(str.encode, facts)])).hex()


def _ours(status: os.stat_result, forbidden: int = 0) -> bool:
    if not hasattr(os, "getuid"):
        return True
    return status.st_uid == os.getuid() and not status.st_mode & forbidden


def _private(folder: Path) -> bool:
    """What is cached gets executed, so nobody else may be able to put it there."""
    return _ours(folder.parent.stat(), forbidden=0o077)


def _file_name(room: str, shelf: str, item: bytes) -> str:
    """It fits neither a damaged item nor one that has strayed from another shelf."""
    return f"{digest(f'{room}/{shelf}/'.encode() + item).hex()}.bin"


def read(room: str, shelf: str) -> list[bytes]:
    """Every undamaged item on a shelf. A room's name includes the version of what fills it."""
    items = []
    folder = cache_folder() / room / shelf
    with contextlib.suppress(OSError):
        for path in sorted(folder.glob("*.bin")) if _private(folder) else ():
            with contextlib.suppress(OSError), path.open("rb") as file:
                # Whoever can write the folder above could have swapped the room since its check.
                item = file.read() if _ours(os.fstat(file.fileno())) else None
                if item is not None and path.name == _file_name(room, shelf, item):
                    items.append(item)
    return items


def write(room: str, shelf: str, item: bytes) -> None:
    """Add an item, if the disk allows: a run does not need the cache."""
    folder = cache_folder() / room / shelf
    with contextlib.suppress(OSError):
        folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if _private(folder):
            folder.mkdir(exist_ok=True)
            with tempfile.TemporaryDirectory(dir=folder) as scratch:
                draft = Path(scratch, "draft")
                draft.write_bytes(item)
                draft.replace(folder / _file_name(room, shelf, item))


@functools.cache
def _builds() -> str:
    package = Path(__file__).parent
    checkout = (package.parent / "firmware",) if not (package / "firmware").is_dir() else ()
    return f"builds-{version_of([package, *checkout])}"


def cached(kind: str, key: bytes, make: Callable[[], bytes]) -> bytes:
    """What `make` gave for this key, under this version of the library, or else gives now."""
    shelf = f"{kind}-{digest(key).hex()}"
    for item in read(_builds(), shelf):
        return item
    item = make()
    write(_builds(), shelf, item)
    return item
