"""Finds each job's schedd. An ad gives its name, but an event log gives only its address."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable

from matchlog.events.model import host_of
from matchlog.replay.traces.record import JobRecord

_HOST = re.compile(r"alias=([^&>]+)|<\[?([^\]?<>]+?)\]?:\d+[?>]", re.IGNORECASE)
_PORT = re.compile(r"sock=([^&>]+)|:(\d+)[?>]")
#: A submit event is written when its whole cluster is in the queue, which is nearly always at once.
_AT_ONCE_MS, _AT_MOST_MS = 2000, 60_000
#: A log and ads share a schedd if over this part of their jobs with equal ids were submitted together.
_AGREEMENT = 0.9


def host_at(address: str) -> str:
    """From `<10.0.0.1:9618?alias=ap.example>` to `ap.example`. Without an alias, the IP address."""
    return _last(_HOST, address)


def _last(pattern: re.Pattern[str], address: str) -> str:
    found = [match[1] or match[2] for match in pattern.finditer(address)]
    return found[-1] if found else ""


class Schedds:
    """Call `see` for every record, then `settle` once, and then `name_of` for each record."""

    def __init__(self) -> None:
        #: From a name in lower case, or an address, to the name to use.
        self._names: dict[str, str] = {}
        #: The addresses in each file.
        self._addresses = defaultdict[int, set[str]](set)
        self.are_several = False

    def see(self, record: JobRecord, source: int) -> None:
        if name := record.schedd:
            self._names[name.lower()] = max(name, self._names.get(name.lower(), name))
        if record.schedd_address:
            self._addresses[source].add(record.schedd_address)

    def settle(self, pairs: Iterable[tuple[str, str, int]]) -> None:
        """Name each address, from the pairs of records that share a job's number.

        Each pair has one record's address, the other's schedd or address, and the time between their submissions.
        """
        shared, near, at_once = Counter[tuple[str, str]](), Counter[tuple[str, str]](), Counter[tuple[str, str]]()
        for address, other, gap_ms in pairs:
            shared[address, other] += 1
            near[address, other] += gap_ms <= _AT_MOST_MS
            at_once[address, other] += gap_ms <= _AT_ONCE_MS
        named, addresses = sorted(self._names), sorted(set[str]().union(*self._addresses.values()))
        for address in addresses:
            host = host_at(address).lower()
            on_host = [name for name in named if host_of(name) == host]
            agreeing = [name for name in named if near[address, name] > _AGREEMENT * shared[address, name]]
            # With no job in common, the address may be any schedd on its host, or any at all if it has no host.
            possible = [name for name in (on_host if "alias=" in address else named) if not shared[address, name]]
            if agreeing:
                name = max((name in on_host, at_once[address, name], name) for name in agreeing)[2]
                self._names[address] = self._names[name]
            elif len(possible) == 1:
                self._names[address] = self._names[possible[0]]
            else:
                rivals = [*on_host, *(other for other in addresses if host_at(other).lower() == host)]
                is_shared = any(shared[address, rival] for rival in rivals)
                self._names[address] = f"{host}:{_last(_PORT, address)}" if is_shared else host
        self.are_several = len(set(self._names.values()) - {""}) > 1

    def name_of(self, record: JobRecord, source: int) -> str:
        """The record's schedd, or "" if unknown. Events with no submit event get their file's only schedd."""
        if record.schedd or record.schedd_address:
            return self._names[record.schedd.lower() or record.schedd_address]
        names = {self._names[address] for address in self._addresses.get(source, ())}
        return names.pop() if len(names) == 1 else ""
