"""With default settings, each wrong policy is caught for its own fault, and shrunk to a case that `why` opens."""

import shlex
from pathlib import Path

import pytest

from matchlog.replay.testing.checking import ALWAYS_CHECKED
from matchlog.testing import Arrival, CheckFailed, Host, Scenario, check, search
from support.commands import matchlog

FILE = Path(__file__).with_name("wrong_policies.py")

#: Each policy, the property that it breaks, and words of the message.
EVERYDAY = [
    ("takes_users_from_a_set", "deterministic", "set's order"),
    ("throws_its_plan_away", "makes_progress", "never starts a job"),
    ("counts_usage_in_a_global", "pure", "keeps in USAGE"),
    ("edits_requests", "pure", "changed a job"),
    ("prefers_the_first_machine_seen", "machine_order", "reverse order"),
    ("assumes_an_estimate", "no_exceptions", "wrong_policies.py, line"),
]
SLOW = [
    ("shuffles", "deterministic", "global random"),
    ("newest_first", "no_starvation", "starves"),
    ("leaves_the_last_core", "no_idle_capacity", "could start on"),
    ("lowest_priority_first", "priority_order", "ahead of it"),
    ("draws_from_an_unseeded_generator", "deterministic", "global random"),
    ("unpacks_a_set", "deterministic", "set's order"),
    ("ranks_users_as_it_is_imported", "deterministic", "set's order"),
    ("only_polls", "makes_progress", "never starts a job"),
    ("breaks_ties_by_hash", "deterministic", "a hash"),
    ("breaks_ties_by_address", "deterministic", "an address"),
    ("keeps_office_hours", "deterministic", "a clock"),
    ("has_a_time_budget", "deterministic", "a clock"),
    ("remembers_first_sight", "pure", "a default of remembers_first_sight"),
    ("takes_turns_in_an_object", "pure", "its own object"),
    ("alternates_by_an_iterator", "deterministic", "rather than"),
    ("decides_by_its_cache", "pure", "history.cache"),
    ("empties_its_fold", "pure", "Submissions fold"),
    ("assumes_a_machine", "no_exceptions", "ValueError"),
    ("compares_jobs_on_a_tie", "no_exceptions", "TypeError"),
    ("assumes_one_machine_a_job", "no_exceptions", "unpack"),
    ("assumes_no_overrun", "no_exceptions", "AssertionError"),
    ("assumes_one_attempt", "no_exceptions", "ZeroDivisionError"),
    ("forgets_to_return_when_full", "no_exceptions", "returned None"),
    ("exits", "no_exceptions", "exit"),
    ("evicts_in_a_loop", "settles", "in one instant"),
    ("reserves_after_backfilling", "reservations_kept", "was promised"),
    ("greedy", "share_bounds", "equal share"),
    ("ignores_gangs", "no_stranding", "never starts"),
    ("looks_at_four_jobs", "no_idle_capacity", "could start on"),
    ("ignores_the_sign_of_priority", "priority_order", "ahead of it"),
]


@pytest.mark.parametrize(
    ("name", "broken", "words"), [*EVERYDAY, *(pytest.param(*case, marks=pytest.mark.slow) for case in SLOW)]
)
def test_a_wrong_policy_is_caught_and_shrunk(name, broken, words):
    policy, added = f"{FILE}:{name}", [] if broken in ALWAYS_CHECKED else [broken]
    failure = search(policy, *added).failure
    assert failure.property == broken
    assert words in failure.message
    assert len(failure.scenario.machines) <= 3
    assert len(failure.scenario.jobs) <= 6
    assert len(failure.timeline) < 30
    with pytest.raises(CheckFailed, match=broken):
        check(policy, failure.scenario, *added)
    explained = matchlog(*shlex.split(failure.command)[1:])
    assert explained.out.startswith(f"Job {failure.job} is"), explained


@pytest.mark.parametrize(
    "name",
    [
        "spins",
        *(pytest.param(name, marks=pytest.mark.slow) for name in ("goes_round_the_queue", "tries_again_at_the_back")),
    ],
)
def test_a_loop_without_end_is_stopped(name):
    with pytest.raises(CheckFailed, match="a loop had not ended"):
        check(f"{FILE}:{name}", Scenario([], [Arrival("1")]), shrink_time=0)


@pytest.mark.parametrize("jobs", range(1, 7))
def test_a_lot_between_two_machines_is_caught_whatever_it_draws(jobs):
    too_wide = [Arrival(f"wide{number}", cpus=2) for number in range(jobs)]
    with pytest.raises(CheckFailed, match="global random"):
        check(
            f"{FILE}:picks_a_machine_by_lot", Scenario([Host("a"), Host("b")], [*too_wide, Arrival("1")]), shrink_time=0
        )


def test_counting_cores_alone_breaks_dominant_shares():
    running = [Arrival("a1", runs=9, owner="a", resources={"gpus": 4}), Arrival("b1", runs=9, cpus=2, owner="b")]
    waiting = [Arrival("a2", at=1, cpus=13, owner="a"), Arrival("b2", at=1, cpus=13, owner="b")]
    scenario = Scenario([Host("m1", 16, {"gpus": 4})], running + waiting)
    check("drf", scenario, "share_bounds,of=dominant")
    check(f"{FILE}:shares_by_cores_alone", scenario, "share_bounds")
    with pytest.raises(CheckFailed, match="their job b2 would have fitted"):
        check(f"{FILE}:shares_by_cores_alone", scenario, "share_bounds,of=dominant")
