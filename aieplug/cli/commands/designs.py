"""Commands that run and show designs."""

from typing import Any

import click

from aieplug.cli.group import (
    PATH,
    backend_option,
    checks_option,
    elfs_option,
    insts_option,
    json_option,
    kernel_option,
    launch_options,
    main,
    perfetto_option,
    report_option,
)


@main.command()
@backend_option
@click.option("--save", type=PATH, metavar="FOLDER", help="Keep the design and its inputs.")
@json_option
def demo(**options: Any) -> None:
    """Compile a small kernel, run and check it, and show its log and profile."""
    from aieplug.cli.demo_command import run_demo

    run_demo(**options)


@main.command()
@click.argument("design", type=PATH)
@click.argument("buffers", nargs=-1)
@insts_option
@kernel_option
@launch_options
@click.option("--profile", is_flag=True, help="Show where the cycles go.")
@report_option
@perfetto_option
@click.option("--roofline", type=PATH, metavar="FILE", help="Draw the roofline, as .svg or .png.")
@click.option(
    "--log",
    metavar="BUFFER[:START[:END]]",
    help="Print the printf log in this buffer (from 0), or in these bytes of it.",
)
@click.option("--trace", metavar="BUFFER[:START[:END]]", help="Profile from this event trace.")
@click.option("--replay", is_flag=True, help="If a board hangs, ask the simulator why.")
@checks_option
@elfs_option
@backend_option
@json_option
def run(**options: Any) -> None:
    """Run an xclbin, a full ELF or a PDI, with BUFFERS in argument order.

    \b
    FILE, in=FILE             an input: a .npy file, or raw bytes
    out[:TYPE[:SHAPE]]=FILE   an output; by default as long as the design needs
    inout=FILE                a file to read and then replace
    zeros[:TYPE[:SHAPE]]      an unused or scratch buffer

    \b
    aieplug run add.xclbin --insts add.bin a.npy b.npy out:int16:64x64=sum.npy
    """
    from aieplug.cli.run_command import run_design

    run_design(**options)


@main.command()
@click.argument("design", type=PATH)
@insts_option
@kernel_option
@json_option
def info(**options: Any) -> None:
    """Show a design's device, kernels, cores, buffers and parameters, or a Versal's graphs."""
    from aieplug.cli.info_command import show_info

    show_info(**options)


@main.command()
@click.argument("file", type=PATH)
@kernel_option
@json_option
def disasm(**options: Any) -> None:
    """Disassemble an xclbin, a PDI, an ELF file or an object file."""
    from aieplug.cli.disasm_command import show_disassembly

    show_disassembly(**options)
