"""Whose account a job runs under. It is never root, or an account that has the pool's credentials, unless asked for."""

import os
import pwd
from functools import lru_cache

from msgspec import Struct

from matchlog.errors import MatchlogError

#: Below this, accounts belong to the system's services. An owner with such a name never gets that account.
_FIRST_USER_ID = 500
_NOBODY_ID = 65534


class Account(Struct, frozen=True):
    name: str
    uid: int
    gid: int
    groups: list[int]
    home: str


def own_account() -> Account:
    try:
        return _account(pwd.getpwuid(os.geteuid()))
    except KeyError:  # Containers often run under a number with no name.
        return Account(f"uid{os.geteuid()}", os.geteuid(), os.getegid(), [], "/")


def _account(entry: pwd.struct_passwd) -> Account:
    groups = os.getgrouplist(entry.pw_name, entry.pw_gid)
    return Account(entry.pw_name, entry.pw_uid, entry.pw_gid, groups, entry.pw_dir)


def _named(name: str) -> Account | None:
    try:
        return _account(pwd.getpwnam(name))
    except (KeyError, ValueError):
        return None


class Accounts:
    """Chooses the account for each job. `is_private` says that only the startd's own user can append to the log."""

    def __init__(self, run_as: str | None, *, is_private: bool) -> None:
        self.own = own_account()
        self.is_private = is_private
        self._forced = None if run_as is None else self._chosen(run_as)
        self._for_owner = lru_cache(maxsize=1024)(self._look_up)
        #: If set, the only owners whose jobs may run here, since they would be able to read the startd's credentials.
        self.only_owners: list[str] | None = None
        if self.own.uid and run_as is None and not is_private:
            self.only_owners = [self.own.name]

    @property
    def caveat(self) -> str:
        """A warning for whoever starts the startd, if the choice of accounts may surprise them."""
        if self.only_owners:
            name = self.own.name
            return f"only {name}'s jobs will run here; --run-as {name} takes everyone's, and lets them read its login"
        if self.own.uid or self._forced:
            return ""
        return "root's own jobs will run as nobody; to run jobs as root, give --run-as root"

    def _chosen(self, name: str) -> Account:
        account = self.own if name == self.own.name else _named(name)
        if account is None:
            raise MatchlogError(f"cannot run jobs as {name!r}: this host has no such account")
        if self.own.uid not in (0, account.uid):
            raise MatchlogError(f"cannot run jobs as {name!r}: only root can run jobs as someone else")
        return account

    def for_owner(self, owner: str) -> Account:
        """This may ask a directory service, and so may block. Raises `MatchlogError` if the owner has no account."""
        return self._forced or (self.own if self.own.uid else self._for_owner(owner))

    def _look_up(self, owner: str) -> Account:
        """Only root's own jobs get `nobody`: two users who shared it could read each other's files."""
        nobody = _named("nobody") or Account("nobody", _NOBODY_ID, _NOBODY_ID, [], "/")
        if owner == self.own.name:
            return nobody
        if (account := _named(owner)) and account.uid >= _FIRST_USER_ID and account.uid != nobody.uid:
            return account
        advice = "make one, or give the startd an account for all jobs with --run-as (run_as in Python)"
        raise MatchlogError(f"this host has no user account for {owner}: {advice}")
