"""`aieplug demo`."""

from pathlib import Path

import click
import numpy as np

from aieplug.cli.files import file_content, replace_files
from aieplug.cli.terminal import cycle_progress, plain, print_json
from aieplug.design import demo
from aieplug.errors import Error, UsageError
from aieplug.runner import Runner


def run_demo(backend: str | None, save: Path | None, as_json: bool) -> None:
    image = demo.build()
    xclbin, instructions = image.xclbin(), image.instructions()
    a, b = np.random.default_rng(0).integers(-10_000, 10_000, (2, demo.ELEMENTS), np.int16)
    if save:
        files = {
            "demo.xclbin": xclbin,
            "demo.bin": instructions,
            "demo.s": demo.assembly().encode(),
        }
        files |= {name: file_content(x, Path(name)) for name, x in (("a.npy", a), ("b.npy", b))}
        _save(save, files)

    out = np.full_like(a, -1)
    with cycle_progress() as progress, Runner(xclbin, instructions, backend=backend) as runner:
        result = runner.run(a, b, out, profile=True, progress=progress)
    if wrong := np.count_nonzero(out != np.maximum(a + b, 0)):
        raise Error(
            f"{wrong:,} of the {out.size:,} results on {result.backend} differ from NumPy's"
        )

    cycles = result.profile.cycles if result.profile else None
    if as_json:
        print_json({"backend": result.backend, "matching": out.size, "cycles": cycles})
        return
    click.echo(f"Assembled max(a + b, 0) for one AIE2 core into a {len(xclbin):,}-byte xclbin.")
    click.echo(f"Ran it on {result.backend}" + (f": {cycles:,} cycles." if cycles else "."))
    click.echo(f"All {out.size:,} int16 results match NumPy's.")
    if save:
        click.echo(f"Saved it in {plain(save)}. From there, run it again with:")
        click.echo("  aieplug run demo.xclbin --insts demo.bin a.npy b.npy out:int16=out.npy")


def _save(folder: Path, files: dict[str, bytes]) -> None:
    contents = {folder / name: content for name, content in files.items()}
    for path, content in contents.items():
        if path.exists() and path.read_bytes() != content:
            raise UsageError(f"{path} exists and is not the demo's; choose another folder")
    folder.mkdir(parents=True, exist_ok=True)
    replace_files(contents)
