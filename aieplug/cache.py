"""The disk cache. It is safe to delete or damage, and to share between processes.

An item lies at `room/shelf/seal.bin`. A room holds what one version of the source made, a shelf
the items for one key, and the seal is a hash of all three.

Items get executed, so nobody else may be able to supply one. Where files have POSIX owners, a room
must be the user's own and closed to others. Elsewhere the seal is keyed with the user's secret.
"""

import functools
import hashlib
import hmac
import os
import pickle
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from aieplug.settings import cache_folder

MOST_BYTES = 512 << 20  # beyond it, the shelves that have gone longest unread are removed
MOST_ON_A_SHELF = 256  # since a reader takes them all

_BYTES_BETWEEN_TRIMS = 16 << 20  # on average
_OVERHEAD_BYTES = 8 << 10  # of disk for an item: its folder, and the rest of its last block
_DIGEST_BYTES, _SECRET_BYTES = 16, 32
_OTHERS_RIGHTS = 0o077
_FAILURES = OSError, RuntimeError  # the second is for a user with no home
# The folder may be one that holds other things too, and only what has these names is removed.
_ROOM = re.compile(r"[a-z]+-[0-9a-f]{32}")
_ITEM_OR_DRAFT = re.compile(r"[0-9a-f]{32}\.(bin|tmp)")

_T = TypeVar("_T")


def digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()[:_DIGEST_BYTES]


def version_of(roots: Iterable[Path], facts: Iterable[str] = ()) -> str:
    """Changes with the source files under `roots`, and with the facts."""
    kinds = ".py", ".isa", ".s", ".h", ".ll"
    sources = sorted(path for root in roots for path in root.rglob("*") if path.suffix in kinds)
    return digest(b"".join([*map(Path.read_bytes, sources), *map(str.encode, facts)])).hex()


def cached(kind: str, key: bytes, make: Callable[[], bytes]) -> bytes:
    """What `make` gave for this key, under this version of the library, or else gives now."""
    shelf = f"{kind}-{digest(key).hex()}"
    for item in read(_room_of_builds(), shelf):
        return item
    item = make()
    write(_room_of_builds(), shelf, item)
    return item


def kept(kind: str, key: object, make: Callable[[], _T]) -> _T:
    """`cached`, for whatever can be pickled. The key's `repr` must say all about it."""
    made: _T = pickle.loads(cached(kind, repr(key).encode(), lambda: pickle.dumps(make())))
    return made


def read(room: str, shelf: str) -> list[bytes]:
    """Every undamaged item on a shelf. A room's name is a word and its `version_of`."""
    items = []
    with suppress(*_FAILURES):
        folder = cache_folder() / room / shelf
        if not _is_private(folder.parent):
            return []
        for path in sorted(folder.glob("*.bin")):
            with suppress(OSError), path.open("rb") as file:
                # Whoever can write the folder above could have swapped the room since its check.
                status = os.fstat(file.fileno())
                if _is_ours(status) and status.st_size <= MOST_BYTES:
                    item = file.read()
                    if hmac.compare_digest(os.fsencode(path.stem), _seal(room, shelf, item)):
                        items.append(item)
        os.utime(folder)
    return items


def write(room: str, shelf: str, item: bytes) -> None:
    """Add an item, if the disk allows: a run does not need the cache."""
    with suppress(*_FAILURES):
        folder, seal = cache_folder() / room / shelf, _seal(room, shelf, item)
        folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not _is_private(folder.parent):
            return
        # Chance stands in for a count of the bytes written, which processes would have to share.
        if int(seal, 16) % _BYTES_BETWEEN_TRIMS < len(item) + _OVERHEAD_BYTES:
            _trim(folder.parent.parent)
            folder.parent.mkdir(mode=0o700, exist_ok=True)
        folder.mkdir(exist_ok=True)
        _put(folder / f"{seal.decode()}.bin", item)
        if len(files := _files(folder)) > MOST_ON_A_SHELF:
            _remove(sorted(files, key=lambda file: file.stat().st_mtime)[:-MOST_ON_A_SHELF])


@functools.cache
def _room_of_builds() -> str:
    package = Path(__file__).parent
    checkout = (package.parent / "firmware",) if not (package / "firmware").is_dir() else ()
    return f"builds-{version_of([package, *checkout])}"


def _has_owners() -> bool:
    return hasattr(os, "getuid")


def _is_ours(status: os.stat_result) -> bool:
    return not _has_owners() or status.st_uid == os.getuid()


def _is_private(room: Path) -> bool:
    status = room.stat()
    return _is_ours(status) and not (_has_owners() and status.st_mode & _OTHERS_RIGHTS)


def _seal(room: str, shelf: str, item: bytes) -> bytes:
    """In hex. It fits neither a damaged item, nor one from another shelf or another user."""
    secret = b"" if _has_owners() else _secret()
    sealed = hmac.digest(secret, f"{room}/{shelf}/".encode() + item, "sha256")
    return sealed[:_DIGEST_BYTES].hex().encode()


@functools.cache
def _secret() -> bytes:
    """It is kept in the user's profile, which Windows closes to others, wherever the cache is."""
    import platformdirs

    path = platformdirs.user_state_path("aieplug") / "cache.key"
    with suppress(FileNotFoundError):
        if len(secret := path.read_bytes()) == _SECRET_BYTES:
            return secret
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    _put(path, secret := os.urandom(_SECRET_BYTES))  # losing a race costs one process's items
    return secret


def _put(path: Path, content: bytes) -> None:
    draft = path.with_name(f"{os.urandom(_DIGEST_BYTES).hex()}.tmp")
    try:
        draft.write_bytes(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _trim(root: Path) -> None:
    rooms = [each for each in _folders(root) if _ROOM.fullmatch(each.name)]
    shelves = []
    for shelf in (shelf for room in rooms for shelf in _folders(room)):
        with suppress(OSError):  # another process may be trimming too
            files = _files(shelf)
            size = sum(file.stat().st_size + _OVERHEAD_BYTES for file in files)
            shelves.append((shelf.stat().st_mtime, size or _OVERHEAD_BYTES, shelf, files))
    space = MOST_BYTES
    for _, size, shelf, files in sorted(shelves, key=lambda each: -each[0]):
        space -= size
        if space < 0:
            _remove(files)
            with suppress(OSError):
                shelf.rmdir()
                shelf.parent.rmdir()  # which fails until the room's last shelf has gone


def _folders(parent: Path) -> list[Path]:
    """The user's own, and no links."""
    with suppress(OSError), os.scandir(parent) as entries:
        folders = (each for each in entries if each.is_dir(follow_symlinks=False))
        return [Path(each) for each in folders if _is_ours(each.stat())]
    return []


def _files(shelf: Path) -> list[Path]:
    return [shelf / name for name in os.listdir(shelf) if _ITEM_OR_DRAFT.fullmatch(name)]


def _remove(files: Iterable[Path]) -> None:
    for file in files:
        with suppress(OSError):
            file.unlink()
