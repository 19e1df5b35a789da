"""A live pool's speed, by the wall clock, with every commit flushed to disk.

    uv run --with hyperqueue python benchmarks/live_pool.py [htcondor] [startds] [restart]

`htcondor` runs the same submit files on `matchlog up` and on a real HTCondor pool with the same cores, and needs root.
It also gives HyperQueue's rate, which is with no journal, since its Python package has none.
`startds` runs 200 startds on PostgreSQL. `restart` times a pool's start against the length of its log, up to
`--history` jobs. Each part runs alone.
"""

import argparse
import json
import os
import signal
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from importlib.metadata import version
from pathlib import Path

import trio

import matchlog

ROOT = Path(__file__).resolve().parents[1]
MATCHLOG = [sys.executable, "-m", "matchlog"]
TIMERS = "NEGOTIATOR_INTERVAL NEGOTIATOR_CYCLE_DELAY NEGOTIATOR_MIN_INTERVAL SCHEDD_MIN_INTERVAL UPDATE_INTERVAL"
COMMON = "request_memory = 16\nrequest_disk = 16\nshould_transfer_files = no\ntransfer_executable = false\n"
#: Long enough for HTCondor's negotiator and schedd to be past the least intervals that with-condor gives them.
#: matchlog has no such intervals, and rests only until its caches are cold.
THEIR_REST_SECONDS, OUR_REST_SECONDS = 3, 1


def output(*command):
    return subprocess.run(list(map(str, command)), check=True, capture_output=True, text=True).stdout


def timed(action):
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def cpu_seconds(root):
    """The CPU time of a process and its descendants, living or reaped."""
    parents, ticks = {}, {}
    for path in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            pid, fields = int(path.parent.name), path.read_text().rpartition(")")[2].split()
            parents[pid], ticks[pid] = int(fields[1]), sum(map(int, fields[11:15]))
    family = [root]
    for pid in family:
        family += [child for child, parent in parents.items() if parent == pid]
    return sum(ticks[pid] for pid in family) / os.sysconf("SC_CLK_TCK")


def delays(submit, samples, name, rest=0):
    """The delay from just before each submission to the time that the job itself reads on the clock."""
    found = []
    for sample in range(samples):
        stamp, file = Path(f"{name}{sample}.out"), Path(f"{name}{sample}.sub")
        file.write_text(f"executable = /bin/date\narguments = +%s.%N\noutput = {stamp}\n{COMMON}queue\n")
        time.sleep(rest)
        start = time.time()
        submit(file)
        while not (stamp.exists() and (text := stamp.read_text())):
            time.sleep(0.05)
        found.append(float(text) - start)
    return statistics.median(found)


def measure(options, root, rest, submit_by_command, submit_by_library, wait):
    """Run the measurements that matchlog and HTCondor have in common."""
    delays(submit_by_library, 1, "warm")
    delays(submit_by_command, 1, "compiled")
    figures = {
        "Submit to start, ms, one after another": delays(submit_by_library, options.samples, "next"),
        "Submit to start, ms, after a rest": delays(submit_by_library, options.samples, "rested", rest),
        "Submit to start, ms, by command": delays(submit_by_command, min(options.samples, 3), "command", rest),
    }
    Path("many.sub").write_text(f"executable = /bin/true\nlog = many.log\n{COMMON}queue {options.jobs}\n")
    time.sleep(rest)
    before = cpu_seconds(root)
    rate = options.jobs / timed(lambda: (submit_by_command("many.sub"), wait()))
    return {"rate": rate, "CPU time a job, ms": (cpu_seconds(root) - before) / options.jobs} | figures


def inside_htcondor(options):
    import pwd

    import htcondor2

    timers = dict(zip(TIMERS.split(), output("condor_config_val", *TIMERS.split()).split(), strict=True))
    release, schedd = output("condor_version").split()[1], htcondor2.Schedd()

    def by_library(file):
        os.seteuid(pwd.getpwnam("batch").pw_uid)  # HTCondor takes no jobs from root.
        try:
            schedd.submit(htcondor2.Submit(Path(file).read_text()))
        finally:
            os.seteuid(0)

    figures = measure(
        options,
        os.getppid(),
        THEIR_REST_SECONDS,
        lambda file: output("condor_submit", file),
        by_library,
        lambda: output("condor_wait", "many.log"),
    )
    assert Path("many.log").read_text().count("Normal termination (return value 0)") == options.jobs
    print(json.dumps(figures | {"timers": timers, "version": release}))


def inside_hyperqueue(options):
    from hyperqueue import Job, LocalCluster
    from hyperqueue.cluster import WorkerConfig

    def give_up_unless_done(jobs):
        """Its own wait would look again only after a second."""
        if not all(job["completed"] for job in jobs.values()):
            raise TimeoutError

    output("ip", "link", "set", "lo", "up")
    socket.sethostname("localhost")
    with LocalCluster(str(Path("hyperqueue").absolute()), WorkerConfig(options.cpus)) as cluster:
        client = cluster.client()

        def run(count):
            job = Job()
            for _ in range(count):
                job.program(["/bin/true"], stdout=None, stderr=None)
            submitted = client.submit(job)
            while True:
                with suppress(TimeoutError):
                    assert not client.connection.wait_for_jobs([submitted.id], give_up_unless_done)
                    return
                time.sleep(0.01)

        run(options.cpus)
        before = cpu_seconds(os.getpid())
        rate = options.jobs / timed(lambda: run(options.jobs))
        print(json.dumps([rate, (cpu_seconds(os.getpid()) - before) / options.jobs]))


@contextmanager
def running(*command):
    """Start a daemon, and yield once it says that it is up."""
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        try:
            assert process.stdout.readline(), f"{command} did not start"
            yield
        finally:
            process.terminate()


def beside_htcondor(options):
    log = ["--log", "pool.db"]
    up = [*MATCHLOG, "up", *log, "--cpus", options.cpus, "--policy", options.policy]
    with running(*up), matchlog.connect("pool.db") as pool:
        output(*MATCHLOG, "wait", *log)  # This compiles the bytecode.
        ours = measure(
            options,
            os.getpid(),
            OUR_REST_SECONDS,
            lambda file: output(*MATCHLOG, "submit", *log, file),
            pool.submit_file,
            lambda: output(*MATCHLOG, "wait", *log, "--check"),
        )
    Path("extra").write_text(f"NUM_CPUS = {options.cpus}\n")
    inside = [sys.executable, Path(ROOT, "benchmarks/live_pool.py"), "--inside-htcondor"]
    sizes = ["--jobs", options.jobs, "--samples", options.samples]
    theirs = json.loads(output(ROOT / "tests/tools/with-condor", "-c", "extra", "condor", *inside, *sizes))
    print(f"One machine of {options.cpus} cores. matchlog: policy {options.policy}, SQLite, no interval.")
    print(f"HTCondor {theirs['version']}: {', '.join(f'{k} = {v}' for k, v in theirs['timers'].items())}")
    print(f"{'':44}{'matchlog':>10}{'HTCondor':>10}{'ratio':>8}")
    rates = ours["rate"], theirs["rate"]
    print(
        f"{f'{options.jobs:,} /bin/true jobs, a second':44}{rates[0]:10.1f}{rates[1]:10.1f}{rates[0] / rates[1]:8.1f}"
    )
    for way in [way for way in ours if way != "rate"]:
        row = f"{ours[way] * 1000:10.1f}{theirs[way] * 1000:10.1f}{theirs[way] / ours[way]:8.1f}"
        print(f"{way:44}{row}")
    # HyperQueue listens on every interface, so it gets a network that has only loopback.
    inside = ["unshare", "--net", "--uts", sys.executable, Path(ROOT, "benchmarks/live_pool.py"), "--inside-hyperqueue"]
    rate, cpu = json.loads(output(*inside, "--jobs", options.jobs, "--cpus", options.cpus).splitlines()[-1])
    print(f"HyperQueue {version('hyperqueue')}: {rate:.1f} jobs a second, and {cpu * 1000:.1f} ms of CPU time a job")


async def host_startds(names):
    async with matchlog.open_pool(os.environ["MATCHLOG_LOG"], negotiator=False, schedd=False) as pool:
        async with trio.open_nursery() as nursery:
            for name in names:
                nursery.start_soon(partial(pool.add_machine, name, cpus=1))
        print("up", flush=True)
        await trio.sleep_forever()


def many_startds(options):
    sys.path.append(str(ROOT / "tests"))
    from support.postgres import server

    url = os.environ["MATCHLOG_LOG"] = server().new_log().url
    names = [f"node{number}" for number in range(options.startds)]
    with ExitStack() as stack:
        stack.enter_context(running(*MATCHLOG, "negotiator", "--policy", options.policy))
        stack.enter_context(running(*MATCHLOG, "schedd"))
        for process in range(options.processes):
            share = names[process :: options.processes]
            stack.enter_context(running(sys.executable, ROOT / "benchmarks/live_pool.py", "--host", *share))
        pool = stack.enter_context(matchlog.connect(url))

        def run(count):
            outcomes = pool.wait(*pool.submit(["/bin/true"], count=count))
            assert all(outcome.ok and outcome.attempts == 1 for outcome in outcomes)

        run(2 * options.startds)  # Each startd starts its watchdog for its first job.
        before = cpu_seconds(os.getpid())
        rate = options.jobs / timed(lambda: run(options.jobs))
        cpu_ms = (cpu_seconds(os.getpid()) - before) / options.jobs * 1000
    print(f"{options.startds} startds in {options.processes} processes on PostgreSQL: {rate:.0f} jobs a second")
    print(f"All of them and the server share this host, and take {cpu_ms:.1f} ms of CPU time a job")


async def lengthen(policy, jobs):
    async def nothing():
        pass

    async with matchlog.open_pool("long.db", policy=policy) as pool, trio.open_nursery() as nursery:
        pool.register(nothing)
        await pool.add_machine("local", cpus=256)

        async def call(share):
            for _ in range(share, jobs, 250):
                await (await pool.call("nothing")).wait()

        for share in range(250):
            nursery.start_soon(call, share)


def restart(options):
    def until_a_job_has_run():
        with running(*MATCHLOG, "up", "--log", "long.db", "--policy", options.policy):
            output(*MATCHLOG, "submit", "--log", "long.db", "--wait", "/bin/true")

    until_a_job_has_run()  # This compiles the bytecode.
    done = 0
    for jobs in (options.history // 100, options.history // 10, options.history):
        trio.run(lengthen, options.policy, jobs - done)
        done, before = jobs, cpu_seconds(os.getpid())
        seconds = min(timed(until_a_job_has_run) for _ in range(3))
        cpu = (cpu_seconds(os.getpid()) - before) / 3
        with matchlog.connect("long.db") as pool:
            size = f"{pool.status().position:,} events, {Path('long.db').stat().st_size / 2**20:.1f} MiB"
        print(
            f"After {jobs:,} jobs ({size}): {seconds:.2f} s ({cpu:.2f} of CPU) to start, run a job and stop", flush=True
        )


def main():
    parts = {"htcondor": beside_htcondor, "startds": many_startds, "restart": restart}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; by default, all")
    parser.add_argument("--policy", default="fairshare")
    sizes = {"jobs": 1000, "cpus": 8, "samples": 5, "startds": 200, "processes": 10, "history": 10_000}
    for name, default in sizes.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--inside-htcondor", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("--inside-hyperqueue", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("--host", nargs="+", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := set(options.parts) - parts.keys():
        parser.error(f"there is no part named {min(unknown)}")
    if options.inside_htcondor:
        return inside_htcondor(options)
    if options.inside_hyperqueue:
        return inside_hyperqueue(options)
    if options.host:
        return trio.run(host_startds, options.host)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the daemons are stopped too.
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        Path(folder).chmod(0o755)
        # Bytecode is cached, as it is after any install.
        os.environ |= {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(Path("bytecode").resolve())}
        for name in options.parts or parts:
            print(f"({name} took {timed(partial(parts[name], options)):.0f} s)\n", flush=True)


if __name__ == "__main__":
    main()
