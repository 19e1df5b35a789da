"""The only code that loads HTCondor's bindings, which hold the GIL and can block. It runs as a script, in a child.

Each line on standard input is one call, and each line on standard output its answer, both in JSON.
Ads travel as lower-case names to expression text. Without `--write`, the calls that change a pool do not exist.
"""

import json
import os
import re
import signal
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

Texts = dict[str, str]

#: As the bindings print an ad, only its own attributes have exactly this indent, and no string spans lines.
_NEXT_ATTRIBUTE = re.compile(r"(?:; )?\n {8}(?=\S)")
_LINE_BREAK = re.compile(r"\s*\n\s*")
_ESCAPED_BYTES = re.compile(r"\\\\|((?:\\[23][0-7]{2})+)")
#: SetAttribute_PostSubmitClusterChange, which the bindings do not name. It lets an edit reach clusters' own ads.
_CLUSTER_ADS = 128


def _characters(escape: re.Match[str]) -> str:
    """The bindings spell each byte past ASCII in octal. An owner can use any, and the log holds only UTF-8."""
    if not escape[1]:
        return escape[0]
    return bytes(int(digits, 8) for digits in escape[1].split("\\")[1:]).decode(errors="replace")


def texts_of(ad: object) -> Texts:
    texts = {}
    for attribute in _NEXT_ATTRIBUTE.split(_ESCAPED_BYTES.sub(_characters, str(ad)).removesuffix("\n    ]"))[1:]:
        name, _, text = attribute.partition(" = ")
        texts[name.lower()] = _LINE_BREAK.sub(" ", text).strip() if "\n" in text else text
    return texts


def _operations(may_write: bool) -> dict[str, Callable[..., object]]:
    import classad2
    import htcondor2

    def schedd(at: Texts) -> Any:
        return htcondor2.Schedd(classad2.ClassAd(at))  # A new one each time, since a restart changes the address.

    def collect(pool: str | None, kind: str, constraint: str, projection: list[str]) -> list[Texts]:
        return list(map(texts_of, htcondor2.Collector(pool).query(htcondor2.AdType[kind], constraint, projection)))

    def query(at: Texts, constraint: str, projection: list[str], limit: int) -> list[Texts]:
        return list(map(texts_of, schedd(at).query(constraint, projection, limit=limit)))

    def totals(at: Texts, constraint: str) -> Texts:
        return texts_of(schedd(at).query(constraint, opts=htcondor2.QueryOpts.SummaryOnly)[0])

    def history(
        at: Texts, until: str, limit: int, constraint: str = "true", projection: Sequence[str] = ()
    ) -> list[Texts]:
        return list(map(texts_of, schedd(at).history(constraint, list(projection), limit, classad2.ExprTree(until))))

    def knobs(at: Texts, pattern: str) -> Texts:
        remote = htcondor2.RemoteParam(classad2.ClassAd(at))
        found = {name.upper(): remote[name] for name in remote if re.match(pattern, name.upper())}
        return {name: "" if text == "Not defined" else text for name, text in found.items()}

    def priorities(at: Texts) -> list[Texts]:
        return list(map(texts_of, htcondor2.Negotiator(classad2.ClassAd(at)).getPriorities()))

    def identity(at: Texts) -> str:
        return str(htcondor2.ping(classad2.ClassAd(at), "QMGMT_WRITE_CMD")["MyRemoteUserName"])

    def ping(at: Texts) -> None:
        htcondor2.ping(classad2.ClassAd(at), "READ")

    def edit(at: Texts, jobs: list[str] | str, name: str, text: str) -> None:
        schedd(at).edit(jobs, name, text)

    def edit_clusters(at: Texts, constraint: str, name: str, text: str) -> None:
        schedd(at).edit(f"ProcId =?= undefined && ({constraint})", name, text, htcondor2.TransactionFlag(_CLUSTER_ADS))

    def act(at: Texts, action: str, constraint: str) -> int:
        return int(schedd(at).act(htcondor2.JobAction[action], constraint)["TotalSuccess"])

    def submit(at: Texts, description: Texts) -> int:
        return int(schedd(at).submit(htcondor2.Submit(description)).cluster())

    def reschedule(at: Texts) -> None:
        schedd(at).reschedule()

    reading: list[Callable[..., object]] = [collect, query, totals, history, knobs, priorities, identity, ping]
    writing: list[Callable[..., object]] = [edit, edit_clusters, act, submit, reschedule] if may_write else []
    return {operation.__name__: operation for operation in reading + writing}


def main() -> None:
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Whatever the library prints must not be read as an answer.
    # The kernel enforces the deadline, so it holds while the GIL is taken and after the parent has been killed.
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGALRM])
    operations = None
    for line in sys.stdin:
        name, seconds, arguments = json.loads(line)
        try:
            operations = operations or _operations("--write" in sys.argv)
            signal.setitimer(signal.ITIMER_REAL, seconds)
            answer = [operations[name](*arguments), None]
        except Exception as error:
            answer = [None, " ".join(str(error).split()) or type(error).__name__]
        signal.setitimer(signal.ITIMER_REAL, 0)
        print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    with suppress(BrokenPipeError):  # The parent has been killed.
        main()
