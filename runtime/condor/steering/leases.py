"""Renews the leases that keep one schedd's gates shut. A lease is in a cluster's ad, so its jobs share one edit."""

import math
from collections.abc import Callable, Iterable, Mapping

from matchlog.runtime.condor.bindings import CondorRefused, Schedd, among
from matchlog.runtime.condor.gate import LEASE, RELEASED, is_gated
from matchlog.runtime.condor.job_status import JobStatusReport
from matchlog.runtime.condor.queue_poll import QueueChanges


class Leases:
    def __init__(self, schedd: Schedd, seconds: int, clock: Callable[[], float]) -> None:
        self._schedd = schedd
        self._seconds = seconds
        self._clock = clock
        #: The gated jobs that the policy sees, and those that it does not.
        self._steered: set[str] = set()
        self._excluded: set[str] = set()
        #: The clusters that the last renewal covered, and when the next is due.
        self._renewed: set[str] = set()
        self._renew_at = -math.inf

    def update(self, changes: QueueChanges, statuses: Mapping[str, JobStatusReport]) -> None:
        for jobs in (self._steered, self._excluded):
            jobs.difference_update(changes.vanished, changes.ads)
        for key, ad in changes.ads.items():
            seen = statuses.get(key)
            if is_gated(ad) and not (seen and seen.phase.is_over):
                (self._steered if seen and not seen.exclusion else self._excluded).add(key)

    def expedite(self) -> None:
        self._renew_at = -math.inf

    def renew(self) -> bool:
        """Renew the leases that are due, and at once those of new clusters. Returns False if the schedd refuses."""
        now, clusters = self._clock(), set(map(_cluster, self._steered))
        # These share a lease with jobs that are steered, and would otherwise wait for as long as those do.
        if stranded := [key for key in self._excluded if _cluster(key) in clusters]:
            self._schedd.edit(among(stranded), LEASE, RELEASED)
        is_due = now >= self._renew_at
        if (due := clusters if is_due else clusters - self._renewed) and not self._extend(due):
            return False
        self._renewed = clusters
        if is_due:
            self._renew_at = now + self._seconds / 3
        return True

    def _extend(self, clusters: Iterable[str]) -> bool:
        until = int(self._schedd.call("totals", "false")["servertime"]) + self._seconds  # By the schedd's own clock.
        leased = f"member(ClusterId, {{{','.join(sorted(clusters))}}}) && {LEASE} =!= {RELEASED}"
        try:
            self._schedd.call("edit_clusters", leased, LEASE, str(until))
        except CondorRefused:  # It also raises if all of the clusters have just left.
            return not self._schedd.query(leased, [LEASE], limit=1)
        return True


def _cluster(key: str) -> str:
    return key.partition(".")[0]
