"""`matchlog speculate`: replay simulated users who disclose speculative jobs."""

import sys
from contextlib import redirect_stdout
from typing import Annotated

import typer

from matchlog import replay as api
from matchlog.cli.options import Json
from matchlog.cli.output import print_json, print_table, say
from matchlog.words import count

app = typer.Typer()


@app.command()
def speculate(
    policies: Annotated[
        list[str] | None,
        typer.Option("--policy", "-p", metavar="POLICY", help="To try in place of `speculative`. Repeatable."),
    ] = None,
    users: Annotated[int, typer.Option(metavar="N", help="How many users there are.")] = 8,
    cpus: Annotated[int, typer.Option(metavar="N", help="The pool's cores. Each job takes one.")] = 4,
    results: Annotated[int, typer.Option(metavar="N", help="How many results each user needs.")] = 50,
    run: Annotated[str, typer.Option(metavar="TIME", help="The mean run time of a job.")] = "60",
    think: Annotated[str, typer.Option(metavar="TIME", help="The mean time spent on a result.")] = "120",
    batch: Annotated[int, typer.Option(metavar="N", help="The most jobs that a user plans at once.")] = 10,
    change: Annotated[
        float, typer.Option(metavar="CHANCE", help="The highest chance that a result ends a user's batch.")
    ] = 0.3,
    seed: Annotated[int, typer.Option(metavar="N", min=0, max=2**63 - 1, help="Decides what the users do.")] = 0,
    log: Annotated[str | None, typer.Option(metavar="FILE", help="Keep the log, in a file that is new.")] = None,
    json: Json = False,
) -> None:
    """Replay simulated users who disclose jobs that they may need.

    Reports visible response time, from need to result, and wasted work, beside `fcfs` without disclosure.

    \b
    Example:
      matchlog speculate --users 16 --cpus 4 --think 300 --change 0.2
    """
    with redirect_stdout(sys.stderr if json else sys.stdout):  # A policy may print.
        result = api.speculate(
            *policies or (),
            users=users,
            cpus=cpus,
            results=results,
            run=run,
            think=think,
            batch=batch,
            change=change,
            seed=seed,
            log=log,
        )
    if json:
        print_json(result)
        return
    say(f"{count(users, 'user')} needed {count(result.results, 'result')} from {count(cpus, 'core')}", "")
    rows = [
        [
            each.policy,
            each.style.value,
            f"{each.mean_visible_response:,.1f} s",
            f"{each.p95_visible_response:,.1f} s",
            f"{each.wasted_fraction:.1%}",
            f"{each.preemptions:,}",
        ]
        for each in result.runs
    ]
    print_table(["policy", "users submit", "visible response", "p95", "wasted work", "evictions"], rows, (0, 1))
    say(*(f"The log of {each.policy} is in {each.log}" for each in result.runs if each.log))
