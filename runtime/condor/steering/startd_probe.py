"""Finds startds that have died. The collector lists one that was killed for another quarter of an hour."""

import time
from collections import Counter
from collections.abc import Mapping, Set

from matchlog.classad import Ad
from matchlog.runtime.condor.bindings import Bindings, CondorError, Texts

TIMEOUT_SECONDS = 5.0
_POLL_SECONDS = 1.0
_MAX_FIRST_PINGS = 20
_FAILURES_OF_THE_DEAD = 2


class StartdProber:
    """Pings each startd once, and then while pins wait for it. One that never answered may just be firewalled."""

    def __init__(self, bindings: Bindings) -> None:
        self._bindings = bindings
        #: By address: whether it answered its first ping, and how many in a row it has missed since.
        self._is_reachable: dict[str, bool] = {}
        self._failures: Counter[str] = Counter()
        self._pinged_at: dict[str, float] = {}

    def poll(self, slots: Mapping[str, Texts], awaited: Set[str]) -> frozenset[str]:
        """The slots whose startds have stopped answering. `awaited` are those that pins wait for."""
        addresses = {name: text for name, ad in slots.items() if (text := ad.get("myaddress"))}
        named = {address: name for name, address in addresses.items()}
        for gone in self._is_reachable.keys() - named.keys():
            del self._is_reachable[gone], self._pinged_at[gone], self._failures[gone]
        urgent = {addresses[name] for name in awaited & addresses.keys()} | self._failures.keys()
        due = [address for address in urgent if self._is_reachable.get(address, True)]
        due.sort(key=lambda address: self._pinged_at.get(address, 0))
        due += sorted(named.keys() - self._is_reachable.keys() - urgent)[:_MAX_FIRST_PINGS]
        deadline = time.monotonic() + _POLL_SECONDS
        for address in due:
            self._ping(address, Ad(slots[named[address]]))
            if time.monotonic() > deadline:
                break
        return frozenset(name for name, each in addresses.items() if self._failures[each] >= _FAILURES_OF_THE_DEAD)

    def _ping(self, address: str, slot: Ad) -> None:
        self._pinged_at[address] = time.monotonic()
        location = {name: str(slot.get(name, "")) for name in ("Name", "MyType", "MyAddress", "CondorVersion")}
        try:
            self._bindings.call("ping", location)
        except CondorError:
            if self._is_reachable.setdefault(address, False):
                self._failures[address] += 1
        else:
            self._is_reachable[address] = True
            del self._failures[address]
