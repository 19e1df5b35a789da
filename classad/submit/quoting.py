"""HTCondor's two ways to write a list of arguments or an environment: old (plain) and new (quoted)."""

import re
from collections.abc import Iterable, Mapping

from matchlog.classad.config.lines import excerpt
from matchlog.classad.errors import ParseError

_SPACE = " \t\r\n"
_QUOTED = re.compile(r"'((?:[^']|'')*+)'")
_WORD_OR_STRAY_QUOTE = re.compile(rf"(?:[^'{_SPACE}]|{_QUOTED.pattern})++|(?P<stray>')")


def job_arguments(ad: Mapping[str, object]) -> list[str]:
    """A job's arguments, without the program: from `Arguments`, or else from the old-style `Args`."""
    if new := _text(ad, "Arguments"):
        return split_words(new)
    return split_plain(_text(ad, "Args"))


def job_environment(ad: Mapping[str, object]) -> dict[str, str]:
    """The variables that a job asks for: from `Environment`, or else from the old-style `Env`."""
    if new := _text(ad, "Environment"):
        return to_variables(split_words(new))
    return to_variables(_text(ad, "Env").split(_text(ad, "EnvDelim") or ";"))


def split_plain(text: str) -> list[str]:
    return re.findall(f"[^{_SPACE}]+", text)


def split_words(text: str) -> list[str]:
    """New style: white space separates, single quotes protect, and a doubled one inside them is itself."""
    words = []
    for word in _WORD_OR_STRAY_QUOTE.finditer(text):
        if word["stray"]:
            raise ParseError(f"a single quote is not closed in {excerpt(text)}")
        words.append(_QUOTED.sub(lambda quoted: quoted[1].replace("''", "'"), word[0]))
    return words


def join_words(words: Iterable[str]) -> str:
    """The inverse of `split_words`. Like HTCondor, it quotes only the characters that need it."""

    def protect(run: re.Match[str]) -> str:
        return "'" + run[0].replace("'", "''") + "'"

    return " ".join(re.sub(f"['{_SPACE}]+", protect, word) or "''" for word in words)


def split_command(text: str) -> list[str]:
    """New style as a submit file has it: inside double quotes, where a double quote is doubled."""
    match = re.fullmatch(r'"((?:[^"]|"")*+)"', text)
    if not match:
        raise ParseError(f'{excerpt(text)} must end at its closing double quote; write one inside it as ""')
    return split_words(match[1].replace('""', '"'))


def to_variables(entries: Iterable[str]) -> dict[str, str]:
    variables = {}
    for entry in filter(str.strip, entries):
        name, equals, value = entry.lstrip().partition("=")
        if not name or not equals:
            raise ParseError(f"expected NAME=value in the environment, found {excerpt(entry)}")
        variables[name] = value
    return variables


def _text(ad: Mapping[str, object], name: str) -> str:
    value = ad.get(name)
    return value if isinstance(value, str) else ""
