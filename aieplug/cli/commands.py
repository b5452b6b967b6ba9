"""Every command, with its options and its help."""

from collections.abc import Callable
from pathlib import Path

import click
from click import IntRange, argument, option

from aieplug import __version__
from aieplug.cli.group import Group

PATH = click.Path(readable=False, path_type=Path)  # whoever opens it says what is wrong

json_option = option("--json", "as_json", is_flag=True, help="Print JSON.")
kernel_option = option("--kernel", metavar="NAME", help="Which of the xclbin's kernels.")
insts_option = option(
    "--insts", type=PATH, help="The instruction stream.  [default: the one beside DESIGN]"
)
backend_option = option(
    "--backend",
    metavar="NAME",
    help="Where to run.  [default: AIEPLUG_BACKEND, the settings, an attached board, or sim]",
)
checks_option = option(
    "--checks/--no-checks",
    default=True,
    show_default=True,
    help="On the simulator, warn of a kernel's likely mistakes.",
)
elfs_option = option(
    "--elf", "elfs", type=PATH, multiple=True, help="A core's ELF file, for its names and strings."
)
report_option = option(
    "--report", type=PATH, metavar="FILE", help="Write a self-contained HTML report."
)
perfetto_option = option(
    "--perfetto", type=PATH, metavar="FILE", help="Write a timeline for Perfetto."
)


def job_options(command: Callable[[], None]) -> Callable[[], None]:
    """The fields of a `Job`."""
    declarations = (
        argument("design", type=PATH),
        argument("buffers", nargs=-1),
        insts_option,
        kernel_option,
        option(
            "-p",
            "--parameter",
            "parameters",
            multiple=True,
            metavar="NAME=VALUE",
            help="Set a parameter.",
        ),
        option("--runs", type=IntRange(1), default=1, help="Run this many times in a row."),
        option("--timeout", type=float, metavar="SECONDS", help="The limit for each run."),
    )
    for declare in reversed(declarations):
        command = declare(command)
    return command


@click.group(cls=Group, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="aieplug")
def main() -> None:
    """Run AMD AI Engine designs on a board or on a bit-exact simulator."""


# Running


@main.command()
@backend_option
@option("--save", type=PATH, metavar="FOLDER", help="Keep the kernel, its design and its inputs.")
@json_option
def demo() -> None:
    """Compile, run, check and profile a small kernel."""


@main.command()
@job_options
@option("--profile", is_flag=True, help="Show where the cycles go.")
@report_option
@perfetto_option
@option("--roofline", type=PATH, metavar="FILE", help="Draw the roofline, as .svg or .png.")
@option(
    "--log",
    metavar="BUFFER[:START[:END]]",
    help="Print the printf log in this buffer (from 0), or in these bytes of it.",
)
@option("--trace", metavar="BUFFER[:START[:END]]", help="Profile from this event trace.")
@option("--replay", is_flag=True, help="If a board hangs, ask the simulator why.")
@checks_option
@elfs_option
@backend_option
@json_option
def run() -> None:
    """Run an xclbin, a full ELF or a PDI.

    BUFFERS are in argument order, and each is one of:

    \b
    FILE, in=FILE             an input: a .npy file, or raw bytes
    out[:TYPE[:SHAPE]]=FILE   an output; by default as long as the design needs
    inout=FILE                a file to read and then replace
    zeros[:TYPE[:SHAPE]]      an unused or scratch buffer

    \b
    aieplug run add.xclbin --insts add.bin a.npy b.npy out:int16:64x64=sum.npy
    """


@main.command()
@job_options
@option(
    "--backend",
    "backends",
    multiple=True,
    metavar="NAME",
    help="Give it twice; or once, with --save or --against.  [default: xrt and sim]",
)
@option("--save", type=PATH, metavar="FILE", help="Keep the first backend's run.")
@option("--against", type=PATH, metavar="FILE", help="Check sim against a saved run.")
@option(
    "--ignore",
    type=IntRange(0),
    multiple=True,
    metavar="BUFFER",
    help="Leave out a buffer that holds times, such as a trace.",
)
@json_option
def compare() -> None:
    """Find where a design's runs on two backends differ.

    BUFFERS are as for `aieplug run`, but no file of theirs is written. Without any, the inputs
    are random bytes, the same each time. The exit status is 1 if the runs differ.

    \b
    aieplug compare add.xclbin --insts add.bin a.npy b.npy zeros:int16 --save add.run
    aieplug compare add.xclbin --insts add.bin --against add.run
    """


@main.command("exec", context_settings={"allow_interspersed_args": False})
@option(
    "--device",
    type=click.Choice(["npu1", "npu2"], case_sensitive=False),
    help="The NPU to present.  [default: the one that the program's design needs]",
)
@checks_option
@option("-m", "is_module", is_flag=True, help="SCRIPT is a module's name, as in python -m.")
@argument("script")
@argument("arguments", nargs=-1, type=click.UNPROCESSED)
def exec_() -> None:
    """Run a pyxrt program, unmodified, on the simulator.

    \b
    aieplug exec test.py -x final.xclbin -i insts.bin -k MLIR_AIE
    aieplug exec -m pytest --backend=xrt
    """


# Reading a design


@main.command()
@argument("design", type=PATH)
@insts_option
@kernel_option
@json_option
def info() -> None:
    """Show what a design holds.

    That is its device, kernels, cores, buffers and parameters, or a Versal's graphs.
    """


@main.command()
@argument("file", type=PATH)
@kernel_option
@json_option
def disasm() -> None:
    """Disassemble an xclbin, a PDI, an ELF file or an object file."""


@main.command()
@argument("file", type=PATH)
@argument("other", type=PATH, required=False)
@kernel_option
@option("--function", metavar="TEXT", help="Only functions whose name contains this.")
@option(
    "--elements",
    multiple=True,
    metavar="[ADDRESS=]N",
    help="Elements in an iteration of each innermost loop, or of the loop that begins there.",
)
@option("--element-bits", type=IntRange(1, 1024), metavar="N", help="The width of an element.")
@option("--code", "with_code", is_flag=True, help="Show the loops' microcode too.")
@report_option
@json_option
def analyze() -> None:
    """Find a kernel's loops, and what slows them.

    FILE is an xclbin, an ELF or object file, a Vitis listing (.lst) or an aiesimulator profile
    (profile_instr_*). With OTHER, two builds are compared.
    """


# Decoding what a run left


@main.command()
@argument("file", type=PATH)
@option("--insts", type=PATH, help="The instruction stream, or the lowered MLIR.")
@option("--design", type=PATH, help="The xclbin, PDI or full ELF.")
@kernel_option
@option("--events", metavar="NAME,...", help="A core's events by slot, if no file has them.")
@perfetto_option
@report_option
@json_option
def trace() -> None:
    """Decode an event trace: hex text, raw words or a .npy file."""


@main.command()
@argument("file", type=PATH)
@option("--design", type=PATH, help="The xclbin or PDI that wrote the log.")
@elfs_option
@kernel_option
@option(
    "--first-column",
    type=IntRange(0),
    metavar="N",
    help="The physical column where the partition began.  [default: worked out]",
)
@json_option
def log() -> None:
    """Decode a saved printf buffer: a .npy file, or raw bytes.

    The format strings come from --design, or from one --elf.
    """


# Setting up


@main.command()
@json_option
def doctor() -> None:
    """Check that a Ryzen AI NPU can be used.

    If it cannot, this says how to put it right, and the exit status is 1.
    """


@main.command("include-dir")
def include_dir() -> None:
    """Print the folder that holds <aieplug/printf.h>."""
