"""How the corpus is gathered. The download is a mock."""

import io

import pytest

from tests.corpus import cases

# As `git hash-object` gives it.
CONTENT, BLOB = b"hello\n", "ce013625030ba8dba906f756967f9e9ca394464a"


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serves the last item of the list, and appends each URL asked for."""
    folder = tmp_path / "manifests/group/case"
    folder.mkdir(parents=True)
    origin = f'repo = "o/r"\ncommit = "c0"\npath = "a b/f"\nblob = "{BLOB}"'
    (folder / "case.toml").write_text(f"[files.file]\n{origin}")
    log = [CONTENT]

    def urlopen(url, timeout):
        log.append(url)
        return io.BytesIO(log[-2])

    monkeypatch.setattr(cases, "MANIFESTS", tmp_path / "manifests")
    monkeypatch.setattr(cases, "urlopen", urlopen)
    monkeypatch.setenv("AIEPLUG_CORPUS", str(tmp_path / "cache"))
    return log


def test_nothing_is_downloaded_unasked(server):
    with pytest.raises(cases.Unavailable, match="is missing; --download-corpus"):
        cases.gather("group/case")
    assert server == [CONTENT]


def test_a_download_is_pinned_and_kept(server):
    for _ in range(2):
        assert (cases.gather("group", download=True) / "case/file").read_bytes() == CONTENT
    assert server[1:] == ["https://raw.githubusercontent.com/o/r/c0/a%20b/f"]


def test_a_wrong_download_is_not_kept(server):
    server.append(b"something else")
    with pytest.raises(OSError, match="does not match its pinned hash"):
        cases.gather("group/case", download=True)
    assert not cases.cache_folder().exists()


def test_a_changed_file_is_noticed(server):
    (cases.gather("group/case", download=True) / "file").write_bytes(b"changed")
    with pytest.raises(cases.Unavailable, match="differs from its pinned hash"):
        cases.gather("group/case")
