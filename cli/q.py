"""`matchlog q`: list jobs."""

from collections import Counter
from typing import TYPE_CHECKING, Annotated

import typer

from matchlog.cli.live_options import Constraint, Jobs, PoolLog, client
from matchlog.cli.options import Json
from matchlog.cli.output import print_json, print_table, say
from matchlog.words import count, listed

if TYPE_CHECKING:
    from matchlog.runtime.live import JobView

app = typer.Typer()

_COMMAND_WIDTH = 60


@app.command()
def q(
    jobs: Jobs = None,
    log: PoolLog = None,
    everyone: Annotated[bool, typer.Option("--all", "-all", "-allusers", help="Other users' jobs too.")] = False,
    constraint: Constraint = None,
    idle: Annotated[bool, typer.Option("--idle", "-idle", help="Only those that wait.")] = False,
    run: Annotated[bool, typer.Option("--run", "-run", help="Only those that run.")] = False,
    held: Annotated[bool, typer.Option("--hold", "-hold", "-held", help="Only those that are held.")] = False,
    json: Json = False,
) -> None:
    """List your jobs, with the expected start of any that has room reserved.

    \b
    Example:
      matchlog q --idle
    """
    statuses = {
        status for status, wanted in (("idle", idle), ("blocked", idle), ("running", run), ("held", held)) if wanted
    }
    with client(log) as pool:
        found = pool.queue(*jobs or (), constraint=constraint, own=not (jobs or everyone))
        fault = pool.policy_fault()
    found = [job for job in found if job.status in statuses or not statuses]
    if json:
        print_json({"jobs": found, "policy_fault": fault})
        return
    if found:
        headings = ["ID", "OWNER", "STATUS", "SUBMITTED", "RUN_TIME", "PRI", "CPUS", "COMMAND", "NOTE"]
        print_table(headings, list(map(_row, found)), (0, 1, 2, 3, 7, 8))
    tally = ", ".join(f"{number:,} {status}" for status, number in sorted(Counter(j.status for j in found).items()))
    say(count(len(found), "job") + f"; {tally}" * bool(found), *filter(None, [fault]))


def _row(job: "JobView") -> list[str]:
    minutes, seconds = divmod(int(job.run_time), 60)
    run_time = f"{minutes // 1440}+{minutes // 60 % 24:02}:{minutes % 60:02}:{seconds:02}"
    cpus = f"{job.cpus} in {job.members}" if job.members > 1 else str(job.cpus)
    command = job.command if len(job.command) <= _COMMAND_WIDTH else f"{job.command[: _COMMAND_WIDTH - 3]}..."
    submitted = _clock(job.submitted, "%m/%d %H:%M")
    return [job.id, job.owner, job.status, submitted, run_time, str(job.priority), cpus, command, _note_on(job)]


def _note_on(job: "JobView") -> str:
    notes = ["speculative"] * job.speculative
    if job.machines:
        notes.append(f"on {', '.join(job.machines[:3])}{', ...' * (len(job.machines) > 3)}")
    elif job.expected_start is not None:
        notes.append(f"expected to start {_clock(job.expected_start, '%m/%d %H:%M:%S')}")
    elif job.reserved:
        notes.append("room is reserved, and waits for jobs with no estimate")
    if job.waits_for:
        notes.append(f"waits for job{'s' * (len(job.waits_for) > 1)} {listed(job.waits_for)}")
    if job.not_before is not None:
        notes.append(f"not before {_clock(job.not_before, '%m/%d %H:%M:%S')}")
    if job.lends_cores:
        notes.append("lends its cores while it waits for other jobs")
    if job.reason and job.status in ("idle", "blocked", "held", "stopping"):
        notes.append(job.reason)
    return "; ".join(notes)


def _clock(time: float, spelling: str) -> str:
    from datetime import datetime

    try:
        return datetime.fromtimestamp(time).strftime(spelling)
    except (ValueError, OverflowError, OSError):  # An estimate can reach past any calendar.
        return f"t={time:.0f}"
