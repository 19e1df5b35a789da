"""A FastAPI app whose requests become jobs. Serve it with: uvicorn --app-dir examples web_service:app"""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated

from fastapi import FastAPI, Header, HTTPException, Query, Request

import matchlog.aio
from matchlog import MatchlogError


def count_primes(below: int) -> int:
    """It computes, so it runs in a worker process and not on the server's loop."""
    return sum(all(number % divisor for divisor in range(2, int(number**0.5) + 1)) for number in range(2, below))


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[dict[str, object]]:
    async with matchlog.aio.open_pool(os.environ.get("MATCHLOG_LOG", "service.db")) as pool:
        pool.register(count_primes)
        await pool.add_machine("local", cpus=2)
        yield {"pool": pool}


app = FastAPI(lifespan=lifespan)


@app.post("/jobs", status_code=202)
async def submit(
    request: Request, below: Annotated[int, Query(le=10**7)], idempotency_key: Annotated[str | None, Header()] = None
) -> dict[str, str]:
    try:
        job = await request.state.pool.call(count_primes, below, key=idempotency_key, time_limit="5m")
    except MatchlogError as error:
        raise HTTPException(409, str(error)) from None
    return {"id": job.id}


@app.get("/jobs/{job_id}")
async def show(request: Request, job_id: str, wait: bool = False) -> dict[str, object]:
    try:
        job = request.state.pool.job(job_id)
    except MatchlogError as error:
        raise HTTPException(404, str(error)) from None
    outcome = await job.wait() if wait else job.outcome
    return {"status": job.status} | ({"ok": outcome.ok, "result": outcome.result} if outcome else {})
