from collections import Counter

import pytest

from matchlog.events import UserAdjusted
from matchlog.policies import InputError, drf
from support.pools import history_of, job, machine, running, simulate


def queue(owner, cpus=1, **resources):
    return [job(f"{owner}{n}", cpus, owner=owner, **resources) for n in range(12)]


def started(plan):
    return Counter(name[0] for name in plan.matches)


def test_two_users_get_equal_shares_of_different_resources():
    history = history_of(machine("m", 9, memory=18), queue("a", 1, memory=4), queue("b", 3, memory=1))
    assert started(drf(history)) == {"a": 3, "b": 2}


@pytest.mark.parametrize(
    ("weights", "setup"), [("a:3 b:1", []), ("a:3", []), ({"a": 3}, []), ("", [UserAdjusted("b", factor=3000)])]
)
def test_shares_follow_the_weights_or_else_the_priority_factors(weights, setup):
    history = history_of(machine("m", 12), setup, queue("a"), queue("b"))
    assert started(drf(history, weights=weights)) == {
        "a": 9,
        "b": 3,
    }


@pytest.mark.parametrize("weights", ["a", "a:0", "a:x", "a:inf", {"a": -1}, {"a": None}, 3])
def test_bad_weights_are_refused(weights):
    with pytest.raises(InputError, match="weights"):
        drf(history_of(), weights=weights)


def test_what_has_ended_counts_for_nothing():
    arrivals = [(0, 50_000, job("early", owner="a")), *((50_000, 10, job(name, owner=name)) for name in "ab")]
    assert simulate("drf", [machine("m")], arrivals).starts == {"early": 0, "a": 50_000, "b": 50_010}


def test_the_reason_gives_both_dominant_shares():
    history = history_of(machine("m", 2, gpus=4), running(job("old", gpus=4, owner="a"), "m"), queue("a"), queue("b"))
    reason = drf(history).why_not(history.job("a0"))[0]
    assert reason.text == (
        "Dominant shares gave room to b (holding 50.0% of the cpus, weight 1) "
        "before this job of a (holding 100.0% of the gpus, weight 1)."
    )


def test_memory_on_a_machine_that_states_none_is_free():
    pool = machine("gpu", 1, gpus=1), machine("m", 3, memory=8), running(job("old", owner="a", memory=8), "gpu")
    history = history_of(*pool, running(job("wide", 2, owner="b"), "m"), queue("b"), queue("a"))
    assert started(drf(history)) == {"a": 1}


def test_a_reservation_is_not_called_room_given():
    history = history_of(machine("m"), running(job("old", owner="a"), "m"), queue("a"), queue("b"))
    assert drf(history).why_not(history.job("a0"))[0].text.startswith("Dominant shares reserved room for b")
