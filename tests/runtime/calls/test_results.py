"""What a call takes and gives back, here and after a restart."""

import math
import sys
import threading
import time
from collections import defaultdict
from datetime import UTC, datetime
from functools import partial

import attrs
import msgspec
import pytest
import trio

import matchlog
from matchlog import JobFailed, MatchlogError
from matchlog.events import Call, JobSubmitted, open_log
from matchlog.replay import verify
from matchlog.runtime.calls.values import MAX_VALUE_BYTES, canonical, convert, decode, encode
from matchlog.runtime.live import NoResult
from support.commands import matchlog as command
from support.functions import Broken, Reading, add, cube
from support.live import ME, local_pool
from support.postgres import server

READING = Reading(datetime(2026, 1, 31, tzinfo=UTC), {"a", "b"}, b"\0\xff")


@pytest.fixture(params=["sqlite", "postgres"])
def log(request, tmp_path):
    return tmp_path / "pool.db" if request.param == "sqlite" else server().new_log().url


async def echo(value):
    return value


async def same(reading: Reading) -> Reading:
    assert reading == READING
    return reading


@pytest.mark.parametrize(
    "value",
    [10**40, math.inf, b"\xff", "\ud800", {1: "a", (2, 3): None}, {"$job": "1.0"}, [{"$bytes": 1, "x": [b""]}], '{"$'],
    ids=ascii,
)
def test_a_value_with_no_annotation_comes_back_equal(value):
    assert decode(encode(value)) == value


class Tagged(msgspec.Struct, tag=True, rename="camel"):
    my_tags: set[int]
    note: str | msgspec.UnsetType = msgspec.UNSET


class Row(msgspec.Struct, array_like=True, frozen=True, tag=7):
    tags: frozenset[int]


@attrs.define
class Defined:
    tags: set[int]


@pytest.mark.parametrize(
    ("annotation", "make"),
    [
        (Reading, lambda tags: Reading(READING.at, set(map(str, tags)), b"")),
        (Tagged, Tagged),
        (Defined, Defined),
        (dict[Row, int], lambda tags: {Row(frozenset(tags)): 1}),
        (dict[str, set[int]], lambda tags: defaultdict(set, tags=tags)),
        (dict[int, None], dict.fromkeys),
    ],
)
def test_the_order_of_a_set_anywhere_in_the_arguments_does_not_matter_to_a_key(annotation, make):
    one, other = {0, 8}, {8, 0}
    assert list(one) != list(other)
    assert canonical(encode(make(one))) == canonical(encode(make(other)))
    assert convert(decode(encode(make(one))), annotation) == make(one)


def test_the_limit_counts_text_as_utf_8():
    assert decode(encode(text := "é" * (MAX_VALUE_BYTES // 2 - 1))) == text


async def test_a_result_is_found_after_a_restart_and_from_a_client_as_its_annotated_type(log):
    async with local_pool(log) as pool:
        pool.register(same)
        job = await pool.call(same, READING)
        assert await job.result() is (await pool.job(job.id).wait()).result
    async with local_pool(log) as pool:
        pool.register(same)
        assert await pool.job(job.id).result() == pool.job(job.id).outcome.result == READING
        with pytest.raises(MatchlogError, match=r"the log has no job 9\.0"):
            pool.job("9.0")
    with matchlog.connect(log) as client:
        assert client.job(job.id).result(Reading) == READING
        assert client.job(job.id).result()["raw"] == READING.raw
    assert verify(log).ok


async def test_an_error_is_the_object_here_and_its_class_text_and_traceback_elsewhere(log):
    error = Broken("no such row")

    async def fail():
        raise error

    async with local_pool(log) as pool:
        job = await pool.call(pool.register(fail))
        with pytest.raises(Broken) as here:
            await job.result()
        assert here.value is job.outcome.error is error
    with (
        matchlog.connect(log) as client,
        pytest.raises(KeyError, match="exited with 1: Broken: 'no such row'") as there,
    ):
        client.job(job.id).result()
    assert isinstance(there.value, JobFailed) and "raise error" in there.value.traceback


@pytest.mark.parametrize(
    ("value", "why"),
    [(threading.Lock(), "lock is unsupported"), ("x" * MAX_VALUE_BYTES, "the limit is")],
    ids=["type", "size"],
)
async def test_a_value_that_cannot_be_stored_fails_only_those_who_need_it_from_the_log(log, value, why):
    async def make():
        return value

    async with local_pool(log) as pool:
        job = await pool.call(pool.register(make))
        assert await job.result() is value and job.outcome.ok
        assert why in (await (await pool.call(pool.register(echo), job)).wait()).reason
    with matchlog.connect(log) as client, pytest.raises(NoResult, match=why):
        client.job(job.id).result()


async def test_results_are_not_in_the_public_log_and_outlast_archiving(log, tmp_path):
    async with local_pool(log) as pool:
        job = await pool.call(pool.register(echo), value={(1, 2): "hunter2"}, key="k")
        await job.wait()
    with open_log(log) as opened:
        assert "hunter2" not in repr(list(opened.entries()))
    assert "hunter2" in command("wait", job.id, "--json", "--log", log).out
    assert not command("log", "archive", "--before", time.time() + 1, tmp_path / "old.db", "--log", log).status
    async with local_pool(log) as pool:
        again = await pool.call(pool.register(echo), value={(1, 2): "hunter2"}, key="k")
        assert again.id == job.id and await (await pool.call(echo, again)).result() == {(1, 2): "hunter2"}


async def test_a_job_gets_no_result_of_another_owner_even_if_its_request_was_never_checked():
    async with local_pool() as pool:
        secret = await pool.call(pool.register(echo), "hunter2", owner="ann")
        with pytest.raises(MatchlogError, match="is ann's, so bob's job cannot take it"):
            await pool.call(echo, secret, owner="bob")
        call = Call("echo", encode([secret], may_name_jobs=True))
        pool.log.append([JobSubmitted("7.0", "bob", resources={"call_echo": 1}, task=call, after=(secret.id,))])
        with pytest.raises(MatchlogError, match="is ann's"):
            await pool.job("7.0").result()


async def test_exiting_with_0_returns_none():
    async def leave():
        sys.exit(0)

    async with local_pool() as pool:
        assert await (await pool.call(pool.register(leave))).result() is None


@pytest.mark.parametrize("blocks", ["the loop", "a thread"])
async def test_a_coroutine_that_outruns_its_limit_is_not_ok(blocks):
    async def crunch():
        time.sleep(0.2) if blocks == "the loop" else await trio.to_thread.run_sync(time.sleep, 0.2)
        return 1

    async with local_pool() as pool:
        job = await pool.call(pool.register(crunch), time_limit=0.05)
        with pytest.raises(JobFailed, match="passed its time limit"):
            await job.result()
        assert job.outcome.result is None


WRONG = {
    "argument number of cube is wrong: Expected `int`, got `str`": (cube, ["3"], {}),
    "argument 1 of cube cannot be stored": (cube, [object()], {}),
    "argument start of add cannot be stored": (add, [[]], {"start": object()}),
    "cube cannot take those arguments: missing a required argument: 'number'": (cube, [], {}),
    "did you mean retries": (cube, [1], {"retrys": 1}),
    "no function is registered as 'echo'": (echo, [1], {}),
    "give a function or its name": (3, [], {}),
    **{
        f"^{name} must be": (cube, [1], {name: 3.5})
        for name in ["key", "owner", "group", "attrs", "resources", "hold", "retries", "kwargs"]
    },
    **{
        f"^{name} must be": (cube, [1], {name: "soon", "retries": 1})
        for name in ("deadline", "not_before", "retry_delay", "members")
    },
    "deadline must be later than not_before": (cube, [1], {"deadline": 5, "not_before": "1m"}),
    "after takes handles": (cube, [1], {"after": [1.0]}),
    "the log has no job 8.1": (cube, [1], {"after": "8.1"}),
}


async def test_a_wrong_argument_gets_an_error_that_names_it():
    async with matchlog.open_pool() as pool:
        pool.register(cube), pool.register(add)
        for message, (function, arguments, options) in WRONG.items():
            with pytest.raises((MatchlogError, TypeError), match=message):
                await pool.call(function, *arguments, **options)
        assert not pool.queue()


async def test_kwargs_reaches_a_parameter_that_is_named_like_an_option():
    async def look_up(key):
        return key

    async with local_pool() as pool:
        with pytest.raises(MatchlogError, match=r"kwargs=\{'key'"):
            await pool.call(pool.register(look_up), key="a")
        assert await (await pool.call(look_up, key="a", kwargs={"key": "b"})).result() == "b"


async def test_on_postgresql_a_result_is_for_its_owners_login_alone():
    database = server().new_log()
    ann, bob, box = (database.add_role(*each) for each in [("user", "ann"), ("user", "bob"), ("startd", "box")])
    apart = partial(matchlog.open_pool, negotiator=False, schedd=False)
    async with matchlog.open_pool(database.url), apart(box) as worker, apart(ann) as front_end:
        await front_end.map(echo, "ab", key="part")  # No worker has the function yet.
        worker.register(echo)
        await worker.add_machine("box", cpus=2, run_as=ME)
        for _ in range(2):
            whole = await front_end.call(echo, await front_end.map(echo, "ab", key="part"), key="whole")
            assert (whole.id, await whole.result()) == ("2.0", ["a", "b"])
    with matchlog.connect(bob) as client:
        with pytest.raises(NoResult, match="private to ann"):
            client.job(whole.id).result()
        with pytest.raises(MatchlogError, match="is ann's"):
            client.call("echo", client.job(whole.id))
        assert client.call("echo", 1, key="whole").id != whole.id
