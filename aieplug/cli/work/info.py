"""`aieplug info`."""

from pathlib import Path
from typing import Any
from uuid import UUID

import click

from aieplug.cli.terminal import print_json, print_table
from aieplug.errors import UsageError
from aieplug.formats.containers.versal import VersalDesign, load_versal
from aieplug.formats.design import Design, kernel_names, load_design
from aieplug.text import plain, tile_name

_USES = {(0, 0): "unused", (1, 0): "input", (0, 1): "output", (1, 1): "input and output"}


def main(design: Path, insts: Path | None, kernel: str | None, as_json: bool) -> None:
    if versal := load_versal(design):
        if insts or kernel:
            raise UsageError("a Versal design takes no --insts or --kernel")
        (print_json if as_json else _print_versal)(_versal_report(versal))
        return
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
            for use in design.array_uses()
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


def _versal_report(design: VersalDesign) -> dict[str, Any]:
    def direction(is_input: bool) -> str:
        return "input" if is_input else "output"

    return {
        "device": "versal",
        "generation": design.generation,
        "columns": design.columns,
        "core_rows": design.core_rows,
        "megahertz": design.megahertz,
        "uuid": design.uuid and str(UUID(bytes=design.uuid)),
        "graphs": [
            {
                "name": graph.name,
                "cores": [
                    {"column": column, "row": row, "kernels": kernels}
                    for (column, row), kernels in graph.cores.items()
                ],
                "parameters": [
                    {
                        "name": each.name,
                        "alias": each.alias,
                        "direction": direction(each.is_input),
                        "bytes": each.size,
                        "timing": "asynchronous" if each.is_asynchronous else "synchronous",
                    }
                    for each in graph.parameters
                ],
            }
            for graph in design.graphs
        ],
        "ports": [
            {
                "name": port.name,
                "alias": port.alias,
                "kind": port.kind,
                "direction": direction(port.is_input),
                "column": port.column,
            }
            for port in design.ports
        ],
        "pl_kernels": [
            {
                "instance": each.name,
                "kernel": each.alias,
                "arguments": [a.name for a in each.arguments],
            }
            for each in design.kernels
        ],
    }


def _print_versal(report: Any) -> None:
    clock = f", at {report['megahertz']:,g} MHz" if report["megahertz"] else ""
    click.echo("Device: Versal ({generation})".format(**report))
    click.echo("Array: {columns} columns of {core_rows} cores".format(**report) + clock)
    if report["uuid"]:
        click.echo(f"UUID: {report['uuid']}")
    for graph in report["graphs"]:
        click.echo(f"\nGraph: {plain(graph['name'])}")
        print_table(
            ("Core", "Kernels"),
            ((tile_name((c["column"], c["row"])), ", ".join(c["kernels"])) for c in graph["cores"]),
        )
        print_table(
            ("Parameter", "Alias", "Direction", "Bytes", "Timing"),
            (tuple(parameter.values()) for parameter in graph["parameters"]),
        )
    print_table(
        ("Port", "Alias", "Kind", "Direction", "Column"),
        (tuple(port.values()) for port in report["ports"]),
    )
    print_table(
        ("PL instance", "Kernel", "Arguments"),
        ((k["instance"], k["kernel"], ", ".join(k["arguments"])) for k in report["pl_kernels"]),
    )
