"""The bridge against real daemons, in one pool that these tests share. benchmarks/steering.py has the full sizes."""

import json
import os
import re
import signal
import sys
from collections import Counter
from itertools import combinations

import pytest

from matchlog.events import ClaimWithdrawn, JobExited, JobHeld, JobObserved, JobSubmitted, JobVacated
from matchlog.runtime.condor import gate_config
from support import ROOT, unavailable
from support.commands import matchlog
from support.condor import SCHEDDS, chosen_slots, is_available, real_pool, real_slot, wait_until

pytestmark = pytest.mark.condor

A, B = SCHEDDS
MINE = f"{ROOT}/examples/mine.py:shortest_first"
LEASE = 15
BRISK = ("--interval", 0.5)
#: Long, so that no stall of a busy machine hands a job back to HTCondor.
STEERING = (*BRISK, "--lease", 120)
#: The jobs of anyone else, such as dave, get no gate.
GATED_USERS = ("alice", "bob", "carol")
POLICIES = """
from matchlog import Plan

def nothing(history):
    return Plan(history)

def once_alice_is_here(history):
    plan = Plan(history)
    for job in history.idle if any(job.owner == "alice" for job in history.idle) else ():
        plan.place(job)
    return plan

def urgent_first(history):
    plan = Plan(history)
    for job in history.idle:
        if not plan.place(job, on="slot1@n1.example") and job.priority > 0:
            plan.place(job, on="slot1@n1.example", evict=plan.jobs_on("slot1@n1.example"))
    return plan
"""


@pytest.fixture(scope="module")
def shared_pool():
    if not is_available():
        unavailable("needs root, and HTCondor unpacked by tests/tools/with-condor")
    config = gate_config(login="matchlog", users=GATED_USERS, lease=LEASE)
    config += "QUEUE_SUPER_USERS = $(QUEUE_SUPER_USERS) newcomer\n"
    config += "NEGOTIATOR_TIMEOUT = 2\nNEGOTIATOR_PREFETCH_REQUESTS_MAX_TIME = 2\n"  # For the frozen schedd.
    with real_pool(config) as pool:
        (pool.folder / "policies.py").write_text(POLICIES)
        for schedd in SCHEDDS:
            pool.submit("matchlog", schedd, "hold = true\nqueue")
        yield pool


@pytest.fixture
def pool(shared_pool):
    yield shared_pool
    shared_pool.end_commands()
    for schedd in SCHEDDS:
        shared_pool.run("condor_rm", "-name", schedd, "-all", user="matchlog")
    wait_until(lambda: not any(map(shared_pool.queue, SCHEDDS)), "the queues to empty")


@pytest.fixture
def log(tmp_path):
    return tmp_path / "pool.db"


def events(following, kind):
    return [fact.event for fact in following.facts() if type(fact.event) is kind and not fact.refusal]


def wait_for_events(following, kind, jobs):
    def logged():
        return {getattr(event, "job", None) or event.id for event in events(following, kind)}

    wait_until(lambda: logged() >= set(jobs), f"{kind.__name__} for {jobs}")


def keep_gated(pool, schedd, user):
    """Until steering takes the leases over, however long that takes."""
    edit = f"schedd.edit('ProcId =?= undefined && Owner == \"{user}\"', 'MatchlogLease', '{2**31 - 1}', flag)"
    script = (
        "import htcondor2 as h; flag = h.TransactionFlag(128); "
        f"schedd = h.Schedd(h.Collector().locate(h.DaemonType.Schedd, '{schedd}')); {edit}"
    )
    pool.tool(sys.executable, "-c", script, user="matchlog")


def assert_ran_as_chosen(pool, following, jobs):
    ads = pool.wait_for(jobs)
    wait_for_events(following, JobObserved, jobs)
    chosen = chosen_slots(following.facts())
    assert [job for job in jobs if real_slot(ads[job]) not in chosen[job]] == []
    return ads


def test_the_readmes_policy_steers_three_users_on_two_schedds(pool, log, tmp_path):
    assert "and read back" in pool.condor("setup", user="newcomer").out
    steering = pool.follow("steer", log, "--policy", MINE, *STEERING, user="newcomer")
    jobs = pool.submit("alice", A, "+EstimatedRuntime = 10 - $(Process)\nqueue 8")
    jobs += pool.submit("bob", B, "request_cpus = 2\nqueue 4") + pool.submit("carol", B, "queue 6")

    assert_ran_as_chosen(pool, steering, jobs)
    summary = steering.stop()
    assert (summary["as_planned"], summary["differences"], events(steering, ClaimWithdrawn)) == (len(jobs), [], [])
    verified = matchlog("verify", log, "--policy", MINE, "--json")
    assert (verified.status, verified.json["diverged"], verified.json["refused"]) == (0, 0, 0)
    assert "placed it" in matchlog("why", jobs[-1], "--log", log, "--policy", MINE).out
    replayed = matchlog("replay", log, "--policy", MINE, "--report", tmp_path / "report.html", "--json")
    assert replayed.json["runs"][0]["jobs"] == len(jobs)
    assert (tmp_path / "report.html").stat().st_size


def test_fairshare_keeps_tagged_jobs_apart_while_htcondor_checks_too(pool, log):
    steering = pool.follow("steer", log, "--policy", "fairshare", *STEERING)
    jobs = pool.submit("alice", A, '+Tag = "MyTag"\nrequirements = !member("MyTag", ChildTag)\nqueue 6', seconds=2)
    ads = assert_ran_as_chosen(pool, steering, jobs).values()
    assert all('!member("MyTag",ChildTag)' in ad.texts["requirements"].replace(" ", "") for ad in ads)
    for one, other in combinations(sorted(ads, key=lambda ad: ad["JobCurrentStartDate"]), 2):
        assert real_slot(one) != real_slot(other) or other["JobCurrentStartDate"] >= one["CompletionDate"]


def test_a_restart_carries_on_and_a_kill_hands_the_jobs_back(pool, log):
    early = pool.submit("alice", A, "queue 2")
    keep_gated(pool, A, "alice")
    first = pool.follow("steer", log, "--policy", "policies.py:nothing", *STEERING)
    wait_for_events(first, JobSubmitted, early)
    first.process.kill()
    second = pool.follow("steer", log, "--policy", MINE, *STEERING)
    assert_ran_as_chosen(pool, second, early)
    second.stop()
    assert len(events(second, JobSubmitted)) == len(early) + len(pool.queue(A)) + len(pool.queue(B))

    third = pool.follow("steer", log, "--policy", "policies.py:nothing", "--lease", 6, *BRISK)
    late = pool.submit("alice", A, "queue 2") + pool.submit("bob", B, "queue 2")
    wait_until(lambda: "MatchlogLease" in pool.queue(B, "MatchlogLease")[late[-1]], "a lease")
    third.process.kill()
    for ad in pool.wait_for(late).values():
        assert ad["JobCurrentStartDate"] > ad["MatchlogLease"] and ad["MatchlogPin"] == ""
    policies = ["--policy", MINE, "--policy", f"{pool.folder}/policies.py:nothing"]
    assert matchlog("verify", log, *policies).status == 0


def test_a_frozen_or_restarted_schedd_does_not_stop_the_others_jobs(pool, log):
    stranded = pool.submit("bob", B, "queue 16")  # They are ahead of alice's, and enough to fill the pool.
    keep_gated(pool, B, "bob")
    steering = pool.follow("steer", log, "-p", "policies.py:once_alice_is_here", "--timeout", 10, *STEERING)
    wait_for_events(steering, JobSubmitted, stranded)
    os.kill(pool.pid(B), signal.SIGSTOP)
    try:
        others = pool.submit("alice", A, "request_cpus = 2\nqueue 4")
        assert_ran_as_chosen(pool, steering, others)
        steering.wait_to_say(f"schedd {B}: it")
    finally:
        os.kill(pool.pid(B), signal.SIGKILL)  # The master starts another, on a new port.
    steering.wait_to_say(f"schedd {B}: all is well again")
    pool.submit("alice", A, "request_cpus = 100\nqueue")
    assert_ran_as_chosen(pool, steering, stranded)


def test_a_preempted_job_makes_way_and_then_runs_again(pool, log):
    steering = pool.follow("steer", log, "--policy", "policies.py:urgent_first", *STEERING)
    [victim] = pool.submit("alice", A, "request_cpus = 4\nqueue", seconds=600)
    wait_for_events(steering, JobObserved, [victim])
    urgent = pool.submit("bob", B, "request_cpus = 4\npriority = 1\nqueue")
    assert_ran_as_chosen(pool, steering, urgent)
    wait_until(lambda: [event.job for event in events(steering, JobObserved)][-2:] == [*urgent, victim], "its return")
    assert events(steering, JobVacated)[0].job == victim


def test_what_cannot_be_steered_is_explained_and_undo_releases_the_rest(pool, log):
    steering = pool.follow("steer", log, "--policy", MINE, "--user", "alice", "--pin-timeout", 3, *STEERING)
    [gang] = pool.submit("alice", A, "universe = parallel\nmachine_count = 2\nqueue")
    [outsider] = pool.submit("bob", B, "queue")
    # Only matchlog supplies this attribute, so the policy can place the job and HTCondor cannot.
    [stuck] = pool.submit("alice", A, "requirements = TARGET.HostClaimedCpus >= 0\nqueue")
    wait_for_events(steering, ClaimWithdrawn, [stuck])
    assert re.search(r"did not start within 3 s: .*HostClaimedCpus >= 0 is undefined", steering.said)
    assert f"job {gang} is left to HTCondor: it is a gang" in steering.said
    assert {event.job for event in events(steering, JobHeld)} >= {gang, outsider}
    steering.stop()

    [first] = pool.submit("carol", B, "max_materialize = 1\nqueue 3")[:1]
    waiting = [f"{first.removesuffix('0')}{proc}" for proc in range(3)]  # The factory makes two after the undo.
    keep_gated(pool, B, "carol")
    refused = pool.condor("undo", user="reader")
    assert (refused.status, "refused to edit" in refused.out) == (1, True)
    undone = pool.condor("undo", "--json")
    assert (undone.status, undone.json["released"] >= 2) == (0, True)
    assert all(ad["MatchlogLease"] == 0 for ad in pool.wait_for(waiting).values())


def test_record_and_shadow_need_only_read_rights(pool, log, tmp_path):
    readiness = pool.condor("setup", "--json", user="reader")
    assert (readiness.status, readiness.json["can_record"], readiness.json["can_steer"]) == (1, True, False)
    recording = pool.follow("record", log, *BRISK, user="reader")
    shadowing = pool.follow("shadow", tmp_path / "shadow.db", "--policy", "policies.py:nothing", *BRISK, user="reader")
    secrets = 'environment = "KEY=hunter2"\n+AccessToken = "hunter2"\n+Note = "a\\"b; c = é"'
    jobs = pool.submit("dave", A, f"{secrets}\nqueue 2", seconds=2) + pool.submit("dave", B, "queue")
    ads = pool.wait_for(jobs)
    wait_for_events(recording, JobExited, jobs)
    recording.stop()

    started = {event.job: event.shares[0].machine for event in events(recording, JobObserved)}
    assert started == {job: real_slot(ad) for job, ad in ads.items()}
    assert next(event for event in events(recording, JobSubmitted) if event.id == jobs[0]).ad["Note"] == 'a"b; c = é'
    assert not re.search(r"(?i)hunter2|claimid|>#\d", matchlog("events", "--log", log, "--json").out)
    assert matchlog("replay", log, "--policy", "fcfs", "--json").json["recorded"]["jobs"] == len(jobs)
    assert "exited with code 0" in matchlog("why", jobs[0], "--log", log).out
    assert {each["job"]: each["htcondor"] for each in shadowing.stop()["differences"]} == started


def test_record_and_shadow_write_nothing_even_with_the_right_to(pool, log):
    for schedd in SCHEDDS:  # Each edit also flushes what its schedd still had to write of earlier jobs.
        pool.submit("alice", schedd, "queue")  # Gated, so it waits, and a shadow policy wants to start it.
        keep_gated(pool, schedd, "alice")

    def transactions():
        """Everything that a schedd is told to change goes through this file. It also notes failed matches there."""
        lines = (line for schedd in SCHEDDS for line in (pool.spool(schedd) / "job_queue.log").read_text().splitlines())
        return Counter(line for line in lines if not re.match(r"10[56]|10[34] \S+ (LastRejMatch|AutoCluster)", line))

    before = transactions()
    assert pool.condor("record", "--log", log, "--duration", 0).status == 0
    assert pool.condor("shadow", "--log", log, "--policy", MINE, "--duration", 1, *BRISK, "--json").json["cycles"]
    assert list(transactions() - before) == []
    assert pool.condor("steer", "--log", log, "--policy", MINE, "--duration", 0).status == 0
    assert any("MatchlogLease" in line for line in transactions() - before)


def test_a_poll_reads_little_of_a_long_queue(pool):
    command = [sys.executable, ROOT / "benchmarks/steering.py", "poll-here", "--jobs", 1000, "--rounds", 1]
    figures = json.loads(pool.tool(*command, "--schedd-pid", pool.pid(A), user="matchlog"))
    assert figures["changes_seen"] == figures["changes_made"] == 10
    assert figures["part_read"] < 0.1 and figures["edits_seen"] == 1
