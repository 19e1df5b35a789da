"""The commands that run a pool: `up` for all of it, and `negotiator`, `schedd` and `startd` for one actor each."""

import os
import sys
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Any

import typer

from matchlog.cli.live_options import Attributes, Expressions, PoolLog, Resources, attributes, pairs
from matchlog.cli.monitoring import MetricsAddress, monitored
from matchlog.cli.options import taking, those_of
from matchlog.cli.output import say
from matchlog.diagnostics import logger
from matchlog.runtime import live
from matchlog.runtime.secrets import redacted
from matchlog.words import count

if TYPE_CHECKING:
    from matchlog.runtime.live import Pool
    from matchlog.runtime.live.specs.machine import MachineOptions

app = typer.Typer()

Policy = Annotated[str, typer.Option("--policy", "-p", metavar="POLICY", help="A built-in name, or file.py:function.")]
Fallback = Annotated[str | None, typer.Option(metavar="POLICY", help="Takes over if the policy is stopped.")]
PolicyTimeout = Annotated[str, typer.Option(metavar="TIME", help="Stop a policy that takes longer for one cycle.")]
PolicyMemory = Annotated[str, typer.Option(metavar="SIZE", help="Stop a policy whose process needs more.")]
Config = Annotated[str | None, typer.Option(metavar="FILE", help="An HTCondor configuration.")]
CondorVersion = Annotated[
    str | None, typer.Option(metavar="X.Y", help="The version of HTCondor to follow, such as 25.14.")
]
Interval = Annotated[str, typer.Option(metavar="TIME", help="The least time between cycles.")]
Seed = Annotated[int, typer.Option(help="Seeds the policy's random source.")]
Lease = Annotated[str, typer.Option(metavar="TIME", help="How long jobs run on when cut off from the pool.")]
Grace = Annotated[str, typer.Option(metavar="TIME", help="How long a job has between TERM and KILL.")]
Name = Annotated[str | None, typer.Option("--name", metavar="NAME", help="By default, this host's name.")]
Cpus = Annotated[int | None, typer.Option(help="Cores to offer. Like the rest, by default all of this host's.")]
Memory = Annotated[str | None, typer.Option(metavar="SIZE", help="Memory to offer, such as 16GB.")]
Disk = Annotated[str | None, typer.Option(metavar="SIZE", help="Disk to offer.")]
Gpus = Annotated[str | None, typer.Option(metavar="N|IDS", help="GPUs to offer: a count, or ids such as 2,3.")]
Slots = Annotated[int | None, typer.Option(help="Cut the machine into this many static slots.")]
Start = Annotated[str | None, typer.Option(metavar="EXPR", help="Which jobs it takes.")]
Rank = Annotated[str | None, typer.Option(metavar="EXPR", help="Which jobs it prefers.")]
RunAs = Annotated[
    str | None, typer.Option(metavar="ACCOUNT", help="Run every job as this account. No job is root without it.")
]
Ready = Annotated[bool, typer.Option("--json", help="Log messages as JSON, and print a line once it is running.")]


def _negotiator_options(
    fallback_policy: Fallback = None,
    policy_timeout: PolicyTimeout = "30",
    policy_memory: PolicyMemory = "4GB",
    condor_version: CondorVersion = None,
    interval: Interval = "0",
    seed: Seed = 0,
) -> None:
    """How the policy is run."""


def _offer(
    cpus: Cpus = None,
    memory: Memory = None,
    disk: Disk = None,
    gpus: Gpus = None,
    resources: Resources = None,
    slots: Slots = None,
    attrs: Attributes = None,
    expressions: Expressions = None,
    start: Start = None,
    rank: Rank = None,
) -> "MachineOptions":
    """What a startd offers."""
    return {
        "cpus": cpus,
        "memory": memory,
        "disk": disk,
        "gpus": None if gpus is None else int(gpus) if gpus.isdecimal() else _ids(gpus),
        "resources": {key: _ids(text) if "," in text else text for key, text in pairs("--resource", resources).items()},
        "attrs": attributes(attrs, expressions),
        "slots": slots,
        "start": start,
        "rank": rank,
    }


@app.command()
@taking(_offer, _negotiator_options)
def up(
    log: PoolLog = None,
    policy: Policy = live.DEFAULT_POLICY,
    config: Config = None,
    name: Name = None,
    run_as: RunAs = None,
    lease: Lease = live.DEFAULT_LEASE,
    grace: Grace = "5",
    metrics: MetricsAddress = None,
    json: Ready = False,
    **options: Any,
) -> None:
    """Run a whole pool on this machine, until Ctrl-C. USR2 ends it and leaves its jobs running.

    \b
    Example:
      matchlog up --cpus 8 --policy easy
    """
    offer = _offer(**those_of(_offer, options))
    offer["config"] = config

    async def begin(pool: "Pool") -> None:
        machine = await _add_machine(pool, name, run_as, offer)
        _ready(pool, f"The pool is up, with policy {policy} and machine {machine}", json)

    negotiating = those_of(_negotiator_options, options)
    opening = live.open_pool(log := _place(log), policy=policy, config=config, lease=lease, grace=grace, **negotiating)
    with monitored("up", log, metrics, json):
        live.serve(opening, begin, _on_stop)


@app.command()
@taking(_negotiator_options)
def negotiator(
    log: PoolLog = None,
    policy: Policy = live.DEFAULT_POLICY,
    config: Config = None,
    lease: Lease = live.DEFAULT_LEASE,
    metrics: MetricsAddress = None,
    json: Ready = False,
    **options: Any,
) -> None:
    """Run a negotiator. A second one stands by.

    \b
    Example:
      matchlog negotiator --log pool.db --policy mine.py:shortest_first
    """

    async def begin(pool: "Pool") -> None:
        _ready(pool, f"The negotiator is up, with policy {policy}", json)

    opening = live.open_pool(log := _place(log), policy=policy, schedd=False, config=config, lease=lease, **options)
    with monitored("negotiator", log, metrics, json):
        live.serve(opening, begin)


@app.command()
def schedd(
    log: PoolLog = None,
    name: Name = None,
    lease: Lease = live.DEFAULT_LEASE,
    metrics: MetricsAddress = None,
    json: Ready = False,
) -> None:
    """Run a schedd. Several share the work.

    \b
    Example:
      matchlog schedd --log pool.db
    """

    async def begin(pool: "Pool") -> None:
        _ready(pool, "The schedd is up", json)

    with monitored("schedd", log := _place(log), metrics, json):
        live.serve(live.open_pool(log, negotiator=False, schedd=name or True, lease=lease), begin)


@app.command()
@taking(_offer)
def startd(
    log: PoolLog = None,
    config: Config = None,
    name: Name = None,
    run_as: RunAs = None,
    lease: Lease = live.DEFAULT_LEASE,
    grace: Grace = "5",
    metrics: MetricsAddress = None,
    json: Ready = False,
    **options: Any,
) -> None:
    """Run a startd, which offers this machine and runs its jobs.

    \b
    Example:
      matchlog startd --log pool.db --name node01 --cpus 16 --attr Rack=r1
    """
    offer = _offer(**those_of(_offer, options))
    offer["config"] = config

    async def begin(pool: "Pool") -> None:
        _ready(pool, f"The startd is up, as machine {await _add_machine(pool, name, run_as, offer)}", json)

    with monitored("startd", log := _place(log), metrics, json):
        live.serve(live.open_pool(log, negotiator=False, schedd=False, lease=lease, grace=grace), begin, _on_stop)


def _on_stop(jobs: list[str], keeps_jobs: bool) -> None:
    running = count(len(jobs), "running job")
    if keeps_jobs:
        logger().info(f"leaving {running} for the next start to adopt, which must come before the lease ends")
    else:
        logger().info(f"stopping {running}, to start afresh later. To restart and keep jobs, send USR2 instead")


def _place(log: str | None) -> str:
    if log and log != redacted(log):
        _move_to_environment(log)
    return log or live.default_log(create=True)


def _move_to_environment(url: str) -> None:
    """Any job can read its startd's arguments, so start again without the password among them."""
    words = [part for word in sys.orig_argv for part in (["--log", url] if word == f"--log={url}" else [word])]
    if url in words:
        at = words.index(url)
        os.execve(
            sys.executable, [sys.executable, *words[1 : at - 1], *words[at + 1 :]], os.environ | {"MATCHLOG_LOG": url}
        )


def _ids(text: str) -> list[str]:
    return text.replace(",", " ").split()


async def _add_machine(pool: "Pool", name: str | None, run_as: str | None, offer: "MachineOptions") -> str:
    machine = await pool.add_machine(name, run_as=run_as, **offer)
    if machine.caveat:
        logger().info(machine.caveat)
    return f"{machine.name} ({count(machine.cpus, 'core')})"


def _ready(pool: "Pool", message: str, json: bool) -> None:
    from msgspec.json import encode

    with suppress(OSError):  # A restart must adopt its jobs even if its output goes to a full disk.
        if json:
            print(encode({"log": pool.log.name, "position": pool.status().position}).decode())
        else:
            say(f"{message}. Its log is {pool.log.name}. Ctrl-C stops it.")
        sys.stdout.flush()
