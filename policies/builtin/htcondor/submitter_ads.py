"""What each schedd last told the collector of its submitters, which is all that the negotiator knows of them."""

from collections import Counter
from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from matchlog.classad.config.versions import Change
from matchlog.events.ads.convert import UNQUEUED
from matchlog.events.fold import Fact
from matchlog.events.model import COMPLETED, FOREVER, HELD, IDLE, MATCHED, REMOVED, Job
from matchlog.events.types import ClaimGranted, ClaimRequested, CycleCompleted, JobReleased, JobSubmitted
from matchlog.policies.accounting import Knobs, submitter_of
from matchlog.policies.accounting.weights import knob_formula, weigh
from matchlog.policies.builtin.htcondor.chance import clock_offset
from matchlog.policies.builtin.htcondor.requests import schedd_name

#: The negotiator orders one submitter's ads by the second in which each arrived, modulo this.
_ORDER_MODULUS = 1009
_CLAIMS = frozenset({ClaimRequested, ClaimGranted})


class SubmitterAd(Struct, frozen=True, gc=False):
    idle: int = 0
    #: Its idle and running jobs, and their slot weight.
    jobs: int = 0
    weight: int = 0


_NO_JOBS = SubmitterAd()


class _Schedd(Struct):
    #: By submitter: the queue as it is, and as it was when the schedd last counted it.
    queue: dict[str, SubmitterAd] = {}
    ads: dict[str, SubmitterAd] = {}
    counted_ms: int = -FOREVER
    next_count_ms: int = FOREVER

    def add(self, submitter: str, job: SubmitterAd, sign: int) -> None:
        ad = self.queue.pop(submitter, _NO_JOBS)
        if jobs := ad.jobs + sign:
            self.queue[submitter] = SubmitterAd(ad.idle + sign * job.idle, jobs, ad.weight + sign * job.weight)


def _has_pressure(ads: dict[str, SubmitterAd]) -> bool:
    return any(ad.idle for ad in ads.values())


class SubmitterAds(Struct):
    """A schedd counts its jobs every SCHEDD_INTERVAL, and sooner when it wants a negotiation."""

    schedds: dict[str, _Schedd] = {}
    #: What each job that is idle or running adds, and to which submitter.
    jobs: dict[str, tuple[str, SubmitterAd]] = {}
    interval_ms: int = 0
    min_interval_ms: int = 0
    #: Whether a schedd that has advertised idle jobs lets a submission wait for its next count.
    goes_by_pressure: bool = False
    #: Seconds that move the order of the ads, as running the same jobs at another time of day would.
    clock_offset: int = 0
    domain: str = ""
    slot_weight: str = ""

    def configured(self, knobs: Knobs) -> "SubmitterAds":
        return replace(
            self,
            interval_ms=round(1000 * knobs.number("SCHEDD_INTERVAL", 300, least=1)),
            min_interval_ms=round(1000 * knobs.number("SCHEDD_MIN_INTERVAL")),
            goes_by_pressure=knobs.version.has(Change.RESCHEDULES_BY_PRESSURE),
            clock_offset=clock_offset(knobs, _ORDER_MODULUS),
            domain=knobs.domain,
            slot_weight=knobs.expression("SLOT_WEIGHT"),
        )

    def update(self, fact: Fact) -> int | None:
        """Take in the next event. If it makes a schedd ask for a negotiation, returns when the schedd will ask."""
        now_ms, kind = fact.time_ms, type(fact.event)
        # A count comes after the submissions of its instant, and before the negotiation that they cause.
        self._count(now_ms if kind is CycleCompleted else now_ms - 1)
        asks_ms = None
        for job in fact.jobs:
            if kind in _CLAIMS and job.id in self.jobs:  # It counts as running from its match.
                continue
            schedd = self.schedds.get(name := schedd_name(job)) or self.schedds.setdefault(name, _Schedd())
            self._track(schedd, job)
            is_new = kind is JobSubmitted and job.status is IDLE
            if kind is JobReleased or (is_new and not self._can_wait(schedd, job)):
                asks_ms = max(now_ms, schedd.counted_ms + self.min_interval_ms)
                asks_ms = schedd.next_count_ms = min(schedd.next_count_ms, asks_ms)
        return asks_ms

    def before_negotiation(self, fact: Fact) -> None:
        """A schedd also counts its jobs once a negotiation has matched all of a submitter's, before those start."""
        now_ms = fact.time_ms
        self._count(now_ms)
        matched = Counter(
            (schedd_name(job), self.jobs[job.id][0])
            for job in fact.jobs
            if job.status is MATCHED and job.id in self.jobs
        )
        for (name, submitter), number in matched.items():
            if number == (schedd := self.schedds[name]).queue[submitter].idle:
                schedd.next_count_ms = min(schedd.next_count_ms, max(now_ms, schedd.counted_ms + self.min_interval_ms))

    def at(self, now_ms: int) -> Iterator[tuple[str, str, SubmitterAd]]:
        """Each schedd, submitter and ad that the collector has, with the schedds in the negotiator's order."""

        def place(name: str) -> int:
            return (self._counted_ms(self.schedds[name], now_ms) // 1000 + self.clock_offset) % _ORDER_MODULUS

        for name in sorted(self.schedds, key=place):
            schedd = self.schedds[name]
            for submitter, ad in (schedd.queue if schedd.next_count_ms <= now_ms else schedd.ads).items():
                yield name, submitter, ad

    def are_stale(self, now_ms: int) -> bool:
        return any(now_ms < schedd.next_count_ms and schedd.ads != schedd.queue for schedd in self.schedds.values())

    def _count(self, until_ms: int) -> None:
        for schedd in self.schedds.values():
            if schedd.next_count_ms <= until_ms:
                schedd.ads = dict(schedd.queue)
                schedd.counted_ms = self._counted_ms(schedd, until_ms)
                schedd.next_count_ms = schedd.counted_ms + self.interval_ms

    def _counted_ms(self, schedd: _Schedd, now_ms: int) -> int:
        is_due = schedd.next_count_ms <= now_ms
        return now_ms - (now_ms - schedd.next_count_ms) % self.interval_ms if is_due else schedd.counted_ms

    def _can_wait(self, schedd: _Schedd, job: Job) -> bool:
        return self.goes_by_pressure and not _is_materialized(job) and _has_pressure(schedd.ads)

    def _track(self, schedd: _Schedd, job: Job) -> None:
        if known := self.jobs.pop(job.id, None):
            schedd.add(*known, -1)
        if job.status not in (HELD, COMPLETED, REMOVED) and not job.id.startswith(UNQUEUED):
            formula = knob_formula(self.slot_weight)
            weight = sum(int(weigh(formula, each.cpus, each.resources)) for each in job.shares or (job,))
            ad = SubmitterAd(int(job.status is IDLE), 1, weight)
            known = self.jobs[job.id] = known[0] if known else submitter_of(job, self.domain), ad
            schedd.add(*known, 1)


def _is_materialized(job: Job) -> bool:
    """Whether a factory made the job. A factory always asks for a negotiation."""
    return "jobmaterializelimit" in job.attrs
