"""An output file is replaced whole or not at all."""

import errno
import os
import stat
from pathlib import Path

import pytest

from aieplug import UsageError
from aieplug.formats.containers.built import BuiltDesign, Metadata
from aieplug.formats.files.output import replace_files
from aieplug.log import Log
from aieplug.result import Result
from tests.reliability.faults import failing, posix


@pytest.fixture
def old(tmp_path):
    (tmp_path / "old").write_bytes(b"old")
    return tmp_path / "old"


def mode(path):
    return stat.S_IMODE(os.stat(path).st_mode)


@pytest.mark.parametrize(
    "save",
    [
        lambda path: Result("sim", [], None, Log()).save_report(path),
        lambda path: BuiltDesign(b"new", b"new", {}, Metadata(0)).save(path.parent),
    ],
)
def test_a_full_disk_leaves_the_old_output(tmp_path, monkeypatch, save):
    path = tmp_path / "design.xclbin"
    path.write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", failing(errno.ENOSPC))
    with pytest.raises(UsageError, match="cannot write"):
        save(path)
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [b"old"]


@pytest.mark.parametrize("bad", [".", "old/below", "missing/file", "a\0b"])
def test_one_bad_target_stops_all(tmp_path, old, bad):
    with pytest.raises(UsageError, match="cannot"):
        replace_files({old: b"new", tmp_path / bad: b"new"})
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [b"old"]


def test_ctrl_c_between_two_renames_leaves_both_files_new(tmp_path, old, monkeypatch):
    def rename_and_interrupt(draft, target):
        monkeypatch.undo()
        draft.replace(target)
        raise KeyboardInterrupt

    monkeypatch.setattr(Path, "replace", rename_and_interrupt)
    with pytest.raises(KeyboardInterrupt):
        replace_files({tmp_path / "first": b"new", old: b"new"})
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [b"new", b"new"]


@posix
def test_permissions_are_kept_and_nobody_can_read_the_draft(tmp_path, old, monkeypatch):
    usual, drafts = mode(old), []
    old.chmod(0o640)
    monkeypatch.setattr(os, "fsync", lambda file: drafts.append(mode(file)))
    replace_files({old: b"new", tmp_path / "fresh": b"new"})
    assert (drafts[0], mode(old), mode(tmp_path / "fresh")) == (0o600, 0o640, usual)


@posix
def test_root_leaves_a_file_with_its_owner(old):
    if os.getuid():
        pytest.skip("only root can give a file away")
    os.chown(old, 1234, 5678)
    replace_files({old: b"new"})
    assert (old.stat().st_uid, old.stat().st_gid) == (1234, 5678)


def test_a_read_only_file_is_left_alone(old, monkeypatch):
    monkeypatch.setattr(os, "access", lambda *_: False)  # root may write anything
    with pytest.raises(UsageError, match="it is read-only"):
        replace_files({old: b"new"})
    assert old.read_bytes() == b"old"


@posix
def test_links_are_followed_and_kept(tmp_path, old):
    for name, target in ("link", "old"), ("dangling", "absent"), ("loop", "loop"):
        (tmp_path / name).symlink_to(target)
    replace_files({tmp_path / "link": b"one", tmp_path / "dangling": b"two"})
    assert (old.read_bytes(), (tmp_path / "absent").read_bytes()) == (b"one", b"two")
    with pytest.raises(UsageError, match="cannot write"):
        replace_files({tmp_path / "loop": b"new"})
    assert sum(each.is_symlink() for each in tmp_path.iterdir()) == 3
