"""The evaluator's run-time objects: scopes, lazy lists and compiled programs."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Final, TypeAlias

from matchlog.classad.nodes import ListOf
from matchlog.classad.values import Scalar

if TYPE_CHECKING:
    from matchlog.classad.evaluation import Evaluation

MY: Final = 0
TARGET: Final = 1

# The names of ads. An attribute with such a name hides the ad.
OWN_ALIASES = frozenset({"my", "self"})
OTHER_ALIASES = frozenset({"target", "other"})
ALIASES = OWN_ALIASES | OTHER_ALIASES | {"parent", "root", "toplevel"}
CURRENT_TIME = "currenttime"


@dataclass(slots=True, eq=False)
class Scope:
    """An ad: one side of the match, or an ad nested in one."""

    texts: Mapping[str, str]
    spellings: Mapping[str, str]
    side: int
    identity: Hashable  # identifies this ad however it is reached, to detect circular references
    parent: "Scope | None" = None
    sees_other_side: bool = True  # whether a bare name that it lacks is sought there


@dataclass(slots=True, eq=False)
class Program:
    """A compiled expression, with what one run of it is charged."""

    code: "Code"
    steps: int
    depth: int
    constant: "Datum | None" = None  # its value, if it is a literal or a list of literals


@dataclass(slots=True, eq=False)
class LazyList:
    """A list whose items are evaluated when they are used, in the ad where they were written."""

    node: ListOf
    programs: list[Program]
    scope: Scope

    def __len__(self) -> int:
        return len(self.programs)


Datum: TypeAlias = "Scalar | list[Datum] | LazyList | Scope"
Code: TypeAlias = "Callable[[Scope, Evaluation], Datum]"
