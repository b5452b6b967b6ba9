"""`aieplug demo`: the kernel in add_relu.py, compiled, put in a design, run and checked."""

import inspect
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import numpy as np

import aieplug
from aieplug.backend import chosen_backend, chosen_device
from aieplug.cli.add_relu import add_relu
from aieplug.cli.buffers import file_content
from aieplug.cli.terminal import print_json, print_table
from aieplug.design import BuiltDesign, End, Graph, event, loop
from aieplug.errors import Error, UsageError
from aieplug.formats.files.output import replace_files
from aieplug.kernels.compiled import CompiledKernel
from aieplug.profile import Profile
from aieplug.profile.hotspots import hotspots
from aieplug.profile.views import tables
from aieplug.runner import Runner
from aieplug.text import plain

_BLOCKS, _BLOCK = 3, 2048
_LOG_BYTES = 96  # just enough for a record a block: sending more would outweigh the kernel


def main(backend: str | None, save: Path | None, as_json: bool) -> None:
    target = chosen_backend(backend)
    device = chosen_device(None, target).name
    a, b = np.random.default_rng(0).integers(-10_000, 10_000, (2, _BLOCKS * _BLOCK), np.int16)
    out = np.full_like(a, -1)
    kernel = aieplug.kernel(add_relu)
    design, build = _design(kernel, device), kernel.build()
    if save:
        source = Path(inspect.getfile(add_relu))
        files = {name: file_content(x, Path(name)) for name, x in (("a.npy", a), ("b.npy", b))}
        files |= {source.name: source.read_bytes(), "kernel.s": build.assembly.encode()}
        _save(save, design, files)

    with Runner(design, backend=target) as runner:
        result = runner.run(a, b, out, profile=True)
    if wrong := np.count_nonzero(out != np.maximum(a + b, 0)):
        raise Error(
            f"{wrong:,} of the {out.size:,} results on {result.backend} differ from NumPy's"
        )

    cycles = result.profile.cycles if result.profile else None
    if as_json:
        compiled = {"device": device, "lanes": build.lanes, "iis": build.iis}
        ran = {"matching": out.size, "cycles": cycles, "log": result.log.texts}
        print_json({"backend": result.backend, **compiled, **ran})
        return
    _print_kernel()
    click.echo(f"\nCompiled it for {device}: {build.lanes} lanes, at an II of {build.iis[0]}.")
    click.echo(f"Ran it on {result.backend}" + (f": {cycles:,} cycles." if cycles else "."))
    click.echo(f"All {out.size:,} int16 results match NumPy's.\n\n{result.log}")
    if result.profile:
        _print_profile(result.profile)
    if save:
        click.echo(f"\nSaved it in {plain(save)}. From there, run it again with:")
        click.echo("  aieplug run design.xclbin a.npy b.npy out:int16=out.npy")


def _print_kernel() -> None:
    """With the numbers by which the profile names its lines."""
    lines, first = inspect.getsourcelines(add_relu)
    for number, line in enumerate(lines, first):
        click.echo(f"{number:2}  {line}", nl=False)


def _print_profile(profile: Profile) -> None:
    for table in tables.cores(profile), tables.source_lines(hotspots(profile)):
        print_table(table.headings, table.rows)


def _design(kernel: CompiledKernel, device: str) -> BuiltDesign:
    """A graph rather than `kernel.run`, whose design takes packed records and not a.npy."""
    graph = Graph(device)
    a, b, out = (graph.fifo(_BLOCK, np.int16, name=name) for name in ("a", "b", "out"))

    def body(*ends: End) -> None:
        for _ in loop(_BLOCKS):
            blocks = [end.acquire() for end in ends]
            event(0)
            kernel(*blocks)
            event(1)
            for end in ends:
                end.release()

    graph.worker(body, a.consumer(), b.consumer(), out.producer(), log=_LOG_BYTES)
    for move, fifo in (graph.fill, a), (graph.fill, b), (graph.drain, out):
        move(fifo, graph.argument(_BLOCKS * _BLOCK, np.int16))
    return graph.build()


def _save(folder: Path, design: BuiltDesign, files: Mapping[str, bytes | memoryview]) -> None:
    contents = {folder / name: content for name, content in files.items()}
    with TemporaryDirectory() as aside:
        design.save(aside)
        contents |= {folder / path.name: path.read_bytes() for path in Path(aside).iterdir()}
    for path, content in contents.items():
        if path.exists() and path.read_bytes() != content:
            raise UsageError(f"{path} exists and is not the demo's; choose another folder")
    folder.mkdir(parents=True, exist_ok=True)
    replace_files(contents)
