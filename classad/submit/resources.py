"""What a job asks of the pool: resources, machines, concurrency limits and an accounting group."""

import re

from matchlog.classad.analysis import references
from matchlog.classad.config.functions import split_list
from matchlog.classad.errors import ParseError
from matchlog.classad.submit.job_draft import KIB, MIB, PARALLEL, Draft
from matchlog.classad.submit.requirements import operand

# Each with the unit of a bare number, if it is a size.
_STANDARD_RESOURCES = {"Cpus": None, "GPUs": None, "Memory": MIB, "Disk": KIB}
# HTCondor ignores these, as likely typos.
_NOT_RESOURCES = {"cpu", "gpu", "gpu_memory", "gpus_memory"}
_GPU_BOUNDS = (
    ("GPUsMinCapability", "Capability", ">="),
    ("GPUsMaxCapability", "Capability", "<="),
    ("GPUsMinMemory", "GlobalMemoryMb", ">="),
    ("GPUsMinRuntime", "MaxSupportedVersion", ">="),
)
_LIMIT = re.compile(r"[a-z_]\w*(\.[a-z_]\w*)?(:.*)?", re.ASCII)


def set_requests(job: Draft) -> None:
    for resource, unit_bytes in _STANDARD_RESOURCES.items():
        attribute = f"Request{resource}"
        command = job.command(f"request_{resource}", attribute)
        if not command and not job.has(attribute):
            command = job.knob(f"JOB_DEFAULT_{attribute}".upper())
        if command and command.text.lower() != "undefined":
            job.set_text(attribute, command.size(unit_bytes) if unit_bytes else command.amount())
    taken = _NOT_RESOURCES | {resource.lower() for resource in _STANDARD_RESOURCES}
    for source in job.commands_under("request_"):
        resource = source.name[len("request_") :]
        is_custom = len(resource) > 1 and not resource.startswith("_") and resource.lower() not in taken
        if is_custom and (command := job.command(source.name)):
            job.set_text(f"Request{resource}", command.amount())
    if job.has("RequestGPUs"):
        _set_gpu_bounds(job)


def _set_gpu_bounds(job: Draft) -> None:
    for name, attribute in (
        ("require_gpus", "RequireGPUs"),
        ("gpus_minimum_capability", "GPUsMinCapability"),
        ("gpus_maximum_capability", "GPUsMaxCapability"),
    ):
        if command := job.command(name, attribute):
            job.set_text(attribute, command.expression())
    if memory := job.command("gpus_minimum_memory", "GPUsMinMemory"):
        job.set_text("GPUsMinMemory", memory.size(MIB))
    if runtime := job.command("gpus_minimum_runtime", "GPUsMinRuntime"):
        version = re.fullmatch(r"(\d{1,3})(?:\.(\d\d?))?", runtime.text)  # CUDA numbers 11.2 as 11020.
        text = str(int(version[1]) * 1000 + int(version[2] or 0) * 10) if version else runtime.expression()
        job.set_text("GPUsMinRuntime", text)


def set_gpu_constraint(job: Draft) -> None:
    """Add the GPU bounds to `RequireGPUs`, except those on a property that it already tests."""
    if not job.has("RequestGPUs"):
        return
    written = job.texts.get("requiregpus")
    tested = references(written).names if written else frozenset()
    clauses = [
        f"{gpu_property} {comparison} {bound}"
        for bound, gpu_property, comparison in _GPU_BOUNDS
        if job.has(bound) and gpu_property.lower() not in tested
    ]
    if clauses:
        job.set_text("RequireGPUs", " && ".join([operand(written, "&&"), *clauses] if written else clauses))


def set_machine_count(job: Draft) -> None:
    if job.is_on("WantParallelScheduling"):
        job.set(WantParallelScheduling=True)
    elif job.constant("JobUniverse") != PARALLEL:
        job.default(MinHosts=1, MaxHosts=1)
        return
    if command := job.command("machine_count", "MachineCount", "node_count", "NodeCount"):
        if (count := command.integer()) < 1:
            raise command.error("at least 1")
        job.set(MinHosts=count, MaxHosts=count)
    elif not job.has("MaxHosts"):
        raise ParseError("a parallel job needs a machine_count")


def set_concurrency_limits(job: Draft) -> None:
    listed, computed = job.command("concurrency_limits"), job.command("concurrency_limits_expr")
    if listed and computed:
        raise computed.source.error("concurrency_limits and concurrency_limits_expr cannot be used together")
    if listed:
        limits = sorted(split_list(listed.text.lower()))
        if not all(map(_LIMIT.fullmatch, limits)):
            raise listed.error("a list of name, group.name or name:amount")
        job.set(ConcurrencyLimits=",".join(limits))
    elif computed:
        job.set_text("ConcurrencyLimits", computed.expression())


def set_accounting_group(job: Draft) -> None:
    group = job.command("accounting_group", "AccountingGroup")
    user = job.command("accounting_group_user", "AcctGroupUser")
    if job.is_on("nice_user", "NiceUser"):
        group = group or job.knob("NICE_USER_ACCOUNTING_GROUP_NAME")
        job.set(MaxJobRetirementTime=0)
    for command in (group, user):
        if command and len(command.text.split()) > 1:
            raise command.error("a name without spaces")
    user_name = user.text if user else job.owner
    if group:
        job.set(AcctGroup=group.text, AcctGroupUser=user_name, AccountingGroup=f"{group.text}.{user_name}")
    elif user:
        job.set(AcctGroupUser=user_name, AccountingGroup=user_name)
