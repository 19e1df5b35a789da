"""What is remembered of Requirements equals what the plain evaluator says, as slots fill, empty and change."""

from random import Random

import pytest

from matchlog import Plan, events
from matchlog.policies import easy
from matchlog.policies.matching.pair import Pair
from matchlog.replay.simulator.log_writer import SimulatedLogWriter
from support.pools import history_of, job, machine, placements, writer_of

FOR_ROOM = "TARGET.Memory >= RequestMemory && (TARGET.Cpus >= RequestCpus) && Disk >= RequestDisk"
WITHIN_LIMITS = (
    "MY.Cpus > 0 && TARGET.RequestCpus <= MY.Cpus && MY.Memory > 0 && TARGET.RequestMemory <= MY.Memory "
    "&& (TARGET.RequestGPUs =?= undefined || MY.GPUs >= TARGET.RequestGPUs)"
)
JOB_ADS = [
    *[f"Requirements = {FOR_ROOM}"] * 6,
    f'Requirements = {FOR_ROOM} && Site == "a"',
    f'Requirements = {FOR_ROOM} && Site == Wanted; Wanted = "a"',
    f'Requirements = {FOR_ROOM} && Site == Wanted; Wanted = "b"',
    f"Requirements = {FOR_ROOM}; RequestMemory = 3000",
    f"Requirements = {FOR_ROOM}; RequestMemory = Need; Need = 1000",
    f"Requirements = {FOR_ROOM}; RequestMemory = Need; Need = 5000",
    "Requirements = Memory >= RequestMemory; Memory = 1000",
    "Requirements = TARGET.GPUs >= RequestGPUs",
    "Requirements = TARGET.Memory > 0",
    "Requirements = TARGET.Memory > RequestMemory",
    "Requirements = TARGET.Memory <= RequestMemory",
    "Requirements = TARGET.Memory >= 2 * RequestMemory",
    "Requirements = TARGET.Memory >= RequestCpus && TARGET.Cpus >= 3",
    "Requirements = TARGET.Memory >= TARGET.RequestMemory",
    "Requirements = [RequestMemory = 3000; Fits = Memory >= RequestMemory].Fits",
    "Requirements = NumDynamicSlots < 2",
    "Requirements = time() % 2 == 0",
]
SLOT_ADS = [
    *[f"Requirements = Start && Within; Start = true; Within = {WITHIN_LIMITS}"] * 3,
    *["Start = true"] * 3,
    "Start = TARGET.RequestMemory < 2000",
    'Start = TARGET.Owner != "bob"',
    "Start = MY.Memory >= RequestMemory; RequestMemory = 3000",
    "Start = true; Memory = 1500",
    "Start = true; GPUs = 0",
]


def new_machine(rng, name, slot_ads):
    amounts = {"memory": rng.choice([2000, 6000]), "disk": 1000, "gpus": 2}
    metered = {resource: amount for resource, amount in amounts.items() if rng.random() < 0.7}
    ad = f'{rng.choice(slot_ads)}; Site = "{rng.choice("ab")}"'
    return machine(name, rng.choice([2, 4, 8]), ad, static=rng.random() < 0.15, **metered)


def new_job(rng, name, job_ads):
    amounts = {"memory": rng.choice([0, 500, 1000, 2000, 4000]), "disk": rng.choice([0, 100]), "gpus": rng.randrange(2)}
    asked = {resource: amount for resource, amount in amounts.items() if rng.random() < 0.7}
    return job(name, rng.choice([1, 1, 2]), rng.choice(job_ads), owner=rng.choice(["ann", "bob"]), **asked)


def evaluated(plan, request):
    return [
        each.name
        for each in plan.slots().against(request).roomy()
        if all(plan.evaluate("MY.Requirements", request, each, my=side) is True for side in ("job", "slot"))
    ]


@pytest.mark.parametrize("seed", range(40))
def test_a_job_matches_where_the_evaluator_says(seed):
    rng, writer, matches = Random(seed), SimulatedLogWriter(events.MemoryLog()), 0
    slot_ads, job_ads = rng.sample(SLOT_ADS, 3), rng.sample(JOB_ADS, 5)
    for event in [events.PolicyChosen("test"), *(new_machine(rng, f"m{number}", slot_ads) for number in range(8))]:
        writer.append(event, 0)
    for step in range(25):
        for number in range(4):
            writer.append(new_job(rng, f"{step}.{number}", job_ads), 1000 * step)
        plan = Plan(writer.runner.history)
        for request in writer.state.idle[-6:]:
            expected, name = evaluated(plan, request), f"m{rng.randrange(8)}"
            if rng.random() < 0.5:
                assert [each.name for each in plan.candidates(request, ranked=False)] == expected
            elif rng.random() < 0.5:
                assert bool(plan.place(request, name)) == (name in expected)
            else:
                match = plan.place(request)
                assert match.machine in expected if expected else match is None
        matches += len(plan.matches)
        writer.append(writer.runner.accept(plan).event, 1000 * step)
        for each in [each for each in writer.state.jobs.values() if each.shares and rng.random() < 0.2]:
            writer.append(events.JobRemoved(each.id), 1000 * step)
        if not writer.state.holders[name := f"m{rng.randrange(8)}"]:
            writer.append(new_machine(rng, name, slot_ads), 1000 * step)
    assert matches


def test_jobs_that_differ_only_in_size_share_their_answers(monkeypatch):
    ad = f"Requirements = {FOR_ROOM}; RequestDisk = DiskUsage; DiskUsage = {{}}"
    jobs = [job(size, 1, ad.format(size), memory=size, disk=size) for size in (100, 200)]
    history = history_of(machine("m", 4, SLOT_ADS[0], memory=1000, disk=1000), jobs)
    plan = Plan(history)
    assert plan.place(history.idle[0], "m")
    monkeypatch.delattr(Pair, "agree")
    assert plan.place(history.idle[1], "m")


@pytest.mark.parametrize("owners", [("vip", "bob"), ("bob", "vip")])
def test_start_decides_once_a_slot_is_advertised_without_requirements(owners):
    start = 'Start = TARGET.Owner == "vip"'
    writer = writer_of(machine("m", 4, f"Requirements = false; {start}"), job("old"))
    assert not placements(easy(writer.runner.history))
    for event in events.JobRemoved("old"), machine("m", 4, start), *(job(owner, owner=owner) for owner in owners):
        writer.append(event, 0)
    assert placements(easy(writer.runner.history)) == {"vip": "m"}


def test_a_job_with_an_attribute_named_target_keeps_its_answer_to_itself():
    requirements = 'Requirements = TARGET.Arch == "X"'
    jobs = job("odd", ad=f'{requirements}; Target = "prod"'), job("plain", ad=requirements)
    assert placements(easy(history_of(machine("m", 4, 'Arch = "X"; Note = eval("1")'), *jobs))) == {"plain": "m"}
