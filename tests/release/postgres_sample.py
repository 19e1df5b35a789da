"""Make a sample of a pool on PostgreSQL, as a dump: PYTHONPATH=tests python -m release.postgres_sample NAME

It uses only what the first release had, so that each format's sample can be made by the code that wrote that format.
"""

import json
import subprocess
import sys
from pathlib import Path
from unittest.mock import patch

import trio

from matchlog import connect, open_pool
from matchlog.events import open_log
from support import postgres
from support.live import ME

FOLDER = Path(__file__).parents[1] / "data/logs"
ROLES = {"ann": "user", "bob": "user", "node1": "startd"}
#: What each of ann's jobs keeps from bob.
SECRETS = ("ann-argument", "ann-variable", "ann-exception", "ann-call", "ann-program")
_SCRIPT = 'test "$0 $WORD $1" = "ann-argument ann-variable node1"'


async def fail(word):
    raise RuntimeError("ann-exception")


async def run_jobs(owner, ann, bob):
    """Jobs 1 to 3 end. Then ann's 4 and bob's 5 are left in the queue, and ann's 6 on hold."""
    command = ["sh", "-c", _SCRIPT, "ann-argument", "$$(Name)"]
    options = {"env": {"WORD": "ann-variable"}, "cwd": "/"}
    async with open_pool(owner, policy="fcfs") as pool:
        pool.register(fail)
        await pool.add_machine("node1", cpus=1, memory="1GB", disk="1GB", run_as=ME)
        async with open_pool(ann, negotiator=False, schedd=False) as anns:
            assert (await (await anns.submit(command, **options)).wait()).ok
            await (await anns.submit(["/no/ann-program"], cwd="/")).wait()
        await (await pool.call("fail", "ann-call", owner="ann")).wait()
    with connect(ann) as anns, connect(bob) as bobs:
        anns.submit(command, **options)
        bobs.submit(["true"], cwd="/")
        anns.submit(command, hold=True, **options)


def main(name):
    if (path := FOLDER / f"{name}.sql").exists():
        sys.exit(f"there is a sample called {name} already, and it must stay as it is")
    database = postgres.server().new_log()
    urls = {role: database.add_role(kind, role) for role, kind in ROLES.items()}
    with patch("socket.gethostname", return_value="head"):
        trio.run(run_jobs, database.url, urls["ann"], urls["bob"])
    dump = subprocess.check_output([postgres.programs() / "pg_dump", "--inserts", "-O", database.url], text=True)
    path.write_text("".join(line for line in dump.splitlines(True) if not line.startswith(("--", "\\", "\n"))))
    with open_log(database.url) as log:
        head = log.head()
    path.with_suffix(".json").write_text(json.dumps({"digest": head.digest, "events": head.position}, indent=2) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:] or sys.exit(__doc__))
