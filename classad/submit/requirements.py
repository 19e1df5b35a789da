"""`Requirements` and `Rank`: the user's own, with the clauses that `condor_submit` adds."""

from collections.abc import Iterator

from matchlog.classad.analysis import references
from matchlog.classad.nodes import Chain, Conditional
from matchlog.classad.submit.job_draft import GRID, JAVA, LOCAL, PARALLEL, VANILLA, Draft
from matchlog.classad.submit.launch import url_scheme
from matchlog.classad.syntax import parse_expression
from matchlog.classad.values import literal, quoted_name

_OPSYS_NAMES = {"opsys", "opsysandver", "opsyslongname", "opsysshortname", "opsysname", "opsyslegacy"}
_IMAGE_SUPPORT = {"WantDockerImage": "HasDockerURL", "WantSIF": "HasSIF", "WantSandboxImage": "HasSandboxImage"}
_SAME_DOMAIN = "(TARGET.FileSystemDomain == MY.FileSystemDomain)"
_ALMOST_DUE = (
    "(((time() + ScheddInterval) >= (DeferralTime - DeferralPrepTime)) && (time() < (DeferralTime + DeferralWindow)))"
)


def operand(expression: str, operator: str) -> str:
    """An expression as one side of `&&` or `||`, in parentheses only if it needs them."""
    node = parse_expression(expression)
    is_looser = isinstance(node, Chain) and node.operators[0] in {"?:", "||"} - {operator}
    return f"({expression})" if is_looser or isinstance(node, Conditional) else expression


def set_rank(job: Draft) -> None:
    own = job.command("rank", "preferences") or job.knob(*_for_universe(job, "DEFAULT_RANK_VANILLA"), "DEFAULT_RANK")
    appended = job.knob(*_for_universe(job, "APPEND_RANK_VANILLA"), "APPEND_RANK")
    terms = [command.expression() for command in (own, appended) if command] or ["0.0"]
    job.set_text("Rank", terms[0] if len(terms) == 1 else " + ".join(f"({term})" for term in terms))


def set_requirements(job: Draft) -> None:
    if job.command("MY.Requirements"):
        return
    appended = job.knob(*_for_universe(job, "APPEND_REQ_VANILLA"), "APPEND_REQUIREMENTS")
    clauses = [f"({command.expression()})" for command in (job.command("requirements"), appended) if command]
    if job.constant("JobUniverse") != GRID:
        # HTCondor trusts a user who mentions a machine attribute to have tested it.
        tested = job.assumed | (references(" && ".join(clauses)).names if clauses else frozenset())
        for added in (_platform, _standard_resources, _custom_resources, _file_transfer, _features):
            clauses += added(job, tested)
    job.set_text("Requirements", " && ".join(clauses) or "true")


def _for_universe(job: Draft, vanilla_knob: str) -> list[str]:
    return [vanilla_knob] if job.constant("JobUniverse") == VANILLA else []


def _platform(job: Draft, tested: frozenset[str]) -> Iterator[str]:
    if job.constant("JobUniverse") == JAVA:
        yield "TARGET.HasJava"
        return
    if "arch" not in tested:
        yield f"(TARGET.Arch == {literal(job.config.get('ARCH'))})"
    if job.constant("WantDocker") and job.has("DockerImage"):
        yield "TARGET.HasDocker"
        if job.constant("DockerNetworkType") not in (None, "host", "none", "nat"):
            yield "StringListMember(My.DockerNetworkType, TARGET.DockerNetworks)"
    elif job.constant("WantContainer"):
        yield "TARGET.HasContainer"
        yield from (f"TARGET.{support}" for wanted, support in _IMAGE_SUPPORT.items() if job.has(wanted))
    elif not tested & _OPSYS_NAMES:
        yield f"(TARGET.OpSys == {literal(job.config.get('OPSYS'))})"


def _may_exceed(job: Draft, attribute: str, least: int) -> bool:
    amount = job.constant(attribute)
    return amount > least if isinstance(amount, int | float) else job.has(attribute)


def _standard_resources(job: Draft, tested: frozenset[str]) -> Iterator[str]:
    if {"cpus", "memory", "disk"} <= job.assumed:
        return
    if _may_exceed(job, "RequestDisk", 0) or ("disk" in tested and job.has("RequestDisk")):
        yield "(TARGET.Disk >= RequestDisk)"
    elif "disk" not in tested and not job.has("RequestDisk"):
        yield "(TARGET.Disk >= DiskUsage)"
    if _may_exceed(job, "RequestMemory", 1):
        yield "(TARGET.Memory >= RequestMemory)"
    if _may_exceed(job, "RequestCpus", 1) and "cpus" not in tested:
        yield "(TARGET.Cpus >= RequestCpus)"


def _custom_resources(job: Draft, tested: frozenset[str]) -> Iterator[str]:
    for key in sorted(key for key in job.texts if key.startswith("request")):
        resource = job.spellings[key][len("request") :]
        if len(resource) < 2 or resource[0] == "_" or resource.lower() in tested | {"cpus", "disk", "memory"}:
            continue
        request, amount = quoted_name(job.spellings[key]), job.constant(key)
        if isinstance(amount, str):
            if amount:
                yield f"regexp({request}, TARGET.{quoted_name(resource)})"
        elif isinstance(amount, bool) or not _may_exceed(job, key, 0):
            continue
        elif job.has(f"Require{resource}"):
            yield f"(countMatches(MY.Require{resource}, TARGET.Available{resource}) >= {request})"
        else:
            yield f"(TARGET.{quoted_name(resource)} >= {request})"


def _file_transfer(job: Draft, tested: frozenset[str]) -> Iterator[str]:
    if job.constant("JobUniverse") not in (VANILLA, PARALLEL, JAVA):
        return
    should = job.constant("ShouldTransferFiles")
    may_share_files = should != "YES" and "filesystemdomain" not in tested
    if should == "NO":
        if may_share_files:
            yield _SAME_DOMAIN
    elif not tested & {"hasfiletransfer", "hasjobtransferplugins"}:
        transfer = f"({' && '.join(_transfer_support(job, tested))})"
        yield f"({_SAME_DOMAIN} || {transfer})" if may_share_files else transfer


def _transfer_support(job: Draft, tested: frozenset[str]) -> Iterator[str]:
    def entries(attribute: str, separator: str) -> list[str]:
        return [entry.strip() for entry in str(job.constant(attribute) or "").split(separator) if entry.strip()]

    plugins = entries("TransferPlugins", ";")
    yield "TARGET.HasJobTransferPlugins" if plugins else "TARGET.HasFileTransfer"
    is_on_success = job.constant("WhenToTransferOutput") == "ON_SUCCESS"
    is_recent = is_on_success or job.has("TransferCheckpoint") or job.constant("PreserveRelativePaths")
    if is_recent and "condorversion" not in job.assumed:
        yield 'versioncmp(split(TARGET.CondorVersion)[1], "8.9.7") >= 0'
    if "hasfiletransferpluginmethods" not in tested:
        remapped = [remap.partition("=")[2].strip() for remap in entries("TransferOutputRemaps", ";")]
        names = [*entries("TransferInput", ","), *entries("OutputDestination", ","), *remapped]
        schemes = {scheme.rpartition("+")[2] for scheme in map(url_scheme, names) if scheme}
        brought = {scheme.strip() for plugin in plugins for scheme in plugin.partition("=")[0].split(",")}
        for scheme in sorted(schemes - brought):
            yield f"stringListIMember({literal(scheme)}, TARGET.HasFileTransferPluginMethods)"


def _features(job: Draft, tested: frozenset[str]) -> Iterator[str]:
    if job.has("DeferralPrepTime"):
        if job.constant("JobUniverse") != LOCAL:
            yield "TARGET.HasJobDeferral"
        yield _ALMOST_DUE
    if job.constant("WantFTOnCheckpoint") and "hasselfcheckpointtransfers" not in tested:
        yield "TARGET.HasSelfCheckpointTransfers"
