"""Commands for boards, and for programs written for one."""

from typing import Any

import click

from aieplug.cli.group import checks_option, json_option, main


@main.command("exec", context_settings={"allow_interspersed_args": False})
@click.option(
    "--device",
    type=click.Choice(["npu1", "npu2"], case_sensitive=False),
    help="The NPU to present.  [default: the one that the program's design needs]",
)
@checks_option
@click.option("-m", "is_module", is_flag=True, help="SCRIPT is a module's name, as in python -m.")
@click.argument("script")
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def exec_(**options: Any) -> None:
    """Run a Python program that uses pyxrt, unmodified, on the simulator.

    \b
    aieplug exec test.py -x final.xclbin -i insts.bin -k MLIR_AIE
    aieplug exec -m pytest --backend=xrt
    """
    from aieplug.cli.exec_command import run_program

    run_program(**options)


@main.command()
@json_option
def doctor(**options: Any) -> None:
    """Check that a Ryzen AI NPU can be used, and say how to put it right. Fails if it cannot."""
    from aieplug.cli.doctor_command import show_findings

    show_findings(**options)
