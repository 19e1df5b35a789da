"""An executor of one's own. This one runs each command under `nice`; a container's launcher would go in its place."""

import time

import trio

import matchlog
from matchlog.events import Command
from matchlog.runtime.live import Cause, Ending, KeepAlive, Order, Report, Run, Start, Stop


class NiceExecutor:
    def __init__(self, nursery: trio.Nursery, report: Report) -> None:
        self.nursery, self.report = nursery, report
        self.scopes: dict[str, trio.CancelScope] = {}
        self.stopped: set[str] = set()
        self.lease_end = 0.0

    def obey(self, order: Order) -> None:
        match order:
            case KeepAlive(until_ms):
                self.lease_end = trio.current_time() + until_ms / 1000 - time.monotonic()
                for scope in self.scopes.values():
                    scope.deadline = self.lease_end
            case Start(run):
                self.scopes[run.key] = trio.CancelScope(deadline=self.lease_end)
                self.nursery.start_soon(self.execute, run)
            case Stop(key):
                self.stopped.add(key)
                self.scopes[key].cancel()

    async def execute(self, run: Run) -> None:
        command, ending = run.job.task, None
        assert isinstance(command, Command)
        try:
            with self.scopes[run.key]:
                done = await trio.run_process(["nice", *command.argv], cwd=command.cwd or None, check=False)
                ending = Ending(run.key, Cause.EXITED, max(done.returncode, 0), max(-done.returncode, 0))
        except OSError as error:
            ending = Ending(run.key, Cause.JOB_FAULT, reason=str(error))
        self.report(ending or Ending(run.key, Cause.STOPPED if run.key in self.stopped else Cause.LOST))
        del self.scopes[run.key]
        self.stopped.discard(run.key)


async def main() -> None:
    async with matchlog.open_pool() as pool:
        await pool.add_machine("gentle", cpus=2, executor=NiceExecutor)
        failing = await pool.submit(["sh", "-c", "exit 3"])
        endless = await pool.submit(["sleep", "600"], time_limit=0.2)
        print((await failing.wait()).exit_code)
        print((await endless.wait()).reason)


if __name__ == "__main__":
    trio.run(main)
