"""Output files, which are replaced whole or not at all."""

import os
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from aieplug.errors import UsageError


def replace_files(contents: Mapping[Path, bytes]) -> None:
    """Write every file aside first, so that a failure leaves the old ones as they were."""
    staged: dict[Path, Path] = {}
    try:
        for path, content in contents.items():
            target = Path(os.path.realpath(path))
            if path.exists() and not path.is_file():
                raise UsageError(f"cannot write {path}: it is not an ordinary file")
            draft = target.with_name(f".aieplug-{os.urandom(8).hex()}")
            staged[draft] = target
            with draft.open("xb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())  # a full disk may show only here
            if target.exists():
                shutil.copymode(target, draft)
        for draft, path in staged.items():
            draft.replace(path)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None
    finally:
        for draft in staged:
            with suppress(OSError):
                draft.unlink()
