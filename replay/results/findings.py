"""Says in a sentence or two what a change does to the waits."""

from matchlog.replay.results.cells import range_text, rounded
from matchlog.replay.results.metrics import Change, Verdict
from matchlog.replay.results.tables import Schedule
from matchlog.words import count, listed

_MOST_NAMED = 3
_WORDS: dict[Verdict, str] = {"lower": "Shorter", "higher": "Longer"}
_NO_EFFECT = "No clear change: every figure is exactly the baseline's, so it may have had nothing to act on here."


def finding(run: Schedule) -> str:
    if run.changes and all(each.is_zero for each in _all_changes(run)):
        return _NO_EFFECT
    sentences = [_overall(run.changes.get("mean_wait"))]
    if (unstarted := run.changes.get("unstarted")) and unstarted.mean:
        more = "more" if unstarted.mean > 0 else "fewer"
        sentences.append(f"Never started: {count(round(abs(unstarted.mean)) or 1, f'{more} job')}.")
    parts = run.by.get("user", {}).items()
    users = [(user, change) for user, figures in parts if (change := figures.changes.get("mean_wait"))]
    users.sort(key=lambda user: -abs(user[1].mean))
    for verdict, word in _WORDS.items():
        names = [f"{user or '(none)'} ({_seconds(change, '+')})" for user, change in users if change.verdict == verdict]
        if names and len(users) > 1:
            sentences.append(f"{word} for {listed(names, _MOST_NAMED)}.")
    return " ".join(sentences)


def _all_changes(run: Schedule) -> list[Change]:
    parts = [run, *(figures for parts in run.by.values() for figures in parts.values())]
    return [change for figures in parts for change in figures.changes.values()]


def _overall(change: Change | None) -> str:
    if change is None:
        return "No job starts."
    if change.verdict not in _WORDS:
        return "No clear change in the mean wait."
    size = _seconds(change).removeprefix("-")
    bounds = ""
    if change.range and change.range[0] < change.range[1]:
        low, high = sorted(map(abs, change.range))
        bounds = f" ({range_text((low, high), ',')} s)"
    return f"The mean wait is {size} {_WORDS[change.verdict].lower()}{bounds}."


def _seconds(change: Change, sign: str = "") -> str:
    return f"{rounded(change.mean, change.range, 1 if abs(change.mean) < 100 else 0, f'{sign},')} s"
