"""A gang is placed whenever it fits, and is called impossible only when it is."""

from collections import Counter
from itertools import product
from random import Random

from matchlog import Plan
from matchlog.events import Member, PoolConfigured
from matchlog.policies.matching import gangs
from support.pools import gang, history_of, job, machine, running

RULES = ["", 'Apart = "g"', 'Apart = "g"; ApartBy = "Rack"', "Requirements = RequestCpus < 3 || TARGET.Rack == 0"]


def fits_by_trying_all(members, hosts, rule):
    def holds(chosen):
        for host in hosts:
            here = [member for member, each in zip(members, chosen, strict=True) if each is host]
            if sum(each.cpus for each in here) > host.cpus or (host.static and len(here) > 1):
                return False
            if sum(each.resources["memory"] for each in here) > host.resources["memory"]:
                return False
            if rule == RULES[3] and host.ad["rack"] and any(each.cpus >= 3 for each in here):
                return False
        places = {RULES[1]: [host.name for host in chosen], RULES[2]: [host.ad["rack"] for host in chosen]}.get(
            rule, []
        )
        return len(set(places)) == len(places)

    return any(map(holds, product(hosts, repeat=len(members))))


def test_random_gangs_fit_exactly_when_some_assignment_does():
    random, outcomes = Random(0), Counter()
    for _ in range(250):
        hosts = [
            machine(
                f"m{n}", random.randint(2, 8), f"Rack = {n % 3}", random.random() < 0.2, memory=random.randint(2, 9)
            )
            for n in range(random.randint(2, 4))
        ]
        members = [Member(random.randint(1, 4), {"memory": random.randint(1, 5)}) for _ in range(random.randint(2, 4))]
        rule = random.choice(RULES)
        history = history_of(hosts, gang("g", members, ad=rule))
        request, fits = history.job("g"), fits_by_trying_all(members, hosts, rule)
        outcomes[fits] += 1
        assert bool(Plan(history).reserve(request)) == fits, (hosts, members, rule)
        assert all(reason.waiting_helps for reason in Plan(history).why_not(request)) == fits, (hosts, members, rule)
        plan = Plan(history)
        assert bool(plan.place(request)) == fits, (hosts, members, rule)
        assert fits or plan.machines == history.machines
        assert all(each.free_cpus >= 0 <= each.free("memory") for each in plan.machines)
    assert min(outcomes[True], outcomes[False]) > 50


def mixed(pairs):
    hosts = [machine(f"a{n}", 4, memory=64) for n in range(pairs)] + [
        machine(f"b{n}", 8, memory=8) for n in range(pairs)
    ]
    return hosts, gang("g", [Member(4, {"memory": 1})] * 2 * pairs + [Member(2, {"memory": 32})] * 2 * pairs)


def test_a_large_gang_that_fits_one_way_only_is_placed():
    history = history_of(*mixed(100))
    plan = Plan(history)
    assert plan.place(history.job("g"))
    assert plan.free_cpus == 0


def test_a_gang_that_fits_one_way_only_gets_a_reservation():
    hosts, request = mixed(1)
    history = history_of(hosts, running(job(1, estimate=30), "b0"), request)
    assert Plan(history).reserve(history.job("g")).start == 30


def test_a_gang_takes_the_slots_that_its_quota_can_pay_for():
    hosts = [machine("large", 3, "Rank = 1", static=True), machine("small", 2)]
    history = history_of(
        PoolConfigured({"GROUP_NAMES": "a", "GROUP_QUOTA_A": "3"}), hosts, gang("g", [1, 1], group="a")
    )
    assert [share.machine for share in Plan(history).place(history.job("g")).shares] == ["small"]


def test_a_search_that_reaches_its_limit_does_not_call_the_gang_impossible(monkeypatch):
    monkeypatch.setattr(gangs, "MAX_FILLINGS", -2)
    history = history_of(*mixed(1))
    plan = Plan(history)
    assert not plan.place(history.job("g"))
    [reason] = plan.why_not(history.job("g"))
    assert reason.waiting_helps
    assert "reached its limit" in reason.text
