"""Asks for a negotiation by releasing a job that can never run, and holding it again.

Newer schedds ignore `condor_reschedule`, and tell the collector of a new submitter only every SCHEDD_INTERVAL.
A release makes every version update its submitters' ads and call the negotiator.
"""

import math
from collections.abc import Callable
from contextlib import suppress

from matchlog.runtime.condor.bindings import CondorError, CondorRefused, Schedd
from matchlog.runtime.condor.gate import TRIGGER

#: Pins that a negotiation has left waiting ask again this often.
_REPEAT_SECONDS = 10
_DESCRIPTION = {
    "executable": "/bin/true",
    "transfer_executable": "false",
    "initialdir": "/",
    "hold": "true",
    "requirements": "false",
    "batch_name": "matchlog-steer",
    "periodic_remove": "time() - EnteredCurrentStatus > 3600",  # In case steering is killed.
    f"MY.{TRIGGER}": "true",
}


def submit_trigger(schedd: Schedd) -> str:
    """Submit the held job, and return a constraint for it and its cluster."""
    return f"ClusterId == {schedd.call('submit', _DESCRIPTION)} && {TRIGGER}"  # A wiped spool gives ids out again.


class NegotiationTrigger:
    def __init__(self, schedd: Schedd, clock: Callable[[], float]) -> None:
        self._schedd = schedd
        self._clock = clock
        self._job: str | None = None
        self._repeat_at = -math.inf

    @property
    def is_resting(self) -> bool:
        return self._clock() < self._repeat_at

    def request(self, is_urgent: bool) -> None:
        """Unless it is urgent, a request is dropped if the trigger is resting."""
        if self.is_resting and not is_urgent:
            return
        self._repeat_at = self._clock() + _REPEAT_SECONDS
        try:
            if not (self._job and self._cycle(self._job)):
                self._job = submit_trigger(self._schedd)
                self._cycle(self._job)
        except CondorRefused:  # An older schedd needs no job, and a newer one negotiates at its own interval.
            self._schedd.call("reschedule")

    def introduce_login(self) -> bool:
        """23.9 refuses edits from a login that has never submitted a job. Returns whether one has only now been."""
        if self._job is None:
            with suppress(CondorRefused):
                self._job = submit_trigger(self._schedd)
                return True
        return False

    def remove(self) -> None:
        if self._job:
            with suppress(CondorError):
                self._schedd.call("act", "Remove", self._job)

    def _cycle(self, job: str) -> bool:
        """Returns False if the job has gone."""
        return sum(self._schedd.call("act", action, job) for action in ("Release", "Hold")) > 0
