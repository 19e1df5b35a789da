"""The `virtual_pool` fixture. pytest finds it through an entry point, so this module imports little."""

from collections.abc import AsyncIterator
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from matchlog.runtime.live import Pool


@pytest.fixture
def _matchlog_clock(request: pytest.FixtureRequest, autojump_clock: object) -> None:
    """Run the test on that clock. By itself, pytest-trio finds only a clock among the test's own arguments."""
    import trio

    def run(test: Any, **options: Any) -> object:
        options["clock"] = autojump_clock
        return trio.run(test, **options)

    request.node.add_marker(pytest.mark.trio(run=run), append=False)


@pytest.fixture
async def virtual_pool(_matchlog_clock: None) -> AsyncIterator["Pool"]:
    """A pool in memory and in virtual time, with no machines yet. It needs pytest-trio."""
    from matchlog import open_pool

    async with open_pool() as pool:
        yield pool
