"""A pool and what happens to it, as plain values that can be drawn, shrunk or written by hand. Times are seconds."""

from collections.abc import Iterator, Sequence
from typing import Literal, get_args

from msgspec import Struct
from msgspec.structs import replace

from matchlog.errors import MatchlogError
from matchlog.events.ads.convert import gang_of
from matchlog.events.model import FOREVER
from matchlog.events.types import JobSubmitted, MachineAdvertised
from matchlog.words import count

JobAction = Literal["hold", "release", "remove", "vacate", "fail", "boost", "need"]
MachineAction = Literal["leave", "return", "drain", "resume"]


def milliseconds(time: float) -> int:
    return round(time * 1000)


class Host(Struct, frozen=True, omit_defaults=True, repr_omit_defaults=True):
    """A machine. `resources` and `attrs` are as in `Machine`."""

    name: str
    cpus: int = 1
    resources: dict[str, int] = {}
    attrs: dict[str, str] = {}
    static: bool = False
    at: float = 0

    def offer(self) -> MachineAdvertised:
        return MachineAdvertised(self.name, self.cpus, dict(self.resources), self.static, _lowered(self.attrs))

    def __str__(self) -> str:
        return ", ".join([count(self.cpus, "core"), *["static"] * self.static, *_pairs(self.resources, self.attrs)])


class Arrival(Struct, frozen=True, omit_defaults=True, repr_omit_defaults=True):
    """A job, and how long it will really run. The other fields are as in `Job`."""

    id: str
    at: float = 0
    runs: float = 1
    cpus: int = 1
    estimate: float | None = None
    owner: str = "u1"
    group: str = ""
    priority: int = 0
    resources: dict[str, int] = {}
    attrs: dict[str, str] = {}
    #: The cores of each other member of a gang. Every member asks for `resources`.
    peers: tuple[int, ...] = ()
    spread: bool = False
    speculative: bool = False
    after: tuple[str, ...] = ()

    @property
    def estimate_feature(self) -> str:
        """The feature of scenarios that gives such an estimate, or nothing if it is exact."""
        if self.estimate is None:
            return "no_estimates"
        return "early_ends" if self.estimate > self.runs else "overruns" if self.estimate < self.runs else ""

    def lasting(self, runs: float) -> "Arrival":
        """The job with that run time, and its estimate in proportion."""
        return replace(
            self, runs=runs, estimate=self.estimate and max(round(self.estimate * runs / self.runs, 3), 0.001)
        )

    def request(self) -> JobSubmitted:
        estimate_ms = FOREVER if self.estimate is None else milliseconds(self.estimate)
        request = JobSubmitted(
            self.id, self.owner, self.cpus, estimate_ms, self.spread, dict(self.resources), self.group, self.priority,
            _lowered(self.attrs), speculative=self.speculative, after=tuple(self.after),
        )  # fmt: skip
        return gang_of([request, *(replace(request, cpus=cpus) for cpus in self.peers)]) if self.peers else request

    def __str__(self) -> str:
        gang = f"a gang of {' + '.join(map(str, (self.cpus, *self.peers)))} cores"
        parts = [
            gang if self.peers else count(self.cpus, "core") + " on any machines" * self.spread,
            f"runs {self.runs:.15g} s",
            "no estimate" if self.estimate is None else f"estimate {self.estimate:.15g} s",
            f"owner {self.owner}" if self.owner else "no owner",
            self.group and f"group {self.group}",
            f"priority {self.priority}" * bool(self.priority),
            "speculative" * self.speculative,
            f"after {' and '.join(self.after)}" * bool(self.after),
        ]
        return ", ".join([*filter(None, parts), *_pairs(self.resources, self.attrs)])


class Incident(Struct, frozen=True):
    """An action on a job or a machine. It is ignored if it does not apply at that time."""

    at: float
    action: JobAction | MachineAction
    target: str


class Scenario(Struct, frozen=True, omit_defaults=True, repr_omit_defaults=True):
    machines: Sequence[Host]
    jobs: Sequence[Arrival]
    incidents: Sequence[Incident] = ()
    #: The pool's knobs, by upper-case name.
    config: dict[str, str] = {}
    #: Seeds `history.random`.
    seed: int = 0
    #: The most slot weight that each of these users may hold.
    ceilings: dict[str, int] = {}

    def __post_init__(self) -> None:
        if mistake := next(self._mistakes(), None):
            raise MatchlogError(f"in the scenario, {mistake}")

    def _mistakes(self) -> Iterator[str]:
        names, ids = {host.name for host in self.machines}, {job.id for job in self.jobs}
        if len(names - {""}) < len(self.machines) or len(ids - {""}) < len(self.jobs):
            yield "each machine and each job needs a name of its own"
        for job in self.jobs:
            times = (job.runs, 1 if job.estimate is None else job.estimate)
            if min(job.cpus, *job.peers, 1) < 1 or not all(0.001 <= time < FOREVER / 1000 for time in times):
                yield f"job {job.id} needs cores, a run time and any estimate that are finite and above zero"
        arrived: set[str] = set()
        for job in sorted(self.jobs, key=lambda job: job.at):
            yield from (
                f"job {job.id} is after {each}, which must arrive before it" for each in set(job.after) - arrived
            )
            arrived.add(job.id)
        if any(ceiling < 0 for ceiling in self.ceilings.values()):
            yield "a ceiling must be 0 or more"
        for incident in self.incidents:
            if incident.action not in get_args(JobAction) + get_args(MachineAction):
                yield f"{incident.action!r} is none of {', '.join(get_args(JobAction) + get_args(MachineAction))}"
            if incident.target not in (ids if incident.action in get_args(JobAction) else names):
                yield f"there is no {incident.target!r} to {incident.action}"


def _lowered(attrs: dict[str, str]) -> dict[str, str]:
    return {name.lower(): text for name, text in attrs.items()}


def _pairs(resources: dict[str, int], attrs: dict[str, str]) -> list[str]:
    return [f"{name} = {value}" for name, value in (*resources.items(), *attrs.items())]
