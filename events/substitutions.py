"""The `$$()` references in a command, which a match fills in from its machine.

The negotiator never sees the command. It sees only the references, and the startd puts their values into the command.
"""

import re
from collections.abc import Callable

import msgspec

from matchlog.events.model import Command

#: `$$([expression])`, or `$$(Name)` with perhaps a `:default`.
SUBSTITUTION = re.compile(r"\$\$\((?:\[(.*?)\]|([A-Za-z_][\w.]*)(?::([^)]*))?)\)")


def reference(found: re.Match[str]) -> str:
    """A reference without the text of its default, which is as private as the rest of the command."""
    return f"$$({found[2]}:)" if found[3] else found[0]


def references(command: Command) -> tuple[str, ...]:
    """Each different reference in any of the command's words, paths or variables, sorted."""
    if b"$$(" not in msgspec.msgpack.encode(command):
        return ()
    seen: set[str] = set()

    def note(found: re.Match[str]) -> str:
        seen.add(reference(found))
        return ""

    substitute(command, note)
    return tuple(sorted(seen))


def substitute(command: Command, value_of: Callable[[re.Match[str]], str]) -> Command:
    """The command with every reference replaced."""

    def visit(data: object) -> object:
        if isinstance(data, dict):
            return {visit(key): visit(value) for key, value in data.items()}
        if isinstance(data, list | tuple):
            return list(map(visit, data))
        return SUBSTITUTION.sub(value_of, data) if isinstance(data, str) else data

    return msgspec.convert(visit(msgspec.to_builtins(command)), Command)
