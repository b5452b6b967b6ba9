"""Output files, which are replaced whole or not at all."""

import os
import stat
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

from aieplug.errors import UsageError

_USUAL_MODE, _PRIVATE_MODE = 0o666, 0o600


def replace_files(contents: Mapping[Path, bytes | memoryview]) -> None:
    """Write every file aside first, so that a failure leaves the old ones as they were.

    A link is followed, and a file that was there keeps its permissions.
    """
    drafts: dict[Path, Path] = {}  # with the target of each
    try:
        for path, content in contents.items():
            target = Path(os.path.realpath(path))
            draft = target.with_name(f".aieplug-{os.urandom(8).hex()}")
            drafts[draft] = target
            _write(draft, content, _status_of_old(path))
        try:
            for draft, path in drafts.items():
                draft.replace(path)
        except KeyboardInterrupt:  # the files belong together, and some are new already
            for draft in filter(Path.exists, drafts):
                draft.replace(drafts[draft])
            raise
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None
    except ValueError:
        raise UsageError(f"{str(path)!r} cannot be a file's name") from None
    finally:
        for draft in drafts:
            with suppress(OSError, ValueError):
                draft.unlink()


def _status_of_old(path: Path) -> os.stat_result | None:
    """Renaming over a file would get round what keeps others from writing to it."""
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    if not stat.S_ISREG(status.st_mode):
        raise UsageError(f"cannot write {path}: it is not an ordinary file")
    if not os.access(path, os.W_OK):
        raise UsageError(f"cannot write {path}: it is read-only")
    return status


def _write(draft: Path, content: bytes | memoryview, old: os.stat_result | None) -> None:
    # The old file may be private, so nobody may open its successor in the meantime.
    opener = partial(os.open, mode=_PRIVATE_MODE if old else _USUAL_MODE)
    with open(draft, "xb", opener=opener) as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())  # a full disk may show only here
    if old:
        for owner, group in (-1, old.st_gid), (old.st_uid, -1):
            with suppress(AttributeError, OSError):  # only root may give a file away
                os.chown(draft, owner, group)
        with suppress(PermissionError):  # some file systems, such as FAT, have no modes
            draft.chmod(stat.S_IMODE(old.st_mode))
