"""The list of commands, and the error handling that turns a failure into a message and an exit status."""

import gc
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Annotated

import typer
from typer.core import TyperCommand

from matchlog.cli.options import Command
from matchlog.cli.output import printable
from matchlog.errors import MatchlogError
from matchlog.version import __version__

#: Each command, in the order of `--help`, and its module. Only the module of the command being run is loaded.
COMMANDS = {
    **{name: name for name in ("replay", "sweep", "speculate", "verify", "why", "events")},
    **{name: name for name in ("inspect", "negotiate", "forecast", "check")},
    **dict.fromkeys(("up", "negotiator", "schedd", "startd"), "daemons"),
    **{name: name for name in ("submit", "q", "wait")},
    **dict.fromkeys(("rm", "hold", "release", "prio", "need"), "job_actions"),
    **{name: name for name in ("status", "userprio")},
    **dict.fromkeys(("drain", "gone"), "drain"),
    **{name: name for name in ("log", "condor", "postgres")},
}

BAD_INPUT = 2
INTERRUPTED = 130


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"matchlog {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Write a scheduling policy as a pure function. Then test it, replay it and run it live.

    \b
    Examples:
      matchlog replay trace.swf --policy easy --policy mine.py:shortest_first
      matchlog up --policy mine.py:shortest_first
    """


def build(command: str = "") -> typer.Typer:
    app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False, callback=_root)
    for module in [COMMANDS[command]] if command in COMMANDS else dict.fromkeys(COMMANDS.values()):
        app.add_typer(import_module(f"matchlog.cli.{module}").app)
    _set_command_class(app)
    return app


def _set_command_class(app: typer.Typer) -> None:
    for command in app.registered_commands:
        if command.cls is TyperCommand:
            command.cls = Command
    for group in app.registered_groups:
        if group.typer_instance is not None:
            _set_command_class(group.typer_instance)


def run(arguments: Sequence[str]) -> int:
    """Run one command and return its exit status."""
    arguments = list(arguments) or ["--help"]
    try:
        status = build(arguments[0])(arguments, prog_name="matchlog", standalone_mode=False)
        sys.stdout.flush()
    except MatchlogError as error:
        return _fail(str(error), BAD_INPUT)
    except typer.TyperException as error:
        return _fail(error.format_message(), BAD_INPUT)
    except (KeyboardInterrupt, typer.Abort):
        return INTERRUPTED
    except BrokenPipeError:  # As after `| head`. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error), BAD_INPUT)
    return status if isinstance(status, int) else 0


def _fail(message: str, status: int) -> int:
    print("matchlog:", "\n".join(map(printable, message.split("\n"))), file=sys.stderr)
    return status


def main() -> None:
    gc.set_threshold(50_000)  # Commands make many objects and few cycles.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A name that the locale cannot spell must not end the run.
    status = run(sys.argv[1:])
    gc.freeze()  # The collections at exit would be a tenth of a short command's time.
    sys.exit(status)
