"""Upgrades a store to the current format. A new log is created by the same steps."""

from collections.abc import Callable, Mapping

from matchlog.events.batch import FORMAT_VERSION
from matchlog.events.logs.base import LogError


def check_version(name: str, version: int) -> None:
    if not 1 <= version <= FORMAT_VERSION:
        raise LogError(f"{name} has format version {version}, which needs a newer matchlog")


def upgrade(version: int, steps: Mapping[int, Callable[[], None]]) -> None:
    """Run the step to each format after `version`, which is 0 for a new log. Call it inside one transaction.

    No step changes the bytes or the hash of a batch.
    """
    for following in range(version + 1, FORMAT_VERSION + 1):
        steps[following]()
