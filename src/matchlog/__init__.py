"""Write a scheduling policy as a pure function from history to a plan. Then test it, replay it and run it live."""

from typing import TYPE_CHECKING

from matchlog.errors import MatchlogError
from matchlog.lazy import exports
from matchlog.version import __version__

if TYPE_CHECKING:
    # These are not in __all__, or `import *` would load them all, and need Hypothesis.
    from matchlog import aio as aio
    from matchlog import classad as classad
    from matchlog import events as events
    from matchlog import policies as policies
    from matchlog import replay as replay
    from matchlog import testing as testing
    from matchlog.events import Fact, Job, Machine
    from matchlog.expression import Expression
    from matchlog.policies import Fold, History, Plan, apart, near
    from matchlog.runtime.live import JobFailed, connect, open_pool

__all__ = [
    "Expression",
    "Fact",
    "Fold",
    "History",
    "Job",
    "JobFailed",
    "Machine",
    "MatchlogError",
    "Plan",
    "__version__",
    "apart",
    "connect",
    "near",
    "open_pool",
]

__getattr__ = exports(
    __name__,
    {
        ".aio": "aio",
        ".classad": "classad",
        ".events": "events Fact Job Machine",
        ".expression": "Expression",
        ".policies": "policies Fold History Plan apart near",
        ".replay": "replay",
        ".testing": "testing",
        ".runtime.live": "JobFailed connect open_pool",
    },
)
