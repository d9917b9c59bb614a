"""`envbuild gc`."""

import errno
import os
import stat
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from envbuild.errors import BadInput, abridge
from envbuild.install.permissions import user_name
from envbuild.operations.context import Context
from envbuild.operations.gc_cache import survey_cache
from envbuild.publish.deployment import Deployment, deployments
from envbuild.publish.removal import added_files, remove_generation
from envbuild.publish.users import DAY, Users, days_kept, usage_directory
from envbuild.util.files import discard, first_unremovable, remove, sweep, walk

DEFAULT_KEEP = 3
# A scratch file in the cache that is younger than this may belong to a running command.
_SCRATCH_SECONDS = 3600


class Spared(NamedTuple):
    path: str
    reason: str


class Collected(NamedTuple):
    """`kept_files` are not envbuild's, and lie in a removed generation or in the cache."""

    dry_run: bool
    generations: list[str]
    cache_entries: list[str]
    freed_bytes: int
    spared: Sequence[Spared] = ()
    kept_files: Sequence[str] = ()


def gc(context: Context, *, keep: int | None, dry_run: bool) -> Collected:
    if keep is not None and keep < 0:
        raise BadInput("--keep takes a number of generations, 0 or more")
    collector = _Collector(context, keep, dry_run)
    for deployment in deployments(context.root, reporter=context.reporter):
        collector.collect(deployment)
    entries = collector.collect_cache()
    if not dry_run:
        collector.users.records.remove_outdated()
    removed, kept = list(map(str, collector.removed)), list(map(str, collector.kept))
    return Collected(dry_run, removed, entries, collector.tally.freed, collector.spared, kept)


class _Collector:
    def __init__(self, context: Context, keep: int | None, dry_run: bool) -> None:
        self._context, self._keep, self._dry_run = context, keep, dry_run
        self.users, self.tally = Users(context.reporter), _Tally()
        self.removed: list[Path] = []
        self.kept: list[Path] = []
        self.spared: list[Spared] = []

    def collect(self, deployment: Deployment) -> None:
        if os.access(deployment.path, os.W_OK) and deployment.is_busy:
            self._context.reporter.notice(
                f"passing over {deployment.path}, which another process is changing"
            )
            return
        if deployment.current:
            self.users.records.of_deployment(usage_directory(deployment.current), deployment.path)
        for path, reason in _retained(deployment, self._keep).items():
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
        return "; ".join(reasons[:3]) + f"; and {len(reasons) - 3} more" * (len(reasons) > 3)

    def _reason_to_spare(self, path: Path) -> str | None:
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
            self.tally.count(files)
            if not self._dry_run:
                remove_generation(path, added)
        self.removed.append(path)
        self.kept += [path / name for name in added]

    @contextmanager
    def _claimed(self, deployment: Deployment) -> Iterator[None]:
        """A claim takes space. Where there is none, no other command can have the claim either."""
        with ExitStack() as held:
            try:
                if not self._dry_run:
                    held.enter_context(deployment.locked(self._context.reporter))
            except OSError as error:
                if error.errno not in (errno.ENOSPC, errno.EDQUOT) or deployment.is_busy:
                    raise
            yield

    def collect_cache(self) -> list[str]:
        cache = self._context.fetcher.cache
        survey = survey_cache(self._context, self.removed)
        self.kept += survey.strangers
        closed = [path for path in survey.unused if first_unremovable(path)]
        if closed:
            self._context.reporter.warning(
                f"you may not remove {abridge(map(str, closed), 2)}: to share the cache, their "
                f"owner runs `find {cache.root} -type d -exec chmod g+rwxs {{}} +`"
            )
        entries = [path for path in survey.unused if path not in closed]
        for path in entries:
            self.tally.count(_files_in(path))
            if not self._dry_run:
                discard(path)
        if not self._dry_run:
            for note in survey.outdated_notes:
                with suppress(OSError):
                    remove(note)
            for folder in cache.scratch_folders():
                sweep(folder, older_than=_SCRATCH_SECONDS)
        return list(map(str, entries))


def _retained(deployment: Deployment, keep: int | None) -> dict[Path, str | None]:
    """Each generation, to the reason why its place in the history keeps it, if it does."""
    history, abandoned = deployment.history(), list(deployment.abandoned())
    linked = {deployment.staged: "it is staged", deployment.current: "it is current"}
    generations = deployment.generations()
    others = [path for path in reversed(generations) if path not in (*linked, *abandoned)]
    fallbacks = deployment.fallbacks()
    others.sort(key=lambda path: path not in fallbacks)
    # A retired stack has nothing to roll back from.
    count = (DEFAULT_KEEP if keep is None else keep) if deployment.current else 0
    reasons: dict[Path, str | None] = dict.fromkeys(abandoned)
    for position, path in enumerate(others, 2):
        age = time.time() - (history.get(path.name) or path.stat().st_mtime)
        if position <= count:
            reasons[path] = f"it is among the newest {count}"
        elif keep is None and age < (days := days_kept(path)) * DAY:
            reasons[path] = f"it was current or built within {days} days"
        else:
            reasons[path] = None
    return {path: linked[path] for path in generations if path in linked} | reasons


class _Tally:
    """A file's space counts as freed when the last of its hard links goes."""

    def __init__(self) -> None:
        self.freed = 0
        self._links_left: dict[tuple[int, int], int] = {}

    def count(self, files: list[os.stat_result]) -> None:
        for facts in files:
            inode = facts.st_dev, facts.st_ino
            self._links_left[inode] = self._links_left.get(inode, facts.st_nlink) - 1
            self.freed += facts.st_size if self._links_left[inode] == 0 else 0


def _files_in(path: Path, leaving_out: Collection[str] = ()) -> list[os.stat_result]:
    paths = (
        [e.path for name, e in walk(path) if name not in leaving_out]
        if path.is_dir()
        else [str(path)]
    )
    return [facts for facts in map(os.lstat, paths) if stat.S_ISREG(facts.st_mode)]
