"""A restarted negotiator and `why` decide as a negotiator that never stopped, however late the other actors answer.

The simulator's schedd and startds answer at once, so its cycles never see a job that is claiming or stopping.
"""

from random import Random

import pytest
from msgspec.structs import replace

from matchlog import events
from matchlog.events import Status
from matchlog.policies import conservative, drf, easy, fairshare, htcondor
from matchlog.replay.simulator.log_writer import SimulatedLogWriter
from support.pools import gang, job, machine

STARTS = ["true", "true", "true", 'TARGET.Owner != "u0"', "TARGET.RequestMemory < 3000", "TARGET.JobPrio < 3"]
RANKS = ["0", 'TARGET.Owner == "u1"', "TARGET.JobPrio", "TARGET.RequestCpus - MY.Cpus"]
REQUIREMENTS = [*["true"] * 4, 'TARGET.Site == "a"', "!member(MY.Tag, TARGET.ChildTag)", "TARGET.Cpus <= 3"]
REQUIREMENTS += ["!member(2, TARGET.ChildJobPrio)", 'TARGET.State == "Unclaimed"']
KNOBS = [
    {"DB_LIMIT": "2"},
    {"GROUP_NAMES": "g, h", "GROUP_QUOTA_G": "6", "GROUP_QUOTA_DYNAMIC_H": "0.4"},
    {"GROUP_ACCEPT_SURPLUS": "true"},
    {"PREEMPTION_REQUIREMENTS": "RemoteUserPrio >= SubmitterUserPrio && TotalJobRunTime > 20"},
    {"MAXJOBRETIREMENTTIME": "30"},
    {"NEGOTIATOR_INTERVAL": "0"},
]


class Walk:
    """Random events for a pool. The fold refuses those that do not apply. A fifth of the pools have only cores."""

    def __init__(self, seed):
        self.rng = Random(seed)
        self.has_ads = seed % 5 > 0
        self.kinds = [self.new_kind() for _ in range(8)]

    def new_knobs(self):
        chosen = self.rng.sample(KNOBS, self.rng.randrange(4) * self.has_ads)
        return events.PoolConfigured({name: text for knobs in chosen for name, text in knobs.items()})

    def new_machine(self, name):
        pick = self.rng.choice
        if not self.has_ads:
            return machine(name, pick([2, 4, 8]))
        ad = f'Site = "{pick("ab")}"; Start = {pick(STARTS)}; Rank = {pick(RANKS)}'
        return machine(name, pick([2, 4, 8]), ad, self.rng.random() < 0.3, memory=pick([4000, 8000]))

    def new_kind(self):
        pick = self.rng.choice
        if not self.has_ads:
            return {"cpus": pick([1, 1, 2, 4, 7]), "spread": True}
        ad = f"Requirements = {pick(REQUIREMENTS)}; Tag = {pick('123')}; Rank = {pick(['0.0', 'TARGET.Memory'])}"
        ad += pick(["", "", "", '; ConcurrencyLimits = "db"'])
        return {"cpus": pick([1, 1, 2, 4]), "memory": pick([500, 2000, 3500]), "ad": ad, "spread": pick(RANKS) == "0"}

    def new_job(self, name):
        rng, user = self.rng, self.rng.randrange(4)
        who = {"owner": f"u{user}", "group": "gh"[user % 2], "estimate": rng.choice([None, 20, 100, 300])}
        if rng.random() < 0.05:
            return gang(name, [2, 1], **who)
        return job(name, priority=rng.randrange(4), **who, **rng.choice(self.kinds))

    def answer(self, each):
        """What the schedd or a startd may say next of a job that holds machines."""
        attempt, name = (each.id, each.attempt), self.rng.choice(each.awaited or each.machines)
        is_unusual = self.rng.random() < 0.15
        match each.status:
            case Status.MATCHED:
                return events.ClaimRequested(*attempt)
            case Status.CLAIMING:
                return events.ClaimRefused(*attempt, name, "no") if is_unusual else events.ClaimGranted(*attempt, name)
            case Status.STOPPING:
                return events.JobVacated(*attempt, name)
        if is_unusual:
            return events.CoresLent(*attempt, name, lent=not each.has_lent_cores)
        return events.JobExited(*attempt, name, self.rng.choice([0, 0, 1]))

    def next_event(self, state):
        rng, jobs = self.rng, list(state.jobs.values())
        holders = [each for each in jobs if each.shares]
        unsettled = [each for each in holders if each.status is not Status.RUNNING]
        if (draw := rng.random()) < 0.6 and (waited_for := unsettled if draw < 0.45 and unsettled else holders):
            return self.answer(rng.choice(waited_for))
        if draw < 0.75 or not jobs:
            return self.new_job(f"j{state.position}")
        name, host = rng.choice(rng.choice([jobs, holders or jobs])).id, f"m{rng.randrange(9)}"
        if draw < 0.93:
            reprioritised, edited = events.JobReprioritised(name, rng.randrange(4)), self.new_job(name)
            others = events.JobHeld(name), events.JobReleased(name), events.JobRemoved(name)
            return rng.choice([reprioritised, reprioritised, events.JobEdited(name, edited), *others])
        adjusted = events.UserAdjusted(f"u{rng.randrange(4)}", rng.choice([1, 50]), ceiling=rng.choice([None, 5]))
        drained, left = events.MachineDrained(host, rng.random() < 0.5), events.MachineLeft(host)
        return rng.choice([self.new_machine(host), drained, left, self.new_knobs(), adjusted])


def matches_made(policy, seed, steps):
    walk, writer, now_ms, matches = Walk(seed), SimulatedLogWriter(events.MemoryLog()), 0, 0
    machines = [walk.new_machine(f"m{number}") for number in range(8)]
    jobs = [walk.new_job(number) for number in range(walk.rng.choice([10, 20, 40]))]
    for event in [events.PolicyChosen("test"), walk.new_knobs(), *machines, *jobs]:
        writer.append(event, 0)
    for step in range(steps):
        result = writer.runner.run(policy)
        assert result.error is None
        asked_about = writer.state.idle[0].id if writer.state.idle and step % 2 else None
        afresh = writer.fork().runner.run(policy, asked_about)
        # `why` tries jobs that a cycle passes over, and one that reads the clock then asks for another cycle.
        assert result.event == (replace(afresh.event, wake_ms=result.event.wake_ms) if asked_about else afresh.event)
        assert asked_about is None or afresh.reasons()
        matches += len(result.event.matches)
        batch = [walk.next_event(writer.state) for _ in range(walk.rng.choice([0, 0, 0, 1]))]  # It overtakes the cycle.
        for event in [*batch, result.event]:
            writer.append(event, now_ms)
        for _ in range(walk.rng.randint(1, 6)):
            writer.append(walk.next_event(writer.state), now_ms := now_ms + walk.rng.choice([0, 0, 1000, 9000]))
    return matches


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("policy", [htcondor, fairshare, drf, easy, conservative])
def test_each_cycle_is_the_same_with_nothing_cached(policy, seed):
    assert matches_made(policy, seed, steps=25) > 3
