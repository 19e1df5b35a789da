"""The built-in policies have the properties that docs/reference/testing.md claims for them."""

import re
from collections import defaultdict

import pytest

from matchlog.policies import BUILT_IN
from matchlog.testing import Arrival, CheckFailed, Host, Incident, Scenario, check, scenarios, search
from support import ROOT

CELL = re.compile(r"(?:yes|`(?P<options>\S+)`)? ?(?:without (?P<features>.+))?")


def read_claims():
    """For each policy and set of features left out, the properties claimed."""
    table = re.search(
        r"^\| Policy \|.*?\n\n", (ROOT / "docs/reference/testing.md").read_text(), re.MULTILINE | re.DOTALL
    )[0]
    heading, _, *rows = ([cell.strip() for cell in line.strip("|").split("|")] for line in table.strip().splitlines())
    claims = defaultdict(list)
    for policy, *cells in rows:
        for name, cell in zip(heading[1:], cells, strict=True):
            if cell != "-":
                options, features = CELL.fullmatch(cell).groups()
                claims[policy.strip("`"), features or ""].append(",".join(filter(None, [name.strip("`"), options])))
    return claims


CLAIMS = read_claims()


def test_every_built_in_policy_is_checked_with_every_feature():
    assert {policy for policy, features in CLAIMS if not features} == set(BUILT_IN)


@pytest.mark.slow
@pytest.mark.parametrize(("policy", "features"), CLAIMS)
def test_each_policy_has_the_properties_that_it_claims(policy, features):
    among = scenarios(**dict.fromkeys(re.findall(r"\w+", features), False))
    verdict = search(
        policy, *CLAIMS[policy, features], examples=15, seed=list(CLAIMS).index((policy, features)), among=among
    )
    assert verdict.ok, str(verdict.failure)


#: What deeper searches have found.
COUNTER_EXAMPLES = {
    "an old job comes back": Scenario(
        [Host("m1")],
        [Arrival("1"), Arrival("2", runs=3, estimate=3), Arrival("3")],
        [Incident(0, "hold", "1"), Incident(1, "release", "1")],
    ),
    "a small job waits for a full ceiling": Scenario(
        [Host("m1", 2)], [Arrival("1", cpus=2, estimate=1), Arrival("2"), Arrival("3", cpus=2)], ceilings={"u1": 2}
    ),
    "a machine leaves under a spread job": Scenario(
        [Host("m1"), Host("m2")], [Arrival("1", at=50, runs=61, cpus=2, spread=True)], [Incident(110, "leave", "m1")]
    ),
}


@pytest.mark.parametrize("scenario", COUNTER_EXAMPLES.values(), ids=list(COUNTER_EXAMPLES))
def test_every_claim_holds_where_one_once_failed(scenario):
    for (policy, _), properties in CLAIMS.items():
        check(policy, scenario, *properties)


@pytest.mark.slow
@pytest.mark.parametrize("policy", ["fairshare", "drf"])
def test_later_wide_jobs_do_not_take_over_a_wide_jobs_reservation(policy):
    machines = [Host("m1", 64, {"memory": 1024}), Host("m2", 2, {"memory": 16384})]
    jobs = [
        Arrival("1", runs=10, cpus=64, estimate=30),
        Arrival("2", runs=10, cpus=32, estimate=30, resources={"memory": 512}),
        Arrival("3", cpus=64, estimate=3, resources={"memory": 512}),
        Arrival("4", at=1, runs=3, estimate=3, resources={"memory": 1024}),
    ]
    check(policy, Scenario(machines, jobs), "no_starvation")


def test_rules_kept_finds_the_negotiators_rounding():
    config = {"GROUP_NAMES": "g", "GROUP_QUOTA_G": "1"}
    scenario = Scenario([Host("m1", 2)], [Arrival("1", group="g"), Arrival("2", group="g")], config=config)
    assert check("easy", scenario, "rules_kept", "no_stranding").starts == {"1": 0, "2": 1}
    with pytest.raises(CheckFailed, match="job 2 gives g 2, over a quota of 1"):
        check("htcondor", scenario, "rules_kept", shrink_time=0)


def test_rules_kept_finds_a_plan_that_forgets_a_rule(monkeypatch):
    jobs = [Arrival("1", runs=10, speculative=True), Arrival("2", at=1)]
    retiring = Scenario([Host("m1", attrs={"MaxJobRetirementTime": "5"})], jobs)
    capped = Scenario([Host("m1", 2)], jobs, ceilings={"u1": 1})
    assert check("speculative", retiring, "rules_kept").starts["2"] == 5
    assert check("fcfs", capped, "rules_kept").starts["2"] == 10
    monkeypatch.setattr("matchlog.policies.working_copy.WorkingCopy.may_evict", lambda *_: True)
    monkeypatch.setattr("matchlog.policies.working_copy._has_caps", lambda _: False)
    with pytest.raises(CheckFailed, match="whose retirement time lasts"):
        check("speculative", retiring, "rules_kept", shrink_time=0)
    with pytest.raises(CheckFailed, match="gives u1 2, over a ceiling of 1"):
        check("fcfs", capped, "rules_kept", shrink_time=0)
