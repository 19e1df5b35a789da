"""Checks that a user submits jobs only under their own name, and in accounting groups granted to them."""

from matchlog.events.model import JobRequest
from matchlog.events.rules import Refused
from matchlog.events.state import PoolState
from matchlog.events.types import JobEdited, JobSubmitted

Request = JobSubmitted | JobEdited

#: It only lowers a job's priority, so it takes no grant.
NICE_USER = "nice-user"
_IDENTITY = frozenset({"owner", "osuser", "user", "acctgroupuser", "acctgroup", "accountinggroup"})


def check_identity(state: PoolState, writer: str, event: Request) -> None:
    """Refuse a user's request that names another user, or a group that is not theirs. An admin may name any."""
    kind, _, user = writer.partition(":")
    if kind == "user":
        request = event.request if isinstance(event, JobEdited) else event
        _check_group(state, user, request.group)
        _check_attributes(state, user, request)


def check_group_is_known(state: PoolState, group: str) -> None:
    """Refuse a group that `GROUP_NAMES` leaves out. If that knob is not set, any group is known."""
    if group in ("", NICE_USER):
        return
    names = state.knobs.get("GROUP_NAMES", "").replace(",", " ").split()
    if names and group.lower() not in map(str.lower, names):
        raise Refused(f"the pool has no accounting group {group}: GROUP_NAMES has {', '.join(names)}")


def _check_group(state: PoolState, user: str, group: str) -> None:
    if group in ("", NICE_USER):
        return
    check_group_is_known(state, group)
    # Case matters, since each spelling would be a new submitter with no usage.
    if group not in (granted := state.groups.get(user, ())):
        has = f", only {', '.join(granted)}" if granted else ""
        advice = f'an admin can allow it with "matchlog postgres grant {user} group --name {group}"'
        raise Refused(f"{user} has not been granted the group {group}{has}; {advice}")


def _check_attributes(state: PoolState, user: str, request: JobRequest) -> None:
    if (names := "".join(request.attrs)) != names.lower():
        raise Refused("the names of a job's attributes must be in lower case")
    if _IDENTITY.isdisjoint(request.attrs):
        return
    from matchlog.classad.values import literal  # Work without expressions never loads the language.

    domain, group = state.knobs.get("UID_DOMAIN"), request.group
    allowed = {
        "user": f"{user}@{domain}" if domain else user,
        "acctgroup": group,
        "accountinggroup": f"{group}.{user}" if group else user,
    }
    for name in sorted(_IDENTITY & request.attrs.keys()):
        if request.attrs[name] != (text := literal(allowed.get(name, user))):
            raise Refused(f"user:{user} may give {name} only as {text}, not as {request.attrs[name]:.80}")
