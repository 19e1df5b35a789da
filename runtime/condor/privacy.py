"""Removes secrets from a real pool's ads before they enter a log that other users read."""

import re
from collections.abc import Callable, Iterable, Set
from functools import lru_cache

from matchlog.classad import Ad
from matchlog.classad.values import literal
from matchlog.events.ads.hidden import is_private
from matchlog.policies.matching.layout import safe_references
from matchlog.runtime.condor.bindings import Texts
from matchlog.runtime.secrets import redacted

_PRIVATE = re.compile(
    r".*(claimid|credential|apikey|privatekey|transferkey).*|startdprincipal"
    r"|(.*_|orig|pre|post|tooldaemon)(env|environment|args|arguments)|javavm(args|arguments)"
)
#: The reason for holding a job that could not be executed quotes its arguments.
_ARGUMENTS = re.compile(r"(?<= with arguments ).*?(?=: \(errno=\d+: '[^']*'\)$|$)", re.DOTALL)
#: A JSON web token, a claim id, and the query of a URL, which is where a presigned one has its signature.
_SECRET = re.compile(r"""\beyJ[\w-]{8,}+\.[\w.-]+|<[^<>\s"]++>#\d+#\d+#[^\s"]*|(://[^\s"?]{1,2048}+\?)[^\s"\\]+""")


def scrubbed(text: str) -> str:
    """A message or an expression, without anything that looks like a token, a claim id or a password."""
    return redacted(_SECRET.sub(lambda found: f"{found[1] or ''}***", text))


def scrubbed_reason(text: str) -> str:
    """Why HTCondor held or removed a job, without the job's arguments either."""
    return scrubbed(_ARGUMENTS.sub("***", text.strip(), count=1))


def withheld(ad: Texts, names: Set[str]) -> set[str]:
    """The attributes that `public` drops or changes, among `names` and all that they refer to."""
    shown, reads = public(ad, lambda name: False, ad.keys() & names)
    return {name for name in ad.keys() & (names | reads) if shown.get(name) != ad[name]}


def public(ad: Texts, is_kept: Callable[[str], bool], wanted: Iterable[str]) -> tuple[Texts, set[str]]:
    """The kept and `wanted` attributes and all that they refer to, without secrets; and the names referred to."""
    found: Texts = {}
    reads: set[str] = set()
    pending = [*filter(is_kept, ad), *wanted]
    while pending:
        name = pending.pop()
        if name in ad and name not in found and (shown := _shown(name, ad[name])) is not None:
            found[name], names = shown
            if names:
                reads |= names
                pending += names
    return dict(sorted(found.items())), reads


def without_secrets(ad: Texts) -> Texts:
    """The whole ad, less its private attributes and whatever looks like a secret in the others."""
    return {name: shown for name, text in ad.items() if (shown := _public_text(name, text)) is not None}


@lru_cache(maxsize=16_384)
def _shown(name: str, text: str) -> tuple[str, frozenset[str]] | None:
    shown = _public_text(name, text)
    return None if shown is None else (shown, safe_references(shown).names)


def _public_text(name: str, text: str) -> str | None:
    # Only a string can be a secret: `RequestTokens = 2` is a request.
    return _public_string(name, text) if '"' in text else text


@lru_cache(maxsize=16_384)
def _public_string(name: str, text: str) -> str | None:
    if is_private(name) or _PRIVATE.fullmatch(name):
        return None
    if _ARGUMENTS.search(text) and isinstance(reason := Ad({name: text})[name], str):
        return literal(scrubbed_reason(reason))
    return scrubbed(text)
