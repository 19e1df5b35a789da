"""Affinity, filling, wildcard resources, gangs and grid sites, through `Plan`."""

from collections import Counter

import pytest

from matchlog import Plan
from matchlog.classad import parse_ad
from matchlog.events import Member, PoolConfigured
from matchlog.events.ads.convert import offer_from_ad
from support.pools import gang, history_of, job, machine, placements, running, simulate

APART = 'Tag = "MyTag"; Requirements = !member("MyTag", ChildTag)'


def place_all(*events, **options):
    history = history_of(*events)
    plan = Plan(history)
    for each in history.idle:
        plan.place(each, **options)
    return plan


def hosts(plan):
    return Counter(name.rpartition("@")[2] for name in placements(plan).values())


def partitionable(number, cpus=8):
    return [machine(f"slot1@n{host}", cpus) for host in range(number)]


def static(number, ad=""):
    return [machine(f"slot{slot}@n{host}", ad=ad, static=True) for host in range(number) for slot in range(1, 5)]


@pytest.mark.parametrize("pool", [partitionable(4), partitionable(4, 64), static(4)], ids=["8", "64", "static"])
def test_one_tagged_job_to_a_machine(pool):
    history = history_of(*pool, *(job(n, ad=APART) for n in range(12)), job("other"))
    plan = Plan(history)
    for each in history.idle:
        plan.place(each)
    assert sorted(hosts(plan).values()) == [1, 1, 1, 2]
    (reason,) = plan.why_not(history.job("11"))
    assert 'ChildTag = {"MyTag"}' in reason.text.replace("{ ", "{").replace(" }", "}")
    assert reason.waiting_helps
    assert [job_id in plan.matches for job_id in reason.jobs] == [True], "it names the one job in the way"


def test_the_older_spellings_keep_jobs_apart_too():
    clauses = " && ".join(f'slot1_{n}_Tag =!= "MyTag"' for n in range(1, 65))
    others = [running(job(f"x{n}"), "slot1@n0") for n in range(60)]
    jobs = [job(n, ad=f'Tag = "MyTag"; Requirements = {clauses}') for n in range(5)]
    assert hosts(place_all(*partitionable(2, 64), *others, *jobs)) == {"n0": 1, "n1": 1}


def test_rank_draws_tagged_jobs_together():
    near = 'Tag = "db"; Rank = member("db", ChildTag)'
    plan = place_all(
        machine("small", 2), machine("big", 64), running(job("x", ad=near), "big"), job(1, ad=near), job(2)
    )
    assert placements(plan) == {"1": "big", "2": "small"}


def test_apart_and_near_by_rack():
    pool = [machine(f"{rack}{n}", 1, f'Rack = "{rack}"') for rack in "ab" for n in range(3)]
    apart = [job(n, ad='Apart = "db"; ApartBy = "Rack"') for n in range(3)]
    assert placements(place_all(*pool, *apart)) == {"0": "a0", "1": "b0"}
    near = 'Near = "web"; NearBy = "Rack"'
    assert placements(place_all(*pool, running(job("x", ad=near), "b2"), job(1, ad=near))) == {"1": "b0"}


def test_start_sees_the_heavy_job_that_was_just_placed_beside_it():
    alone = " && ".join(f"(SlotID == {n} || slot{n}_Heavy =!= true)" for n in range(1, 5))
    busy = " + ".join(f'(slot{n}_State =?= "Claimed")' for n in range(1, 5))
    pool = [PoolConfigured({"NEGOTIATOR_POST_JOB_RANK": busy}), *static(4, f"Start = Heavy =!= true || ({alone})")]
    assert hosts(place_all(*pool, *(job(n, ad="Heavy = true") for n in range(6)))) == {f"n{n}": 1 for n in range(4)}
    knobs = PoolConfigured({"NEGOTIATOR_POST_JOB_RANK": f"-({busy})"})
    assert set(hosts(place_all(knobs, *static(4), *map(job, range(8)))).values()) == {2}


@pytest.mark.parametrize("pool", [partitionable(4, 4), static(4)], ids=["partitionable", "static"])
def test_breadth_and_depth_fill_follow_each_placement(pool):
    busy = [running(job("x"), "slot1@n2")]
    assert hosts(place_all(*pool, *busy, *map(job, range(7)), fill="breadth")) == {"n0": 2, "n1": 2, "n2": 1, "n3": 2}
    assert hosts(place_all(*pool, *busy, *map(job, range(7)), fill="depth")) == {"n2": 3, "n0": 4}


@pytest.mark.parametrize("ad", ["", "Requirements = TARGET.lane_7 >= Requestlane_7", "Requirements = lane_7 > 0"])
def test_a_wildcard_resource_gives_its_amount_of_every_matching_name(ad):
    jobs = [*(job(n, ad=ad, lane_7=1) for n in range(3)), job("other", lane_8=2), job("unknown", road_1=1)]
    plan = place_all(machine("a", 8, **{"lane_*": 2}), *jobs)
    assert list(placements(plan)) == ["0", "1", "other"]
    assert plan.machine("a").used == {"lane_7": 2, "lane_8": 2}


def test_a_gang_starts_whole_or_not_at_all():
    pool = [machine("a", 4, gpus=1), machine("b", 4)]
    plan = place_all(*pool, gang("big", [3, 3, 2]), gang("mixed", [1, 3, Member(2, {"gpus": 1}), 2]))
    assert list(plan.matches) == ["mixed"]
    assert {share.machine: share.members for share in plan.matches["mixed"].shares} == {"b": (0, 1), "a": (2, 3)}


def test_a_gangs_members_see_each_other():
    plan = place_all(*partitionable(3), gang("four", [1] * 4, ad=APART), gang("three", [1] * 3, ad=APART))
    assert [(match.job, len(match.shares)) for match in plan.matches.values()] == [("three", 3)]


@pytest.mark.parametrize("policy", ["fcfs", "easy", "conservative"])
def test_two_gangs_never_split_the_pool(policy):
    run = simulate(policy, partitionable(4, 1), [(0, 10, gang(name, [1] * 4)) for name in "ab"])
    assert run.starts == {"a": 0, "b": 10}


@pytest.mark.parametrize("large", [job("large", 8), gang("large", [4, 4])], ids=["job", "gang"])
@pytest.mark.parametrize("has_estimates", [True, False])
def test_small_jobs_do_not_starve_a_large_one(large, has_estimates):
    def small(name, submit, length):
        return submit, length, job(name, estimate=length if has_estimates else None)

    arrivals = [*(small(n, 0, 10 * n) for n in range(1, 9)), (1, 5, large), *(small(f"s{n}", 2, 75) for n in range(30))]
    starts = simulate("easy", [machine("a", 8)], arrivals).starts
    assert starts["large"] == 80
    assert min(starts[f"s{n}"] for n in range(30)) == 85


def test_a_grid_site_takes_matches_until_its_own_count_says_no():
    site = parse_ad(
        '[Name = "site"; WantAdRevaluate = true; CurMatches = 1; Requirements = CurMatches < 4; Gate = "g"]'
    )
    ad = 'GridResource = "condor $$(Gate) $$(Port:9619) $$([MY.N + 1])"; N = 1'
    plan = place_all(
        offer_from_ad(site), job("lost", ad='X = "$$(Missing)"'), *(job(n, 16, ad, gpus=1) for n in range(5))
    )
    assert list(plan.matches) == ["0", "1", "2"]
    assert plan.matches["0"].attrs == {"match_gate": '"g"', "gridresource": '"condor g 9619 2"'}


@pytest.mark.parametrize(
    ("ad", "started"),
    [
        ("Apart = db; ApartBy = Rack", 2),
        ('Apart = "db"; ApartBy = Where; Where = "Rack"', 2),
        ("Apart = Owner", 3),
        ("Apart = undefined", 4),
    ],
)
def test_a_bare_word_for_a_tag_means_the_word_unless_it_names_an_attribute(ad, started):
    pool = [machine(name, 8, ad=f'Rack = "{name[0]}"') for name in ("a1", "a2", "b1")]
    assert len(place_all(*pool, *(job(n, ad=ad) for n in range(4))).matches) == started


@pytest.mark.parametrize("policy", ["fcfs", "easy", "fairshare", "drf"])
def test_a_job_that_waits_only_for_the_clock_starts_in_a_quiet_pool(policy):
    run = simulate(policy, [machine("m", 2, "START = time() >= 600")], [(0, 10, job(1))])
    assert run.starts == {"1": 600}
    assert not simulate(policy, [machine("m", 2)], [(0, 10, job(1, ad="Requirements = time() < 0"))]).starts
