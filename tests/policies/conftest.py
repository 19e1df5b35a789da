import pytest

from matchlog.policies import working_copy
from matchlog.policies.placement import backlog


@pytest.fixture
def small_blocks(monkeypatch):
    """Has a short queue use the indexes of a deep one."""
    monkeypatch.setattr(backlog, "BLOCK_JOBS", 3)
    monkeypatch.setattr(backlog, "_FEW_SHAPES", 1)
    monkeypatch.setattr(backlog, "_FEW_BLOCKS", 0)
    monkeypatch.setattr(working_copy, "_FEW_JOBS", 0)
