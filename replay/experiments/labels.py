"""What each run is called in tables, charts and files."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from os.path import isfile

from matchlog.errors import MatchlogError
from matchlog.replay.results.tables import RECORDED
from matchlog.runtime.loader.policy import PolicySource, name_policy

#: A policy, `LABEL=policy`, or several policies by their labels.
Policies = PolicySource | Mapping[str, PolicySource]

_LABELLED = re.compile(r"([^,:=]+)=(.*)", re.DOTALL)


def labelled(policies: Iterable[Policies]) -> list[tuple[str, PolicySource]]:
    """Each policy with its label, which by default is its name with its options. No two labels are the same."""
    given = [pair for policy in policies for pair in _given(policy)]
    for label, times in Counter(label for label, _ in given if label is not None).items():
        if not isinstance(label, str) or not label.strip() or label == RECORDED:
            raise MatchlogError(f"a label is text, other than {RECORDED!r}, and cannot be {label!r}")
        if times > 1:
            raise MatchlogError(f"{times} policies have the label {label!r}")
    labels = numbered(label or name_policy(source) for label, source in given)
    return [(label, source) for label, (_, source) in zip(labels, given, strict=True)]


def _given(policy: Policies) -> Iterable[tuple[str | None, PolicySource]]:
    if isinstance(policy, Mapping):
        return policy.items()
    if isinstance(policy, str) and (found := _LABELLED.fullmatch(policy)):
        is_path = isfile(policy.partition(":")[0])  # noqa: PTH113 (Path fails on a long name)
        return [(None, policy) if is_path else (found[1].strip(), found[2].strip())]  # As in `rate=2/mine.py:aged`.
    return [(None, policy)]


def numbered(names: Iterable[str]) -> Iterator[str]:
    """The second of a name becomes `name (2)`, and so on. Two lambdas have the same name, as do two data frames."""
    seen = Counter[str]()
    for name in names:
        seen[name] += 1
        yield name if seen[name] == 1 else f"{name} ({seen[name]})"
