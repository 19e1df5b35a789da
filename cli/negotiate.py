"""`matchlog negotiate`: run one cycle over a pool's dumps."""

from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from matchlog.cli.options import Json
from matchlog.cli.output import print_json, print_table, say
from matchlog.cli.trace_options import CondorVersion
from matchlog.words import count, listed

if TYPE_CHECKING:
    from matchlog.replay.dumps.negotiate import Negotiation

app = typer.Typer()


@app.command()
def negotiate(
    machines: Annotated[
        str, typer.Option("--machines", metavar="FILE", help="What condor_status -long prints, or a size such as 4x8.")
    ],
    jobs: Annotated[Path, typer.Option("--jobs", metavar="FILE", help="What condor_q -long prints, or a submit file.")],
    config: Annotated[Path | None, typer.Option(metavar="FILE", help="The negotiator's configuration.")] = None,
    userprio: Annotated[Path | None, typer.Option(metavar="FILE", help="What condor_userprio prints.")] = None,
    condor_version: CondorVersion = None,
    policy: Annotated[
        str, typer.Option("--policy", "-p", metavar="POLICY", help="A name, file.py:function or module:function.")
    ] = "htcondor",
    now: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="Seconds or a date. By default, the time of the dumps."),
    ] = None,
    seed: Annotated[int, typer.Option(help="Decides random() and history.random.")] = 0,
    log: Annotated[Path | None, typer.Option(metavar="FILE", help="Keep the cycle in a new log, for why.")] = None,
    json: Json = False,
) -> None:
    """Run one cycle over a pool's dumps: who gets which slot, and why each other job waits.

    \b
    Example:
      matchlog negotiate --machines status.long --jobs queue.long --config condor_config
    """
    from matchlog.replay.dumps.negotiate import negotiate

    result = negotiate(
        machines, jobs, config=config, userprio=userprio, condor_version=condor_version, policy=policy, now=now,
        seed=seed, log=log,
    )  # fmt: skip
    if json:
        print_json(result)
    else:
        _show(result)


def _show(result: "Negotiation") -> None:
    idle = count(len(result.matches) + len(result.unmatched), "idle job")
    say(f"{result.policy} matched {len(result.matches):,} of {idle}.")
    if result.matches:
        columns = 3 if any(match.preempts for match in result.matches) else 2
        rows = [(match.job, ", ".join(match.slots), ", ".join(match.preempts))[:columns] for match in result.matches]
        print_table(("job", "slot", "preempts")[:columns], rows, text_columns=range(columns))
    alike = defaultdict(list)
    for each in result.unmatched:
        alike[each.reason].append(each.job)
    for reason, ids in alike.items():
        say(f"Unmatched {listed(ids, 3)}: {reason}")
    if result.held:
        say(f"On hold: {listed(result.held)}.")
    say(*result.notes)
    if result.unmodelled:
        say(f"These knobs are set but not modelled: {', '.join(result.unmodelled)}.")
