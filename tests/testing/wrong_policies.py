"""Policies that are each wrong in a different way, most of them only now and then."""

import itertools
import random
import sys
import time
from collections import Counter
from datetime import datetime

import numpy as np

from matchlog import Fold, Plan
from matchlog.events import JobSubmitted, MachineAdvertised, Status


def in_order(history, jobs, **choice):
    plan = Plan(history)
    for job in jobs:
        plan.place(job, **choice)
    return plan


# Not deterministic


def shuffles(history):
    return in_order(history, sorted(history.idle, key=lambda job: random.random()))


def draws_from_an_unseeded_generator(history):
    return in_order(history, sorted(history.idle, key=lambda job: np.random.default_rng().random()))


def takes_users_from_a_set(history):
    owners = {job.owner for job in history.idle}
    return in_order(history, [job for owner in owners for job in history.idle if job.owner == owner])


def unpacks_a_set(history):
    first, *rest = {job.id for job in history.idle}
    return in_order(history, map(history.job, [first, *sorted(rest)]))


USER_ORDER = list({"u1", "u2", "u3", ""})


def ranks_users_as_it_is_imported(history):
    return in_order(history, sorted(history.idle, key=lambda job: USER_ORDER.index(job.owner)))


def breaks_ties_by_hash(history):
    return in_order(history, history.idle, rank=lambda machine: hash(machine.name))


def breaks_ties_by_address(history):
    return in_order(history, sorted(history.idle, key=id))


def keeps_office_hours(history):
    widest = 2 if 9 <= datetime.now().hour < 17 else 1000
    return in_order(history, [job for job in history.idle if job.cpus <= widest])


def has_a_time_budget(history):
    plan, deadline = Plan(history), time.monotonic() + 5
    for job in history.idle:
        plan.place(job)
        if time.monotonic() > deadline:
            break
    return plan


TURNS = itertools.count()


def alternates_by_an_iterator(history):
    return in_order(history, history.idle[:: 1 if next(TURNS) % 2 else -1])


# Not pure

USAGE = Counter()


def counts_usage_in_a_global(history):
    plan = Plan(history)
    for job in sorted(history.idle, key=lambda job: USAGE[job.owner]):
        if plan.place(job):
            USAGE[job.owner] += job.cpus
    return plan


def remembers_first_sight(history, seen={}):  # noqa: B006
    for job in history.idle:
        seen.setdefault(job.id, history.now)
    return in_order(history, sorted(history.idle, key=lambda job: -seen[job.id]))


class RoundRobin:
    turn = 0

    def __call__(self, history):
        self.turn += 1
        machines = history.machines
        return in_order(history, history.idle, on=machines[self.turn % len(machines)] if machines else None)


takes_turns_in_an_object = RoundRobin()


def decides_by_its_cache(history):
    refused = history.cache(set)
    plan = in_order(history, sorted(history.idle, key=lambda job: job.id in refused))
    refused.update(job.id for job in history.idle)
    return plan


def edits_requests(history):
    for job in history.idle:
        job.resources.pop("gpus", None)
    return in_order(history, history.idle)


class Submissions(Fold):
    waiting: list[str] = []

    def update(self, fact):
        if isinstance(fact.event, JobSubmitted):
            self.waiting.append(fact.event.id)


def empties_its_fold(history):
    history.fold(Submissions).waiting.clear()
    return in_order(history, history.idle)


# Swayed by the order of machines


def prefers_the_first_machine_seen(history):
    names = [fact.event.name for fact in history.events if isinstance(fact.event, MachineAdvertised)]
    return in_order(history, history.idle, rank=lambda machine: -names.index(machine.name))


# Raising, or never done


def assumes_a_machine(history):
    largest = max(machine.cpus for machine in history.machines)
    return in_order(history, [job for job in history.idle if job.cpus <= largest])


def assumes_an_estimate(history):
    return in_order(history, sorted(history.idle, key=lambda job: int(job.estimate)))


def compares_jobs_on_a_tie(history):
    return in_order(history, [job for _, job in sorted((job.priority, job) for job in history.idle)])


def assumes_one_machine_a_job(history):
    for job in history.running:
        (_,) = job.machines
    return in_order(history, history.idle)


def assumes_no_overrun(history):
    assert all(job.started + job.estimate >= history.now for job in history.running)
    return in_order(history, history.idle)


def assumes_one_attempt(history):
    return in_order(history, sorted(history.idle, key=lambda job: 1 / (1 - job.attempt)))


def forgets_to_return_when_full(history):
    if any(machine.free_cpus for machine in history.machines):
        return in_order(history, history.idle)


def exits(history):
    sys.exit(0)


def spins(history):
    plan = Plan(history)
    while not plan.place(history.idle[0]):
        pass
    return plan


def evicts_in_a_loop(history):
    plan = Plan(history)
    for job in history.idle:
        if not plan.place(job) and history.running:
            plan.place(job, evict=history.running[:1])
    return plan


def throws_its_plan_away(history):
    in_order(history, history.idle)
    return Plan(history)


def only_polls(history):
    plan = Plan(history)
    plan.wake_at(history.now + 1)
    return plan


def takes_turns_without_checkpoints(history, quantum=1.0, growth=0.0):
    plan = Plan(history)
    for job in history.idle:
        if not plan.place(job):
            for victim in history.running:
                is_due = (
                    victim.status is Status.RUNNING
                    and history.now - victim.started >= quantum + growth * victim.attempt
                )
                if is_due and plan.place(job, evict=[victim]):
                    break
    plan.wake_at(history.now + 1)
    return plan


# Breaking a property that they might claim


def newest_first(history):
    return in_order(history, reversed(history.idle))


def greedy(history):
    return in_order(history, history.idle)


def ignores_gangs(history):
    return in_order(history, [job for job in history.idle if not job.members])


def leaves_the_last_core(history):
    plan = Plan(history)
    for job in history.idle:
        if job.cpus < plan.free_cpus or not history.running:
            plan.place(job)
    return plan


def looks_at_four_jobs(history):
    return in_order(history, history.idle[:4])


def lowest_priority_first(history):
    return in_order(history, sorted(history.idle, key=lambda job: job.priority))


def ignores_the_sign_of_priority(history):
    return in_order(history, sorted(history.idle, key=lambda job: -abs(job.priority)))


def reserves_after_backfilling(history):
    plan = in_order(history, history.idle)
    for job in history.idle:
        if plan.reserve(job):
            break
    return plan


def shares_by_cores_alone(history):
    plan, waiting, held = Plan(history), list(history.idle), Counter()
    for job in history.running:
        held[job.owner] += sum(share.cpus for share in job.shares)
    while waiting:
        waiting.remove(job := min(waiting, key=lambda job: held[job.owner]))
        if match := plan.place(job):
            held[job.owner] += sum(share.cpus for share in match.shares)
    return plan


def picks_a_machine_by_lot(history):
    return in_order(history, history.idle, rank=lambda machine: random.random())


def goes_round_the_queue(history):
    plan = Plan(history)
    for job in itertools.cycle(history.idle):
        if plan.place(job):
            break
    return plan


def tries_again_at_the_back(history):
    plan, queue = Plan(history), list(history.idle)
    for job in queue:
        if not plan.place(job):
            queue.append(job)
    return plan
