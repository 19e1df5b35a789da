"""What a job's process is started with: its command with every macro filled in, its files, account and environment."""

import os
import re
import signal
import tempfile
from functools import lru_cache
from pathlib import PurePath

from msgspec import Struct
from msgspec.structs import replace

from matchlog.events.model import HELD, REMOVED, Command, Job, Status, Transfer
from matchlog.events.substitutions import reference, references, substitute
from matchlog.runtime.actors.orders import Run
from matchlog.runtime.executors.accounts import Accounts


def filled_in(command: Command, match_attrs: dict[str, str]) -> Command:
    """The command, with the values that its match gave its `$$()` references."""
    if not match_attrs:
        return command
    from matchlog.classad import Ad  # Work without expressions never loads the language.

    # The negotiator filled in the command's public copy, which is an empty program and then its references.
    ad = Ad(match_attrs)
    words = ad.get("matchedargv")
    values = dict(zip(references(command), words[1:] if isinstance(words, list) else (), strict=False))

    def value_of(found: re.Match[str]) -> str:
        if not found[2]:
            return str(values.get(reference(found), found[0]))
        if (name := f"match_{found[2].lower()}") not in match_attrs:
            return found[0] if found[3] is None else found[3]
        return value if isinstance(value := ad[name], str) else match_attrs[name]

    filled = substitute(command, value_of)
    if "cmd" in match_attrs and command.argv[0].startswith("$$("):
        # A submit file's executable is a path, and is not looked for on the PATH.
        return replace(filled, argv=(str(PurePath(filled.cwd, filled.argv[0])), *filled.argv[1:]))
    return filled


#: HTCondor's mark for where a member's rank goes.
RANK_MARK = "#pArAlLeLnOdE#"
#: All that a job inherits from the startd.
_INHERITED = ("PATH", "LANG", "LC_ALL", "LC_CTYPE", "TZ")
_FILE_MACRO = re.compile(r"\$\((cluster|process|node)\)", re.IGNORECASE)
_SIGNALS = signal.Signals.__members__
_SCRATCH_VARIABLES = ("_CONDOR_SCRATCH_DIR", "TMPDIR", "TMP", "TEMP")
#: As in HTCondor, the most that a job may ask for between the signal to stop and KILL.
_MACHINE_MAX_VACATE_SECONDS = 600


class Files(Struct, frozen=True):
    """A `Transfer` for one run."""

    #: Where relative paths start.
    iwd: str
    #: Empty if the program is not copied.
    executable: str
    inputs: list[str]
    outputs: list[str] | None
    remaps: dict[str, str]
    preserve_relative_paths: bool
    success_exit_code: int | None
    #: Where an evicted run's outputs wait for the next run. Empty if they are not kept.
    spool: str


class Launch(Struct, frozen=True):
    argv: list[str]
    env: dict[str, str]
    cwd: str
    stdin: str
    stdout: str
    stderr: str
    #: Names this attempt among all that may write to the same files.
    attempt: str
    #: For the path of each of those two outputs, how many of the gang's members write to it.
    sharers: dict[str, int]
    #: The folder to make for it, if any.
    scratch: str
    #: With this it runs in `scratch`, and without it in `cwd`.
    transfer: Files | None
    #: The user, group and further groups to change to.
    ids: tuple[int, int, list[int]] | None
    #: Whether to enter the folder and open the files before changing user, as `sudo -u nobody job > out` would.
    opens_first: bool
    #: Kept for a startd that adopts the run.
    devices: dict[str, tuple[str, ...]]
    #: In seconds: how long it may run, and how long it has to stop.
    time_limit: float
    grace: float
    #: The signal that asks it to stop, by the status that the job will have.
    stop_signals: dict[str, int]
    #: Its limit, or 0 for none, and the cgroup to make for that, if any.
    memory_mb: int
    cgroup: str


def launch_of(run: Run, accounts: Accounts, grace: float, cgroups: str) -> Launch:
    """`grace` is the startd's, and `cgroups` the folder in which it may make cgroups, if there is one."""
    job, account = run.job, accounts.for_owner(run.job.owner)
    assert isinstance(job.task, Command) and job.match is not None
    task = filled_in(job.task, job.match.attrs)
    command = command_of(task, run.rank)
    # HTCondor gives every job a scratch folder, and scripts that are written for it count on that.
    is_htcondor_job = command.transfer is not None or "jobuniverse" in job.attrs
    scratch = f"{tempfile.gettempdir()}/matchlog-{os.urandom(8).hex()}" if is_htcondor_job else ""
    env = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    env |= {"HOME": account.home, "USER": account.name, "LOGNAME": account.name, "OMP_NUM_THREADS": str(run.cpus)}
    env |= dict.fromkeys(_SCRATCH_VARIABLES, scratch) if scratch else {}
    env |= {name: _ranked(value, run) for name, value in command.env.items()}
    argv = [_ranked(word, run) for word in command.argv]
    files = _files(command.transfer, command, run) if command.transfer else None
    if files and files.executable:
        argv[0] = f"{scratch}/{PurePath(files.executable).name}"
    changes_user = account.uid != accounts.own.uid
    asked_grace = grace if command.max_vacate_ms is None else command.max_vacate_ms / 1000
    memory_mb = memory_of(run) if command.enforces_memory else 0
    return Launch(
        argv,
        env | placement(run),
        _ranked(command.cwd, run),
        stdin=_path(command.stdin, run),
        stdout=_path(command.stdout, run),
        stderr=_path(command.stderr, run),
        attempt=f"{job.submitted_ms}/{job.position}/{job.attempt}",
        sharers={_path(text, run): _sharers(task, path, run) for path, text in _streams(command).items()},
        scratch=scratch,
        transfer=files,
        ids=(account.uid, account.gid, account.groups) if changes_user else None,
        opens_first=changes_user and accounts.is_private and job.owner == accounts.own.name,
        devices=run.devices,
        time_limit=job.time_limit_ms / 1000,
        grace=min(asked_grace, max(grace, _MACHINE_MAX_VACATE_SECONDS)),
        stop_signals=_stop_signals(command.kill_sig, command.remove_kill_sig, command.hold_kill_sig),
        memory_mb=memory_mb,
        cgroup=f"{cgroups}/job-{os.urandom(8).hex()}" if cgroups and memory_mb else "",
    )


@lru_cache(maxsize=64)
def _stop_signals(usual: str, on_removal: str, on_hold: str) -> dict[str, int]:
    names = dict.fromkeys(Status, "") | {REMOVED: on_removal, HELD: on_hold}
    return {fate.value: int(_SIGNALS.get(name or usual, signal.SIGTERM)) for fate, name in names.items()}


def memory_of(run: Run) -> int:
    return (run.job.members[run.rank] if run.job.members else run.job).resources.get("memory", 0)


def command_of(task: Command, rank: int) -> Command:
    """What one member of a gang runs."""
    return task.from_rank.get(max((first for first in task.from_rank if first <= rank), default=0), task)


def with_own_command(run: Run) -> Run:
    """The run, with its job's `task` replaced by this member's command, in which every macro is filled in."""
    job = run.job
    assert isinstance(job.task, Command) and job.match is not None
    command = command_of(filled_in(job.task, job.match.attrs), run.rank)
    own = replace(
        command,
        argv=tuple(_ranked(word, run) for word in command.argv),
        env={name: _ranked(value, run) for name, value in command.env.items()} | placement(run),
        cwd=_ranked(command.cwd, run),
        stdin=_path(command.stdin, run),
        stdout=_path(command.stdout, run),
        stderr=_path(command.stderr, run),
        from_rank={},
    )
    return replace(run, job=replace(job, task=own))


def _files(transfer: Transfer, command: Command, run: Run) -> Files:
    iwd, job = _ranked(command.cwd, run), run.job
    return Files(
        iwd,
        _ranked(command.argv[0], run) if transfer.executable else "",
        [_ranked(name, run) for name in transfer.inputs],
        None if transfer.outputs is None else [_ranked(name, run) for name in transfer.outputs],
        {_ranked(old, run): _ranked(new, run) for old, new in transfer.remaps.items()},
        transfer.preserve_relative_paths,
        transfer.success_exit_code,
        f"{iwd}/.matchlog-spool-{job.position}-{job.submitted_ms}-{run.rank}" if transfer.on_evict else "",
    )


def _streams(command: Command) -> dict[PurePath, str]:
    """The files that take its output and errors, each once, with the way that it is written."""
    return {PurePath(command.cwd, text): text for text in (command.stderr, command.stdout) if text}


def _sharers(task: Command, path: PurePath, run: Run) -> int:
    if run.size == 1 or RANK_MARK in str(path) or "$(node)" in str(path).lower():
        return 1
    firsts = [0, *sorted(task.from_rank)]
    spans = zip(firsts, [*firsts[1:], run.size], strict=True)
    return sum(end - first for first, end in spans if path in _streams(task.from_rank.get(first, task)))


def _ranked(text: str, run: Run) -> str:
    return text.replace(RANK_MARK, str(run.rank))


def _path(text: str, run: Run) -> str:
    cluster, _, process = run.job.id.partition(".")
    values = {"cluster": cluster, "process": process, "node": str(run.rank)}
    return _FILE_MACRO.sub(lambda found: values[found[1].lower()], _ranked(text, run))


def placement(run: Run) -> dict[str, str]:
    """The environment variables that tell a run where and what it is."""
    job = run.job
    env = {
        "MATCHLOG_JOB": job.id,
        "MATCHLOG_ATTEMPT": str(job.attempt),
        "MATCHLOG_MACHINE": run.machine,
        "MATCHLOG_CPUS": str(run.cpus),
        "MATCHLOG_RANK": str(run.rank),
        "MATCHLOG_SIZE": str(run.size),
        "MATCHLOG_MACHINES": ",".join(_machines_by_rank(job)),
        "_CONDOR_PROCNO": str(run.rank),
        "_CONDOR_NPROCS": str(run.size),
    }
    env |= {f"MATCHLOG_ASSIGNED_{name.upper()}": ",".join(ids) for name, ids in run.devices.items()}
    if "gpus" in run.devices:  # Set even when empty, which hides the GPUs that the job did not ask for.
        env["CUDA_VISIBLE_DEVICES"] = ",".join(run.devices["gpus"])
    return env


def _machines_by_rank(job: Job) -> list[str]:
    shares = job.match.shares if job.match else ()
    ranked = sorted((rank, share.machine) for share in shares for rank in share.members)
    return [machine for _, machine in ranked] or [share.machine for share in shares] * (len(job.members) or 1)
