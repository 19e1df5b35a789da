"""How far a replay's answers can be trusted, judged by how near the unchanged pool comes to the recording."""

import math
from collections.abc import Mapping
from typing import Literal

from msgspec import Struct

Trust = Literal["good", "rough", "poor"]

#: The most that each grade allows of the error in the mean wait, and of the distance. Two runs of one real pool are
#: about 0.15 apart.
LIMITS: dict[Trust, tuple[float, float]] = {"good": (0.15, 0.25), "rough": (0.30, 0.50)}

_ADVICE: dict[Trust, str] = {
    "good": "",
    "rough": " Rely on the direction of large changes, and not on their size.",
    "poor": " The figures describe the model and not your pool, so nothing here is called better or worse.",
}


class UserError(Struct, frozen=True):
    user: str
    mean_wait: float
    recorded_mean_wait: float


class Accuracy(Struct, frozen=True):
    """One baseline run against the recording."""

    policy: str
    #: Of the mean wait, where 0.1 is 10% above. None if nothing waited in the recording and something does here.
    error: float | None
    #: The sum of the errors in users' mean waits, over the sum of their recorded ones, so that errors cannot cancel.
    distance: float | None
    #: The user whose mean wait is furthest off, if there are several users.
    worst: UserError | None
    #: Whether the pool's capacity was taken from the recording itself, so that a small error proves little.
    is_circular: bool = False
    #: Unless the trust is good: what is likely to be wrong, and what would mend it. The likeliest is first.
    causes: list[str] = []

    @classmethod
    def of(
        cls, policy: str, waits: list[tuple[float, float]], users: Mapping[str, float], recorded: Mapping[str, float]
    ) -> "Accuracy":
        """`waits` are ways to compare the mean wait, each as the run's and the recording's. The worst counts."""
        errors = [UserError(user, users.get(user, 0), wait) for user, wait in recorded.items()]
        misses = [abs(each.mean_wait - each.recorded_mean_wait) for each in errors]
        error = max((_ratio(ours - theirs, theirs) for ours, theirs in waits), key=_size)
        worst = errors[misses.index(max(misses))] if len(errors) > 1 else None
        return cls(policy, error, _ratio(sum(misses), sum(recorded.values())), worst)

    @property
    def trust(self) -> Trust:
        error, distance = _size(self.error), _size(self.distance)
        for trust, (most_error, most_distance) in LIMITS.items():
            if error <= most_error and distance <= most_distance:
                return "rough" if self.is_circular else trust
        return "poor"

    @property
    def closeness(self) -> tuple[int, float]:
        """A sort key that puts the run nearest to the recording first."""
        return list(_ADVICE).index(self.trust), _size(self.distance)

    def __str__(self) -> str:
        return f"Trust: {self.trust}. {self.reason()}"

    def labelled_causes(self) -> list[tuple[str, str]]:
        """The two likeliest, which are as many as a table or a report shows."""
        return list(zip(("Likely cause", "Or"), self.causes, strict=False))

    def reason(self) -> str:
        if self.error is None:
            return f"No job waited in the recording, but some do under {self.policy}.{_ADVICE[self.trust]}"
        side = "below" if self.error < 0 else "above"
        gap = "within 1% of" if abs(self.error) < 0.01 else f"{abs(self.error):.0%} {side}"
        words = f"On the unchanged pool, {self.policy} puts the mean wait {gap} the recording's"
        if self.worst and self.distance:
            words += (
                f". User by user it is {self.distance:.0%} off, most of all for {self.worst.user or '(none)'} "
                f"({self.worst.mean_wait:,.0f} s against {self.worst.recorded_mean_wait:,.0f} s)"
            )
        if self.is_circular and self.trust != "poor":
            words += ". The pool's capacity is taken from that same recording, so a small error proves little"
        return f"{words}.{_ADVICE[self.trust]}"


def _ratio(error: float, recorded: float) -> float | None:
    return error / recorded if recorded else None if error else 0.0


def _size(error: float | None) -> float:
    return math.inf if error is None else abs(error)
