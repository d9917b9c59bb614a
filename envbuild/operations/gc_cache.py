"""What `gc` may remove from the cache, and what it finds there that is not envbuild's."""

import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from envbuild.errors import BadInput
from envbuild.fetch.cache import Cache
from envbuild.install.store import keys_in_use
from envbuild.lock.stored import StoredLock
from envbuild.operations.context import Context
from envbuild.operations.lock_directories import all_lock_directories
from envbuild.util.directory_lock import is_locked
from envbuild.util.files import SCRATCH_PREFIX

_KEY = "[0-9a-f]{32}|[0-9a-f]{40}|[0-9a-f]{64}"
_ARCHIVE = r".*\.(conda|whl|zip|tgz|bundle|tar(\.\w+)?)(\.part\w*)?"
# The names that envbuild gives to what lies directly in an entry, by the kind of entry.
_CONTENTS = {
    "packages": r"files|note\.json|pyc.*|bytecode.*|spare-.*",
    "archives": _ARCHIVE,
    "builds": rf"[0-9a-f]{{12,64}}(\.\w+)?|.*\.log|{_ARCHIVE}",
    "indexes": rf"(note|shards)\.json|shards|({_KEY})\.\w+",
}


class CacheSurvey(NamedTuple):
    unused: list[Path]
    outdated_notes: list[Path]
    strangers: list[Path]


def survey_cache(context: Context, leaving: Collection[Path]) -> CacheSurvey:
    """`leaving` are the generations that are being removed."""
    cache = context.fetcher.cache
    used, notes = keys_in_use(cache, leaving)
    try:
        used.update(_locked_keys(context))
        packages = cache.package_entries()
    except BadInput as error:  # It may need any of them, and their channel may be gone.
        context.reporter.warning(f"every cached package is kept until this lock is mended: {error}")
        packages = []
    unused, strangers = [], list(_beside_the_entries(cache))
    for entry in (*packages, *cache.idle_indexes()):
        if entry.name.startswith(SCRATCH_PREFIX) or entry.name.startswith(".claim"):
            continue
        if theirs := _strangers_in(entry):
            strangers += theirs
        elif entry.stem not in used and not (entry.is_dir() and is_locked(entry / ".claim")):
            unused.append(entry)
    return CacheSurvey(unused, notes, sorted(strangers))


def _strangers_in(entry: Path) -> list[Path]:
    if entry.is_symlink():
        return [entry]
    if (contents := _CONTENTS.get(entry.parent.name)) is None:
        return [] if re.fullmatch(rf"({_KEY})\.json", entry.name) and entry.is_file() else [entry]
    if not re.fullmatch(_KEY, entry.name) or not os.access(entry, os.R_OK | os.X_OK):
        return [entry]
    if not entry.is_dir():
        return [entry]
    ours = re.compile(rf"{contents}|\.claim.*|{re.escape(SCRATCH_PREFIX)}.*")
    return [path for path in entry.iterdir() if not ours.fullmatch(path.name)]


def _beside_the_entries(cache: Cache) -> Iterator[Path]:
    ours = {*_CONTENTS, "listings", "users", "uv", cache.images.name, "CACHEDIR.TAG"}
    yield from (path for path in cache.root.glob("[!.]*") if path.name not in ours)
    notes = cache.root.glob("users/[!.]*")
    yield from (path for path in notes if not re.fullmatch(r"[0-9a-f]{64}\.json", path.name))


def _locked_keys(context: Context) -> Iterator[str]:
    for directory in all_lock_directories(context.files):
        yield from (package.key for package in StoredLock.read(directory).lock.downloads)
