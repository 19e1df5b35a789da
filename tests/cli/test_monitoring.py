"""What a daemon tells its operator, and the files in deploy/."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
from datetime import datetime
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pytest
from prometheus_client.parser import text_string_to_metric_families

from matchlog import connect, events
from matchlog.events.fold import facts
from matchlog.runtime.monitoring.incidents import incidents
from matchlog.runtime.monitoring.metrics import serve_metrics
from support import ROOT
from support.commands import MATCHLOG, matchlog
from support.live import ME, until

UNITS = sorted((ROOT / "deploy/systemd").iterdir())


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MATCHLOG_LOG", "pool.db")


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def tool(name):
    if not (shutil.which(name) or os.environ.get("CI")):
        pytest.skip(f"{name} is not installed")
    return name


def scrape(port):
    return build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}/metrics").read().decode()


def samples(port):
    families = text_string_to_metric_families(scrape(port))
    return {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}


def pool_with_a_running_job(lease_ms):
    log = events.open_log("pool.db", create=True)
    leases = [events.LeaseRenewed(actor, "holder", 10**9) for actor in ("negotiator", "schedd:s")]
    machine = events.LeaseRenewed("startd:m", "holder", lease_ms), events.MachineAdvertised("m", 1)
    job = events.JobSubmitted(owner="ann"), events.JobObserved("1.0", (events.Share("m", 1),))
    log.append([*leases, events.PolicyChosen("fcfs"), *machine, *job])
    return log


def test_up_serves_metrics_and_logs_a_kill_as_json(port):
    command = [*MATCHLOG, "up", "--name", "box", "--cpus", "1", "--run-as", ME, "--json", "--metrics", str(port)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as up:
        try:
            assert up.stdout.readline()
            with connect() as client:
                [job] = client.submit(["sleep", "600"])
                until(lambda: samples(port)["matchlog_jobs", "running"] == 1)
                assert matchlog("status", "--check").status == 0
                client.remove(job, reason="enough")
            until(lambda: samples(port)["matchlog_incidents_total", "killed"] == 1)
        finally:
            up.send_signal(signal.SIGINT)
        lines = [json.loads(line) for line in up.stderr]
    [kill] = [line for line in lines if line.get("kind") == "killed"]
    assert (kill["job"], kill["machine"], kill["reason"]) == (job, "box", "enough")
    assert all(datetime.fromisoformat(line["timestamp"]).tzinfo for line in lines)
    unwell = matchlog("status", "--check")
    assert unwell.status == 1 and "no negotiator" in unwell.err


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_daemon_outlives_a_full_disk_under_its_own_messages():
    with (
        Path("/dev/full").open("w") as full,
        subprocess.Popen([*MATCHLOG, "up", "--run-as", ME], stdout=full, stderr=full) as up,
    ):
        try:
            assert matchlog("status", "--wait", 60).status == 0
            for command in (["sh", "-c", "kill -9 $$"], ["true"]):  # The first is an incident, which it logs.
                [job] = matchlog("submit", "--json", "--", *command).json["jobs"]
                assert matchlog("wait", job, "--timeout", 30, "--json").json["outcomes"]
            assert up.poll() is None
        finally:
            up.terminate()


@pytest.mark.parametrize("cause", ["its lease lapsed", "nobody is left to say so"])
def test_a_job_on_a_lost_machine_is_not_shown_as_running(cause):
    with pool_with_a_running_job(10**9 if cause == "its lease lapsed" else 1) as log:
        log.beat("holder", ["startd:m"])
        if cause == "its lease lapsed":
            assert matchlog("status", "--check").status == 0
            log.append([events.LeaseLapsed("startd:m", 4)])
        until(lambda: matchlog("q", "--json").json["jobs"][0]["status"] == "disconnected")
    status = matchlog("status", "--check", "--json")
    assert (status.status, status.json["jobs"]) == (1, {"disconnected": 1}) and "machine m is lost" in status.err
    assert "machine is lost" in matchlog("why", matchlog("q", "--json").json["jobs"][0]["id"]).out


def test_a_log_that_cannot_be_read_is_unwell(port):
    assert matchlog("status", "--check").status == 1
    with serve_metrics(str(port), "pool.db", "schedd"):
        assert samples(port)["matchlog_log_up",] == 0
        pool_with_a_running_job(10**9).close()
        assert samples(port)["matchlog_log_up",] == 1


@pytest.mark.parametrize(
    ("event", "kinds"),
    [
        (events.JobExited("1.0", 1, "m", 3), []),
        (events.JobExited("1.0", 1, "m", signal=9), ["killed"]),
        (events.JobVacated("1.0", 1, "m", "its lease ran out"), ["evicted"]),
        (events.JobVacated("1.0", 1, "m", "no room", failed=True), ["not_started"]),
        (events.JobVacated("1.0", 2, "m"), []),
        (events.MachineLeft("m"), ["machine_left", "evicted"]),
    ],
)
def test_what_counts_as_an_incident(event, kinds):
    with pool_with_a_running_job(1) as log:
        log.append([events.LeaseEnded("startd:m", 4), event])
        assert [incident.kind for incident in incidents(list(facts(log.entries()))[-1])] == kinds


@pytest.mark.parametrize("address", ["0", "70000", "nine", "", "127.0.0.1:", "-1", "9/x"])
def test_a_bad_address_is_refused(address):
    assert matchlog("schedd", f"--metrics={address}").is_refusal("--metrics takes a port")


def test_a_port_that_is_in_use_is_refused():
    with socket.create_server(("127.0.0.1", 0)) as server:
        assert matchlog("schedd", "--metrics", server.getsockname()[1]).is_refusal("cannot serve metrics at 127.0.0.1")


def test_the_metrics_and_alert_rules_satisfy_promtool(port):
    pool_with_a_running_job(10**9).close()
    with serve_metrics(str(port), "pool.db", "up") as metrics:
        metrics.note_poll("schedd", answered=True)
        text = scrape(port)
    subprocess.run([tool("promtool"), "check", "metrics"], input=text, text=True, check=True)
    for words in (["check", "rules", "alerts.yml"], ["test", "rules", "alerts.test.yml"]):
        subprocess.run(["promtool", *words], cwd=ROOT / "deploy/prometheus", check=True)
    used = set(re.findall(r"matchlog_\w+", (ROOT / "deploy/prometheus/alerts.yml").read_text()))
    assert used <= set(re.findall(r"^\w+", text, re.MULTILINE))


def test_the_units_satisfy_systemd_and_run_commands_that_exist():
    done = subprocess.run([tool("systemd-analyze"), "verify", *UNITS], capture_output=True, text=True)
    assert (done.returncode, [line for line in done.stderr.splitlines() if "matchlog-" in line]) == (0, [])
    for unit in UNITS:
        [command] = re.findall(r"^ExecStart=/usr/bin/env matchlog (.*) \$", unit.read_text(), re.MULTILINE)
        assert "--metrics" in matchlog(*command.replace("%i", "record").split(), "--help").out
