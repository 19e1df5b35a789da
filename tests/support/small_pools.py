"""Hand-sized HTCondor histories and status dumps. Times are in seconds from T0."""

import csv
from pathlib import Path

from matchlog.classad.values import literal
from matchlog.replay import replay

#: A whole hour.
T0 = 1_800_000_000


def job(cluster, submit, start, run, *, cpus=1, owner="ann", host="n", **more):
    times = {"QDate": submit, "JobStartDate": start, "JobCurrentStartDate": start, "CompletionDate": start + run}
    ad = {"ClusterId": cluster, "ProcId": 0, "Owner": owner, "JobStatus": 4, "RequestCpus": cpus}
    ad |= {"RemoteWallClockTime": run, "LastRemoteHost": f"slot1_1@{host}"}
    return ad | {name: T0 + time for name, time in times.items()} | more


def slot(host, heard=0, *, cpus=1, started=-1000, **more):
    ad = {"MyType": "Machine", "Name": f"slot1@{host}", "PartitionableSlot": True, "Cpus": cpus, "TotalSlotCpus": cpus}
    return ad | {"LastHeardFrom": T0 + heard} | ({} if started is None else {"DaemonStartTime": T0 + started}) | more


def write(name, ads):
    """Write the ads as `-long` prints them. Bytes stand for an expression."""

    def text(value):
        return value.decode() if isinstance(value, bytes) else literal(value)

    Path(name).write_text("".join("".join(f"{key} = {text(ad[key])}\n" for key in ad) + "\n" for ad in ads))
    return name


def outcomes(jobs, policy="fcfs", knobs=None, **options):
    """Each measured job's first start and its end, under a policy that decides at once."""
    if knobs is not None:
        Path("condor_config").write_text(knobs)
        options["config"] = "condor_config"
    replay(write("history", jobs), policy, csv="jobs.csv", **{"interval": 0} | options)
    rows = csv.DictReader(Path("jobs.csv").read_text().splitlines())
    return {row["job"]: (float(row["start"]) - T0, float(row["end"]) - T0) for row in rows if row["policy"] == policy}
