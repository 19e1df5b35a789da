"""Checks on a SQLite log's file and its file system, made before the log is opened."""

import os
import re
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

from matchlog.events.logs.base import LogError, is_address


def is_sqlite_file(path: str | os.PathLike[str]) -> bool:
    """Whether the file is a SQLite database. SQLite opens it, since closing it ourselves would drop our locks."""
    if not Path(path).is_file():
        return False
    try:
        with closing(sqlite3.connect(f"{Path(path).resolve().as_uri()}?immutable=1", uri=True)) as db:
            db.execute("PRAGMA application_id")
    except sqlite3.Error as error:
        return getattr(error, "sqlite_errorcode", 0) == sqlite3.SQLITE_CORRUPT
    return Path(path).stat().st_size > 1


def already_exists(path: str | os.PathLike[str]) -> LogError:
    return LogError(f"{path} already exists, and a log is never overwritten: choose another name")


def create_private(path: Path) -> None:
    refuse_address(path)
    try:
        os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
    except FileExistsError:
        raise
    except OSError as error:
        raise LogError(f"cannot create {path}: {error.strerror}") from None


def refuse_address(path: Path) -> None:
    if is_address(path):
        raise LogError("this log must be a file, not a server's address")


def is_immutable(path: Path) -> bool:
    """Whether the log has no journal and its folder is read-only, so that SQLite must open it as immutable."""
    path = path.resolve()
    is_in_use = any(Path(f"{path}-{suffix}").exists() for suffix in ("wal", "journal"))
    return not is_in_use and not os.access(path.parent, os.W_OK)


def has_wal_race(version: tuple[int, int, int]) -> bool:
    """Whether in this SQLite a write that races another connection's checkpoint can, rarely, corrupt the file."""
    backports = {(3, 44): (3, 44, 6), (3, 50): (3, 50, 7)}
    return version < backports.get(version[:2], (3, 51, 3))


_NETWORK_KINDS = re.compile(
    r"nfs|cifs|smb|afs|afp|9p|lustre|gpfs|mmfs|ceph|beegfs|panfs|gfs|ocfs|pvfs|wekafs|webdav|"
    r"fuse\.(sshfs|glusterfs|ceph|s3fs|rclone|gcsfuse|juicefs|eos)"
)


def filesystem_kind(path: Path) -> str:
    """The type of the path's file system, such as `ext4` or `nfs`, or "" if it is unknown."""
    target = path.resolve()
    mounts = [(Path(point), kind) for point, kind in _mounts() if target.is_relative_to(point)]
    # Of two mounts on one point, the later hides the earlier.
    return max(reversed(mounts), key=lambda mount: len(mount[0].parts), default=("", ""))[1]


def is_network(kind: str) -> bool:
    """Whether it is a network file system, where SQLite's write-ahead log cannot share memory."""
    return _NETWORK_KINDS.match(kind) is not None


def _mounts() -> list[tuple[str, str]]:
    try:
        if sys.platform == "linux":
            table = Path("/proc/self/mounts").read_text(errors="replace")
            return [(point.replace("\\040", " "), kind) for point, kind in re.findall(r"^\S+ (\S+) (\S+)", table, re.M)]
        import subprocess

        table = subprocess.run(["/sbin/mount"], capture_output=True, text=True, check=False).stdout
        return re.findall(r" on (.+) \((\w+)", table)
    except OSError:
        return []
