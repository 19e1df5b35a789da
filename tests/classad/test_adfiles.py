import gzip
import json
import random
import tracemalloc

import pytest

from matchlog.classad import ParseError, read_ads
from matchlog.classad.adfiles import attributes, buffer, long_form, long_form_fast, recognise, stream_ads
from matchlog.classad.syntax import parse_expression, unparse
from matchlog.textfile import read_start
from support import ROOT, shared

DATA = ROOT / "tests/data/adfiles"
FORMS = ["long", "new", "json", "xml"]


@pytest.fixture
def saved(tmp_path):
    def save(content):
        path = tmp_path / "ads"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


def meaning(ads):
    return [{name: unparse(parse_expression(text)) for name, text in ad.texts.items()} for ad in ads]


def sample(form):
    return (DATA / f"queue.{form}").read_text(encoding="utf-8")


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_ads(form):
    assert recognise(sample(form)) == form
    first, second = ads = read_ads(DATA / f"queue.{form}")
    assert (first["procid"], second["ProcId"], first["Big"], first["Neg"]) == (0, 1, 1e20, -3)
    assert (first["Path"], first["Ends"], first["Fake"]) == ("C:\\temp", "ends\\", "/Expr(1)/")
    assert first["Quote"] == 'say "<hi>" & é'
    assert "ClusterId" in list(first)
    assert meaning(ads) == meaning(read_ads(DATA / "queue.new"))


SAVED_AS = {
    "windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "gzip": lambda text: gzip.compress(text.encode()),
    "trailing spaces": lambda text: text.replace("\n", " \t\n"),
    "no final newline": str.rstrip,
    "heading": lambda text: "\n# Monday\n\n-- Schedd: ap.example : <127.0.0.1:9618>\n" + text,
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("change", SAVED_AS.values(), ids=list(SAVED_AS))
def test_file_as_people_save_it(saved, form, change):
    assert meaning(read_ads(saved(change(sample(form))))) == meaning(read_ads(DATA / "queue.new"))


@pytest.mark.parametrize("form", FORMS)
def test_joined_dumps_keep_their_lines_across_blocks(saved, monkeypatch, form):
    lines = [placed.line for placed in stream_ads(DATA / f"queue.{form}")]
    assert lines == {"long": [1, 12], "new": [2, 4], "json": [2, 26], "xml": [4, 19]}[form]
    height = sample(form).count("\n")
    expected = meaning(read_ads(DATA / "queue.new")) * 20
    monkeypatch.setattr(buffer, "BLOCK_CHARS", 100)
    placed = list(stream_ads(saved(sample(form) * 20)))
    assert [each.line for each in placed] == [copy * height + line for copy in range(20) for line in lines]
    assert meaning(each.ad for each in placed) == expected


SMALL_FILES = {
    "empty": ("", []),
    "empty json": ("[\n]\n", []),
    "empty xml": ("<classads>\n</classads>", []),
    "comment inside an ad": ("A=1\n# note\n  b  =  2\n", [{"a": "1", "b": "2"}]),
    "last spelling wins": ("A = 1\na = 2\n", [{"a": "2"}]),
    "quoted name": ("'Odd = Name' = 1\n", [{"odd = name": "1"}]),
    "new with comments": ('// pool\n[a = 1; /* ]; */ b = "]";\n] [a = 2]', [{"a": "1", "b": '"]"'}, {"a": "2"}]),
    "json lines": ('{"a": 1}\n{"a": true}\n{"a": 1.0}\n{"a": "1"}', [{"a": a} for a in ("1", "true", "1.0", '"1"')]),
    "json mark inside a string": (r'{"a": "x\"\/Expr(1)\/"}', [{"a": r'"x\"/Expr(1)/"'}]),
    "json half surrogate": (r'{"a": "\ud800"}', [{"a": '"\ufffd"'}]),
    "table": ('f([["Name", "Cpus"], ["007", "24.0"]]);', [{"name": '"007"', "cpus": "24.0"}]),
    "xml infinity": ('<c><a n="a"><r>-INF</r></a></c>', [{"a": 'real("-INF")'}]),
    "xml time": ('<c><a n="a"><rt>1:00</rt></a><!-- </c> --></c>', [{"a": 'relTime("1:00")'}]),
}


@pytest.mark.parametrize(("text", "expected"), SMALL_FILES.values(), ids=list(SMALL_FILES))
def test_small_file(saved, text, expected):
    assert [ad.texts for ad in read_ads(saved(text))] == expected


def test_history_banners_follow_their_ads(saved):
    banners = ["*** Offset = 0 ClusterId = 1", "*** SPAWN ClusterId=2", "*** EPOCH ClusterId=3"]
    text = "".join(f"ClusterId = {number}\n{banner}\n" for number, banner in enumerate(banners, 1))
    assert recognise(text) == "history"
    placed = [(ad["ClusterId"], line, banner) for ad, line, banner in stream_ads(saved(text))]
    assert placed == list(zip([1, 2, 3], [1, 3, 5], banners, strict=True))


@pytest.mark.parametrize("text", ["", "; Version: 2\n1 0 5", "JobID|User\n", "000 (001.000.000) x", "<html>", "[pool]"])
def test_other_files_are_not_recognised(text):
    assert recognise(text) is None


ENTITIES = '<?xml version="1.0"?>\n<!DOCTYPE classads [<!ENTITY e "x">]>\n<classads><c><a n="a"><s>&e;</s></a></c>'
BAD_FILES = {
    "long expression": ("A = 1\n\nB = 2 + * 3\n", 3, 9, "in B: "),
    "long, after backslashes": ('A = "\\a\\b" + * 3\n', 1, 14, "in A: "),
    "long, no assignment": ("A = 1\nhello there\n", 2, 1, "expected an ad's Name = expression"),
    "long, cut in a string": ('A = 1\nB = "x', 2, 5, "may be truncated"),
    "long, cut in a number": (sample("long").rpartition("E+20")[0], 12, 1, "truncated"),
    "history, cut": ("A = 1\n*** Offset = 0\nA = 2\nB = 3", 3, 1, "truncated"),
    "new expression": ("[a = 1]\n[a = 1;\n b = 2 + * 3]", 3, 10, ""),
    "new, stray text": ("[a = 1] x", 1, 9, "expected ["),
    "json expression": ('[{"a": 1,\n "b": "\\/Expr(\\"x\\" + * 3)\\/"}]', 2, 23, "in b: "),
    "json syntax": ('[{"a": 1}, {"a" 1}]', 1, 17, "bad JSON"),
    "json, not an ad": ('[{"a": 1}, 5]', 1, 12, "expected {"),
    "json, deep": ('{"a": ' + "[" * 60 + "]" * 60 + "}", 1, 7, "nested more than 50"),
    "json, very deep": ('{"a": ' + "[" * 100_000, 1, 1, "nested too deeply"),
    "table, short row": ('f([["a", "b"],\n["1"]])', 2, 1, "a row of 2 values"),
    "xml expression": ('<c>\n<a n="a"><e>1 &lt; * 3</e></a></c>', 2, 20, "in a: "),
    "xml syntax": ('<classads>\n<c>\n<a n="a"><i>1</r></a></c>', 3, 16, "bad XML: mismatched tag"),
    "xml value": ('<c><a n="a"><i>one</i></a></c>', 1, 13, "is not a ClassAd value"),
    "xml, deep": ('<c><a n="a">' + "<l>" * 5000 + "</l>" * 5000 + "</a></c>", 1, 13, "nested more than 50"),
    "xml entity declared": (ENTITIES, 2, 1, "entities are never expanded"),
    "xml entity used": ('<c><a n="a"><s>&e;</s></a></c>', 1, 16, "undefined entity"),
}


@pytest.mark.parametrize(("text", "line", "column", "cause"), BAD_FILES.values(), ids=list(BAD_FILES))
def test_bad_file_names_its_place(saved, text, line, column, cause):
    path = saved(text)
    with pytest.raises(ParseError) as raised:
        read_ads(path)
    assert str(raised.value).startswith(f"{path}, line {line}, column {column}: ")
    assert cause in raised.value.cause


def test_column_is_right_far_along_one_line(saved):
    good = "[" + '{"a": 1},' * 30_000
    with pytest.raises(ParseError, match=f"line 1, column {len(good) + 1}: "):
        read_ads(saved(good + "x]"))


@pytest.mark.parametrize(
    ("form", "opening", "closing"), [("new", "\n[", "]\n"), ("json", "\n{", "\n}"), ("xml", "\n<c>", "\n</c>")]
)
def test_file_cut_inside_an_ad_is_refused(saved, form, opening, closing):
    text = sample(form)
    start, end = text.rindex(opening) + 1, text.rindex(closing) + len(closing.rstrip())
    for cut in range(start + 2, end, 3):
        with pytest.raises(ParseError, match="truncated"):
            read_ads(saved(text[:cut]))
    for cut in range(end, len(text)):
        assert len(read_ads(saved(text[:cut]))) == 2


@pytest.mark.parametrize("form", FORMS)
def test_damaged_file_is_refused_or_gives_valid_ads(saved, form):
    draw, text, refused = random.Random(1), sample(form), 0
    for _ in range(150):
        at = draw.randrange(len(text))
        path = saved(text[:at] + draw.choice("\"'\\[]{}<>/;=&\n#") + text[at + draw.randrange(4) :])
        try:
            ads = read_ads(path)
        except ParseError as error:
            assert error.path == path and error.line and error.column
            refused += 1
        else:
            assert all(parse_expression(expression) for ad in ads for expression in ad.texts.values())
    assert refused > 30


LIMITS = {
    "line": (buffer, "MAX_LINE_CHARS", "A = " + "1" * 200_000, "line is longer"),
    "ad": (buffer, "MAX_AD_CHARS", '{"a": "' + "x" * 200_000, "does not end within"),
    "names": (attributes, "MAX_NAMES", "".join(f"A{n} = 1\n" for n in range(101)), "different attribute names"),
}


@pytest.mark.parametrize(("module", "limit", "text", "cause"), LIMITS.values(), ids=list(LIMITS))
def test_limit(saved, monkeypatch, module, limit, text, cause):
    monkeypatch.setattr(module, limit, 100)
    with pytest.raises(ParseError, match=cause):
        read_ads(saved(text))


@pytest.mark.parametrize(
    "ad", ['A = "%s"\n\n', '[a = "%s"]', '{"a": "%s"}', '<c><a n="a"><s>%s</s></a></c>'], ids=FORMS
)
def test_streaming_holds_little_of_the_file(saved, monkeypatch, ad):
    for module in (attributes, long_form):
        monkeypatch.setattr(module, "MEMO_ENTRIES", 50)
    path = saved("".join(ad % str(number).zfill(900) for number in range(4_000)))
    tracemalloc.start()
    try:
        count = sum(1 for _ in stream_ads(path))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert count == 4_000
    assert peak < path.stat().st_size / 2


def test_public_files_have_their_known_counts():
    public = shared("data/public")
    checked = 0
    for name, facts in json.loads((public / "facts.json").read_text())["files"].items():
        if name.startswith(("status/", "queue/")) or name.endswith((".history", "steele.json.gz")):
            assert recognise(read_start(public / name)), name
            ads = read_ads(public / name)
            assert len(ads) == (facts.get("records") or facts.get("ads") or facts["slots"]), name
            if "total_cpus" in facts:
                slots = [ad for ad in ads if ad.get("MyType", "Machine") == "Machine"]
                assert (len(slots), sum(ad["Cpus"] for ad in slots)) == (facts["slots"], facts["total_cpus"]), name
            checked += 1
    assert checked == 12


@pytest.mark.parametrize(
    ("long", "twin", "key"),
    [
        ("history.gz", "history.json.gz", "globaljobid"),
        ("status-before.long.gz", "status-before.json.gz", "name"),
        ("status-mid.long.gz", "status-mid.json.gz", "name"),
        ("queue-mid.long.gz", "queue-mid.json.gz", "globaljobid"),
    ],
)
def test_recorded_twins_agree(long, twin, key):
    ours, theirs = (
        {ad[key]: ad for ad in meaning(read_ads(shared(f"data/recorded-pool/{name}")))} for name in (long, twin)
    )
    assert ours and ours == theirs


def many_ads(seed, number=400):
    """Two layouts, whose lines are constant, shared or unique, and now and then not what they have been so far."""
    rng = random.Random(seed)
    odd = ["a + 1", '"x\\"y"', "-0.5", "undefined", "{1, 2}", '"a = b"', "TRUE", "1e3"]
    for index in range(number):
        values = {"Arch": '"X.*(64"', "Name": f'"n{index}"', "Disk": rng.randrange(10**6), "Rank": rng.choice(odd)}
        values |= {"GPUs": rng.randrange(2)} if rng.random() < 0.3 else {}
        if index > 100 and rng.random() < 0.1:
            values[rng.choice(list(values))] = rng.choice(odd)
        lines = [f"{name} = {value}" for name, value in values.items()]
        if rng.random() < 0.05:
            lines[-1] = rng.choice(["# note", "Disk=7 ", "Other = 1", "'Odd = Name' = 1", f"{lines[-1]}\n"])
        yield "\n".join(lines) + (f"\n*** ProcId = {index} \n" if seed % 2 == 0 else "\n\n")


@pytest.mark.parametrize("seed", range(5))
def test_ads_read_by_their_layout_are_those_read_line_by_line(saved, monkeypatch, seed):
    def read():
        return [(list(each.ad.texts.items()), each.line, each.banner) for each in stream_ads(path)]

    path, hits, read_one = saved("".join(many_ads(seed))), [], long_form_fast.Layouts.read
    monkeypatch.setattr(long_form_fast, "ADS_PER_COMPILATION", 10**9)
    expected = read()
    monkeypatch.setattr(long_form_fast, "ADS_PER_COMPILATION", 16)
    monkeypatch.setattr(buffer, "BLOCK_CHARS", 2000)
    monkeypatch.setattr(long_form_fast.Layouts, "read", lambda *given: hits.append(found := read_one(*given)) or found)
    assert read() == expected
    assert sum(map(bool, hits)) > len(expected) / 2


@pytest.mark.parametrize("name", ["Arch", "Name", "Disk", "Rank"])
def test_a_bad_line_in_a_known_layout_has_its_place(saved, name):
    values = {"Arch": '"X.*(64"', "Name": 1, "Disk": 1, "Rank": 1} | {name: "1 +* 2"}
    text = "".join([*many_ads(1, 600), *(f"{key} = {value}\n" for key, value in values.items()), "\n"])
    with pytest.raises(ParseError) as refusal:
        read_ads(saved(text))
    assert (refusal.value.line, refusal.value.column) == (text.count("\n", 0, text.index("+*")) + 1, 11)


@pytest.mark.parametrize("ending", ["", "\n"])
def test_a_dump_that_has_lost_its_blank_lines_is_not_read_as_one_ad(saved, ending):
    ad = "".join(f"{name} = 1\n" for name in "ABCDEF")
    with pytest.raises(ParseError, match="line 1, column 1: this ad sets 6 names in 12 lines"):
        read_ads(saved(ad * 2 + ending))
