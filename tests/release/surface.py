"""Write surface.txt, the list of what is promised: PYTHONPATH=tests python -m release.surface [--afresh]

A line is a kind, one or more subjects joined by ` | `, and what is promised of each:

    python matchlog.events.Fact: event jobs         members
    python matchlog.replay.why(job, log, *, at=...) a signature. The default `...` is not promised
    event job.held(*, job, reason='')               stored fields, with their defaults
    command matchlog why: ARG1 [--at=] [--json]     arguments and flags. `=` takes a value, and `[]` is optional
    json status .machines[]: cpus name              the keys of an object that --json prints
"""

import argparse
import ast
import re
import sys
from collections import defaultdict
from pathlib import Path

from release import command_surface, python_surface

FILE = Path(__file__).with_suffix(".txt")
LINE = re.compile(r"(\w+) (.+?)(?:: (.*)|\(((?:[^()]|\(\))*)\)( async)?)?")
#: A shorter tail that two subjects share is more likely chance than one type.
SHARED_WORDS = 4


def current():
    return lines([*python_surface.items(), *command_surface.items()])


def promised():
    return FILE.read_text().splitlines()


def lines(items):
    """One line for each `(kind, subject, tail)`, except that subjects with the same long tail share a line."""
    groups = defaultdict(list)
    for kind, subject, tail in sorted(set(items)):
        groups[kind, tail, None if len(tail.split()) >= SHARED_WORDS else subject].append(subject)
    return sorted(f"{kind} {' | '.join(subjects)}{tail}" for (kind, tail, _), subjects in groups.items())


def facts(listed):
    """Each single thing that the lines say, as `(subject, fact)`. An empty fact says that the subject exists."""
    found = set()
    for line in listed:
        kind, subjects, words, parameters, is_async = LINE.fullmatch(line).groups()
        for subject in (f"{kind} {each}" for each in subjects.split(" | ")):
            found.add((subject, ""))
            if kind == "python" and "." in subject:
                found.add((subject.rpartition(".")[0], ""))  # A member implies its class or module.
            if parameters is not None:
                found.update((subject, fact) for fact in _signature_facts(parameters))
                found.add((subject, "is async" if is_async else "is not async"))
            for word in (words or "").split():
                if kind == "command":
                    found.add((subject, f"takes {word.strip('[]')}"))
                    found.add((subject, "" if word.startswith("[") else f"requires {word}"))
                else:
                    found.add((f"{subject}.{word}", ""))
    return found


def _signature_facts(parameters):
    signature = ast.parse(f"def f({parameters}): pass").body[0].args
    for position, each in enumerate(signature.args, 1):
        yield f"takes {each.arg} as argument {position}"
    if signature.vararg:
        yield f"takes any number of arguments after {len(signature.args)}"
    defaults = [None] * (len(signature.args) - len(signature.defaults)) + signature.defaults + signature.kw_defaults
    for each, default in zip(signature.args + signature.kwonlyargs, defaults, strict=True):
        yield f"takes {each.arg}"
        if default is None:
            yield f"requires {each.arg}"
        elif (value := ast.unparse(default)) != "...":
            yield f"defaults {each.arg} to {value}"


def broken(before, after):
    """What would stop a program written against `before`: anything that has gone, or is newly required."""
    old, new = facts(before), facts(after)
    gone = {f"gone: {subject} {fact}" for subject, fact in old - new if not fact.startswith("requires")}
    required = {f"new: {each} {fact}" for each, fact in new - old if fact.startswith("requires") and (each, "") in old}
    return sorted(text.strip() for text in gone | required)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--afresh", action="store_true", help="write the list even if that breaks a promise")
    afresh, listed = parser.parse_args().afresh, current()
    if not afresh and (breaks := broken(promised(), listed)):
        sys.exit("\n".join([*breaks, "Restore these, or give each an upgrade step in CHANGELOG.md and use --afresh."]))
    FILE.write_text("".join(f"{line}\n" for line in listed))
    for path in python_surface.undocumented_exports():
        print(f"{path} is exported, but is not promised until a user doc shows it.", file=sys.stderr)


if __name__ == "__main__":
    main()
