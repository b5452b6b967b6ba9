"""`aieplug doctor`."""

import sys
from dataclasses import asdict

import click

from aieplug.cli.terminal import print_json
from aieplug.drivers.doctor import examine
from aieplug.drivers.probe import probe
from aieplug.settings import load_settings
from aieplug.text import plain


def main(as_json: bool) -> None:
    trial = probe(load_settings().device_index)
    findings, usable = examine(trial), not trial.error
    if as_json:
        listed = [{**asdict(each), "ok": each.remedy is None} for each in findings]
        print_json({"usable": usable, "findings": listed})
    else:
        for each in findings:
            mark = click.style("FAIL", fg="red") if each.remedy else click.style("ok  ", fg="green")
            click.echo(f"{mark} {each.topic}: {plain(each.text)}")
            if each.remedy:
                click.echo(f"     {plain(each.remedy)}")
        click.echo("The NPU works." if usable else "No NPU can be used; the simulator needs none.")
    sys.exit(0 if usable else 1)
