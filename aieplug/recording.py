"""A design's runs on one backend, kept so that another backend can be checked against them.

The file is a zip archive: `run.json`, and each buffer's bytes under their SHA-256.
"""

import io
import json
import zipfile
import zlib
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from aieplug import __version__
from aieplug.errors import FormatError, Unfinished, UsageError
from aieplug.formats.files.binary import Source, reading
from aieplug.formats.files.metadata import read_json
from aieplug.formats.streams.parameters import number_type, resolve_parameters
from aieplug.runner import Runner

FORMAT, VERSION = "aieplug-run", 1
_INDEX = "run.json"
_LARGEST_INDEX, _LARGEST_CONTENT = 16 << 20, 2 << 30  # bytes, unpacked
_STRETCH = 16 << 10


@dataclass(frozen=True)
class Run:
    after: Sequence[NDArray[Any]]
    unfinished: str | None = None  # the complaint, if the run hung or timed out


@dataclass(frozen=True)
class Recording:
    backend: str
    versions: Mapping[str, str]
    hashes: Mapping[str, str]  # of the design and of its instruction stream
    kernel: str | None
    parameters: Mapping[str, float]
    before: Sequence[NDArray[Any]]
    runs: Sequence[Run]  # in a row, on the same buffers; only the last may be unfinished


@dataclass(frozen=True)
class Difference:
    run: int  # from 1
    description: str
    buffer: int | None = None
    byte: int | None = None


def design_hashes(design: Source, runner: Runner) -> dict[str, str]:
    """The stream is hashed in binary, so that its text may be saved in any way."""
    stream = runner.design.instructions
    with reading(design) as data:
        parts = {"design": data, "instructions": stream.data if stream else b""}
    return {name: sha256(content).hexdigest() for name, content in parts.items()}


def record(
    design: Source,
    runner: Runner,
    arrays: Sequence[NDArray[Any]],
    parameters: Mapping[str, float] | None = None,
    runs: int = 1,
    progress: Callable[[int], None] | None = None,
) -> Recording:
    """Run a runner that has just loaded `design`, on copies of the arrays."""
    before = [array.astype(array.dtype.newbyteorder("="), order="C") for array in arrays]
    given = parameters or {}
    found = resolve_parameters(runner.design.parameters, given)
    named: dict[str, Any] = {
        parameter.full_name: value.item() if isinstance(value, np.generic) else value
        for parameter, value in zip(found, given.values(), strict=True)
    }
    versions = {"aieplug": __version__, **runner.session.versions()}
    buffers = [array.copy() for array in before]
    done: list[Run] = []
    while len(done) < runs and not (done and done[-1].unfinished):
        unfinished = None
        try:
            runner.run(*buffers, progress=progress, **named)
        except Unfinished as error:
            unfinished = error.reason or type(error).__name__
        earlier = done[-1].after if done else before
        done.append(Run(list(map(_snapshot, buffers, earlier)), unfinished))
    kernel = runner.design.kernel
    hashes = design_hashes(design, runner)
    name = kernel.name if kernel else None
    return Recording(runner.backend, versions, hashes, name, named, before, done)


def _bytes_of(array: NDArray[Any]) -> NDArray[np.uint8]:
    return array.ravel().view(np.uint8)


def _snapshot(array: NDArray[Any], earlier: NDArray[Any]) -> NDArray[Any]:
    return earlier if np.array_equal(_bytes_of(array), _bytes_of(earlier)) else array.copy()


def repeat(
    recording: Recording,
    design: Source,
    runner: Runner,
    progress: Callable[[int], None] | None = None,
) -> Recording:
    """Make the same runs on another runner."""
    for name, digest in design_hashes(design, runner).items():
        if recording.hashes.get(name) != digest:
            raise UsageError(
                f"the run was saved with other {name} bytes: "
                f"SHA-256 {recording.hashes.get(name)}, and these have {digest}"
            )
    runs = len(recording.runs)
    return record(design, runner, recording.before, recording.parameters, runs, progress)


def first_difference(
    one: Recording, other: Recording, ignore: Collection[int] = ()
) -> Difference | None:
    """Compare bit for bit. What an unfinished run left in its buffers is not compared."""
    for number, (left, right) in enumerate(zip(one.runs, other.runs, strict=False), 1):
        if left.unfinished and right.unfinished:
            break
        if reason := left.unfinished or right.unfinished:
            ended, stuck = (other, one) if left.unfinished else (one, other)
            description = f"it ends on {ended.backend}, but not on {stuck.backend}: {reason}"
            return Difference(number, description)
        for index, (a, b) in enumerate(zip(left.after, right.after, strict=True)):
            if index in ignore or not (unequal := _bytes_of(a) != _bytes_of(b)).any():
                continue
            byte = int(unequal.argmax())
            count = np.count_nonzero(unequal.reshape(-1, a.itemsize).any(axis=1))
            element = byte // a.itemsize
            place = [int(each) for each in np.unravel_index(element, a.shape)]
            description = (
                f"buffer {index} at {place} (byte {byte:,}) is {_shown(a, element)} on "
                f"{one.backend} and {_shown(b, element)} on {other.backend}; "
                f"{count:,} of its {a.size:,} elements differ"
            )
            return Difference(number, description, index, byte)
    return None


def _shown(array: NDArray[Any], element: int) -> str:
    value = array.ravel()[element : element + 1]
    return f"{value[0]!s} (0x{value.tobytes()[::-1].hex()})"


def write_recording(recording: Recording) -> bytes:
    contents: dict[str, NDArray[np.uint8]] = {}
    digests: dict[int, str] = {}  # by identity, since runs share an array that stays the same

    def keep(array: NDArray[Any]) -> str:
        if id(array) not in digests:
            digest = digests[id(array)] = sha256(_bytes_of(array).data).hexdigest()
            contents[digest] = _bytes_of(array)
        return digests[id(array)]

    index = {
        "format": FORMAT,
        "version": VERSION,
        "backend": recording.backend,
        "versions": dict(recording.versions),
        "hashes": dict(recording.hashes),
        "kernel": recording.kernel,
        "parameters": dict(recording.parameters),
        "buffers": [
            {"type": _type_name(array.dtype), "shape": array.shape, "before": keep(array)}
            for array in recording.before
        ],
        "runs": [
            {"after": list(map(keep, run.after)), "unfinished": run.unfinished}
            for run in recording.runs
        ],
    }
    if sum(map(len, contents.values())) > _LARGEST_CONTENT:
        raise UsageError(f"a saved run holds at most {_LARGEST_CONTENT >> 30} GiB of buffers")
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr(_INDEX, json.dumps(index, indent=2))
        for digest, content in contents.items():
            method = zipfile.ZIP_DEFLATED if _shrinks(content) else zipfile.ZIP_STORED
            archive.writestr(digest, content.data, method)
    return file.getvalue()


def _shrinks(content: NDArray[np.uint8]) -> bool:
    """Deflating noise is slow and gains nothing, so it is tried on a few stretches first."""
    starts = range(0, len(content), max(len(content) // 16, _STRETCH))
    sample = b"".join(content[start : start + _STRETCH].data for start in starts)
    return len(zlib.compress(sample, 1)) < 0.75 * len(sample)


def _type_name(dtype: np.dtype[Any]) -> str:
    """Elements that are not plain numbers are saved as so many bytes."""
    named = dtype.kind in "biufc" or dtype.name == "bfloat16"
    return dtype.name if named else f"V{dtype.itemsize}"


def read_recording(path: Path) -> Recording:
    try:
        file = path.open("rb")
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    try:
        with file, zipfile.ZipFile(file) as archive:
            return _read_archive(archive)
    except KeyError as error:
        raise FormatError(f"{path} is not a usable saved run: it lacks {error}") from None
    except Exception as error:  # zipfile, zlib, json and NumPy each have kinds of their own
        raise FormatError(f"{path} is not a usable saved run: {error}") from None


def _read_archive(archive: zipfile.ZipFile) -> Recording:
    sizes = {member.filename: member.file_size for member in archive.infolist()}
    if sizes[_INDEX] > _LARGEST_INDEX or sum(sizes.values()) > _LARGEST_INDEX + _LARGEST_CONTENT:
        raise ValueError("it is too large once unpacked")

    def member(name: str) -> bytes:
        size = sizes[name]
        with archive.open(name) as file:
            return file.read(size)  # and no more, whatever it would unpack to

    index = read_json(member(_INDEX))
    if index["format"] != FORMAT:
        raise ValueError(f"its format is {index['format']!r}")
    if index["version"] != VERSION:
        raise ValueError(
            f"it has version {index['version']!r}, and this aieplug reads {VERSION}; upgrade it"
        )
    contents: dict[str, bytes] = {}

    def array(buffer: Any, digest: str) -> NDArray[Any]:
        if digest not in contents:
            contents[digest] = member(digest)
            if sha256(contents[digest]).hexdigest() != digest:
                raise ValueError("a buffer does not match its hash")
        element = number_type(str(buffer["type"]))
        return np.frombuffer(contents[digest], element).reshape(buffer["shape"])

    buffers = index["buffers"]
    before = [array(buffer, buffer["before"]) for buffer in buffers]
    if sum(each.nbytes for each in before) > _LARGEST_CONTENT:
        raise ValueError("its buffers are too large")
    runs = [
        Run(
            [array(*pair) for pair in zip(buffers, run["after"], strict=True)],
            run["unfinished"] and str(run["unfinished"]),
        )
        for run in index["runs"]
    ]
    if not runs:
        raise ValueError("it has no run")
    return Recording(
        str(index["backend"]),
        {name: str(value) for name, value in index["versions"].items()},
        dict(index["hashes"]),
        index["kernel"] and str(index["kernel"]),
        dict(index["parameters"]),
        before,
        runs,
    )
