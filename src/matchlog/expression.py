"""The type that marks text as a ClassAd expression."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Expression:
    """A ClassAd expression among a job's or a machine's `attrs`, where plain text is a string."""

    text: str
