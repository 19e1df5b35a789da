"""A configuration: the first file, the local files that it names, and the environment, over the defaults."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from copy import deepcopy
from pathlib import Path
from typing import Self

from matchlog.classad.ad import evaluate
from matchlog.classad.config.defaults import DAEMONS, HOST_STAND_INS, defaults_of
from matchlog.classad.config.functions import split_list
from matchlog.classad.config.lines import Assignment, blame
from matchlog.classad.config.macros import Macros
from matchlog.classad.config.statements import Reader, refuse_command
from matchlog.classad.config.versions import DEFAULT_VERSION, VERSION_KNOB, Version, parse_version
from matchlog.classad.errors import ParseError
from matchlog.classad.values import literal
from matchlog.textfile import FilePath

_OVERRIDE_PREFIX = "_CONDOR_"


class Config(Mapping[str, str]):
    """Knob names, in any case, to expanded text. As in HTCondor, a knob that is empty is absent.

    A value is expanded when it is asked for, so only a lookup of a broken knob raises `ParseError`.
    """

    assignments: tuple[Assignment, ...]
    """Every assignment that the files made, in order, even if a later one replaced it."""
    files: tuple[str, ...]
    """The files that were read, in order."""
    warnings: tuple[str, ...]
    """What was skipped or assumed, each with its file and line."""

    def __init__(self, reader: Reader) -> None:
        self._macros = reader.macros
        self.assignments = tuple(reader.assignments)
        self.files = tuple(reader.files)
        self.warnings = (*reader.warnings, *_stand_in_warnings(reader))

    def __getitem__(self, name: str) -> str:
        if value := self._macros.value(name):
            return value
        raise KeyError(name)

    def __iter__(self) -> Iterator[str]:
        return (name for name in self._names() if name in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def expression(self, name: str) -> str | None:
        """A knob as new-syntax expression text, or None if it is absent. A bad one raises with its file and line."""
        found, text = self._macros.find(name), self._macros.value(name)
        return found.expression(text) if found and text.strip() else None

    def origin(self, name: str) -> Assignment | None:
        """The assignment that gives a knob its value, or None for a default and for a knob that nothing sets."""
        found = self._macros.find(name)
        return found if found and found.path else None

    def origins(self) -> dict[str, Assignment]:
        """`origin` of every knob that has one, even if it is set to nothing. Names are in upper case."""
        return {name: found for name in self._names() if (found := self.origin(name))}

    def with_assignments(self, assignments: Iterable[Assignment]) -> Self:
        """A copy, as if those lines ended the last file."""
        other: Self = deepcopy(self)
        for assignment in assignments:
            other._macros.assign(assignment)
            other.assignments += (assignment,)
        return other

    def _names(self) -> Iterator[str]:
        return iter(dict.fromkeys(self._macros.unprefixed(name).upper() for name in self._macros.table))


def default_config(version: Version = DEFAULT_VERSION) -> Config:
    """HTCondor's built-in defaults, untouched by any file or by the environment."""
    return Config(Reader(_built_in(Path(), {}, version)))


def read_config(
    path: FilePath,
    subsystem: str | None = None,
    local_name: str | None = None,
    *,
    environ: Mapping[str, str] | None = None,
    seed: int = 0,
    version: str | None = None,
) -> Config:
    """Read a configuration as the daemon `subsystem`, such as "NEGOTIATOR", with that local name would.

    `environ` serves `$ENV()` and `_CONDOR_NAME` overrides, and defaults to this process's environment.
    `seed` decides `$RANDOM_CHOICE()` and `$RANDOM_INTEGER()`. `version`, such as "25.14", decides the defaults and
    `if version`, unless the files set `CONDOR_VERSION`, as a dump by `condor_config_val` does.
    """
    path = Path(path)
    environ = dict(os.environ if environ is None else environ)
    version = environ.get(_OVERRIDE_PREFIX + VERSION_KNOB) or version
    own = parse_version(version) if version else DEFAULT_VERSION
    reader = Reader(_built_in(path.parent, environ, own, subsystem, local_name, seed))
    reader.read(path)
    _read_local_sources(reader)
    _apply_overrides(reader.macros)
    if (stated := reader.macros.find(VERSION_KNOB)) and stated.path:
        with blame(stated.path, stated.line):
            _replace_defaults(reader.macros, parse_version(reader.macros.value(VERSION_KNOB)))
    return Config(reader)


def version_override(version: str | None) -> dict[str, str]:
    """The `environ` that gives a configuration that version, whatever its files say."""
    return {_OVERRIDE_PREFIX + VERSION_KNOB: version} if version else {}


def _replace_defaults(macros: Macros, version: Version) -> None:
    for name, text in defaults_of(version).items():
        if not ((found := macros.find(name)) and found.path):
            macros.assign(Assignment(name, text))


def environment_config(environ: Mapping[str, str], version: Version = DEFAULT_VERSION) -> Config:
    """The defaults under `_CONDOR_NAME` overrides: what a tool sees when there is no file."""
    macros = _built_in(Path(), environ, version)
    _apply_overrides(macros)
    return Config(Reader(macros))


def _apply_overrides(macros: Macros) -> None:
    for variable, text in macros.environ.items():
        if variable.upper().startswith(_OVERRIDE_PREFIX) and (name := variable[len(_OVERRIDE_PREFIX) :]):
            macros.assign(Assignment(name, text.strip(), f"${variable}"))


def _built_in(
    directory: Path,
    environ: Mapping[str, str],
    version: Version,
    subsystem: str | None = None,
    local_name: str | None = None,
    seed: int = 0,
) -> Macros:
    subsystem = subsystem or "TOOL"
    defaults = {
        **defaults_of(version),
        **{f"Is{daemon}": literal(daemon.upper() == subsystem.upper()) for daemon in DAEMONS},
        "SUBSYSTEM": subsystem,
        "LOCALNAME": local_name or subsystem,
        "CONFIG_ROOT": str(directory),
    }
    prefixes = (local_name, subsystem) if local_name else (subsystem,)
    return Macros(defaults, directory=directory, environ=environ, prefixes=prefixes, seed=seed)


def _read_local_sources(reader: Reader) -> None:
    """Folders, then files, then any folders that those added. A local file may name further ones."""
    done: set[str] = set()
    for knob in ("LOCAL_CONFIG_DIR", "LOCAL_CONFIG_FILE", "LOCAL_CONFIG_DIR"):
        pending: list[str] = []
        listed = None
        while setting := reader.macros.find(knob):
            with blame(setting.path, setting.line):
                if (value := reader.macros.value(knob).strip()) != listed:
                    if value.endswith("|"):
                        raise refuse_command(value.rstrip("| "))
                    listed, pending = value, split_list(value)[::-1]
                if not pending:
                    break
                reader.macros.spend(1)
                if (name := pending.pop()) not in done:
                    done.add(name)
                    _read_local(reader, name, setting, is_folder=knob.endswith("DIR"))


def _read_local(reader: Reader, name: str, setting: Assignment, *, is_folder: bool) -> None:
    path = reader.locate(name)
    if path and is_folder:
        for file in _files_in(path, reader.macros.value("LOCAL_CONFIG_DIR_EXCLUDE_REGEXP")):
            reader.read(file)
    elif path:
        reader.read_named(path)
    else:
        cause = f"{setting.name} names {name}, which does not exist here"
        is_required = reader.macros.value("REQUIRE_LOCAL_CONFIG_FILE").lower().startswith("t")
        if is_required and not is_folder and not Path(name).is_absolute():
            raise ParseError(cause)
        reader.warnings.append(str(setting.error(f"{cause} and was not read")))


def _files_in(folder: Path, excluded: str) -> Iterator[Path]:
    try:
        files = sorted(path for path in folder.iterdir() if path.is_file())
    except OSError as error:
        raise ParseError(f"cannot list {folder}: {error.strerror}") from None
    for file in files:
        # The language's own regexp() has bounded work, unlike `re`.
        is_excluded = bool(excluded) and evaluate(f"regexp({literal(excluded)}, {literal(file.name)})")
        if not isinstance(is_excluded, bool):
            raise ParseError("LOCAL_CONFIG_DIR_EXCLUDE_REGEXP is not a usable regular expression")
        if not is_excluded:
            yield file


def _stand_in_warnings(reader: Reader) -> Iterator[str]:
    for name, stand_in in HOST_STAND_INS.items():
        if (found := reader.macros.find(name)) and found.path is None:
            mention = re.compile(rf"\({name}[):,]", re.IGNORECASE)
            if user := next((each for each in reader.assignments if mention.search(each.text)), None):
                yield str(user.error(f"$({name}) is taken as {stand_in}; set {name} to use the real host's"))
