"""`check --against` finds a small scenario with a wide gap between two policies, and only a real one."""

from pathlib import Path

import pytest
from hypothesis.strategies import just
from msgspec.structs import replace

from matchlog import MatchlogError, Plan
from matchlog.replay import verify
from matchlog.replay.testing.strategies import FEATURES
from matchlog.testing import Arrival, Host, Scenario, check, scenarios, search_against
from support.commands import matchlog

WRONG = Path(__file__).with_name("wrong_policies.py")
PLAIN = scenarios(max_machines=2, max_jobs=5, **dict.fromkeys(FEATURES, False))


def longest_wait(policy, scenario):
    starts = check(policy, scenario).starts
    return max(starts[job.id] - job.at for job in scenario.jobs)


def expect_twice_the_wait(found):
    assert len(found.scenario.jobs) <= 6
    assert found.worse.value == longest_wait("sjf", found.scenario)
    assert found.better.value == longest_wait("fcfs", found.scenario)
    assert found.worse.value >= 2 * found.better.value > 0


def test_a_narrow_gap_is_widened_and_shrunk():
    jobs = [Arrival("1", runs=3), Arrival("2", runs=4, estimate=4)]
    verdict = search_against("sjf", "fcfs", among=just(Scenario([Host("m1")], jobs)))
    expect_twice_the_wait(verdict.failure)
    assert verdict.failure.worse.timeline != verdict.failure.better.timeline


@pytest.mark.slow
def test_a_gap_is_found_without_a_feature_that_was_left_out():
    found = search_against("sjf", "fcfs", examples=10, among=PLAIN).failure
    expect_twice_the_wait(found)
    assert all(job.estimate == job.runs for job in found.scenario.jobs)
    assert verify(found.worse.log).ok and verify(found.better.log).ok


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_sjf_has_twice_the_longest_wait_of_fcfs_on_six_jobs_at_most(seed):
    expect_twice_the_wait(search_against("sjf", "fcfs", "max_wait", seed=seed).failure)


@pytest.mark.slow
def test_the_command_shows_both_timelines(tmp_path):
    small = "--examples", 8, "--max-jobs", 4, "--without", "affinity,bursts,limits"
    result = matchlog("check", "fcfs", "--against", "sjf", "--metric", "Mean-Wait", *small, "--log", tmp_path / "a.db")
    assert result.status == 1
    assert result.out.startswith("fcfs is worse than sjf by mean_wait")
    _, first, second = result.out.split("\nUnder ")
    assert first.startswith(f"fcfs ({tmp_path / 'a.db'})") and "policy: start job" in first
    assert second.startswith(f"sjf ({tmp_path / 'a-against.db'})") and "policy: start job" in second


def test_a_policy_is_no_worse_than_itself():
    result = matchlog("check", "fcfs", "--against", "fcfs", "--examples", 1, "--json")
    assert result.status == 0
    assert (result.json["ok"], result.json["widest"], result.json["failure"]) == (True, 1, None)


def one_at_a_time(history):
    plan = Plan(history)
    if not history.running:
        plan.place(history.idle[0])
    return plan


TWO_CORES = just(Scenario([Host("m1", 2)], [Arrival("1"), Arrival("2")]))


def test_less_is_worse_for_utilization_and_where_the_user_says_so():
    found = search_against(one_at_a_time, "fcfs", "utilization", among=TWO_CORES).failure
    assert (found.worse.value, found.better.value) == (0.5, 1)

    def started_at_once(outcomes):
        return sum(outcome.wait_ms == 0 for outcome in outcomes)

    assert search_against(one_at_a_time, "fcfs", started_at_once, among=TWO_CORES).ok
    verdict = search_against(one_at_a_time, "fcfs", started_at_once, higher_is_better=True, among=TWO_CORES)
    assert (verdict.metric, verdict.failure.worse.value, verdict.failure.better.value) == ("started_at_once", 1, 2)


def test_a_pass_says_how_to_look_into_the_scenarios_that_were_not_compared():
    verdict = search_against("fcfs", "fcfs", examples=1, among=TWO_CORES)
    assert "unstarted" not in str(verdict)
    assert "--metric unstarted" in str(replace(verdict, examples=2))


def test_a_job_that_never_starts_does_not_flatter_a_policy():
    forgetful = f"{WRONG}:throws_its_plan_away"
    with pytest.raises(MatchlogError, match="none of 1 scenario could be compared"):
        search_against(forgetful, "fcfs", among=TWO_CORES)
    found = search_against(forgetful, "fcfs", "unstarted", among=TWO_CORES).failure
    assert (len(found.scenario.jobs), found.worse.value, found.better.value) == (1, 1, 0)


def test_a_policy_that_raises_is_named():
    with pytest.raises(MatchlogError, match="exits fails no_exceptions, so check it by itself"):
        search_against("sjf", f"{WRONG}:exits", among=TWO_CORES)


def test_a_negative_metric_is_refused():
    with pytest.raises(MatchlogError, match="0 or more"):
        search_against("sjf", "fcfs", lambda outcomes: -1, among=TWO_CORES)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--against", "fcsf"], "did you mean fcfs?"),
        (["--against", "fcfs", "--metric", "max_wiat"], "did you mean max_wait?"),
        (["--against", "fcfs", "--ratio", 1], "above 1"),
        (["--against", "fcfs", "--ratio", "nan"], "above 1"),
        (["--against", "fcfs", "--property", "no_starvation"], "does not go with --property"),
        (["--metric", "max_wait"], "--metric needs --against"),
    ],
)
def test_bad_input_is_one_line(arguments, words):
    assert matchlog("check", "sjf", *arguments).is_refusal(words)
