"""What an unpacked conda package says that it holds, in its `info` directory."""

import json
import shlex
from pathlib import Path
from typing import Any, NamedTuple

from envbuild.util.files import read_cached_json

# One item of `paths.json`. It stays a dict, because `conda-meta` repeats it with every key.
PathEntry = dict[str, Any]

METADATA = ("index.json", "paths.json", "link.json", "files", "has_prefix", "no_link")
_OLD_PLACEHOLDER = "/opt/anaconda1anaconda2anaconda3"


class EntryPoint(NamedTuple):
    command: str
    module: str
    function: str


class Contents(NamedTuple):
    record: dict[str, Any]
    entries: list[PathEntry]
    is_noarch_python: bool
    entry_points: list[EntryPoint]


def read_contents(directory: Path) -> Contents:
    info = directory / "info"
    record = json.loads((info / "index.json").read_bytes())
    try:
        entries = json.loads((info / "paths.json").read_bytes())["paths"]
    except FileNotFoundError:
        entries = _from_old_lists(directory)
    if record.get("noarch") != "python":
        return Contents(record, entries, False, [])
    noarch = read_cached_json(info / "link.json").get("noarch") or {}
    return Contents(
        record, entries, True, list(map(_entry_point, noarch.get("entry_points") or []))
    )


def _entry_point(line: str) -> EntryPoint:
    command, _, target = line.partition("=")
    module, _, function = target.partition("[")[0].strip().strip("'\"").partition(":")
    return EntryPoint(command.strip(), module.strip(), function.strip())


def _from_old_lists(directory: Path) -> list[PathEntry]:
    """Packages from before 2017 have no `paths.json`."""
    info = directory / "info"
    entries: dict[str, PathEntry] = {
        path: {
            "_path": path,
            "path_type": "softlink" if (directory / path).is_symlink() else "hardlink",
        }
        for path in filter(None, (info / "files").read_text().splitlines())
    }
    for line in _lines(info / "has_prefix"):
        words = [word.strip("\"'") for word in shlex.split(line, posix=False)]
        placeholder, mode, path = words if len(words) == 3 else (_OLD_PLACEHOLDER, "text", line)
        entries.get(path, {}).update(prefix_placeholder=placeholder, file_mode=mode)
    for path in _lines(info / "no_link"):
        entries.get(path, {}).update(no_link=True)
    return list(entries.values())


def _lines(file: Path) -> list[str]:
    return (
        list(filter(None, map(str.strip, file.read_text().splitlines()))) if file.exists() else []
    )
