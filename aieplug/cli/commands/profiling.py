"""Commands that show where the time goes."""

from typing import Any

import click

from aieplug.cli.group import PATH, json_option, kernel_option, main, perfetto_option, report_option


@main.command()
@click.argument("file", type=PATH)
@click.option("--insts", type=PATH, help="The instruction stream, or the lowered MLIR.")
@click.option("--design", type=PATH, help="The xclbin, PDI or full ELF.")
@kernel_option
@click.option("--events", metavar="NAME,...", help="A core's events by slot, if no file has them.")
@perfetto_option
@report_option
@json_option
def trace(**options: Any) -> None:
    """Decode an event trace: hex text, raw words or a .npy file."""
    from aieplug.cli.trace_command import show_trace

    show_trace(**options)


@main.command()
@click.argument("file", type=PATH)
@click.argument("other", type=PATH, required=False)
@kernel_option
@click.option("--function", metavar="TEXT", help="Only functions whose name contains this.")
@click.option(
    "--elements",
    multiple=True,
    metavar="[ADDRESS=]N",
    help="Elements in an iteration of each innermost loop, or of the loop that begins there.",
)
@click.option(
    "--element-bits", type=click.IntRange(1, 1024), metavar="N", help="The width of an element."
)
@click.option("--code", "with_code", is_flag=True, help="Show the loops' microcode too.")
@report_option
@json_option
def analyze(**options: Any) -> None:
    """Find a kernel's loops, and what slows them.

    FILE is an xclbin, an ELF or object file, a Vitis listing (.lst) or an aiesimulator profile
    (profile_instr_*). With OTHER, two builds are compared.
    """
    from aieplug.cli.analyze_command import show_analysis

    show_analysis(**options)
