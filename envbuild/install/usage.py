"""Which cache entries are in use. One cache may serve many workspaces and prefixes."""

from collections.abc import Collection
from pathlib import Path

from envbuild.fetch.cache import Cache
from envbuild.lock.model import Lock
from envbuild.prefix import STATE_DIRECTORY
from envbuild.util.files import json_text, read_cached_json, write_file
from envbuild.util.path_probe import PathProbe


def note_usage(cache: Cache, prefix: Path, lock: Lock) -> None:
    if cache.is_writable() and cache.is_writable(cache.usage_note(prefix).parent):
        note = {"prefix": str(prefix), "keys": [package.key for package in lock.downloads]}
        write_file(cache.usage_note(prefix), json_text(note))


def usage(cache: Cache, leaving: Collection[Path]) -> tuple[set[str], list[Path]]:
    """The keys that remaining environments use, and the notes of those that are gone."""
    keys: set[str] = set()
    outdated, probe = [], PathProbe()
    for file in cache.usage_notes():
        note = read_cached_json(file)
        prefix = Path(str(note.get("prefix")))
        if cache.usage_note(prefix) != file:  # Not a note of envbuild's.
            continue
        if prefix not in leaving and _may_exist(prefix, probe):
            keys.update(note.get("keys", ()))
        else:
            outdated.append(file)
    return keys, outdated


def _may_exist(prefix: Path, probe: PathProbe) -> bool:
    try:
        probe.stat(prefix / STATE_DIRECTORY)
    except OSError as error:
        return not isinstance(error, FileNotFoundError | NotADirectoryError)
    return True
