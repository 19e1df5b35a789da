"""Runs a policy in fake environments that differ in set order, hashes, addresses, clocks and random state.

A process cannot change its hash seed, and a patched clock would affect every other thread. So during a check the
policy's functions are recompiled with each call and loop going through a hook, as pytest does for `assert`.
Each environment is the same every time, so a policy that depends on one fails repeatably.
"""

import ast
import linecache
import os
import random
import time
import uuid
import warnings
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import date, datetime
from functools import lru_cache, partial, reduce
from itertools import chain, cycle, islice, product
from types import CodeType, FunctionType
from typing import Any, TypeVar
from zlib import crc32

import numpy.random

from matchlog.events import Job
from matchlog.replay.testing.determinism.globals import codes_in

_PLACEHOLDER = "the matchlog hooks"
Loop = TypeVar("Loop", ast.For, ast.comprehension)


@contextmanager
def hooked(functions: Sequence[FunctionType], hooks: object) -> Iterator[None]:
    """Run the functions with `hooks.callee(f)` for each f called, `hooks.loop(x)` for each x looped over,
    `hooks.items(x)` for each `*x` and `hooks.turn(test)` for each `while`.

    A function whose source is lost or has changed runs as it is.
    """
    originals = [(function, function.__code__) for function in functions]
    for function, code in originals:
        source = "".join(linecache.getlines(code.co_filename))
        function.__code__ = _rewritten(source, code.co_filename, hooks).get(code, code)
    try:
        yield
    finally:
        for function, code in originals:
            function.__code__ = code


@lru_cache(maxsize=64)
def _rewritten(source: str, file: str, hooks: object) -> dict[CodeType, CodeType]:
    with warnings.catch_warnings(action="ignore"):  # The user has had them once.
        try:
            plain = compile(source, file, "exec", dont_inherit=True)
        except (SyntaxError, ValueError):
            return {}
        tree = ast.fix_missing_locations(_HookInserter().visit(ast.parse(source)))
        changed = _bound(compile(tree, file, "exec", dont_inherit=True), hooks)
    return {
        old: new for old, new in zip(codes_in(plain), codes_in(changed), strict=False) if _place(old) == _place(new)
    }


def _place(code: CodeType) -> object:
    return code.co_qualname, code.co_firstlineno, code.co_freevars


def _bound(code: CodeType, hooks: object) -> CodeType:
    """The hooks go in as a constant, so that the user's module gains no name."""
    constants = [
        _bound(each, hooks)
        if isinstance(each, CodeType)
        else hooks
        if type(each) is str and each == _PLACEHOLDER
        else each
        for each in code.co_consts
    ]
    return code.replace(co_consts=tuple(constants))


def _through(hook: str, node: ast.expr) -> ast.expr:
    return ast.copy_location(ast.Call(ast.Attribute(ast.Constant(_PLACEHOLDER), hook, ast.Load()), [node], []), node)


class _HookInserter(ast.NodeTransformer):
    def visit_Call(self, node: ast.Call) -> ast.Call:
        self.generic_visit(node)
        node.func = _through("callee", node.func)
        for keyword in node.keywords:
            if keyword.arg == "key":
                keyword.value = _through("callee", keyword.value)
        return node

    def visit_Starred(self, node: ast.Starred) -> ast.Starred:
        self.generic_visit(node)
        if isinstance(node.ctx, ast.Load):
            node.value = _through("items", node.value)
        return node

    def visit_While(self, node: ast.While) -> ast.While:
        self.generic_visit(node)
        node.test = _through("turn", node.test)
        return node

    def _visit_loop(self, node: Loop) -> Loop:
        self.generic_visit(node)
        node.iter = _through("loop", node.iter)
        return node

    visit_For = visit_comprehension = _visit_loop


#: Turns of all `while` loops in the policy's own code in one cycle, or of one `for` loop that could go on for ever.
MOST_TURNS = 100_000
_ENDLESS = f"a loop had not ended after {MOST_TURNS:,} turns"
#: Where a Mersenne Twister stands when it has just been seeded.
_UNDRAWN = 624

_CONSUMERS = {id(f) for f in (list, tuple, sorted, min, max, iter, enumerate, zip, map, filter, reduce, deque, Counter)}
_CONSUMERS |= {id(f) for f in (chain, cycle, islice, product)}


class FakeEnvironment:
    def __init__(self) -> None:
        self._world = 0
        self._is_other = False
        self._turns = 0
        self._seed = 0
        self._clock = 0.0
        self._numbers: dict[int, tuple[int, object]] = {}
        stand_ins: list[tuple[object, Callable[..., Any]]] = [
            *((clock, self._now) for clock in (time.time, time.monotonic, time.perf_counter, time.process_time)),
            *((clock, self._now_ns) for clock in (time.time_ns, time.monotonic_ns, time.perf_counter_ns)),
            (time.localtime, lambda at=None: time.localtime(self._now() if at is None else at)),
            (time.gmtime, lambda at=None: time.gmtime(self._now() if at is None else at)),
            (hash, self._hash),
            (id, self._address),
            (os.getpid, lambda: 1000 + self._is_other),
            (os.urandom, random.randbytes),
            (uuid.uuid4, lambda: uuid.UUID(bytes=random.randbytes(16), version=4)),
            (random.Random, partial(_seeded, random.Random)),
            (random.SystemRandom, partial(_seeded, random.Random)),
            (numpy.random.default_rng, partial(_seeded, numpy.random.default_rng)),
        ]
        self._stand_ins = {id(real): stand_in for real, stand_in in stand_ins}

    @contextmanager
    def restoring_random_state(self) -> Iterator[None]:
        """Give the global random states back afterwards."""
        states = random.getstate(), numpy.random.get_state()
        self._world, self._is_other, self._turns = 0, False, 0
        try:
            yield
        finally:
            random.setstate(states[0])
            numpy.random.set_state(states[1])
            self._numbers.clear()

    def enter(self, position: int, *, world: int) -> None:
        """Set up a world for the cycle at that position. Runs are played in world 0, and tried again in the others."""
        self._world, self._is_other, self._turns = world, world > 0, 0
        self._numbers.clear()
        self._seed = 100 * position + world
        random.seed(self._seed)
        numpy.random.seed(self._seed)
        self._clock = random.uniform(1e9, 2e9)

    def has_drawn(self) -> bool:
        """Whether any global random state has been used since the world was set up."""
        twin = random.Random(self._seed)
        twin.random()  # That set the clock.
        is_numpy_new = numpy.random.get_state(legacy=False)["state"]["pos"] == _UNDRAWN
        return random.getstate() != twin.getstate() or not is_numpy_new

    # The hooks that `hooked` puts in the policy's code.

    def turn(self, value: object) -> object:
        self._turns += 1
        if self._turns > MOST_TURNS:
            raise TimeoutError(_ENDLESS)
        return value

    def loop(self, value: Any) -> Any:
        """An iterator may have no end, and a list may grow under its loop."""
        return _bounded(value) if isinstance(value, list | Iterator) else self.items(value)

    def items(self, value: Any) -> Any:
        if isinstance(value, set | frozenset) and not all(map(_hashes_alike_everywhere, value)):
            return sorted(value, key=repr, reverse=self._is_other)
        return value

    def callee(self, function: Any) -> Any:
        if id(function) in self._stand_ins:
            return self._stand_ins[id(function)]
        owner, name = getattr(function, "__self__", None), getattr(function, "__name__", "")
        if id(function) in _CONSUMERS or (isinstance(owner, str | list | deque) and name in ("join", "extend")):
            return lambda *arguments, **options: function(*map(self.items, arguments), **options)
        if name == "fromkeys":
            return lambda keys, *value: function(self.items(keys), *value)
        if isinstance(owner, set) and owner and name == "pop":
            return partial(self._pop, owner)
        if (owner is datetime or owner is date) and name in ("now", "utcnow", "today"):
            return lambda *zone, **options: owner.fromtimestamp(self._now(), *zone, **options)
        return function

    def _pop(self, items: set[Any]) -> Any:
        first = next(iter(self.items(items)))
        items.remove(first)
        return first

    def _now(self) -> float:
        self._clock += 1000.001 if self._is_other else 0.0001  # One machine is slow, which shows up a time budget.
        return self._clock

    def _now_ns(self) -> int:
        return int(self._now() * 1e9) + random.getrandbits(10)

    def _hash(self, value: object) -> int:
        real = hash(value)
        if _hashes_alike_everywhere(value):
            return real
        return random.Random(100 * crc32(ascii(value).encode()) + self._world).getrandbits(62)

    def _address(self, value: object) -> int:
        number, _ = self._numbers.setdefault(id(value), (len(self._numbers), value))
        return 2**40 + 16 * (-number if self._is_other else number)


def _bounded(items: Iterable[Any]) -> Iterator[Any]:
    for turns, item in enumerate(items):
        if turns > MOST_TURNS:
            raise TimeoutError(_ENDLESS)
        yield item


def _hashes_alike_everywhere(value: object) -> bool:
    if isinstance(value, tuple | frozenset):
        return all(map(_hashes_alike_everywhere, value))
    return isinstance(value, int | float | Job)


def _seeded(make: Callable[[Any], object], seed: object = None) -> object:
    return make(random.getrandbits(64) if seed is None else seed)


SURROUNDINGS = FakeEnvironment()
