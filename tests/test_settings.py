from pathlib import Path
from unittest.mock import Mock

import pytest

from aieplug import UsageError
from aieplug.settings import Settings, load_settings


def test_the_nearest_table_counts(tmp_path):
    inner = tmp_path / "package/tests"
    inner.mkdir(parents=True)
    (tmp_path / "pyproject.toml").write_bytes(
        b"\xef\xbb\xbf[tool.aieplug]\r\n\r\nbackend = 'xrt'\r\ntimeout = 2.5\r\n"
    )
    (inner.parent / "pyproject.toml").write_text("[tool.other]\nbackend = 1")
    assert load_settings(inner) == Settings("xrt", 0, 2.5)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("time-out = 1", "no setting 'time-out'; did you mean 'timeout'"),
        ("device = 1", "did you mean 'device_index'"),
        ("BACKEND = 'sim'", "did you mean 'backend'"),
        ("zzz = 1", "the settings are backend, device_index, timeout"),
        ("timeout = '5'", "timeout must be a positive number"),
        ("timeout = nan", "timeout must be a positive number"),
        ("device_index = true", "device_index must be an integer"),
        ("device_index = -1", "device_index must be an integer"),
        ("backend = sim", "cannot read the settings in .*pyproject.toml.*line 2"),
    ],
)
def test_mistakes_are_named(tmp_path, text, complaint):
    (tmp_path / "pyproject.toml").write_text(f"[tool.aieplug]\n{text}")
    with pytest.raises(UsageError, match=complaint):
        load_settings(tmp_path)


def test_a_working_folder_that_has_gone_has_no_settings(monkeypatch):
    monkeypatch.setattr(Path, "cwd", Mock(side_effect=FileNotFoundError))
    assert load_settings() == Settings()
