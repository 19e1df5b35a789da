"""A job's scratch folder, and HTCondor's file transfer into it and back. The caller acts as the job's own account."""

import errno
import os
import shutil
import stat
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

#: HTCondor's `HoldReasonCode`s.
OUTPUT_FAILED, INPUT_FAILED = 12, 13

#: The size and time of each file at the top of a scratch folder. A file that differs later is a default output.
Catalog = dict[str, list[int]]


class Transfer:
    """The fields of `launch.Files`, which this package cannot import."""

    iwd: str
    executable: str
    inputs: list[str]
    outputs: list[str] | None
    remaps: dict[str, str]
    preserve_relative_paths: bool
    success_exit_code: int | None
    spool: str


class TransferError(Exception):
    def __init__(self, hold_code: int, error: OSError, kept: str = "") -> None:
        what = "input" if hold_code == INPUT_FAILED else "output"
        cause = f"{error.filename}: {error.strerror}" if error.filename else str(error)
        super().__init__(f"transfer of {what} files failed: {cause}" + f"; the job's files are in {kept}" * bool(kept))
        self.hold_code = hold_code
        self.errno = error.errno or 0
        #: Whether the scratch folder has the only copy of an output, and so must stay.
        self.keeps_scratch = bool(kept)


def copy_in(transfer: Transfer, scratch: str, streams: Iterable[str]) -> Catalog:
    """Fill a new scratch folder, and make the folders for the files in `streams`."""
    try:
        for name in transfer.inputs:
            _copy_all(_expand(transfer.iwd, name, transfer.preserve_relative_paths), scratch)
        if transfer.executable:
            shutil.copyfile(transfer.executable, program := f"{scratch}/{os.path.basename(transfer.executable)}")
            os.chmod(program, 0o755)
        catalog = _catalog(scratch)
        if transfer.spool and os.path.isdir(transfer.spool):
            _copy_all(_walk(transfer.spool, ""), scratch)
        for path in streams:
            os.makedirs(os.path.dirname(os.path.join(transfer.iwd, path)), exist_ok=True)
    except OSError as error:
        raise TransferError(INPUT_FAILED, error) from None
    return catalog


def copy_out(transfer: Transfer, scratch: str, catalog: Catalog, exit_code: int) -> None:
    """Copy back as many outputs as possible, and then raise if one failed."""
    missing, failed = [], []
    wanted = transfer.success_exit_code in (None, exit_code)
    for name in _outputs(transfer, scratch, catalog) if wanted else ():
        if not os.path.exists(os.path.join(scratch, name)):
            missing.append(OSError(errno.ENOENT, "the job did not make it", name))
            continue
        try:
            for source, target in _expand(scratch, name, transfer.preserve_relative_paths):
                _copy(source, os.path.join(transfer.iwd, remapped(target, transfer.remaps)))
        except OSError as error:
            failed.append(error)
    if failed or missing:
        raise TransferError(OUTPUT_FAILED, [*failed, *missing][0], scratch if failed else "")
    remove(transfer.spool)


def save(transfer: Transfer, scratch: str, catalog: Catalog) -> None:
    """Keep an evicted run's outputs for the next run. The previous copy stays until this one is complete."""
    remove(unfinished := f"{transfer.spool}.new")
    try:
        os.mkdir(unfinished, 0o700)
        for name in _outputs(transfer, scratch, catalog):
            if not os.path.isabs(name) and os.path.exists(f"{scratch}/{name}"):
                _copy_all(_expand(scratch, name, preserve=True), unfinished)
        remove(transfer.spool)
        os.rename(unfinished, transfer.spool)
    except OSError as error:
        raise TransferError(OUTPUT_FAILED, error, scratch) from None


def remove_if_empty(folder: str) -> bool:
    try:
        os.rmdir(folder)
    except OSError:
        return False
    return True


def remove(folder: str) -> None:
    """Remove a folder if it is there, even one with parts that its job made read-only."""
    if remove_if_empty(folder):
        return
    with suppress(OSError, RecursionError):
        os.chmod(folder, 0o700)
        for parent, names, _ in os.walk(folder):
            for path in (f"{parent}/{name}" for name in names):
                if not os.path.islink(path):
                    os.chmod(path, 0o700)
        shutil.rmtree(folder, ignore_errors=True)


def remapped(name: str, remaps: Mapping[str, str]) -> str:
    """Where an output goes. A remap applies to a file or to a folder above it, and another may apply to the result."""
    start = name
    while start and start not in remaps:
        start = start.rpartition("/")[0]
    if not start:
        return name
    return remapped(remaps[start] + name[len(start) :], {old: new for old, new in remaps.items() if old != start})


def _outputs(transfer: Transfer, scratch: str, catalog: Catalog) -> list[str]:
    if transfer.outputs is not None:
        return transfer.outputs
    program = os.path.basename(transfer.executable)
    return [name for name, now in _catalog(scratch).items() if now != catalog.get(name) and name != program]


def _catalog(scratch: str) -> Catalog:
    with os.scandir(scratch) as entries:
        return {each.name: [each.stat().st_size, each.stat().st_mtime_ns] for each in entries if each.is_file()}


def _expand(folder: str, name: str, preserve: bool) -> list[tuple[str, str]]:
    """Each file and folder that an entry of a transfer list stands for, with the relative path that it arrives at."""
    if preserve and not os.path.isabs(name):
        target = os.path.normpath(name)
        if target.split("/")[0] == "..":
            raise OSError(errno.EINVAL, "a preserved path cannot leave its folder", name)
    else:
        target = os.path.basename(name)  # Empty after a trailing slash, which asks for a folder's contents.
    return list(_walk(os.path.join(folder, name), "" if target in (".", "..") else target))


def _walk(source: str, target: str) -> Iterator[tuple[str, str]]:
    mode = os.stat(source).st_mode
    if not (stat.S_ISREG(mode) or stat.S_ISDIR(mode)):
        raise OSError(errno.EINVAL, "not a plain file or a folder", source)
    yield source, target
    for name in sorted(os.listdir(source)) if stat.S_ISDIR(mode) else ():
        if os.path.islink(path := os.path.join(source, name)) and os.path.isdir(path):
            raise OSError(errno.ELOOP, "a link to a folder is not transferred", path)
        yield from _walk(path, os.path.join(target, name))


def _copy_all(pairs: Iterable[tuple[str, str]], folder: str) -> None:
    for source, target in pairs:
        _copy(source, os.path.join(folder, target))


def _copy(source: str, target: str) -> None:
    """A file is replaced whole or not at all, so a copy that is cut short does not destroy what was there."""
    if os.path.isdir(source):
        os.makedirs(target, exist_ok=True)
    elif target.endswith("/") or (os.path.exists(target) and not os.path.isfile(target)):
        shutil.copyfile(source, target)  # /dev/null is written in place, and a folder raises the right error.
    elif os.path.exists(target) and not os.access(target, os.W_OK):
        raise OSError(errno.EACCES, os.strerror(errno.EACCES), target)
    else:
        folder = os.path.dirname(resolved := os.path.realpath(target))
        unfinished = f"{folder}/.matchlog-{os.urandom(8).hex()}"
        try:
            os.makedirs(folder, exist_ok=True)
            shutil.copy2(source, unfinished)
            os.replace(unfinished, resolved)
        except OSError as error:
            with suppress(OSError):
                os.unlink(unfinished)
            raise OSError(error.errno, error.strerror, target if os.access(source, os.R_OK) else source) from None
