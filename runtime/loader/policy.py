"""Loads a policy from `easy`, `package.module:function` or `file.py:function`, and binds its options."""

import inspect
import re
import shlex
from collections.abc import Callable, Mapping
from functools import partial
from hashlib import sha256
from itertools import accumulate
from typing import Any

from msgspec import Struct

from matchlog import plugins, policies
from matchlog.errors import MatchlogError
from matchlog.events.types import PolicyChosen
from matchlog.policies import Policy
from matchlog.runtime.loader.functions import find_function, source_of
from matchlog.runtime.loader.options import OptionParser, fingerprint, literal, parse_value, plain
from matchlog.version import __version__
from matchlog.words import suggestion

_PLAIN_TYPES = (bool, int, float, str, type(None))


class PolicyNeeded(MatchlogError):
    """A log's cycles cannot be run again until the caller gives the code that made them."""


class NamedPolicy(Struct, frozen=True):
    """A policy with its options bound, and what the log records about it."""

    function: Policy
    name: str
    options: dict[str, str]
    source_hash: str
    built_in: bool

    def chosen(self, seed: int = 0) -> PolicyChosen:
        return PolicyChosen(self.name, self.options, self.source_hash, self.built_in, __version__, seed)

    def __str__(self) -> str:
        return spelled(self.name, self.options)


#: A policy's name with any options, or the function itself, with any options bound by `functools.partial`.
PolicySource = str | Callable[..., policies.Plan] | NamedPolicy


def spelled(name: str, options: dict[str, str]) -> str:
    """A name with its options, as the command line takes them: `name,key=value`."""
    return ",".join([name, *(f"{key}={value}" for key, value in options.items())])


def load_policy(source: PolicySource, more: Mapping[str, object] | None = None) -> NamedPolicy:
    """Find the policy, check its options and hash its source. Text among `more` options is read as a name's is."""
    if isinstance(source, NamedPolicy) and not more:
        return source
    if isinstance(source, str):
        name, unread = parse_name_and_options("policy", source)
        function, named_in = find_function(name) if ":" in name else _find_by_name(name)
        name, options, texts = name if ":" in name else name.lower(), dict[str, Any](), unread
    else:
        function, options = _unbound(source)
        name, named_in, unread, texts = _name_of(function), b"", {}, _formatted(options)
    more = more or {}
    unread = unread | {key: text for key, text in more.items() if isinstance(text, str)}
    read = OptionParser(function, f"policy {name}").read(unread, lambda hook: find_function(hook)[0])
    return _bind(function, name, {**options, **more, **read}, texts | option_texts(more), named_in)


def name_policy(source: PolicySource) -> str:
    """Its name and options, without loading or checking it."""
    if isinstance(source, str | NamedPolicy):
        return str(source)
    function, options = _unbound(source)
    return spelled(_name_of(function), dict(sorted(_formatted(options).items())))


def option_texts(options: Mapping[str, object]) -> dict[str, str]:
    """Each value as the log records it. Text stays as it is."""
    return {key: value if isinstance(value, str) else _format_value(value) for key, value in options.items()}


def _formatted(options: Mapping[str, object]) -> dict[str, str]:
    return {key: _format_value(value) for key, value in options.items()}


def _unbound(source: object) -> tuple[Any, dict[str, Any]]:
    """The function, and the options that `partial` has bound."""
    if not callable(source):
        raise MatchlogError(f"a policy is a name or a function, not {source!r:.60}")
    if not isinstance(source, partial):
        return source, {}
    if source.args:
        raise MatchlogError(f"policy {_name_of(source.func)}: bind options by keyword, so that the log has them")
    return source.func, {key: plain(value) for key, value in source.keywords.items()}


def parse_name_and_options(kind: str, source: str) -> tuple[str, dict[str, str]]:
    """Parse `name,key=value,...`. `kind` says in errors what is being named."""
    name, *parts = _split_options(source)
    for part in parts:
        if "=" not in part:
            raise MatchlogError(f"{kind} {name}: write options as name,key=value, not {part!r}")
    texts = {key.strip(): text.strip() for key, _, text in (part.partition("=") for part in parts)}
    if len(texts) < len(parts):
        raise MatchlogError(f"{kind} {name}: an option is given twice in {source!r}")
    return name, texts


def _split_options(source: str) -> list[str]:
    """The name and each option. A comma inside a literal's brackets or quotes is part of that literal."""
    name, *pieces = re.split(r",(?=\s*\w+\s*(?:=|,|$))", source)
    parts = [name]
    while pieces:
        joined = enumerate(accumulate(pieces, "{},{}".format), 1)
        taken = next((number for number, text in joined if _sets_a_literal(text)), 1)
        parts.append(",".join(pieces[:taken]))
        del pieces[:taken]
    return [part.strip() for part in parts]


def _sets_a_literal(option: str) -> bool:
    text = option.partition("=")[2].strip()
    return parse_value(text) != text


def reload_policy(chosen: PolicyChosen) -> NamedPolicy:
    """The built-in policy that a log names. A log is data, so nothing else that it names is ever imported."""
    if not chosen.built_in or chosen.name not in policies.BUILT_IN:
        name = spelled(chosen.name, chosen.options)
        wanted = shlex.quote(re.sub(r"\b__main__:", "FILE.py:", name))
        raise PolicyNeeded(
            f"the log was made by {name}, whose code is needed to run its cycles again. A log never runs code by "
            f"itself: add --policy {wanted}, or in Python pass the policy after the log"
        )
    function = getattr(policies, chosen.name)
    options = OptionParser(function, f"policy {chosen.name}").read(chosen.options)
    return _bind(function, chosen.name, options, chosen.options)


def _find_by_name(name: str) -> tuple[Any, bytes]:
    """As `find_function`, for a built-in policy or else one that an installed package registers."""
    if name.lower() in policies.BUILT_IN:
        return getattr(policies, name.lower()), b""
    if name.lower().endswith(".py"):
        raise MatchlogError(f"say which function of {name} is the policy, as in {name}:function")
    if entry := plugins.registered(plugins.POLICIES, name):
        return find_function(f"{entry.module}:{entry.attr or ''}")
    known = dict.fromkeys([*policies.BUILT_IN, *plugins.registered_names(plugins.POLICIES)])
    raise MatchlogError(
        f"unknown policy {name!r}{suggestion(name, known)}: use {', '.join(known)}, "
        "file.py:function or package.module:function"
    )


def _bind(
    function: Any, name: str, options: dict[str, Any], texts: dict[str, str], named_in: bytes = b""
) -> NamedPolicy:
    if inspect.iscoroutinefunction(function) or inspect.isgeneratorfunction(function):
        raise MatchlogError(f"policy {name} must be a plain function that returns a Plan, without async or yield")
    OptionParser(function, f"policy {name}").check(options)
    hooks = [value for _, value in sorted(options.items()) if callable(value)]
    sources = [source_of(each) for each in (function, *hooks)]
    if named_in and named_in not in sources:  # The file only builds the policy, as with `partial`.
        sources.append(named_in)
    source_hash = sha256(b"\0".join(sources)).hexdigest()
    built_in = name in policies.BUILT_IN and all(isinstance(value, _PLAIN_TYPES) for value in options.values())
    bound = partial(function, **options) if options else function
    return NamedPolicy(bound, name, dict(sorted(texts.items())), source_hash, built_in)


def _format_value(value: object) -> str:
    if callable(value):
        return _name_of(value) + ("" if hasattr(value, "__qualname__") else fingerprint(value))
    text = literal(value)
    return type(value).__name__ + fingerprint(value) if text is None else text


def _name_of(function: Any) -> str:
    name: str = getattr(function, "__qualname__", type(function).__qualname__)
    if name in policies.BUILT_IN and function is getattr(policies, name):
        return name
    return f"{getattr(function, '__module__', '')}:{name}"
