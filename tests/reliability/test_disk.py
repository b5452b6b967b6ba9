"""The cache and output files, on disks that misbehave."""

import errno
import os
import subprocess
import sys
from pathlib import Path

import pytest
from llvmlite import binding as llvm

from aieplug import UsageError, cache
from aieplug.formats.built import BuiltDesign, Metadata
from aieplug.formats.output import replace_files
from aieplug.log import Log
from aieplug.result import Result
from aieplug_sim.jit import cache as code_cache

posix = pytest.mark.skipif(not hasattr(os, "getuid"), reason="needs POSIX permissions")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("AIEPLUG_CACHE", str(tmp_path))
    return tmp_path


def failing(number):
    def fail(*arguments, **options):
        raise OSError(number, os.strerror(number))

    return fail


def test_damage_costs_only_the_damaged_item(folder):
    cache.write("room", "shelf", b"cut")
    next(folder.rglob("*.bin")).write_bytes(b"cu")
    (folder / "room/shelf/0.bin").mkdir()
    cache.write("room", "shelf", b"whole")
    assert cache.read("room", "shelf") == [b"whole"]
    cache.write("room", "shelf", b"cut")
    assert sorted(cache.read("room", "shelf")) == [b"cut", b"whole"]


def test_an_item_on_another_shelf_is_not_used(folder):
    cache.write("room", "one", b"code")
    (folder / "room/one").rename(folder / "room/two")
    assert cache.read("room", "two") == []


@pytest.mark.parametrize(("step", "error"), [("write_bytes", errno.ENOSPC), ("mkdir", errno.EROFS)])
def test_a_full_or_read_only_disk_only_costs_the_caching(folder, monkeypatch, step, error):
    monkeypatch.setattr(Path, step, failing(error))
    assert cache.cached("kind", b"key", lambda: b"made") == b"made"
    assert not [path for path in folder.rglob("*") if path.is_file()]


@posix
def test_a_room_that_others_can_write_is_not_used(folder):
    cache.write("room", "shelf", b"code")
    (folder / "room").chmod(0o777)
    cache.write("room", "shelf", b"more")
    assert cache.read("room", "shelf") == []
    assert len(list(folder.rglob("*.bin"))) == 1


@posix
def test_another_users_file_is_not_used_though_the_room_passed_its_check(folder, monkeypatch):
    cache.write("room", "shelf", b"code")
    other = os.getuid() + 1
    monkeypatch.setattr(cache, "_private", lambda folder: True)
    monkeypatch.setattr(os, "getuid", lambda: other)
    assert cache.read("room", "shelf") == []


def test_another_cpu_gets_no_code_of_this_one(folder, monkeypatch):
    monkeypatch.setattr(code_cache, "_room", code_cache._room.__wrapped__)
    code_cache.write("shelf", b"code")
    assert code_cache.read("shelf") == [b"code"]
    monkeypatch.setattr(llvm, "get_host_cpu_name", lambda: "another")
    assert code_cache.read("shelf") == []


def test_many_processes_share_a_shelf(folder):
    code = """from aieplug import cache
for n in range(20):
    item = bytes([n]) * 20_000
    cache.write("room", "shelf", item)
    assert item in cache.read("room", "shelf")"""
    processes = [subprocess.Popen([sys.executable, "-c", code]) for _ in range(6)]
    assert [each.wait() for each in processes] == [0] * 6
    assert len(list((folder / "room/shelf").iterdir())) == 20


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


@pytest.mark.parametrize("bad", [".", "old/below", "missing/file"])
def test_one_bad_target_stops_all(tmp_path, bad):
    (tmp_path / "old").write_bytes(b"old")
    with pytest.raises(UsageError, match="cannot write"):
        replace_files({tmp_path / "old": b"new", tmp_path / bad: b"new"})
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [b"old"]
