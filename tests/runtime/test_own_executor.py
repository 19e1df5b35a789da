"""A user's own executor, given to `add_machine`."""

import subprocess
import sys
from pathlib import Path

import pytest

from matchlog import MatchlogError
from matchlog.replay import verify
from matchlog.runtime.live import Cause, Ending, KeepAlive, Start, connect
from support.live import eventually, local_pool

EXAMPLE = Path(__file__).parents[2] / "examples/own_executor.py"


def executor(on_start, orders=None):
    class Scripted:
        def __init__(self, nursery, report):
            self.report = report

        def obey(self, order):
            if orders is not None:
                orders.append(order)
            if isinstance(order, Start):
                on_start(order.run, self.report)

    return {"executor": Scripted}


def succeed(run, report):
    report(Ending(run.key, Cause.EXITED))


def test_the_example_runs_a_command_and_stops_one_at_its_time_limit():
    done = subprocess.run([sys.executable, EXAMPLE], capture_output=True, text=True, timeout=60, check=True)
    assert done.stdout.splitlines() == ["3", "it passed its time limit of 0.2 s"]


async def test_it_gets_a_lease_and_then_each_member_of_a_gang_with_its_own_command(tmp_path):
    orders = []
    (tmp_path / "gang.sub").write_text(
        "universe = parallel\nexecutable = /bin/echo\narguments = node $(Node)\nmachine_count = 2\nqueue\n"
    )
    async with local_pool(tmp_path / "pool.db", machine=executor(succeed, orders)):
        with connect(tmp_path / "pool.db") as client:
            client.submit_file(tmp_path / "gang.sub")
        await eventually(lambda: sum(isinstance(order, Start) for order in orders) == 2)
    assert isinstance(orders[0], KeepAlive)
    commands = [order.run.job.task.argv[1:] for order in orders if isinstance(order, Start)]
    assert commands == [("node", "0"), ("node", "1")]
    assert verify(tmp_path / "pool.db").ok


async def test_coroutines_do_not_go_to_it():
    async def answer():
        return 42

    async with local_pool(machine=executor(succeed)) as pool:
        pool.register(answer)
        assert (await (await pool.call("answer")).wait()).result == 42


async def test_an_error_at_a_start_costs_the_job_and_not_the_pool():
    def picky(run, report):
        if run.job.task.argv == ("bad",):
            raise ValueError("no such image")
        succeed(run, report)

    async with local_pool(machine=executor(picky)) as pool:
        bad = await (await pool.submit(["bad"])).wait()
        assert (bad.exit_code, bad.reason) == (127, "it could not be started: ValueError: no such image")
        assert (await (await pool.submit(["good"])).wait()).ok


async def test_a_second_ending_for_a_run_is_ignored():
    def twice(run, report):
        succeed(run, report)
        report(Ending(run.key, Cause.EXITED, 1))

    async with local_pool(machine=executor(twice)) as pool:
        assert (await (await pool.submit(["job"])).wait()).ok


async def test_an_instance_is_refused_where_a_factory_is_wanted():
    async with local_pool() as pool:
        with pytest.raises(MatchlogError, match="executor must be a class or function"):
            await pool.add_machine("other", executor=executor(succeed)["executor"](None, None))
