"""Builds the command that adds an extra to this installation.

It cannot install `matchlog` by name: the project is in no index, so the name may be someone else's there.
"""

import json
import re
import shlex
import sys
from importlib.metadata import Distribution, distributions
from pathlib import Path
from urllib.parse import unquote, urlsplit


def install_command(extra: str) -> str:
    installed = next(iter(distributions(name="matchlog")), None)
    pip = [sys.executable, "-m", "pip", "install"]
    if installed is None:
        return shlex.join([*pip, f".[{extra}]"]) + " in a clone"
    if (installed.read_text("INSTALLER") or "").strip() == "uv":  # Its environments have no pip.
        pip = ["uv", "pip", "install", "--python", sys.executable]
    return shlex.join([*pip, *(_from_origin(installed, extra) or _requirements(installed, extra))])


def _from_origin(installed: Distribution, extra: str) -> list[str]:
    """The arguments that reinstall the project from its PEP 610 origin, if that still exists."""
    origin = json.loads(installed.read_text("direct_url.json") or "{}")
    url = origin.get("url", "")
    path = Path(unquote(urlsplit(url).path))
    if not url or (url.startswith("file:") and not path.exists()):
        return []
    if origin.get("dir_info", {}).get("editable"):
        return ["-e", f"{path}[{extra}]"]
    if checkout := origin.get("vcs_info"):
        url = url.replace("file:///", "file://localhost/")  # The pip of Python 3.11 wants a host after git+.
        url = f"{checkout['vcs']}+{url}@{checkout['commit_id']}"
    if folder := origin.get("subdirectory"):
        url += f"#subdirectory={folder}"
    return [f"matchlog[{extra}] @ {url}"]


def _requirements(installed: Distribution, extra: str) -> list[str]:
    is_wanted = re.compile(rf"""extra == ["']{extra}["']""").search
    return [line.partition(";")[0].strip() for line in installed.requires or () if is_wanted(line)]
