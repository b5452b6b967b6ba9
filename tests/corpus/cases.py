"""Real designs from public repositories. Only manifests and references are kept here.

The references are model-written, from each design's source and descriptors. One that reads a
gathered file finds it in `FOLDER`.
"""

import hashlib
import os
import runpy
from pathlib import Path
from urllib.parse import quote
from urllib.request import urlopen

import numpy as np
import tomli

import aieplug

MANIFESTS = Path(__file__).parent


class Unavailable(Exception):
    """A case's files are not in the cache."""


def cache_folder():
    return Path(os.environ.get("AIEPLUG_CORPUS") or Path.home() / ".cache" / "aieplug-corpus")


def case_names(pattern):
    """The cases that match a pattern such as "npu1/*"."""
    manifests = MANIFESTS.glob(f"{pattern}/case.toml")
    return sorted(path.parent.relative_to(MANIFESTS).as_posix() for path in manifests)


def read_manifest(name):
    return tomli.loads((MANIFESTS / name / "case.toml").read_text(encoding="utf-8"))


def blob_hash(data):
    return hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()


def gather(name, download=False):
    """Return the folder of a case or of a group such as "npu1", with every file's hash checked."""
    for case in case_names(f"{name}/*") or [name]:
        _gather_case(case, download)
    return cache_folder() / name


def _gather_case(name, download):
    folder = cache_folder() / name
    for file, origin in read_manifest(name)["files"].items():
        path = folder / file
        if path.is_file() and blob_hash(path.read_bytes()) == origin["blob"]:
            continue
        if not download:
            state = "differs from its pinned hash" if path.is_file() else "is missing"
            raise Unavailable(f"{path} {state}; --download-corpus fetches it")
        _download(origin, path)


def _download(origin, path):
    place = quote(f"{origin['repo']}/{origin['commit']}/{origin['path']}")
    url = f"https://raw.githubusercontent.com/{place}"
    with urlopen(url, timeout=60) as response:
        data = response.read()
    if blob_hash(data) != origin["blob"]:
        raise OSError(f"{url} does not match its pinned hash")
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{path.name}.{os.getpid()}")
    partial.write_bytes(data)
    partial.replace(path)


class Case:
    """A runnable design: its files, its inputs and its right answer."""

    def __init__(self, name, folder):
        self.folder = folder
        self.manifest = read_manifest(name)
        self.runs = self.manifest.get("runs", 1)
        reference = runpy.run_path(str(MANIFESTS / name / "reference.py"), {"FOLDER": folder})
        self.buffers, self.expected = reference["buffers"], reference["expected"]

    def runner(self, backend):
        files = [
            self.folder / self.manifest[key] for key in ("design", "insts") if key in self.manifest
        ]
        return aieplug.Runner(*files, kernel=self.manifest.get("kernel"), backend=backend)

    def check(self, buffers, expected):
        for index, want in expected.items():
            np.testing.assert_allclose(
                buffers[index].ravel()[: want.size].astype(np.float64),
                want.ravel().astype(np.float64),
                rtol=self.manifest.get("rtol", 0),
                atol=self.manifest.get("atol", 0),
                err_msg=f"buffer {index}",
            )
