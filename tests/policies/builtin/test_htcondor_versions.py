"""Where the htcondor policy differs between HTCondor's versions, and which job the schedd gives a matched slot."""

import pytest

from matchlog.errors import InputError
from matchlog.events import JobHeld, JobReleased, PoolConfigured, UserAdjusted
from matchlog.policies import htcondor
from support.pools import history_of, job, machine, running, simulate

OLD, NEW = "23.9", "25.14"


def knobs(version, **texts):
    return PoolConfigured({"CONDOR_VERSION": version} | {name: str(text) for name, text in texts.items()})


def slots(number, **rest):
    return [machine(f"s{index:02}", static=True, **rest) for index in range(1, number + 1)]


def cluster(name, size, **rest):
    return [job(f"{name}.{proc}", **rest) for proc in range(size)]


def starts(setup, *arrivals, script=()):
    return simulate("htcondor", setup, arrivals, script, snapshot_every=3).starts


# The cap on requests


@pytest.mark.parametrize(
    ("config", "matched"),
    [
        (knobs(OLD), 30),
        (knobs("25.10"), 30),
        (knobs(NEW), 20),
        (knobs(NEW, MAX_CONCURRENT_UPLOADS=25), 5),
        (knobs(NEW, MAX_CONCURRENT_UPLOADS_PER_USER=7), 7),
        (knobs(NEW, MAX_CONCURRENT_UPLOADS_PER_USER=0), 30),
        (knobs(NEW, SCHEDD_ENABLE_PER_USER_MATCH_LIMITS=False), 30),
    ],
)
def test_a_schedd_offers_only_a_users_first_jobs(config, matched):
    assert len(htcondor(history_of(config, slots(30), cluster(1, 40))).matches) == matched


def test_each_schedd_has_a_cap_of_its_own():
    assert len(htcondor(history_of(knobs(NEW), slots(50), cluster("a#1", 30), cluster("b#1", 30))).matches) == 40


def test_jobs_that_match_nothing_use_up_the_cap_and_the_reason_says_so():
    history = history_of(knobs(NEW), slots(1), cluster(1, 20, ad="Requirements = false"), job("2.0"))
    plan = htcondor(history)
    assert not plan.matches
    assert "first 20 idle jobs" in plan.why_not(history.job("2.0"))[0].text
    assert [reason.kind for reason in plan.why_not(history.job("1.19"))] == ["requirements"]


# When a submission is heard of

#: It keeps an idle job in its schedd's ads.
STUCK = (0, 1, job(9, ad="Requirements = false"))


@pytest.mark.parametrize(("version", "start"), [(OLD, 25), (NEW, 60)])
def test_a_submission_brings_no_cycle_while_the_schedds_ad_shows_idle_jobs(version, start):
    assert starts([knobs(version), *slots(2)], (0, 500, job(1)), STUCK, (25, 500, job(2))) == {"1": 0, "2": start}


@pytest.mark.parametrize(
    ("config", "start"), [(knobs(OLD), 25), (knobs(NEW), 300), (knobs(NEW, SCHEDD_INTERVAL=90), 120)]
)
def test_a_new_user_is_unknown_until_the_schedd_counts_its_jobs(config, start):
    assert starts([config, *slots(2)], (0, 500, job(1)), STUCK, (25, 500, job(2, owner="bob")))["2"] == start


def test_a_schedd_counts_its_jobs_once_a_negotiation_has_matched_all_of_a_users():
    pool, bob = [knobs(NEW), *slots(3)], (25, 500, job(3, owner="bob"))
    assert starts(pool, (0, 500, job(1)), bob)["3"] == 25
    assert starts(pool, (0, 500, job(1)), (2, 500, job(2)), bob) == {"1": 0, "2": 60, "3": 120}


def test_a_submission_brings_a_cycle_once_the_ad_shows_no_idle_job():
    assert starts([knobs(NEW), *slots(2)], (0, 900, job(1)), (445, 9, job(2, owner="bob")))["2"] == 445


def test_a_factory_a_release_and_another_schedd_each_bring_a_cycle():
    pool, first = [knobs(NEW), *slots(2)], (0, 500, job("a#1.0", ad="Requirements = false"))
    assert starts(pool, first, (25, 9, job("a#2.0", owner="bob", ad="JobMaterializeLimit = 9")))["a#2.0"] == 25
    assert starts(pool, first, (25, 9, job("b#1.0", owner="bob")))["b#1.0"] == 25
    script = [(6, JobHeld("a#2.0")), (25, JobReleased("a#2.0"))]
    assert starts(pool, first, (5, 9, job("a#2.0", owner="bob")), script=script)["a#2.0"] == 25


def test_a_schedd_counts_its_jobs_at_most_every_schedd_min_interval():
    pool = [knobs(NEW, NEGOTIATOR_CYCLE_DELAY=1, NEGOTIATOR_MIN_INTERVAL=1), *slots(2)]
    assert starts(pool, (0, 500, job(1)), (2, 9, job(2, owner="bob", ad="JobMaterializeLimit = 9")))["2"] == 5


def test_a_claim_serves_only_the_schedd_that_holds_it():
    assert starts(slots(1), (0, 10, job("a#1.0")), (0, 10, job("b#1.0")))["b#1.0"] == 60


# Preemption


@pytest.mark.parametrize(("version", "preempted"), [(OLD, 2), (NEW, 4)])
def test_a_preempted_user_keeps_the_usage_until_the_cycle_ends(version, preempted):
    config = knobs(version, PREEMPTION_REQUIREMENTS="RemoteUserResourcesInUse > 2", NEGOTIATOR_MATCHLIST_CACHING=False)
    held = [event for slot in slots(4) for event in running(job(slot.name, owner="bob"), slot.name)]
    history = history_of(config, UserAdjusted("bob", 1e9), slots(4), held, cluster(1, 4))
    assert len(htcondor(history).matches) == preempted


@pytest.mark.parametrize(("version", "preempted"), [(OLD, 0), (NEW, 1)])
def test_only_later_versions_show_the_victims_floor(version, preempted):
    config = knobs(version, PREEMPTION_REQUIREMENTS="RemoteUserFloor == 0")
    history = history_of(config, slots(1), running(job(1, owner="bob"), "s01"), job(2))
    assert len(htcondor(history).matches) == preempted


def test_a_version_that_is_no_number_is_an_error_of_the_cycle():
    with pytest.raises(InputError, match="CONDOR_VERSION must be a version of HTCondor"):
        htcondor(history_of(knobs("latest"), slots(1), job(1)))


# The schedd's choice of job


def test_a_further_slot_of_a_series_goes_to_an_earlier_job_that_was_not_offered():
    config = knobs(OLD, NEGOTIATOR_JOB_CONSTRAINT="Late =?= true")
    history = history_of(config, slots(3), job("1.0"), cluster(2, 3, ad="Late = true"))
    assert list(htcondor(history).matches) == ["2.0", "1.0", "2.1"]


@pytest.mark.parametrize("ad", ["Requirements = false", 'ConcurrencyLimits = "lic"'])
def test_the_earlier_job_must_match_the_slot_and_its_limits(ad):
    config = knobs(OLD, NEGOTIATOR_JOB_CONSTRAINT="Late =?= true")
    history = history_of(config, slots(2), job("1.0", ad=ad), cluster(2, 3, ad="Late = true"))
    assert list(htcondor(history).matches) == ["2.0", "2.1"]
