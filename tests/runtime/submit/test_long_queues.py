"""A long `queue` statement gives the same jobs from a template as one by one."""

import pytest

from matchlog.runtime.live.specs import submit_file
from matchlog.runtime.live.specs.submit_template import JobTemplate

PASTED = [
    "queue 8",
    "arguments = $(Process) {x} $$(Name)\noutput = out.$(Cluster).$(Process)\nlog = $(JobId).log\nqueue 8",
    "name = run-$(Step)\narguments = \"'a $(name)' $(Item)\"\nerror = $(Item).err\nqueue 2 in (a, b.c, d, 'e', ..)",
    'environment = "N=$(Process) HOME=$ENV(HOME)"\nrequest_memory = 1GB\nqueue 5\narguments = $(Row)\nqueue 5',
    "arguments = $(a) $(b)\nqueue a,b from (\n1 x\n2 x\n3 x\n4 two words\n5 x\n6\n)\nqueue 1",
    "input = in$(Process)\nqueue 8",
    "input = in$(Process)\nshould_transfer_files = YES\nrequest_disk = 1GB\nqueue 8",
    "input = in$(Process)\ntransfer_input_files = in5, in$(Process), d/$(Step)/\nqueue 8",
    "arguments = $(f)\ninput = $(f)\noutput = $(f).out\nqueue f in (a b c d/e ./in5 in5 /bin/sh /dev/null d//f/)",
    "log = $(f)\nqueue f in (a b c d /tmp/e)",
]
COMPUTED = [
    "next = $(Process) + 1\narguments = $INT(next)\nqueue 8",
    "arguments = $RANDOM_INTEGER(1, 1000)\nqueue 8",
    "arguments = $Fn(Item)\nqueue in (a.x b.x c.x d.x e.x)",
    "of5 = five\narguments = x$(of$(Process))\nqueue 8",
    "request_memory = $(Process)\nqueue 8",
    "request_cpus = ProcId + 1\nqueue 8",
    "hold = $(Process) > 4\nqueue 8",
    '+Tag = "$(Process)"\nqueue 8',
    "input = in$(Process)\nrequest_disk = DiskUsage * 2\nqueue 8",
    "input = in$(Process)\ndisk_usage = 9\nqueue 8",
    "input = in$(Process)\nstream_input = true\ntransfer_input_files = a\nqueue 8",
    "getenv = V$(Process)\nqueue 8",
    'environment = "V$(Process)=1 V5=2"\nqueue 8',
    'output = o$(Process)\ntransfer_output_remaps = "o5 = five"\nqueue 8',
    "queue priority in (1 2 3 4 5)",
    "universe = parallel\nmachine_count = 1\narguments = $(Process)\nqueue 8",
]


@pytest.mark.parametrize("lines", PASTED + COMPUTED)
def test_a_template_changes_no_job(lines, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("V5", "five")
    (tmp_path / "in5").write_bytes(bytes(5000))
    (path := tmp_path / "job.sub").write_text(f"executable = /bin/echo\n{lines}\n")
    made, job = [], JobTemplate.job
    monkeypatch.setattr(JobTemplate, "job", lambda *arguments: made.append(job(*arguments)) or made[-1])
    fast = submit_file.read_requests(path, "ann")
    assert any(made) == (lines in PASTED)
    monkeypatch.setattr(submit_file, "_JOBS_BEFORE_TEMPLATE", 100)
    assert fast == submit_file.read_requests(path, "ann")
