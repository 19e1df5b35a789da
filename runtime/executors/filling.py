"""Puts the values that a match gave a job's `$$()` references into its command."""

import re
from pathlib import PurePath

from msgspec.structs import replace

from matchlog.events.model import Command
from matchlog.events.substitutions import reference, references, substitute


def filled_in(command: Command, match_attrs: dict[str, str]) -> Command:
    if not match_attrs:
        return command
    from matchlog.classad import Ad  # Work without expressions never loads the language.

    # The negotiator filled in the command's public copy, which is an empty program and then its references.
    ad = Ad(match_attrs)
    words = ad.get("matchedargv")
    values = dict(zip(references(command), words[1:] if isinstance(words, list) else (), strict=False))

    def value_of(found: re.Match[str]) -> str:
        if not found[2]:
            return str(values.get(reference(found), found[0]))
        if (name := f"match_{found[2].lower()}") not in match_attrs:
            return found[0] if found[3] is None else found[3]
        return value if isinstance(value := ad[name], str) else match_attrs[name]

    filled = substitute(command, value_of)
    if "cmd" in match_attrs and command.argv[0].startswith("$$("):
        # A submit file's executable is a path, and is not looked for on the PATH.
        return replace(filled, argv=(str(PurePath(filled.cwd, filled.argv[0])), *filled.argv[1:]))
    return filled
