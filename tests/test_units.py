from datetime import UTC, datetime, timedelta

import pytest

from matchlog import MatchlogError
from matchlog.cli.app import run
from matchlog.replay import read_events, replay, speculate, sweep, why
from matchlog.replay.traces.machines.sizes import describe_machines
from matchlog.replay.traces.tables import cells
from matchlog.units import FOREVER, MIB, parse_milliseconds, parse_seconds, parse_size, parse_time

DURATIONS = {
    "90": 90, "1.5m": 90, "1m30s": 90, "1 min 30 secs": 90, "1:30": 90, "01:30:00": 5400, "1H 30M": 5400,
    "2 hours": 7200, "1-12:00:00": 129_600, "1-12:30": 131_400, "1d": 86_400, "250ms": 0.25, "1.1": 1.1,
}  # fmt: skip
SIZES = {"512": 512, "2G": 2048, "2 GiB": 2048, "1.5gb": 1536, "1T": 2**20, "2048K": 2, "1048576B": 1}


@pytest.mark.parametrize(("text", "seconds"), DURATIONS.items())
def test_arguments_and_table_cells_read_a_duration_alike(text, seconds):
    assert parse_milliseconds("it", text) == cells.duration_ms(text) == round(seconds * 1000)
    assert parse_time("it", text) == seconds


@pytest.mark.parametrize(("text", "mib"), SIZES.items())
def test_arguments_machine_sizes_and_table_cells_read_a_size_alike(text, mib):
    [machine] = describe_machines(f"1x1:mem={text}")
    assert parse_size("it", text, MIB) == machine.resources["memory"] == cells.mebibytes(text) == mib


@pytest.mark.parametrize("value", ["", "m", "-1", "-1m", "1x", "1h30", "1 month", "nan", "1:2:3:4", True, None])
def test_a_bad_duration_is_refused_by_name(value):
    with pytest.raises(MatchlogError, match="--interval must be a time from 0 seconds up"):
        parse_seconds("--interval", value)


@pytest.mark.parametrize("value", ["", "GB", "-1G", "1X", "1e400", "9999999P", True])
def test_a_bad_size_is_refused_by_name(value):
    with pytest.raises(MatchlogError, match="memory must be a size"):
        parse_size("memory", value, MIB)


def test_no_limit_is_for_ever():
    assert parse_milliseconds("it", None) == parse_milliseconds("it", "inf") == FOREVER


@pytest.mark.parametrize("value", ["t=60", "1970-01-01T01:01+01:00", datetime(1970, 1, 1, 0, 1, tzinfo=UTC)])
def test_a_log_time_may_be_a_date(value):
    assert parse_time("--at", value) == 60


def test_commands_and_functions_take_times_with_units(tmp_path, capsys):
    trace, log = tmp_path / "jobs.csv", tmp_path / "run.db"
    trace.write_text("submit,run\n0,100\n10,100\n")
    [by_number] = replay(trace, "fcfs", machines="1x1", interval=60, startup=2, log=log).runs
    assert replay(trace, "fcfs", machines="1x1", interval="1m", startup=timedelta(seconds=2)).runs[0].digest == (
        by_number.digest
    )
    [trial] = sweep(trace, "fcfs", machines="1x1", interval="1m", startup="2s", timeout="5m").trials
    assert (trial.interval, trial.run.digest) == (60, by_number.digest)
    assert run(["replay", str(trace), "-p", "fcfs", "--machines", "1x1", "--interval", "1m", "--startup", "2s"]) == 0
    assert by_number.digest[:12] in capsys.readouterr().out
    assert why("2", log, at="1m") == why("2", log, at=60) != why("2", log)
    assert 0 < len(list(read_events(log, since="1m"))) == len(list(read_events(log, since=60)))
    assert speculate(results=2, run="2m", think="1m") == speculate(results=2, run=120, think=60)
