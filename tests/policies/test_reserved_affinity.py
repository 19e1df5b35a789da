"""A reservation keeps away the jobs that its own job has anti-affinity to."""

import pytest

from matchlog.runtime.loader.policy import load_policy
from support.pools import gang, history_of, job, machine, placements, running, simulate

RESERVING = pytest.mark.parametrize("policy", ["easy", "conservative", "fairshare", "drf", "speculative"])
RACK = [machine(name, 4, ad='Rack = "r"') for name in ("m1", "m2")]


@RESERVING
@pytest.mark.parametrize("estimate", [10, None])
@pytest.mark.parametrize("make", [lambda **rest: job(1, 4, **rest), lambda **rest: gang(1, [4, 1], **rest)])
def test_a_stream_of_tagged_jobs_starves_no_job_that_avoids_them(policy, estimate, make):
    stream = [(5 * n, 10, job(2 * n, ad='Tag = "t"', estimate=estimate)) for n in range(5)]
    avoider = make(ad='Requirements = !member("t", ChildTag_by_Rack)', estimate=estimate)
    assert simulate(policy, RACK, [*stream, (1, 10, avoider)]).starts["1"] == 10


@RESERVING
def test_other_tags_and_jobs_that_end_in_time_still_start(policy):
    old = running(job("old", ad='Tag = "t"', estimate=10), "m1")
    avoider = job("avoider", ad='Requirements = !member("t", ChildTag_by_Rack)', estimate=10)
    later = [job(name, ad=f'Tag = "{name[0]}"', estimate=int(name[1:])) for name in ("t99", "u99", "t5")]
    history = history_of(*RACK, old, avoider, *later)
    plan = load_policy(policy).function(history)
    assert placements(plan).keys() == {"u99", "t5"}
    assert "job avoider cannot start beside it" in plan.why_not(history.job("t99"))[-1].text
