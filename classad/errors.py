"""The error for malformed ClassAd text."""

from matchlog.errors import InputError

__all__ = ["ParseError"]


class ParseError(InputError):
    """Text is not in the language, or is past one of its limits."""
