"""The chaos scenarios. Each takes a folder and a number of rounds, raises on a broken invariant, and returns counts."""

import time
from contextlib import closing, contextmanager
from random import Random

from matchlog.events import LogUnavailable, open_log
from support.chaos.infrastructure import HubServer, Network, SmallDisk, log_on_small_disk, running, standby_of
from support.chaos.pool import LEASE_SECONDS, Pool
from support.postgres import Server, server

_SMALL = [("negotiator", "a"), ("schedd", "a"), ("startd", "a"), ("startd", "b")]
_LARGE = [*_SMALL, ("negotiator", "b"), ("schedd", "b"), ("startd", "c")]


@contextmanager
def _pool(folder, log, actors):
    open_log(log, create=True).close()
    with Pool(folder, log) as pool:
        for kind, name in actors:
            pool.add(kind, name)
        pool.begin()
        yield pool


def kills_on_sqlite(folder, rounds):
    return _kills(folder, folder / "pool.db", rounds)


def kills_on_postgresql(folder, rounds):
    return _kills(folder, server().new_log().url, rounds)


def _kills(folder, log, rounds):
    """Each round kills one or two actors, or a watchdog. Every actor has its turn before any has a second."""
    random, turns = Random(rounds), []
    with _pool(folder, log, _LARGE) as pool:
        for _ in range(rounds):
            turns = turns or random.sample(pool.actors, len(pool.actors))
            turns[-1].wait_until_ready()
            jobs = pool.submit(random.choice((0, 0.1, 0.4)), *random.choice((("--count", 4), ("--members", 2), ())))
            time.sleep(random.random() ** 3 / 3)  # Mostly while those jobs are being matched and claimed.
            victims = {turns.pop(), *random.sample(pool.actors, random.random() < 0.25)}
            if random.random() < 0.2:
                random.choice([actor for actor in pool.actors if actor.kind == "startd"]).kill_watchdog()
            for victim in victims:
                victim.check()
                victim.kill()
                victim.start(apart=random.random() < 0.3)
            pool.wait_for("started", jobs[0])
        return pool.verdict()


def _wait_for_lapse(pool):
    pool.until(lambda: not any(map(pool.is_running, pool.anchors())), "the watchdogs have ended the anchors")


def postgresql_restart(folder, rounds):
    """By turns, a crash that outlasts the leases and a quick clean restart."""
    with _pool(folder, server().new_log().url, _SMALL) as pool:
        recoveries = []
        for number in range(rounds):
            pool.submit(0.05, "--count", 6)
            server().stop(crash=not number % 2)
            try:
                if not number % 2:
                    _wait_for_lapse(pool)
            finally:
                server().start()
            recoveries.append(pool.run_one())
        return pool.verdict() | _slowest(recoveries)


def postgresql_failover(folder, rounds):
    """The primary crashes for good, so there is one round however many are asked for."""
    with running(Server()) as primary:
        url = primary.new_log().url
        with standby_of(primary) as standby:
            hosts = f":{primary.port},127.0.0.1:{standby.port}/"
            url = url.replace(f":{primary.port}/", hosts) + "?target_session_attrs=read-write"
            with _pool(folder, url, _SMALL) as pool:
                pool.submit(0.05, "--count", 6)
                primary.stop(crash=True)
                standby.sql("SELECT pg_promote()")
                recovery = pool.run_one()
                return pool.verdict() | _slowest([recovery])


def full_disk_on_sqlite(folder, rounds):
    with closing(SmallDisk(folder / "disk", 32)) as disk:
        return _full_disk(folder, disk, disk.folder / "pool.db", rounds)


def full_disk_on_postgresql(folder, rounds):
    with log_on_small_disk(server()) as (disk, url):
        return _full_disk(folder, disk, url, rounds)


def _full_disk(folder, disk, log, rounds):
    """While no append can land, one actor is also killed and started again."""
    random, recoveries = Random(rounds), []
    with _pool(folder, log, _SMALL) as pool:
        for _ in range(rounds):
            pool.submit(0.05, "--count", 6)
            disk.fill()
            pool.until(lambda: _is_refused(pool, random.randbytes(20_000).hex()), "a submission is refused")
            time.sleep(2 * LEASE_SECONDS)  # Heartbeats are overwritten in place, so the leases may well hold.
            (victim := random.choice(pool.actors)).kill()
            victim.start()
            time.sleep(LEASE_SECONDS / 2)
            disk.free()
            victim.wait_until_ready()
            recoveries.append(pool.run_one())
        return pool.verdict() | _slowest(recoveries)


def _is_refused(pool, padding):
    try:
        pool.submit_without_patience(env={"PADDING": padding})
    except LogUnavailable:
        return True
    return False


def partition(folder, rounds):
    """Each side has a negotiator, a schedd and a startd. The side whose negotiator leads is cut off, then let back."""
    with closing(Network()) as network, running(HubServer(network)) as hub:
        url, moves, recoveries = hub.new_log().url, [], []
        with Pool(folder, url) as pool:
            for side in network.SIDES:
                pool.add("negotiator", side, hub.from_the_sides(url), network.inside(side)).wait_until_ready()
                for kind in ("schedd", "startd"):
                    pool.add(kind, side, hub.from_the_sides(url), network.inside(side))
            pool.begin()
            for number in range(rounds):
                cut, other = network.SIDES[number % 2], network.SIDES[1 - number % 2]
                pool.submit(0.05, "--count", 4)
                network.cut(cut)
                moves.append(_time_until_anchors_are_on(pool, other))
                network.heal(cut)
                recoveries.append(pool.run_one("--requirements", f'Name == "{cut}"'))
            return pool.verdict() | _slowest(recoveries) | {"slowest move, s": round(max(moves), 1)}


def _time_until_anchors_are_on(pool, machine):
    def have_moved():
        pool.release_suspects()
        return {start.machine for start in pool.anchors().values()} == {machine}

    began = time.monotonic()
    pool.until(have_moved, f"{machine} has the anchors")
    return time.monotonic() - began


def _slowest(recoveries):
    return {"slowest recovery, s": round(max(recoveries), 1)}


#: With the number of rounds in each one's full form.
SCENARIOS = {
    kills_on_sqlite: 100,
    kills_on_postgresql: 100,
    postgresql_restart: 6,
    postgresql_failover: 1,
    full_disk_on_sqlite: 4,
    full_disk_on_postgresql: 4,
    partition: 6,
}
