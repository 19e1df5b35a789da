"""The policy makes the real negotiator's matches, in its order."""

import pytest

from support.negotiation import SCENARIOS, make_pool, negotiate_in, pairs, real_pairs, recorded_pairs

FOLDERS = sorted(path.parent for path in SCENARIOS.glob("*/expected.json"))


def test_no_scenario_is_missing():
    assert len(FOLDERS) >= 51


@pytest.mark.parametrize("version", ["23.9", "25.14"])
@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_recorded_scenario(folder, version):
    result = negotiate_in(folder, condor_version=version)
    own = folder / f"expected-{version}.json"
    assert pairs(result) == recorded_pairs((own if own.exists() else folder / "expected.json").read_text())
    assert not result.unmodelled
    assert all(each.kinds != ["policy"] for each in result.unmatched), "every job that is left has a reason"


@pytest.mark.condor
@pytest.mark.parametrize(("suite", "version"), [("trixie", "23.9"), ("forky", "25.14")])
def test_fresh_pool_beside_the_real_negotiator(tmp_path, monkeypatch, suite, version):
    monkeypatch.setenv("CONDOR_SUITE", suite)
    make_pool(tmp_path, slots=400, jobs=800, shapes=30, users=6, seed=7)
    expected = real_pairs(tmp_path)
    assert len(expected) > 100
    assert pairs(negotiate_in(tmp_path, condor_version=version)) == expected
