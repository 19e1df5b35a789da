"""What differs between the repeats of one replay: the things that a trace cannot pin down."""

from collections.abc import Iterable, Iterator, Sequence
from hashlib import blake2b
from itertools import groupby
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace

from matchlog.replay.traces import TraceJob

_SECOND_MS = 1000


class Noise(Struct, frozen=True):
    """Each draw depends only on the seed and on what it is for.

    So a copy of a simulation draws what the original does, and a what-if what its baseline does.
    """

    seed: int

    def below(self, limit: int, *subject: object) -> int:
        """A whole number from 0 up to, but not including, `limit`."""
        return int.from_bytes(blake2b(repr((self.seed, *subject)).encode(), digest_size=8).digest()) % limit

    def choice(self, values: Sequence[int], *subject: object) -> int:
        return values[self.below(len(values), *subject)]

    def with_other_setups(self, jobs: Iterable[TraceJob], factors: Sequence[float]) -> Iterator[TraceJob]:
        """Set every job up as slowly as in one stretch of the recording, since hosts are busy in spells."""
        factor = factors[self.seed % len(factors)]  # Successive seeds take each in turn, which steadies their mean.
        for job in jobs:
            yield job if job.observed else _lasting(job, job.run_ms + round(job.setup_ms * (factor - 1)))

    def with_sub_second_times(self, jobs: Iterable[TraceJob]) -> Iterator[TraceJob]:
        """Restore what a clock of whole seconds cut off. The jobs keep their order, and a cluster stays together."""
        for submit_ms, alike in groupby(jobs, attrgetter("submit_ms")):
            if submit_ms % _SECOND_MS:  # Its clock is finer.
                yield from alike
                continue
            clusters = [list(cluster) for _, cluster in groupby(alike, attrgetter("cluster"))]
            offsets = sorted(self.below(_SECOND_MS, "submit", cluster[0].request.id) for cluster in clusters)
            for offset_ms, cluster in zip(offsets, clusters, strict=True):
                yield from (self._with_lengths(job.submitted_at(submit_ms + offset_ms)) for job in cluster)

    def _with_lengths(self, job: TraceJob) -> TraceJob:
        if job.observed:
            return job
        if node := job.node:  # Siblings are submitted in one pass of DAGMan's, so they get the same draw.
            job = replace(job, node=replace(node, delay_ms=self._length_ms(node.delay_ms, "delay", node.parents[:1])))
        return _lasting(job, self._length_ms(job.run_ms, "run", job.request.id))

    def _length_ms(self, recorded_ms: int, *subject: object) -> int:
        """A length is the difference of two times, each of which lost up to a second."""
        if recorded_ms % _SECOND_MS:
            return recorded_ms
        end_ms, start_ms = divmod(self.below(_SECOND_MS**2, *subject), _SECOND_MS)
        return abs(recorded_ms + end_ms - start_ms)


def _lasting(job: TraceJob, run_ms: int) -> TraceJob:
    """The job with that run time, except that none passes its estimate or its limit by noise alone."""
    limits_ms = (each for each in (job.request.estimate_ms, job.request.time_limit_ms) if job.run_ms <= each)
    return replace(job, run_ms=max(min([run_ms, *limits_ms]), 1))
