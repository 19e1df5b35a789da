"""Which submitter a job belongs to, and the order in which a submitter's jobs are offered."""

from collections.abc import Callable, Mapping
from functools import lru_cache

from matchlog.classad import Ad
from matchlog.events.ads.convert import split_job_id
from matchlog.events.model import Job, JobRequest
from matchlog.events.queue import Queue
from matchlog.policies.accounting.hooks import JobOrder
from matchlog.policies.accounting.knobs import Knobs
from matchlog.policies.accounting.weights import request_weigher
from matchlog.policies.history import History

_OTHER_PRIORITIES = ("prejobprio1", "prejobprio2", "postjobprio1", "postjobprio2")


def submitter_of(job: JobRequest, domain: str = "") -> str:
    """`AccountingGroup@domain`, else `User`. Without those attributes, the job's `group` and `owner` are used."""
    user = user_of(job, domain)
    account = _string(job, "accountinggroup") or (job.group and f"{job.group}.{job.owner}")
    return qualified(account, domain or user.partition("@")[2]) if account else user


def claimant_of(job: Job) -> tuple[str, str]:
    """The job's schedd and submitter. A claim passes only between jobs that have both in common."""
    return job.schedd or split_job_id(job.id)[0], submitter_of(job)  # In a replay only the id names the schedd.


def user_of(job: JobRequest, domain: str = "") -> str:
    """`User`, else the owner, whatever the job's group."""
    return _string(job, "user") or qualified(job.owner, domain)


def qualified(name: str, domain: str) -> str:
    """`name@domain`, unless the name has a domain already or none is given."""
    return name if "@" in name or not domain else f"{name}@{domain}"


def submitter_queues(history: History) -> Mapping[str, Queue]:
    """Each submitter's idle jobs. The index outlives the cycle, so this does not scan them."""
    return history.idle.grouped_by(_submitter_key(Knobs(history.config).domain))


def job_order_key(job: Job) -> tuple[float, ...]:
    """HTCondor's order, least first: the five job priorities, highest first, and then the job's id."""
    cluster, _, proc = split_job_id(job.id)[1].partition(".")
    is_numbered = cluster.isdecimal() and (proc.isdecimal() or not proc)
    place = (int(cluster), int(proc or 0)) if is_numbered else (job.position, 0)
    if job.attrs.keys().isdisjoint(_OTHER_PRIORITIES):
        return 0, 0, -job.priority, 0, 0, *place
    first, second, fourth, fifth = (-_number(job, name) for name in _OTHER_PRIORITIES)
    return first, second, -job.priority, fourth, fifth, *place


@lru_cache(maxsize=16)  # A queue finds its index again by the key's identity.
def job_order_with(hook: JobOrder | None) -> JobOrder:
    """The order of a `job_order` hook, if there is one, with ties in HTCondor's order."""
    return job_order_key if hook is None else lambda job: (hook(job), job_order_key(job))


def idle_demand(queue: Queue, knobs: Knobs) -> float:
    """The slot weight that those jobs ask for in all. HTCondor weighs demand even with slot weights off."""
    if not knobs.flag("NEGOTIATOR_USE_WEIGHTED_DEMAND"):
        return len(queue)
    by_weight = queue.grouped_by(request_weigher(knobs.expression("SLOT_WEIGHT")))
    return sum(weight * len(jobs) for weight, jobs in by_weight.items())


@lru_cache(maxsize=16)
def _submitter_key(domain: str) -> Callable[[Job], str]:
    return lambda job: submitter_of(job, domain)


def _string(job: JobRequest, name: str) -> str:
    text = job.attrs.get(name)
    if text is None:
        return ""
    if text[:1] == '"' == text[-1] and text.count('"') == 2 and "\\" not in text:
        return text[1:-1]
    value = Ad(job.attrs)[name]
    return value if isinstance(value, str) else ""


def _number(job: Job, name: str) -> int:
    value = job.ad[name] if name in job.attrs else 0
    return int(value) if isinstance(value, int | float) and abs(value) < 2**63 else 0
