"""A folder as a trace: its files are sorted by their content."""

import shutil

import pytest

from matchlog.errors import InputError
from matchlog.replay import inspect, replay, sweep
from support import ROOT

RECORDED = ROOT / "examples/recorded-pool"
FILES = {"machines": "status-before.long.gz", "config": "condor_config", "userprio": "userprio-end.long"}


@pytest.fixture
def folder(tmp_path):
    for name in ("history.gz", *FILES.values()):
        shutil.copy(RECORDED / name, tmp_path)
    return tmp_path


def digest(trace, **options):
    return replay(trace, "fcfs", **options).runs[0].digest


@pytest.mark.slow
def test_a_folder_replays_as_its_files_do_even_with_a_replays_outputs_in_it(folder):
    expected = digest(folder / "history.gz", **{option: folder / name for option, name in FILES.items()})
    assert digest(folder, log=folder / "run.db", csv=folder / "jobs.csv") == expected
    (folder / "notes.txt").write_text("Ask Ann about rack 4.\n")
    (folder / "history-idle-schedd").touch()
    result = replay(folder, "fcfs")
    assert result.runs[0].digest == expected
    assert "These files in the folder are not used: jobs.csv, notes.txt and run.db." in result.trace.assumptions
    assert sweep(folder, "fcfs").trials[0].run.digest == expected
    assert inspect(folder)["files"] == {"trace": "history.gz", **FILES}


def test_an_option_wins_over_the_folders_file(folder):
    assert replay(folder, "fcfs", machines="9x64").trace.machines == 9


def test_a_damaged_history_is_an_error_and_not_an_unused_file(folder):
    (folder / "history-b.gz").write_bytes((folder / "history.gz").read_bytes()[:40])
    with pytest.raises(InputError, match=r"history-b\.gz"):
        replay(folder, "fcfs")


def test_a_folder_without_jobs_or_with_two_configurations_is_refused(folder):
    (folder / "condor_config").rename(folder / "old_config")
    (folder / "new_config").write_text("CLAIM_WORKLIFE = 1\n")
    with pytest.raises(InputError, match="--config must choose"):
        replay(folder, "fcfs")
    (folder / "history.gz").unlink()
    with pytest.raises(InputError, match="no file of jobs"):
        replay(folder, "fcfs")
