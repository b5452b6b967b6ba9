"""What all commands have in common: how one starts, and how it fails."""

import errno
import io
import sys
from importlib import import_module
from typing import Any

import click

from aieplug.errors import Error, Unfinished
from aieplug.text import plain, plain_lines

_INTERRUPTED = 130  # as shells report Ctrl-C


class Command(click.Command):
    """Its function only declares it. The work is `main`, in the module of its name in `work`."""

    def invoke(self, ctx: click.Context) -> Any:
        module = str(self.name).replace("-", "_")
        return import_module(f"aieplug.cli.work.{module}").main(**ctx.params)


class Group(click.Group):
    command_class = Command

    def invoke(self, ctx: click.Context) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):  # a name may lie outside the encoding
            sys.stdout.reconfigure(errors="backslashreplace")
        try:
            return super().invoke(ctx)
        except click.UsageError as error:  # some quote an argument as it stands
            if (message := error.format_message()).isprintable():
                raise
            raise click.UsageError(plain(message), error.ctx) from None
        except Unfinished as error:  # these list what each tile waits for
            raise click.ClickException(plain_lines(error.reason)) from None
        except (Error, MemoryError, OSError) as error:
            if isinstance(error, OSError) and error.errno == errno.EPIPE:
                raise  # click ends quietly
            raise click.ClickException(plain(error) or "out of memory") from None
        except KeyboardInterrupt:
            click.echo("Stopped.", err=True)
            ctx.exit(_INTERRUPTED)
