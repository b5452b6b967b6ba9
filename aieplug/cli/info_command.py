"""`aieplug info`."""

from pathlib import Path
from typing import Any
from uuid import UUID

import click

from aieplug.cli.terminal import plain, print_json, print_table, tile_name
from aieplug.formats.buffers import buffer_uses
from aieplug.formats.design import Design, kernel_names, load_design

_USES = {(0, 0): "unused", (1, 0): "input", (0, 1): "output", (1, 1): "input and output"}


def show_info(design: Path, insts: Path | None, kernel: str | None, as_json: bool) -> None:
    names = [kernel] if kernel else kernel_names(design)
    report = _report([load_design(design, insts, kernel=name) for name in names])
    if as_json:
        print_json(report)
    else:
        _print_report(report)


def _report(designs: list[Design]) -> dict[str, Any]:
    design = designs[0]
    stream = design.instructions
    return {
        "device": design.device.name,
        "isa": design.device.isa,
        "columns": design.columns,
        "start_columns": design.start_columns,
        "uuid": design.xclbin and str(UUID(bytes=design.xclbin.uuid)),
        "kernels": list(map(_kernel_report, designs)),
        "instructions": stream
        and {"format": stream.format, "bytes": len(stream.data), "commands": len(stream.commands)},
        "buffers": [
            {"use": _USES[use.read, use.written], "least_bytes": use.size, "bytes": use.capacity}
            for use in buffer_uses(stream.commands if stream else ())
        ],
        "parameters": [
            {"kernel": each.kernel, "name": each.name, "type": each.c_type, "default": each.default}
            for each in design.parameters
        ],
    }


def _kernel_report(design: Design) -> dict[str, Any]:
    return {
        "name": design.kernel and design.kernel.name,
        "arguments": design.kernel.arguments if design.kernel else (),
        "cores": [
            {"column": column, "row": row, "program_bytes": len(program)}
            for (column, row), program in design.programs().items()
        ],
    }


def _print_report(report: dict[str, Any]) -> None:
    starts = ", ".join(map(str, report["start_columns"]))
    click.echo(f"Device: {report['device']} ({report['isa']})")
    click.echo(f"Columns: {report['columns']} (may start at {starts})")
    if report["uuid"]:
        click.echo(f"UUID: {report['uuid']}")
    stream = report["instructions"]
    summary = "{format}, {commands:,} commands in {bytes:,} bytes"
    click.echo(f"Instructions: {summary.format(**stream) if stream else 'none given (--insts)'}")
    for kernel in report["kernels"]:
        if kernel["name"]:
            click.echo("\nKernel: " + plain(f"{kernel['name']}({', '.join(kernel['arguments'])})"))
        print_table(
            ("Core", "Program bytes"),
            ((tile_name((c["column"], c["row"])), c["program_bytes"]) for c in kernel["cores"]),
        )
    print_table(
        ("Buffer", "Use", "Least bytes", "Bytes covered"),
        ((index, *buffer.values()) for index, buffer in enumerate(report["buffers"])),
    )
    print_table(
        ("Kernel", "Parameter", "Type", "Default"),
        (tuple(parameter.values()) for parameter in report["parameters"]),
    )
