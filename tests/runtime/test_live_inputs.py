"""Sizes, times, commands and machines as people write them, and what is refused before it reaches the log."""

from datetime import timedelta

import pytest

from matchlog import Expression, MatchlogError, connect
from matchlog.cli.live_options import attributes
from matchlog.events import JobRemoved, MemoryLog
from matchlog.runtime.live import Change, is_submit_file
from matchlog.runtime.live.specs.job import command_request
from matchlog.runtime.live.specs.machine import make_offers
from matchlog.units import MIB, parse_milliseconds, parse_size


@pytest.mark.parametrize(("text", "mib"), [("16GB", 16384), (" 1.5 gib ", 1536), (512, 512), ("1k", 1), ("2T", 2**21)])
def test_sizes(text, mib):
    assert parse_size("memory", text, MIB) == mib


@pytest.mark.parametrize("text", [5400, "5400", "90m", "1h30m", "1.5H", "01:30:00", "90:00", timedelta(minutes=90)])
def test_times(text):
    assert parse_milliseconds("estimate", text) == 5_400_000


@pytest.mark.parametrize(
    ("command", "options", "words"),
    [
        ("sleep 1", {}, "list of words"),
        ([], {}, "list of words"),
        ([""], {}, "needs a program"),
        (["a\0b"], {}, "no NUL"),
        (["\udcff"], {}, "UTF-8"),
        (["true"], {"cpus": 0}, "cpus must be"),
        (["true"], {"cpus": 1.5}, "cpus must be"),
        (["true"], {"memory": "lots"}, "memory must be"),
        (["true"], {"memory": -1}, "memory must be"),
        (["true"], {"estimate": "soon"}, "estimate must be"),
        (["true"], {"time_limit": float("nan")}, "time_limit must be"),
        (["true"], {"members": 10**9}, "a gang has"),
        (["true"], {"resources": {"lane_*": 1}}, "cannot name a resource"),
        (["true"], {"requirements": "Cpus >"}, "not a ClassAd expression"),
        (["true"], {"env": {"A=B": "1"}}, "cannot name an environment variable"),
        (["true"], {"by": "Rack"}, "needs one of them"),
    ],
)
def test_a_bad_job_is_refused(command, options, words):
    with pytest.raises(MatchlogError, match=words):
        command_request(command, "ann", **options)


@pytest.mark.parametrize(
    "word", ["r1", "rack-1", "Rack", "db.main", "10.0.0.1", "feature/x", "1234e56", "12", "true", "a + b", ""]
)
def test_text_is_a_string(word):
    assert command_request(["true"], "ann", attrs={"Rack": word}).attrs["rack"] == f'"{word}"'
    assert make_offers("m", None, attrs={"Rack": word})[0].advert.attrs["rack"] == f'"{word}"'


@pytest.mark.parametrize("text", ["True", "1e-3", "Row", "RequestCpus-1", "TARGET.Rack", "a + b", '"r1"'])
def test_an_expression_has_a_type_of_its_own_unless_its_name_says_so(text):
    attrs = command_request(["true"], "ann", attrs={"Rack": Expression(text), "Rank": text}).attrs
    assert attrs["rack"] == attrs["rank"] == text


def test_on_the_command_line_only_a_plain_number_is_a_number():
    given = attributes(["a=12", "b=-0.5", "c=True", "d=007", "e=1.10", "f=1234e56", "g=x/y"], ["h=a+1"])
    assert list(command_request(["true"], "ann", attrs=given).ad.values()) == [
        12,
        -0.5,
        True,
        "007",
        "1.10",
        "1234e56",
        "x/y",
        13,
    ]


def test_a_job_that_ends_while_its_cluster_is_being_removed_is_no_error():
    class Racing(MemoryLog):
        def append(self, events, **stamp):
            if isinstance(events[0], JobRemoved):
                super().append(events[:1])
            return super().append(events, **stamp)

    with connect(Racing()) as client:
        client.submit(["true"], count=2)
        assert client.remove("1") == [Change("1.1")]
        assert client.remove(*client.submit(["true"]))[0].refusal


def test_a_misspelt_option_gets_a_guess():
    with pytest.raises(TypeError, match="did you mean memory"):
        command_request(["true"], "ann", memroy=1)


def slots(tmp_path, text, **options):
    (tmp_path / "config").write_text(f"NUM_CPUS = 8\nMEMORY = 8000\n{text}\n")
    offers = make_offers("m", None, config=tmp_path / "config", **options)
    return [
        (o.advert.name, o.advert.cpus, o.advert.resources["memory"], o.advert.static, o.devices.get("gpus"))
        for o in offers
    ]


def test_slot_types_share_out_a_machine_and_its_devices(tmp_path):
    text = """MACHINE_RESOURCE_GPUs = GPU-a, GPU-b
    NUM_SLOTS_TYPE_1 = 2
    SLOT_TYPE_1 = cpus = 1, ram=25%, gpus=1, swap=10%
    NUM_SLOTS_TYPE_2 = 1
    SLOT_TYPE_2_PARTITIONABLE = True"""
    assert slots(tmp_path, text) == [
        ("slot1@m", 1, 2000, True, ["GPU-a"]),
        ("slot2@m", 1, 2000, True, ["GPU-b"]),
        ("slot3@m", 6, 4000, False, []),
    ]
    assert [slot[1:4] for slot in slots(tmp_path, "use FEATURE : StaticSlots")] == [(1, 1000, True)] * 8
    assert [slot[1:4] for slot in slots(tmp_path, "use FEATURE : PartitionableSlot")] == [(8, 8000, False)]
    assert [slot[1] for slot in slots(tmp_path, "", slots=3)] == [3, 3, 2]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("NUM_SLOTS = 9", "too little for its slots"),
        ("NUM_SLOTS = 1000000000", "line 3: NUM_SLOTS must be"),
        ("NUM_SLOTS_TYPE_1 = 2\nSLOT_TYPE_1 = 3/4", "too little for its slots"),
        ("NUM_SLOTS_TYPE_1 = 1\nSLOT_TYPE_1 = cpus=1/0", "line 4: SLOT_TYPE_1 must be"),
        ("MACHINE_RESOURCE_lane_* = -2", "line 3: MACHINE_RESOURCE_LANE_"),
        ("START = (", "line 3"),
    ],
)
def test_a_bad_machine_is_refused_with_its_line(tmp_path, text, words):
    with pytest.raises(MatchlogError, match=words):
        slots(tmp_path, text)


@pytest.mark.parametrize(
    ("content", "mode", "expected"),
    [
        (b"\xef\xbb\xbfExecutable = x\r\nQueue\r\n", 0o755, True),
        (b"executible = x\n", 0o644, True),
        (b"#!/bin/sh\nqueue\n", 0o755, False),
        (b"\x7fELF\0\0", 0o755, False),
    ],
)
def test_a_submit_file_is_known_by_its_content(tmp_path, content, mode, expected):
    (file := tmp_path / "job").write_bytes(content)
    file.chmod(mode)
    assert is_submit_file(str(file)) is expected


@pytest.mark.parametrize(("by", "count"), [("Rak", 1), ("rack", 0), ("Name", 0)])
def test_affinity_by_an_attribute_that_no_machine_has_gets_a_warning(by, count):
    warnings = []
    with connect(MemoryLog()) as client:
        client.log.append([offer.advert for offer in make_offers("box", None, attrs={"Rack": "r1"})])
        client.submit(["true"], apart="db", by=by, warn=warnings.append)
    assert len(warnings) == count
