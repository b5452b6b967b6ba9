"""The cache, on disks that misbehave and among other users."""

import errno
import functools
import os
from pathlib import Path
from unittest.mock import Mock

import platformdirs
import pytest
from llvmlite import binding as llvm

from aieplug import cache
from aieplug_sim.jit import cache as code_cache
from tests.reliability.faults import failing, posix, python

ROOM, OLD_ROOM = f"code-{1:032x}", f"code-{0:032x}"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("AIEPLUG_CACHE", str(tmp_path))
    return tmp_path


def test_a_value_is_made_once_for_each_key(folder):
    make = Mock(side_effect=[{"a": 1}, {"b": 2}])
    assert [cache.kept("kind", key, make) for key in (1, 2, 1)] == [{"a": 1}, {"b": 2}, {"a": 1}]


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
    monkeypatch.setattr(cache, "_is_private", lambda folder: True)
    monkeypatch.setattr(os, "getuid", lambda: other)
    assert cache.read("room", "shelf") == []


def test_a_user_with_no_home_does_without(monkeypatch):
    monkeypatch.delenv("AIEPLUG_CACHE", raising=False)
    monkeypatch.setattr(platformdirs, "user_cache_dir", Mock(side_effect=RuntimeError))
    assert cache.cached("kind", b"key", lambda: b"made") == b"made"


@pytest.fixture
def log_in(folder, tmp_path_factory, monkeypatch):
    """Starts afresh as the named user of a system, such as Windows, whose files have no owners."""
    profiles, secret = tmp_path_factory.mktemp("profiles"), cache._secret.__wrapped__
    monkeypatch.setattr(cache, "_has_owners", lambda: False)

    def switch_to(user):
        monkeypatch.setattr(platformdirs, "user_state_path", lambda name: profiles / user / name)
        monkeypatch.setattr(cache, "_secret", functools.cache(secret))
        return profiles / user

    return switch_to


def test_without_owners_users_of_one_folder_get_only_their_own_items(folder, log_in):
    for user in "ann", "bob":
        log_in(user)
        cache.write("room", "shelf", user.encode())
    (folder / "room").chmod(0o777)
    for user in "ann", "bob":
        log_in(user)
        assert cache.read("room", "shelf") == [user.encode()]
    assert len([path for path in folder.rglob("*") if path.is_file()]) == 2  # and no secret


def test_without_owners_a_damaged_secret_is_replaced(log_in):
    profile = log_in("ann")
    cache.write("room", "shelf", b"old")
    (profile / "aieplug/cache.key").write_bytes(b"")
    log_in("ann")
    cache.write("room", "shelf", b"new")
    log_in("ann")
    assert cache.read("room", "shelf") == [b"new"]
    assert len((profile / "aieplug/cache.key").read_bytes()) == 32


def test_without_owners_or_a_profile_nothing_is_loaded_or_kept(folder, log_in):
    log_in("ann")
    cache.write("room", "shelf", b"code")
    log_in("bob").touch()  # a file, where the folder should be
    cache.write("room", "shelf", b"more")
    assert cache.read("room", "shelf") == []
    assert len(list(folder.rglob("*.bin"))) == 1


def aged(path, seconds):
    os.utime(path, (seconds, seconds))


def test_what_has_gone_longest_unread_makes_way(folder, monkeypatch):
    item = bytes(100_000)
    places = [(OLD_ROOM, "a"), (ROOM, "read"), (ROOM, "unread"), (ROOM, "recent")]
    for time, (room, shelf) in enumerate(places):
        cache.write(room, shelf, item)
        (folder / room / shelf / f"{0:032x}.tmp").touch()  # as a killed process leaves
        aged(folder / room / shelf, time)
    cache.read(ROOM, "read")
    monkeypatch.setattr(cache, "MOST_BYTES", 250_000)
    monkeypatch.setattr(cache, "_BYTES_BETWEEN_TRIMS", 1)
    cache.write(ROOM, "new", item)
    assert os.listdir(folder) == [ROOM]
    assert sorted(os.listdir(folder / ROOM)) == ["new", "read", "recent"]


def test_the_size_stays_bounded(folder, monkeypatch):
    monkeypatch.setattr(cache, "MOST_BYTES", 200_000)
    monkeypatch.setattr(cache, "_BYTES_BETWEEN_TRIMS", 50_000)
    for number in range(200):
        cache.write(ROOM, str(number), bytes(10_000))
    assert 5 < len(list(folder.rglob("*.bin"))) < 40


def test_a_full_shelf_drops_its_oldest_item(folder, monkeypatch):
    monkeypatch.setattr(cache, "MOST_ON_A_SHELF", 2)
    cache.write(ROOM, "shelf", b"oldest")
    aged(next(folder.rglob("*.bin")), 0)
    for item in b"a", b"b":
        cache.write(ROOM, "shelf", item)
    assert sorted(cache.read(ROOM, "shelf")) == [b"a", b"b"]


@posix
def test_trimming_removes_nothing_but_the_caches_own_files(folder, monkeypatch):
    like_an_item = f"{0:032x}.bin"
    kept = [folder / "photos/2020" / like_an_item, folder / ROOM / "shelf/notes.bin"]
    for path in kept:
        path.parent.mkdir(parents=True)
        path.touch()
    (folder / ROOM).chmod(0o700)
    (folder / OLD_ROOM).symlink_to(folder / "photos")
    (folder / ROOM / "link").symlink_to(folder / "photos/2020")
    monkeypatch.setattr(cache, "MOST_BYTES", 0)
    monkeypatch.setattr(cache, "_BYTES_BETWEEN_TRIMS", 1)
    cache.write(ROOM, "new", b"item")
    assert all(path.exists() for path in kept)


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
    processes = [python(code) for _ in range(6)]
    assert [(each.communicate()[0], each.returncode) for each in processes] == [("", 0)] * 6
    assert len(list((folder / "room/shelf").iterdir())) == 20
