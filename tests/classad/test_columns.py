"""The column path against the plain evaluator."""

import math

import numpy as np
import pytest

from matchlog.classad import ParseError, evaluate
from matchlog.classad.columns import Table, single_row, table
from support.classads import COMPARISONS, LITERALS, NAMES, Expressions

UNUSUAL = (
    "time()",
    "CurrentTime",
    "random(5)",
    "relTime(2)",
    "isUndefined(B)",
    'eval("TARGET.B")',
    "eval(C)",
    "size(TARGET)",
    'MY["a"]',
    "TARGET.TARGET.D",
    "countMatches(MY.A, {[B = 1], TARGET.C})",
    "unparse(B)",
    "unresolved(A)",
    "A",
    "TARGET.A",
)


def assert_agrees(slots, expression, job, my="slot", rows=None, now=0, seed=0):
    values = [
        evaluate(
            expression, *((slots[row], job) if my == "slot" else (job, slots[row])), now=now, seed=(seed << 32) + row
        )
        for row in (range(len(slots)) if rows is None else rows)
    ]
    options = {"my": my, "rows": rows, "now": now, "seed": seed}
    numbers = [float(value) if isinstance(value, (int, float)) else math.nan for value in values]
    truths = [isinstance(value, (int, float)) and value != 0 for value in values]
    # As text, so that NaN equals NaN and the zeros differ.
    assert list(map(repr, slots.numbers(expression, job, **options).tolist())) == list(map(repr, numbers)), expression
    assert slots.truth(expression, job, **options).tolist() == truths, expression


def play(seed):
    """Ask the same few questions again and again, while rows, jobs and the time change."""
    random = Expressions(seed, UNUSUAL if seed % 2 else ())
    texts = [*random.choices(LITERALS, k=8), *(random.expression(random.randrange(3)) for _ in range(seed % 5))]

    def changed(ad):
        name = "target" if random.random() < 0.003 else random.choice(NAMES).lower()
        text = random.choice(texts) if random.random() < 0.95 else random.expression(1)
        return {**ad, name: text} if random.random() < 0.8 else {key: ad[key] for key in ad if key != name}

    common = random.ad(2)
    slots = Table(changed(changed(common)) if seed % 3 else common for _ in range(random.choice((1, 8, 40))))
    jobs = [random.ad(1)]
    jobs += [changed(jobs[0]), changed(jobs[0])]
    questions = [(random.expression(3), random.choice(("slot", "job"))) for _ in range(3)]
    for _ in range(20):
        for _ in range(random.choice((0, 1, 1, 9))):
            row = random.randrange(len(slots))
            slots.append(changed(slots[row])) if random.random() < 0.1 else slots.replace(row, changed(slots[row]))
        expression, my = random.choice(questions)
        rows = random.choice((None, None, random.choices(range(len(slots)), k=random.randrange(8))))
        assert_agrees(slots, expression, random.choice(jobs), my, rows, random.choice((5, 5, 6)), random.randrange(2))


@pytest.mark.parametrize("first_seed", range(0, 90, 30))
def test_random_histories(first_seed):
    for seed in range(first_seed, first_seed + 30):
        play(seed)


@pytest.mark.parametrize("symbol", [*COMPARISONS, "&&", "||", "?:", "+", "-", "*", "/", "%", "? -A :", "&& !"])
def test_every_pair_of_values(symbol):
    texts = [*dict.fromkeys(LITERALS), "{1}", "[a = 1]", "relTime(2)", "relTime(3)", "absTime(2)", 'real("-INF")']
    assert_agrees(Table({"a": a, "b": b} for a in texts for b in texts), f"A {symbol} B", {})


def test_rows_at_the_limits():
    doubling = {f"x{n}": f"x{n + 1} + x{n + 1}" for n in range(17)}
    deep = {f"x{n}": f"x{n + 1} + 1" for n in range(300)}
    for chain, cuts in ((doubling, (3, 17)), (deep, (10, 196, 197, 198, 300))):
        slots = Table({**chain, f"x{cut}": "1"} for cut in cuts)
        outcomes = slots.truth("isError(x0) || x0", {}, my="slot")
        assert outcomes[0]
        assert not outcomes[-1]
        assert outcomes.tolist() == [evaluate("isError(x0) || x0", row) is True for row in slots]


def test_parts_that_are_each_within_the_limit_but_not_together():
    slots = Table({"s": f'"{"x" * length}"'} for length in (1, 2, 3, 4, 4000))
    expression = " && ".join(["size(S) > 0"] * 500)
    assert slots.truth(expression, {}, my="slot").tolist() == [True, True, True, True, False]
    assert_agrees(slots, expression, {})


def test_long_chains():
    slots = Table({"n": str(n), "name": f'"node{n}"'} for n in range(0, 4000, 400))
    assert_agrees(slots, " || ".join(f'Name == "NODE{n}"' for n in range(1500)), {})
    assert_agrees(slots, " + ".join(["N"] * 1500), {})


def test_a_column_with_more_expressions_than_are_planned():
    slots = Table({"gpus": f"{{GPU{n}}}", f"gpu{n}": f"[Memory = {n}]"} for n in range(100))
    for least in (10, 90):
        job = {"require": "Memory >= Least", "least": str(least)}
        assert slots.truth("countMatches(TARGET.Require, GPUs)", job, my="slot").sum() == 100 - least


def test_jobs_that_differ_in_an_attribute_which_only_a_new_row_reads():
    slots = Table([{"name": '"1"'}] * 6)
    first, second = {"x": "2"}, {"x": "3"}
    assert slots.numbers("eval(Name)", first, my="slot")[0] == slots.numbers("eval(Name)", second, my="slot")[0] == 1
    slots.replace(0, {"name": '"X"'})
    assert [slots.numbers("eval(Name)", job, my="slot")[0] for job in (second, first)] == [3, 2]


def test_a_term_that_is_far_behind():
    slots = Table({"a": str(n)} for n in range(10))
    assert_agrees(slots, "A + 1", {})
    for n in range(500):
        slots.replace(0 if n else 9, {"a": str(n)})
    assert_agrees(slots, "A + 1", {})


def test_results_are_the_same_when_nothing_can_be_cached(monkeypatch):
    monkeypatch.setattr(table, "CACHE_BYTES", 0)
    play(1)


def test_the_plain_evaluator_runs_only_for_what_changed(monkeypatch):
    starts = []
    monkeypatch.setattr(single_row, "sides", lambda *ads, real=single_row.sides: starts.append(ads) or real(*ads))
    slots = Table({"cpus": str(n), "os": f'"Alma{n % 3}"', "load": "0"} for n in range(1000))
    expression = 'TARGET.Cpus >= Wanted && regexp("[12]", TARGET.OS)'

    def evaluations(**job):
        starts.clear()
        slots.truth(expression, job, my="job")
        return len(starts)

    assert evaluations(wanted="1") == 3
    assert evaluations(wanted="2", owner='"someone"') == 0
    slots.replace(7, {**slots[7], "load": "1"})
    assert evaluations(wanted="1") == 0
    slots.replace(7, {**slots[7], "cpus": "0"})
    assert evaluations(wanted="1") == 1


def test_results_belong_to_the_caller():
    slots = Table([{"a": "1"}] * 9)
    slots.numbers("A", {}, my="slot")[:] = 0
    assert slots.numbers("A", {}, my="slot").all()


def test_random_ranks_differ_between_rows():
    assert len(np.unique(Table([{}] * 20).numbers("random()", {}, my="slot"))) == 20


def test_bad_arguments():
    slots = Table()
    assert slots.truth("true", {}, my="slot").tolist() == []
    assert slots.append({"a": "1 +"}) == 0
    assert slots.truth("isError(A)", {}, my="slot").tolist() == [True]
    with pytest.raises(ParseError):
        slots.truth("1 +", {}, my="slot")
    with pytest.raises(ValueError, match="'slot' or 'job'"):
        slots.truth("true", {}, my="machine")
    for rows in ([1], [-1], [True]):
        with pytest.raises(IndexError):
            slots.truth("true", {}, my="slot", rows=rows)
    with pytest.raises(IndexError):
        slots.replace(1, {})


@pytest.mark.parametrize("side", ["slot", "job"])
@pytest.mark.parametrize("call", ['member("a", Tags)', "member(Tag, TARGET.Tags)", "member(TARGET.Tag, MY.Tags)"])
def test_membership_of_indexed_lists_is_the_plain_evaluators(call, side):
    lists = ["{1, Name}", '"a"', "undefined", '{"a\\"", "b"}', '{"ab"}', "{}", '{"b", "A"}', '{", "}', '{"a", "b"}']
    table = Table([{"name": '"a"'}, *({"name": '"a"', "tags": text} for text in lists)])
    for change in (None, '{"B"}', '{"c", "a"}'):
        if change:
            table.replace(0, {"tags": change})
        for job in ({"tag": '"a"'}, {"tag": '"b"'}, {"tag": '", "'}, {"tag": "1"}, {}, {"tag": '"a"', "tags": '{"a"}'}):
            ads = [(table[row], job) if side == "slot" else (job, table[row]) for row in range(len(table))]
            for expression in (call, f"!{call}", f"isUndefined({call})"):
                expected = [evaluate(expression, *pair) is True for pair in ads]
                assert table.truth(expression, job, my=side).tolist() == expected
