"""What docs/how-to/place-jobs.md shows with `negotiate` also holds when a history is replayed."""

import pytest

from support.commands import matchlog

FILES = {
    "lanes.conf": "MACHINE_RESOURCE_lane_* = 2\n",
    "sizes.ads": "".join(f'Name = "{name}"\nCpus = 8\nPartitionableSlot = true\n\n' for name in "ab"),
    "site.ad": '[Name = "site"; Gatekeeper = "ce"; WantAdRevaluate = true; Requirements = CurMatches < 2]',
}
APART = 'Tag = "t"\nRequirements = TARGET.Arch == "X86_64" && !member(MY.Tag, ChildTag)'
#: In each, two of three jobs can run at once.
CASES = {
    "affinity without ads": (APART, "--machines 2x8"),
    "affinity on partial ads": (APART, "--machines sizes.ads"),
    "apart": ('Apart = "db"', "--machines 2x8"),
    "wildcard without ads": ("RequestLane_7 = 1", "--machines 1x8 --config lanes.conf"),
    "wildcard on ads": ("RequestLane_7 = 2", "--machines sizes.ads --config lanes.conf"),
    "gang": ("JobUniverse = 11\nMaxHosts = 6", "--machines 2x8"),
    "grid site": ('JobUniverse = 9\nGridResource = "arc $$(Gatekeeper)"', "--machines site.ad"),
}


@pytest.mark.parametrize(("attributes", "options"), CASES.values(), ids=list(CASES))
def test_the_third_job_waits_for_one_of_the_others(attributes, options, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    times = "QDate = 1000\nJobStartDate = 1000\nCompletionDate = 1090\nRemoteWallClockTime = 90\nJobStatus = 4"
    ads = (f'ClusterId = {n}\nProcId = 0\nOwner = "ann"\nRequestCpus = 1\n{times}\n{attributes}\n\n' for n in (1, 2, 3))
    for name, text in (FILES | {"history": "".join(ads)}).items():
        (tmp_path / name).write_text(text)
    result = matchlog("replay", "history", *options.split(), "--interval", 0, "--policy", "fairshare", "--json")
    assert result.status == 0, result.err
    assert result.json["runs"][-1]["mean_wait"] == 30
