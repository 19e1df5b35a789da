"""The evaluator against HTCondor: its recorded results, and its bindings on random expressions."""

import json
from itertools import groupby

import pytest

from matchlog.classad import Ad, ParseError, evaluate, parse_ad
from matchlog.classad.syntax import parse_expression, unparse
from support import ROOT, unavailable
from support.classads import Expressions, described

CASES = [json.loads(line) for line in (ROOT / "tests/data/classad/cases.jsonl").read_text("utf-8").splitlines()]
TOPICS = {topic: list(cases) for topic, cases in groupby(sorted(CASES, key=lambda c: c["topic"]), lambda c: c["topic"])}

# The accidents that matchlog does not copy. docs/reference/classad/classad.md lists them by kind.
DIFFERENCES = {
    "[;]",
    "a..b",
    'absTime("junk")',
    '{} =?= split("")',
    '{} =!= split("")',
    'join(",", TARGET.Things)',
    "RIGHT.Both",
    "ad.Both",
    "isUndefined(Left)",
    "Right",
    "unparse(Fancy)",
    "evalInEachContext(Capability, AvailableGPUs)",
    "evalInEachContext(MY.Missing, AvailableGPUs)",
    "countMatches(Capability, AvailableGPUs)",
}


def result(case, rewrite=str):
    try:
        return described(evaluate(rewrite(case["expr"]), parse_ad(case["my"]), parse_ad(case["target"])))
    except ParseError:
        return {"type": "syntax-error", "value": None}


@pytest.mark.parametrize("cases", TOPICS.values(), ids=list(TOPICS))
def test_recorded_results(cases):
    for case in cases:
        if "quirk" not in case or case["expr"] not in DIFFERENCES:
            assert result(case) == {"type": case["type"], "value": case["value"]}, case


def test_printing_keeps_the_meaning():
    for case in CASES:
        assert result(case, lambda text: unparse(parse_expression(text))) == result(case), case


@pytest.fixture(scope="module")
def classad2():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CONDOR_CONFIG", "ONLY_ENV")
        try:
            import htcondor2  # noqa: F401, I001 (turns on the daemons' look-up rules and functions)
            import classad2
        except ImportError:
            unavailable("needs the htcondor bindings")
    return classad2


def as_scalar(expression):
    """The bindings convert containers lazily and reject broken UTF-8, so both sides reduce a result to ASCII."""
    return (
        f'isList({expression}) ? "list" : isClassAd({expression}) ? "ad"'
        f" : isString({expression}) ? string(splitUserName({expression})) : {expression}"
    )


def disagreement(classad2, generator):
    expression = as_scalar(f"({generator.expression(3)})")
    my, target = Ad(generator.ad(2)), Ad(generator.ad(2))
    theirs = classad2.ExprTree(expression).eval(classad2.ClassAd(str(my)), classad2.ClassAd(str(target)))
    if isinstance(theirs, classad2.Value):
        theirs = evaluate(theirs.name)
    ours = evaluate(expression, my, target)
    return None if described(ours) == described(theirs) else (expression, my, target, ours, theirs)


@pytest.mark.parametrize("seed", range(4))
def test_random_expressions_agree_with_the_bindings(classad2, seed):
    generator = Expressions(seed)
    for _ in range(400):
        assert disagreement(classad2, generator) is None
