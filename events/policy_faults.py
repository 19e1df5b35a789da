"""What is wrong with a pool's policy, as far as the log says."""

from matchlog.events.model import Value
from matchlog.events.types import PolicyChosen, PolicyStopped


class PolicyFaults(Value, frozen=True):
    #: What the latest cycle raised.
    error: str = ""
    #: The policy that a fallback has replaced, and the present one if it has been stopped and has not run since.
    replaced: PolicyStopped | None = None
    stopped: PolicyStopped | None = None

    def describe(self, policy: PolicyChosen | None) -> str:
        """In a sentence or two. Empty if nothing is wrong."""
        sentences = []
        if stop := self.replaced:
            sentences.append(f"Policy {stop.policy} failed, and {stop.fallback} has taken over: {stop.reason}")
        if stop := self.stopped:
            sentences.append(f"Policy {stop.policy} failed and was stopped, so no job starts: {stop.reason}")
        elif self.error and policy:
            sentences.append(f"Policy {policy.name} failed in its last cycle: it raised {self.error}")
        return ". ".join(sentences)


NO_FAULTS = PolicyFaults()
