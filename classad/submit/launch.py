"""What a job runs, and with what: its universe, program, arguments, environment and files."""

import fnmatch
import math
import os
import re
from pathlib import Path

from matchlog.classad.config.functions import split_list
from matchlog.classad.config.lines import blame
from matchlog.classad.errors import ParseError
from matchlog.classad.submit.job_draft import GRID, JAVA, KIB, LOCAL, PARALLEL, SCHEDULER, VANILLA, Draft
from matchlog.classad.submit.quoting import job_environment, join_words, split_command, split_plain, to_variables

_UNIVERSES = {
    "vanilla": VANILLA,
    "container": VANILLA,
    "docker": VANILLA,
    "parallel": PARALLEL,
    "local": LOCAL,
    "scheduler": SCHEDULER,
    "java": JAVA,
    "grid": GRID,
}
_SHOULD_TRANSFER = {"yes": "YES", "true": "YES", "no": "NO", "false": "NO", "if_needed": "IF_NEEDED"}
_WHEN_TO_TRANSFER = {when.lower(): when for when in ("ON_EXIT", "ON_EXIT_OR_EVICT", "ON_SUCCESS", "NEVER")}
_URL = re.compile(r"([A-Za-z][A-Za-z0-9+.-]*+)://")


def url_scheme(name: str) -> str | None:
    match = _URL.match(name)
    return match[1] if match else None


def set_universe(job: Draft) -> None:
    command = job.command("universe", "JobUniverse") or job.knob("DEFAULT_UNIVERSE")
    name = command.text.lower() if command else "vanilla"
    universe = VANILLA
    if command:
        universe = next((each for each in _UNIVERSES.values() if name == str(each)), 0) or command.choice(_UNIVERSES)
    job.set(JobUniverse=universe)
    if universe in (VANILLA, LOCAL):
        _set_image(job, name)
    if universe == GRID and not job.command("grid_resource", "GridResource"):
        raise ParseError("the grid universe needs a grid_resource")
    if universe == PARALLEL:
        job.set(WantIOProxy=True, JobRequiresSandbox=True)


def _set_image(job: Draft, universe: str) -> None:
    docker, container = job.command("docker_image", "DockerImage"), job.command("container_image", "ContainerImage")
    if container and (docker or universe == "docker"):
        raise container.source.error("container_image cannot be used with docker_image or the docker universe")
    if docker:
        wanted = {"WantDocker": True} if universe == "docker" else {"WantContainer": True, "WantDockerImage": True}
        job.set(DockerImage=docker.unquoted(), **wanted)
    elif container:
        image = container.unquoted()
        kind = "DockerImage" if image.startswith("docker:") else "SIF" if image.endswith(".sif") else "SandboxImage"
        transfer = job.command("transfer_container", "TransferContainer")
        source = url_scheme(image) or ("local" if transfer and not transfer.boolean() else "cedar")
        job.set(WantContainer=True, ContainerImage=image, ContainerImageSource=source)
        job.set(**{f"Want{kind}": True})
    elif universe in ("docker", "container"):
        raise ParseError(f"the {universe} universe needs a {universe}_image")


def set_program(job: Draft) -> None:
    folder = job.macros.directory
    initial = job.command("initialdir", "Iwd", "initial_dir", "job_iwd")
    job.set(Iwd=str(folder / initial.text if initial else folder))
    transfer = job.command("transfer_executable", "TransferExecutable")
    if shell := job.command("shell"):
        job.set(Cmd="/bin/sh", TransferExecutable=False, Arguments=join_words(["-c", shell.text]))
        return
    _set_arguments(job)
    executable = job.command("executable", "Cmd")
    has_image = job.has("WantContainer") or job.has("WantDocker")
    if not executable:
        if not has_image and not job.has("Cmd"):
            raise ParseError("no executable is set before this queue statement")
        job.default(Cmd="", TransferExecutable=False)
        return
    if transfer.boolean() if transfer else not (has_image and executable.text.startswith("/")):
        job.set(Cmd=executable.text if executable.text.startswith("$$(") else str(folder / executable.text))
    else:
        job.set(Cmd=executable.text, TransferExecutable=False)


def _set_arguments(job: Draft) -> None:
    command = job.command("arguments", "Args")
    if not command:
        if not job.has("Args"):
            job.default(Arguments="")
    elif command.text.startswith('"'):
        with blame(command.source.path, command.source.line):
            job.set(Arguments=join_words(split_command(command.text)))
        job.texts.pop("args", None)
    elif re.search(r'(?<!\\)"', command.text):
        raise command.source.error('in old-style arguments a double quote is \\"; or quote the whole list')
    else:
        job.set(Args=" ".join(split_plain(command.text.replace('\\"', '"'))))
        if job.constant("Arguments"):  # Otherwise the attributes inherited from the first job would hide these.
            del job.texts["arguments"]


def set_environment(job: Draft) -> None:
    inherited = job_environment({name: job.constant(name) for name in ("Environment", "Env")})
    variables = _imported_variables(job) | inherited
    command = job.command("environment", "env")
    is_new_style = command is None or command.text.startswith('"')
    if command:
        with blame(command.source.path, command.source.line):
            variables |= to_variables(split_command(command.text) if is_new_style else command.text.split(";"))
    entries = [f"{name}={value}" for name, value in sorted(variables.items())]
    is_old_attribute = command and command.source.name.lower() == "env" and not is_new_style
    if is_old_attribute and not job.has("Environment") and not any(";" in entry for entry in entries):
        job.set(Env=";".join(entries), EnvDelim=";")
    else:
        job.set(Environment=join_words(entries))


def _imported_variables(job: Draft) -> dict[str, str]:
    """`getenv` is a boolean, or a list of names in which `*` matches anything and `!` excludes."""
    command = job.command("getenv", "get_env")
    if not command or command.text.lower() == "false":
        return {}
    patterns = [] if command.text.lower() == "true" else split_list(command.text.upper().replace(";", " "))
    unwanted = [pattern[1:] for pattern in patterns if pattern.startswith("!")]
    wanted = [pattern for pattern in patterns if not pattern.startswith("!")] or ["*"]

    def is_among(name: str, patterns: list[str]) -> bool:
        return any(fnmatch.fnmatchcase(name.upper(), pattern) for pattern in patterns)

    environ = job.macros.environ
    offered = (name for name in environ if name not in job.withheld or name.upper() in wanted)
    return {name: environ[name] for name in offered if is_among(name, wanted) and not is_among(name, unwanted)}


def set_files(job: Draft) -> None:
    for attribute, *names in (("In", "input", "stdin"), ("Out", "output", "stdout"), ("Err", "error", "stderr")):
        if command := job.command(*names):
            job.set(**{attribute: command.text})
    job.default(In=os.devnull, Out=os.devnull, Err=os.devnull)
    folder = Path(str(job.constant("Iwd")))
    if log := job.command("log", "UserLog"):
        job.set(UserLog=str(folder / log.text))
    inputs = job.command("transfer_input_files", "TransferInputFiles")
    outputs = job.command("transfer_output_files", "TransferOutputFiles")
    _set_transfer_mode(job)
    input_names = inputs.items() if inputs else []
    if job.constant("ShouldTransferFiles") == "NO" and (listed := inputs if input_names else outputs):
        raise listed.source.error(f"{listed.source.name} cannot be used with should_transfer_files = NO")
    if input_names:
        job.set(TransferInput=",".join(input_names))
    if outputs:
        job.set(TransferOutput=",".join(outputs.items()))
    _set_sizes(job, [folder / name for name in [*input_names, str(job.constant("In"))] if name != os.devnull])


def _set_transfer_mode(job: Draft) -> None:
    should_command = job.command("should_transfer_files", "ShouldTransferFiles")
    should_command = should_command or job.knob("SUBMIT_DEFAULT_SHOULD_TRANSFER_FILES")
    when_command = job.command("when_to_transfer_output", "WhenToTransferOutput")
    when = when_command.choice(_WHEN_TO_TRANSFER) if when_command else "ON_EXIT"
    usual = "YES" if when == "ON_EXIT_OR_EVICT" else "IF_NEEDED"
    should = should_command.choice(_SHOULD_TRANSFER) if should_command else usual
    is_contradictory = (should == "NO") != (when == "NEVER") or (should, when) == ("IF_NEEDED", "ON_EXIT_OR_EVICT")
    if when_command and is_contradictory:
        raise when_command.source.error(f"{when} cannot be used with should_transfer_files = {should}")
    job.set(ShouldTransferFiles=should)
    if should != "NO":
        job.set(WhenToTransferOutput=when)
    if should != "YES":
        job.default(FileSystemDomain=job.config.get("FILESYSTEM_DOMAIN"))


def _set_sizes(job: Draft, inputs: list[Path]) -> None:
    if not job.has("ExecutableSize"):
        # A program that is not on this host counts as 1 KiB, so that the default requests are not zero.
        job.set(ExecutableSize=size_kib(job.macros.directory / str(job.constant("Cmd"))) or 1)
    program_kib = size if isinstance(size := job.constant("ExecutableSize"), int) else 1
    image, disk = job.command("image_size", "ImageSize"), job.command("disk_usage", "DiskUsage")
    job.set_text("ImageSize", image.size(KIB) if image else str(program_kib))
    job.set_text("DiskUsage", disk.size(KIB) if disk else str(program_kib + sum(map(size_kib, inputs))))


def size_kib(path: Path) -> int:
    try:
        return math.ceil(path.stat().st_size / KIB) if path.is_file() else 0
    except (OSError, ValueError):
        return 0
