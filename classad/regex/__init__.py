"""Regular expressions on bytes, in the syntax of PCRE2 before 10.43, whose work is counted in steps.

Python's `re` can be stopped only by a clock, and a clock would make two replays of one log differ.
"""

from functools import lru_cache

from matchlog.classad.regex.backtrack import Pattern
from matchlog.classad.regex.parser import parse
from matchlog.classad.regex.program import RegexError

__all__ = ["Pattern", "RegexError", "compile_pattern"]


@lru_cache(maxsize=256)
def compile_pattern(pattern: bytes, options: str = "") -> Pattern:
    """Compile a pattern. As in HTCondor, option letters other than `i`, `m`, `s` and `x` are ignored."""
    return Pattern(parse(pattern, frozenset(options) & frozenset("imsx")))
