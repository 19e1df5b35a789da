"""A small CI service with no store but the pool's log: python ci_service.py COMMIT...

Each commit is built, tested in shards, and reported on. Every step has a key, so asking again for a commit finds its
jobs, finished or not. Kill the service at any point and start it again: it carries on.
"""

import sys
from dataclasses import dataclass
from hashlib import sha256

import trio

import matchlog
from matchlog.runtime.live import JobHandle, Pool, current_run

SHARDS = 4


@dataclass
class Artifact:
    commit: str
    digest: str


async def build(commit: str) -> Artifact:
    await trio.sleep(0.2)  # A real service would run its compiler here.
    if commit.startswith("broken"):
        raise RuntimeError("it does not compile")
    return Artifact(commit, sha256(commit.encode()).hexdigest()[:8])


async def run_shard(artifact: Artifact, shard: int) -> int:
    """Returns how many tests passed."""
    await trio.sleep(0.3)
    if shard == 0 and not current_run().job.counters.completions:
        raise ConnectionError("the test database was not ready")
    return 25


async def report(artifact: Artifact, passed: list[int]) -> str:
    return f"{sum(passed)} tests passed on build {artifact.digest}"


async def start(pool: Pool) -> None:
    for step in (build, run_shard, report):
        pool.register(step)
    await pool.add_machine("runner", cpus=3)


async def pipeline(pool: Pool, commit: str) -> JobHandle:
    """The commit's last job. Its steps are queued the first time that it is asked for."""
    common = {"attrs": {"Commit": commit}, "time_limit": "10m", "deadline": "2h"}
    artifact = await pool.call(build, commit, key=f"{commit}/build", **common)
    shards = await pool.map(run_shard, [artifact] * SHARDS, range(SHARDS), key=f"{commit}/test", retries=2, **common)
    return await pool.call(report, artifact, shards, key=f"{commit}/report", **common)


async def main(commits: list[str]) -> None:
    async with matchlog.open_pool("ci.db") as pool:
        await start(pool)
        jobs = [await pipeline(pool, commit) for commit in commits]
        for commit, job in zip(commits, jobs, strict=True):
            try:
                print(f"{commit}: {await job.result()}", flush=True)
            except matchlog.JobFailed as failure:
                print(f"{commit}: {failure}", flush=True)


if __name__ == "__main__":
    trio.run(main, sys.argv[1:])
