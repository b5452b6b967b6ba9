"""Damaged files give a result or an aieplug error. AIEPLUG_FUZZ_ROUNDS makes the search longer."""

import os
import random
from contextlib import suppress

import pytest

from aieplug import Error
from tests.reliability.targets import targets

ROUNDS = int(os.environ.get("AIEPLUG_FUZZ_ROUNDS", "40"))
NAMES = """xclbin xclbin-tables pdi cdo grouped-cdo full-elf instruction-elf txn-0.1 txn-1.0
sequence text-stream core-elf object listing xml-profile text-profile assembly riallto built versal
versal-xml versal-xclbin saved-run saved-index log legacy-log printf-format trace text-trace
npy-trace mlir npy-buffer run-options analyze-options settings"""
TEXTS = "text-stream text-trace mlir listing xml-profile text-profile assembly settings"


@pytest.fixture(scope="module")
def known(tmp_path_factory):
    found = targets(tmp_path_factory.mktemp("dossier à part"))
    assert list(found) == NAMES.split()
    return found


@pytest.mark.parametrize("name", NAMES.split())
def test_damage_gives_a_result_or_an_aieplug_error(known, name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # damaged options may name files
    data, mutate, read = known[name]
    read(data)
    for seed in range(ROUNDS):
        with suppress(Error):
            read(mutate(random.Random(seed), data))


@pytest.mark.parametrize("name", TEXTS.split())
def test_text_is_accepted_as_windows_saves_it(known, name):
    data, _, read = known[name]
    read(b"\xef\xbb\xbf\r\n" + data.replace(b"\n", b"\r\n\r\n"))


@pytest.mark.parametrize("name", ["riallto", "built", "versal", "saved-index", "settings"])
def test_deep_nesting_is_refused(known, name):
    opening = b"a = " if name == "settings" else b'{"aie_metadata": '
    with pytest.raises(Error):
        known[name].read(opening + b"[" * 200_000)
