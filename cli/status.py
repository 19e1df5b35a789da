"""`matchlog status`: show a pool's machines and daemons."""

from typing import TYPE_CHECKING, Annotated

import typer

from matchlog.cli.live_options import PoolLog, client, note
from matchlog.cli.options import CHECK_FAILED, Json
from matchlog.cli.output import print_json, print_table, say
from matchlog.runtime import live
from matchlog.words import count, listed

if TYPE_CHECKING:
    from matchlog.runtime.live import MachineView, PoolView

app = typer.Typer()


@app.command()
def status(
    log: PoolLog = None,
    wait: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="Wait this long for the pool to be able to run jobs, else exit with 1."),
    ] = None,
    check: Annotated[
        bool, typer.Option("--check", help="Say what is wrong with the pool, and then exit with 1.")
    ] = False,
    json: Json = False,
) -> None:
    """Show the pool's machines, what they hold, and which actors are running.

    \b
    Examples:
      matchlog status --wait 30
      matchlog status --check
    """
    from matchlog.events.logs import LogError

    try:
        view = live.wait_for_pool(log, "0" if wait is None else wait) if check or wait is not None else _status(log)
    except LogError as error:
        if not check:
            raise
        note(f"the pool is unwell: {error}")
        raise typer.Exit(CHECK_FAILED) from None
    print_json(view) if json else _print_status(view)
    if view.missing and wait is not None:
        note(f"the pool still has {listed([f'no {part}' for part in view.missing])}")
        raise typer.Exit(CHECK_FAILED)
    if check and view.problems:
        for problem in view.problems:
            note(f"the pool is unwell: {problem}")
        raise typer.Exit(CHECK_FAILED)


def _status(log: str | None) -> "PoolView":
    with client(log) as pool:
        return pool.status()


def _print_status(view: "PoolView") -> None:
    if view.machines:
        headings = ["NAME", "STATE", "JOBS", "CPUS", "MEMORY_MB", "GPUS", "NOTE"]
        print_table(headings, list(map(_row, view.machines)), (0, 1, 6))
    cpus, free = (sum(getattr(machine, name) for machine in view.machines) for name in ("cpus", "free_cpus"))
    jobs = ", ".join(f"{number:,} {status}" for status, number in view.jobs.items())
    say(
        f"{count(len(view.machines), 'machine')}, with {cpus - free:,} of {count(cpus, 'core')} in use",
        f"Jobs: {jobs or 'none'}",
        f"Negotiator: {f'policy {view.policy}' if view.negotiator else 'none'}",
        f"Schedds: {', '.join(view.schedds) or 'none'}",
        *filter(None, [view.policy_fault]),
    )


def _row(machine: "MachineView") -> list[str]:
    def use(name: str) -> str:
        return f"{machine.used.get(name, 0)}/{machine.resources[name]}" if name in machine.resources else "-"

    others = [f"{name} {used}" for name, used in sorted(machine.used.items()) if name not in ("memory", "disk", "gpus")]
    cpus = f"{machine.cpus - machine.free_cpus}/{machine.cpus}"
    remark = machine.reason or ", ".join(others)
    return [machine.name, machine.state, str(len(machine.jobs)), cpus, use("memory"), use("gpus"), remark]
