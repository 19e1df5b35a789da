"""`condor gather`, against a pool in memory and files that stand for a schedd's."""

import gzip
import os
from pathlib import Path

import pytest

from matchlog.classad import Ad, read_ads, read_config
from matchlog.errors import InputError
from matchlog.events import PoolConfigured
from matchlog.replay import replay
from matchlog.runtime.condor.bindings import CondorRefused
from matchlog.runtime.condor.gathering import ads
from matchlog.runtime.condor.gathering.folder import Folder, open_folder
from matchlog.runtime.condor.gathering.gather import gather_with
from support.fake_condor import WRITES, FakePool, Run

SECRET = "hunter2"


class Pool(FakePool):
    """Its daemons have an address and a version."""

    address = "<127.0.0.1:9618>"

    def on_collect(self, pool, kind, constraint, projection):
        stated = {"myaddress": f'"{self.address}"', "condorversion": '"$CondorVersion: 25.14.1 2026-10-16 $"'}
        return [ad | stated for ad in super().on_collect(pool, kind, constraint, projection)]

    def run(self, schedd="a", count=1, **values):
        jobs = self.submit(schedd, count, gated=False, seconds=2, **values)
        while self.queues[schedd]:
            self.tick()
        return jobs


@pytest.fixture
def pool():
    return Pool()


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "pool"


@pytest.fixture
def gather(pool, folder):
    return lambda *schedds: gather_with(pool, folder, None, schedds)


def text_of(path):
    return gzip.decompress(path.read_bytes()).decode() if path.suffix == ".gz" else path.read_text()


def everything_in(folder):
    return "".join(text_of(path) for path in folder.rglob("*") if path.is_file())


def ids_in(path):
    return [ad["GlobalJobId"].rpartition("#")[0] for ad in read_ads(path)]


def event(number, body="", code=1):
    return f"{code:03} ({number}.000.000) 2026-01-01 00:00:00 Something happened.\n{body}...\n"


def test_each_run_adds_only_what_is_new_and_the_folder_replays(pool, folder, gather, monkeypatch):
    monkeypatch.setattr(ads, "_ADS_PER_CALL", 2)
    pool.knobs = {"NEGOTIATOR_INTERVAL": "60", "DEFAULT_PRIO_FACTOR": "7", "SEC_PASSWORD_FILE": SECRET}
    pool.users = [{"Name": "alice@x", "Priority": 500.0, "PriorityFactor": 1000.0}]
    first, other = pool.run("a", 5), pool.run("b", 2)
    waiting = pool.submit("a", requirements="false")
    assert [(each.finished, each.queued) for each in gather().schedds] == [(5, 1), (2, 0)]
    assert ids_in(folder / "queue-a.gz") == waiting
    assert [each.finished for each in gather().schedds] == [0, 0]
    pool.leave(waiting[0], status=3)
    later = pool.run("a", 3)
    assert not gather().problems
    assert sorted(ids_in(folder / "history-a.gz")) == sorted(first + waiting + later)
    assert not (folder / "queue-a.gz").exists()
    assert len(list((folder / "status").iterdir())) == 3
    assert read_config(folder / "condor_config", environ={}).origins().keys() == {
        "CONDOR_VERSION",
        "DEFAULT_PRIO_FACTOR",
    }
    assert not WRITES & pool.calls.keys()
    trace = replay(folder, "htcondor").trace
    assert (trace.jobs, trace.machines) == (len(first + other + later), 2)


@pytest.mark.parametrize("answers", [True, False])
def test_record_logs_the_schedds_version_too_even_if_the_negotiator_refuses(pool, monkeypatch, answers):
    def refuse(*_):
        raise CondorRefused("not authorized")

    if not answers:
        monkeypatch.setattr(pool, "on_priorities", refuse)
    assert Run(pool).events(PoolConfigured) == [PoolConfigured({"CONDOR_VERSION": "25.14.1"})]


def test_jobs_outlive_the_schedds_history_and_a_gap_is_told(pool, folder, gather):
    first = pool.run()
    gather()
    pool.histories["a"].clear()
    later = pool.run()
    assert any("earlier ones may be missing" in note for note in gather().notes)
    assert ids_in(folder / "history-a.gz") == first + later


def test_a_schedd_that_is_down_is_caught_up_later(pool, folder, gather):
    jobs = pool.run("a") + pool.run("b")
    pool.frozen.add("a")
    assert [problem[:8] for problem in gather().problems] == ["Schedd a"]
    pool.frozen.clear()
    gather()
    assert ids_in(folder / "history-a.gz") + ids_in(folder / "history-b.gz") == jobs


@pytest.mark.parametrize("before", [0, 1])
def test_a_crash_in_the_middle_of_a_file_is_undone(pool, folder, gather, monkeypatch, before):
    jobs = pool.run(count=before)
    gather()
    jobs += pool.run(count=2)
    with monkeypatch.context() as crash, open_folder(folder) as opened:
        crash.setattr(Folder, "_undo_unfinished", lambda self: None)
        opened.append("history-a.gz", ["half an a"], lambda: "never saved")
    gather()
    assert ids_in(folder / "history-a.gz") == jobs


def test_changed_knobs_keep_the_earlier_ones(pool, folder, gather):
    gather()
    pool.knobs["CLAIM_WORKLIFE"] = "5"
    assert any("knobs have changed" in note for note in gather().notes)
    assert "CLAIM_WORKLIFE = 5" in text_of(folder / "condor_config")
    assert len(list((folder / "earlier").iterdir())) == 1


def test_only_its_own_folder_is_written_to_and_by_one_run(folder, gather):
    with open_folder(folder), pytest.raises(InputError, match="another gather"):
        gather()
    (folder / ".gathered").rename(folder / "thesis.tex")
    with pytest.raises(InputError, match="files that gather did not write"):
        gather()


def test_no_secret_is_kept(pool, folder, gather, tmp_path):
    reason = f"Failed to execute '/bin/x' with arguments --key {SECRET}: (errno=2: 'No such file')"
    private = dict.fromkeys(("Environment", "Arguments", "ClaimId", "MyApiKey", "EC2SecretAccessKey"), SECRET)
    pool.run(LastHoldReason=reason, TransferInput=f"https://ann:{SECRET}@host/x?sig={SECRET}", Tag="kept", **private)
    pool.update_slot("slot1@n1", Capability=SECRET)
    log = tmp_path / "EventLog"
    log.write_text(
        event(1, f"\t{reason}\n", 12)
        + event(1, f'Env = "{SECRET}"\nTag = "logged"\n', 28)
        + event(1, SECRET + "\n", 33)
    )
    pool.knobs = {"EVENT_LOG": str(log), "NEGOTIATOR_ENVIRONMENT": SECRET}
    gather()
    kept = everything_in(folder)
    assert SECRET not in kept
    assert all(text in kept for text in ('tag = "kept"', 'Tag = "logged"', "errno=2"))


@pytest.mark.parametrize("value", ["a\\b", "a\\", 'a"b', '\\"', "é"])
def test_a_string_reads_back_as_it_was(pool, folder, gather, value):
    pool.run(Tag=value)
    gather()
    assert read_ads(folder / "history-a.gz")[0]["Tag"] == value


def test_an_expression_that_the_long_form_cannot_hold_is_left_out():
    assert ads.long_form(Ad({"a": r'strcat("x\\", "y")', "b": "1"}).texts) == "b = 1\n\n"


def test_events_are_copied_once_and_whole_across_rotations(pool, folder, gather, tmp_path):
    log = tmp_path / "EventLog"
    pool.knobs["EVENT_LOG"] = str(log)
    log.write_text(event(0, code=8) + event(1) + event(2)[:20])
    assert [each.events for each in gather().schedds] == [1, 0]  # The two schedds share the log.
    log.write_text(event(9, code=8) + event(1) + event(2))
    os.utime(log.rename(f"{log}.old"), (1, 1))
    log.write_text(event(0, code=8) + event(3))
    assert not any("rotated" in note for note in gather().notes)
    gather()
    Path(f"{log}.old").unlink()
    log.write_text(event(5))
    assert any("rotated" in note for note in gather().notes)
    assert text_of(folder / "events-a.gz") == "".join(map(event, (1, 2, 3, 5)))


def test_another_hosts_event_log_is_not_looked_for_here(pool, folder, gather, tmp_path, monkeypatch):
    (tmp_path / "EventLog").write_text(event(1))
    pool.knobs["EVENT_LOG"], pool.address = str(tmp_path / "EventLog"), "unknown"
    assert "on another host" in gather().notes[0]
    assert not list(folder.glob("events*"))


def test_only_the_shape_of_a_dag_is_copied(pool, folder, gather, tmp_path):
    (dag := tmp_path / "my flow.dag").write_text(
        f'JOB a a.sub\nVARS a key="{SECRET}"\nSCRIPT PRE a run {SECRET}\n'
        f"JOB b {{\n arguments = {SECRET}\n priority = 1\n}}\n"
        f"root:{SECRET}:0\nPARENT a CHILD b\nRETRY a 2\n"
    )
    os.utime(dag, (1, 1))
    for name in ("'my flow.dag'", "missing.dag"):
        pool.submit(JobUniverse=7, Iwd=str(tmp_path), Arguments=f"-p 0 -Dag {name} -f")
    assert any("files of 1 DAG cannot be read" in note for note in gather().notes)
    assert text_of(folder / "dags/a-1.dag") == "JOB a a.sub\nJOB b inline\nPARENT a CHILD b\nRETRY a 2\n"
