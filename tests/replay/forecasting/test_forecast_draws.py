"""The run times and arrivals that a forecast draws."""

from itertools import islice
from random import Random
from statistics import correlation, median

import pytest

from matchlog.events.types import JobSubmitted
from matchlog.replay.forecasting.arrivals import PastArrivals
from matchlog.replay.forecasting.run_times import PastRuns, RunTimes
from matchlog.replay.traces import TraceJob

HOUR, DAY = 3_600_000, 86_400_000


def ended(runs_ms, cluster=1, owner="ann", **request):
    return [TraceJob(0, ms, JobSubmitted(f"{cluster}.{proc}", owner, **request)) for proc, ms in enumerate(runs_ms)]


def futures(past, number=400):
    runs = PastRuns(past)
    return [RunTimes(runs, Random(seed)) for seed in range(number)]


def drawn(past, job, age_ms=0):
    return sorted(future.draw_ms(job, age_ms) for future in futures(past))


def test_a_running_job_is_drawn_from_the_runs_that_lasted_longer_than_it_has():
    past, job = ended([1000] * 45 + [100_000] * 5), JobSubmitted("1.99", "ann")
    assert median(drawn(past, job)) == pytest.approx(1000, rel=0.1)
    old = drawn(past, job, 5000)
    assert old[0] > 5000 and median(old) == pytest.approx(100_000, rel=0.1)


def test_a_job_that_is_older_than_any_run_has_as_long_again_to_go():
    assert median(drawn(ended([1000] * 20), JobSubmitted("1.99", "ann"), HOUR)) == pytest.approx(2 * HOUR, rel=0.15)


def test_a_job_stays_within_its_estimate_until_it_has_passed_it():
    past, job = ended([900, 1000] * 5, estimate_ms=1000), JobSubmitted("2.0", "ann", estimate_ms=HOUR)
    runs = drawn(past, job)
    assert 0.9 * HOUR <= median(runs) <= runs[-1] == HOUR
    assert drawn(past, job, 2 * HOUR)[0] > 2 * HOUR


@pytest.mark.parametrize(
    ("job", "expected_ms"),
    [
        (JobSubmitted("1.99", "ann"), 1000),  # Its cluster's.
        (JobSubmitted("7.0", "ann"), 30_000),  # Its owner's latest of that size.
        (JobSubmitted("7.0", "ann", cpus=8), HOUR),
        (JobSubmitted("7.0", "new"), DAY),  # The pool's.
    ],
)
def test_the_jobs_that_are_most_alike_count_most(job, expected_ms):
    past = [
        *ended([1000] * 20),
        *ended([30_000] * 20, 2),
        *ended([HOUR] * 20, 3, cpus=8),
        *ended([DAY] * 300, 4, "bob"),
    ]
    assert median(drawn(past, job)) == pytest.approx(expected_ms, rel=0.15)


def test_running_jobs_show_that_the_ended_ones_were_only_the_short_ones():
    def after_running_ones(future):
        for proc in range(10, 40):
            future.draw_ms(JobSubmitted(f"1.{proc}", "ann"), HOUR)
        return future.draw_ms(JobSubmitted("1.99", "ann"))

    assert median(map(after_running_ones, futures(ended([1000] * 5)))) > HOUR


def test_the_jobs_of_a_new_cluster_are_long_or_short_together():
    past = [job for user in range(100) for job in ended([1000, HOUR], user, f"user{user}")]
    pairs = [[each.draw_ms(JobSubmitted(f"500.{proc}", "new")) for proc in (0, 1)] for each in futures(past)]
    assert correlation(*zip(*pairs, strict=True)) > 0.5


def test_with_no_past_the_guess_is_wide():
    runs = drawn([], JobSubmitted("1.0", "ann"))
    assert runs[40] < HOUR / 10 and runs[-40] > 8 * HOUR


def arrivals(past, since_ms, now_ms, seed):
    return PastArrivals(past, since_ms, now_ms).draw(Random(seed), RunTimes(PastRuns(past), Random(seed)))


def test_arrivals_keep_their_time_of_day_and_their_clusters():
    past = [
        TraceJob(
            day * DAY + 9 * HOUR, 1000, JobSubmitted(f"a#{day}.{proc}", "ann", after=("x",), key="k", deadline_ms=5)
        )
        for day in range(100)
        for proc in range(2)
    ]
    later = list(islice(arrivals(past, 0, 100 * DAY + 5 * HOUR, seed=0), 20))
    assert [job.submit_ms for job in later] == [day * DAY + 9 * HOUR for day in range(100, 110) for _ in range(2)]
    assert len({job.request.id for job in later}) == 20 and len({job.cluster for job in later}) == 10
    assert {(job.schedd, job.request.after, job.request.key) for job in later} == {("a", (), "")}


def test_a_short_past_gives_arrivals_at_its_rate_for_about_as_long_again():
    past = [TraceJob(second * 1000, 1000, JobSubmitted(f"{second}.0", "ann")) for second in range(101)]
    times = [[job.submit_ms for job in arrivals(past, 0, 100_000, seed)] for seed in range(100)]
    assert all(each == sorted(each) and all(time_ms > 100_000 for time_ms in each) for each in times)
    assert median(map(len, times)) == pytest.approx(100, rel=0.4)
    assert max(map(len, times)) == pytest.approx(1000, rel=0.05)
