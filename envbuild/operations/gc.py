"""`envbuild gc`, which removes old generations and unused cache entries, and `envbuild hold`.

A generation goes only if `reasons_to_keep` gives none, and `publish/in_use.py` finds no user.
Files that envbuild did not make are never removed.
"""

import errno
import os
import re
import stat
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from envbuild.config.selection import Selection
from envbuild.errors import BadInput, abridge
from envbuild.fetch.cache import Cache, root_stores
from envbuild.install.permissions import Modes, user_name
from envbuild.install.store import keys_in_use
from envbuild.lock.stored import StoredLock
from envbuild.operations.context import Context
from envbuild.operations.env_references import resolve_prefix
from envbuild.operations.lock_directories import all_lock_directories
from envbuild.prefix import Prefix
from envbuild.publish.deployment import (
    Deployment,
    added_files,
    deployments,
    hold_file,
    holder,
    remove_generation,
)
from envbuild.publish.edits import Edit
from envbuild.publish.in_use import DAY, GRACE_SECONDS, Users
from envbuild.publish.root_records import utc_time
from envbuild.publish.site import Site
from envbuild.publish.usage_records import usage_directory
from envbuild.util.directory_lock import is_locked
from envbuild.util.files import (
    SCRATCH_PREFIX,
    discard,
    first_unremovable,
    json_text,
    remove,
    sweep,
    walk,
)

DEFAULT_KEEP = 3
# A scratch file in the cache that is younger than this may belong to a running command.
_SCRATCH_SECONDS = 3600
_HOLD_FORMAT = 1
_KEY = "[0-9a-f]{32}|[0-9a-f]{40}|[0-9a-f]{64}"
_ARCHIVE = r".*\.(conda|whl|zip|tgz|bundle|tar(\.\w+)?)(\.part\w*)?"
# The names that envbuild gives to what lies directly in an entry, by the kind of entry.
_CONTENTS = {
    "packages": r"files|note\.json|pyc.*|bytecode.*|spare-.*|facts.*",
    "archives": _ARCHIVE,
    "builds": rf"[0-9a-f]{{12,64}}(\.\w+)?|.*\.log|facts.*|{_ARCHIVE}",
    "indexes": rf"(note|shards)\.json|shards|({_KEY})\.\w+",
}


class Spared(NamedTuple):
    """A generation that stays, and why."""

    path: str
    reason: str


class Collected(NamedTuple):
    """What `gc` removed. `kept_files` are others', and lie in a removed generation or the cache."""

    dry_run: bool
    generations: list[str]
    cache_entries: list[str]
    freed_bytes: int
    spared: Sequence[Spared] = ()
    kept_files: Sequence[str] = ()


def gc(context: Context, *, keep: int | None, dry_run: bool) -> Collected:
    """Remove the generations that nobody needs, and then the stores' entries that nothing uses."""
    if keep is not None and keep < 0:
        raise BadInput("--keep takes a number of generations, 0 or more")
    collector = _Collector(context, keep, dry_run)
    for deployment in deployments(context.root, reporter=context.reporter):
        collector.collect(deployment)
    entries = collector.collect_store(context.fetcher.cache, _locked_keys(context))
    for store in root_stores(context.root):
        entries += collector.collect_store(store, ())
    if not dry_run:
        collector.users.records.remove_outdated()
        sweep(context.root, older_than=_SCRATCH_SECONDS)
    removed, kept = list(map(str, collector.removed)), list(map(str, collector.kept))
    return Collected(dry_run, removed, entries, collector.space.freed, collector.spared, kept)


def reasons_to_keep(deployment: Deployment, keep: int | None) -> dict[Path, str | None]:
    """Map each generation to the reason why its place in the history keeps it, or else to None.

    The newest `keep` stay, counting the current one. Without a number, the recent ones stay too.
    """
    generations, history = deployment.generations(), deployment.history()
    linked = {deployment.staged: "it is staged", deployment.current: "it is current"}
    reasons: dict[Path, str | None] = {path: linked[path] for path in generations if path in linked}
    reasons |= dict.fromkeys(deployment.abandoned())
    # The newest first, and those that a rollback may go to before all others.
    fallbacks = deployment.fallbacks()
    others = [path for path in reversed(generations) if path not in reasons]
    others.sort(key=lambda path: path not in fallbacks)
    count = DEFAULT_KEEP if keep is None else keep
    if not deployment.current:  # A retired stack has nothing to roll back from.
        count = 0
    for position, path in enumerate(others, 2):
        age = time.time() - (history.get(path.name) or path.stat().st_mtime)
        if position <= count:
            reasons[path] = f"it is among the newest {count}"
        elif keep is None and age < (days := _days_kept(path)) * DAY:
            reasons[path] = f"it was current or built within {days} days"
        else:
            reasons[path] = None
    return reasons


def _days_kept(generation: Path) -> int:
    """Return how long a plain `gc` keeps a generation after it was last current.

    It is long unless the target has a usage directory of its own: nodes may mount the root
    read-only, and then leave no records in it.
    """
    with suppress(BadInput):
        if Prefix(generation).stored_lock.stack.target.install.own_usage_directory:
            return GRACE_SECONDS // DAY
    return 90


class _Collector:
    """One run of `gc`, with what it has removed and spared so far."""

    def __init__(self, context: Context, keep: int | None, dry_run: bool) -> None:
        self._context, self._keep, self._dry_run = context, keep, dry_run
        self.users, self.space = Users(context.reporter), _FreedSpace()
        self.removed: list[Path] = []
        self.kept: list[Path] = []
        self.spared: list[Spared] = []

    def collect(self, deployment: Deployment) -> None:
        """Remove those of a deployment's generations that may go."""
        if os.access(deployment.path, os.W_OK) and deployment.is_busy:
            self._context.reporter.notice(
                f"passing over {deployment.path}, which another process is changing"
            )
            return
        if deployment.current:  # Outdated records are removed only from directories that were read.
            self.users.records.of_deployment(usage_directory(deployment.current), deployment.path)
        for path, reason in reasons_to_keep(deployment, self._keep).items():
            if reason := reason or self._reason_to_spare(path):
                self.spared.append(Spared(str(path), reason))
            else:
                self._remove(deployment, path)
        if not self._dry_run and os.access(deployment.path, os.W_OK):
            with self._claimed(deployment):
                sweep(deployment.path)
            deployment.remove_if_unused()

    def _reason_in_use(self, path: Path) -> str:
        reasons = list(self.users.reasons_to_spare(path))
        if len(reasons) > 3:
            reasons[3:] = [f"and {len(reasons) - 3} more"]
        return "; ".join(reasons)

    def _reason_to_spare(self, path: Path) -> str | None:
        """Say why an old generation must stay: it is in use, or this user may not remove it."""
        if reason := self._reason_in_use(path):
            return reason
        if closed := first_unremovable(path):
            owner = user_name(closed.stat().st_uid)
            self._context.reporter.warning(
                f"the modes of {closed} let only {owner} remove {path.name}: have {owner} run "
                f"`envbuild gc`, or `chmod -R g+rwX {closed}`; any admin of the group can remove "
                'a generation whose target has install: {umask: "002"} and no read_only'
            )
            return f"only {owner} may remove it"
        return None

    def _remove(self, deployment: Deployment, path: Path) -> None:
        """Remove a generation, unless a last look under the claim shows that it is needed."""
        added = added_files(path)
        with self._claimed(deployment):
            # Another command may have published or removed it since it was chosen.
            if not path.exists() or path in (deployment.current, deployment.staged):
                return
            files = _files_in(path, leaving_out=set(added))
            self.users.look_again(path)  # Earlier removals may have taken minutes.
            if reason := self._reason_in_use(path):
                self.spared.append(Spared(str(path), reason))
                return
            self.space.count(files)
            if not self._dry_run:
                remove_generation(path, added)
        self.removed.append(path)
        self.kept += [path / name for name in added]

    @contextmanager
    def _claimed(self, deployment: Deployment) -> Iterator[None]:
        """Hold a deployment's claim, or go on without it if the disk is too full for one.

        Then no other command can take the claim either.
        """
        with ExitStack() as held:
            try:
                if not self._dry_run:
                    held.enter_context(deployment.claimed(self._context.reporter))
            except OSError as error:
                if error.errno not in (errno.ENOSPC, errno.EDQUOT) or deployment.is_busy:
                    raise
            yield

    def collect_store(self, cache: Cache, locked: Iterable[str]) -> list[str]:
        """Remove the unused entries of the cache or of a root's store, and return their paths.

        `locked` are more keys to keep.
        """
        leaving = set(self.removed if self._dry_run else ())  # A removed one may be built again.
        changed_at = cache.last_change_of_usage()
        survey = _survey_cache(self._context, cache, locked, leaving)
        self.kept += survey.strangers
        closed = [path for path in survey.unused if first_unremovable(path)]
        if closed:
            self._context.reporter.warning(
                f"you may not remove {abridge(map(str, closed), 2)}: to share them, their "
                f"owner runs `find {cache.root} -type d -exec chmod g+rwxs {{}} +`"
            )
        entries, used, outdated = [], set[str](), survey.outdated_notes
        for path in sorted(set(survey.unused).difference(closed)):
            files = _files_in(path)
            if changed_at != (now := cache.last_change_of_usage()):  # An install has begun.
                changed_at, (used, outdated) = now, keys_in_use(cache, leaving)
            if path.stem not in used:
                entries.append(path)
                self.space.count(files)
                if not self._dry_run:
                    discard(path)
        if not self._dry_run:
            for note in outdated:
                with suppress(OSError):
                    remove(note)
            for folder in cache.scratch_folders():
                sweep(folder, older_than=_SCRATCH_SECONDS)
        return list(map(str, entries))


class _FreedSpace:
    """Counts the bytes that are freed. A file counts when the last of its hard links goes."""

    def __init__(self) -> None:
        self.freed = 0
        self._links_left: dict[tuple[int, int], int] = {}

    def count(self, files: list[os.stat_result]) -> None:
        for facts in files:
            inode = facts.st_dev, facts.st_ino
            self._links_left[inode] = self._links_left.get(inode, facts.st_nlink) - 1
            self.freed += facts.st_size if self._links_left[inode] == 0 else 0


def _files_in(path: Path, leaving_out: Collection[str] = ()) -> list[os.stat_result]:
    """Return the `lstat` of each regular file at or under a path."""
    paths = [str(path)]
    if path.is_dir():
        paths = [entry.path for name, entry in walk(path) if name not in leaving_out]
    return [facts for facts in map(os.lstat, paths) if stat.S_ISREG(facts.st_mode)]


class _CacheSurvey(NamedTuple):
    """What may be removed from the cache, and the files in it that envbuild did not make."""

    unused: list[Path]
    outdated_notes: list[Path]
    strangers: list[Path]


def _survey_cache(
    context: Context, cache: Cache, locked: Iterable[str], leaving: Collection[Path]
) -> _CacheSurvey:
    """Find the cache entries that no lock and no environment uses, once `leaving` are gone."""
    used, notes = keys_in_use(cache, leaving)
    try:
        used.update(locked)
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
    return _CacheSurvey(unused, notes, sorted(strangers))


def _strangers_in(entry: Path) -> list[Path]:
    """Return the files in a cache entry that envbuild did not make, or the entry if it is one."""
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
    """Yield the files in the cache that belong to no entry, and that envbuild did not make."""
    ours = {*_CONTENTS, "listings", "users", "uv", cache.images.name, "CACHEDIR.TAG"}
    yield from (path for path in cache.root.glob("[!.]*") if path.name not in ours)
    notes = cache.root.glob("users/[!.]*")
    yield from (path for path in notes if not re.fullmatch(r"[0-9a-f]{64}\.json", path.name))


def _locked_keys(context: Context) -> Iterator[str]:
    """Yield the cache key of every package in the workspace's locks."""
    for directory in all_lock_directories(context.files):
        yield from (package.key for package in StoredLock.read(directory).lock.downloads)


class Held(NamedTuple):
    """A hold that was set or ended. `still_held` lists the same variant's held generations."""

    prefix: str
    held: bool
    still_held: list[str]


def hold(context: Context, env: str | Path, selection: Selection, *, release: bool) -> Held:
    """Keep a generation from `gc`, or with `release` end that hold."""
    prefix = resolve_prefix(context, env, selection)
    deployment, path = Deployment(prefix.path.parent), prefix.path
    if path not in deployment.generations():
        raise BadInput(f"{path} is not a generation in a root, so `gc` never removes it")
    with Site(context.root, context.files.directory, context.reporter).claiming([deployment]):
        held = [each for each in deployment.generations() if holder(each)]
        # A recipe's name stands for its current generation, which may be newer than the hold.
        if release and path == deployment.current and len(held) == 1:
            path = held[0]
        modes = Modes(prefix.stored_lock.stack.target.install)
        Edit(hold_file(path), deployment.path, modes, None if release else _hold_text()).make()
        still_held = [str(each) for each in deployment.generations() if holder(each)]
    return Held(str(path), not release, still_held)


def _hold_text() -> str:
    user, now = user_name(os.getuid()), utc_time(time.time())
    return json_text({"format": _HOLD_FORMAT, "user": user, "time": now})
