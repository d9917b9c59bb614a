"""Changing what a root offers: its `current` and `staged` links, its module trees and its log."""

import errno
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from envbuild.install.permissions import require_writable
from envbuild.publish.deployment import Deployment, Slot
from envbuild.publish.edits import Edit
from envbuild.publish.entries import MODULE_TREE, Entry, own_edits
from envbuild.publish.log import Event, log_events
from envbuild.publish.modules import variant_defaults, variant_links
from envbuild.publish.named_modules import trees_for
from envbuild.publish.reserve import fill_reserve
from envbuild.publish.tombstones import Phases, with_tombstones
from envbuild.publish.usage_records import make_root_directory
from envbuild.publish.withdrawn import Withdrawal, record_edits
from envbuild.report import Reporter
from envbuild.util.directory_lock import DirectoryLock, directory_lock

_FULL = (errno.ENOSPC, errno.EDQUOT)


class Site:
    """A root, as the commands of one workspace change it."""

    def __init__(self, root: Path, workspace: Path, reporter: Reporter) -> None:
        self.root = root
        self._workspace, self._reporter = workspace, reporter
        self._claims: list[DirectoryLock] = []

    def pending_edits(self, entries: Sequence[Entry]) -> list[Edit]:
        """What `apply` would write and remove, apart from the links to generations."""
        current = [entry for entry in entries if entry.slot is Slot.CURRENT]
        own = [edit for entry in entries for edit in own_edits(entry)]
        links = [edit for entry in current for edit in variant_links(self.root, entry)]
        edits = [
            *(edit for edit in (*own, *links) if not edit.removes),
            *(edit for entry in current for edit in variant_defaults(self.root, entry)),
            *(edit for tree, group in trees_for(self.root, entries) for edit in tree.edits(group)),
            *(edit for edit in (*links, *own) if edit.removes),
        ]
        final = {edit.path: edit for edit in edits if not edit.removes}
        return [e for e in edits if final.get(e.path, e) is e and not e.is_made()]

    def refuse_clashes(self, entries: Sequence[Entry], superseded: Sequence[Path] = ()) -> None:
        """What is staged must also fit beside what is published, since that is where it goes."""
        staged = [entry for entry in entries if entry.slot is Slot.STAGED and entry.generation]
        promoted = [entry._replace(slot=Slot.CURRENT) for entry in staged]
        for tree, group in trees_for(self.root, [*entries, *promoted]):
            tree.refuse_clashes(group, superseded)

    def require_writable(self, entries: Sequence[Entry]) -> None:
        folders = [self.root, *(entry.deployment.path for entry in entries if entry.moves_link)]
        folders += [edit.path.parent for edit in self.pending_edits(entries)]
        for folder in dict.fromkeys(folders):
            require_writable(folder)

    @contextmanager
    def holding(self, deployments: Iterable[Deployment]) -> Iterator[None]:
        """Claims are always taken in one order, so that two commands cannot wait for each other."""
        with ExitStack() as held:
            ordered = sorted({each.path: each for each in deployments}.items())
            for path, _ in ordered:
                require_writable(path)
            self._claims = [held.enter_context(each.locked(self._reporter)) for _, each in ordered]
            yield

    def confirm(self) -> None:
        for claim in self._claims:
            claim.confirm()

    def apply(
        self,
        entries: Sequence[Entry],
        *,
        superseded: Sequence[Path] = (),
        is_rollback: bool = False,
        withdrawal: Withdrawal | None = None,
    ) -> None:
        """Call it while `holding` the deployments. After any step, every listed module loads.

        A `withdrawal` keeps `sync` from undoing the change.
        """
        self.require_writable(entries)
        with directory_lock(self.root / ".claim"):
            if not is_rollback:  # Another command may have taken a name during the builds.
                self.refuse_clashes(entries, superseded)
            edits = self.pending_edits(entries)
            records = record_edits(self.root, self._workspace / "locks", entries, withdrawal)
            in_trees = [edit for edit in edits if edit.path.parent != edit.owner]
            phases = with_tombstones(self.root, entries, in_trees)
            self.confirm()
            self._log(_events(entries, edits, is_rollback), may_be_full=withdrawal is not None)
            _make(records)
            self._make_usage_directory(entries)
            own = [edit for edit in edits if edit.path.parent == edit.owner]
            _make(edit for edit in own if not edit.removes)
            for entry in entries:
                if entry.generation and entry.moves_link:
                    if entry.slot is Slot.STAGED:
                        entry.deployment.stage(entry.generation)
                    else:
                        entry.deployment.publish(
                            entry.generation, entry.modes, is_rollback=is_rollback
                        )
            self._edit_trees(phases.clearing)
            self._edit_trees(phases.main)
            self._bury(phases)
            for entry in entries:
                if entry.generation is None and entry.moves_link:
                    entry.deployment.withdraw(entry.slot, entry.modes)
            _make(edit for edit in own if edit.removes)
            if withdrawal is None:
                self.furnish(entries)

    def furnish(self, entries: Sequence[Entry]) -> None:
        """Make what is missing of the usage directory and the reserve, if this user may."""
        self._make_usage_directory(entries)
        if entries:
            fill_reserve(self.root, entries[0].modes.for_all_targets())

    def _make_usage_directory(self, entries: Sequence[Entry]) -> None:
        if any(e.generation and e.stack.target.install.usage is None for e in entries):
            make_root_directory(self.root)

    def _bury(self, phases: Phases) -> None:
        """In a root that has no room for their tombstones, the names go all the same."""
        try:
            _make([*phases.hiding, *phases.tombstones])
        except OSError as error:
            if error.errno not in _FULL:
                raise
            self._edit_trees([edit._replace(text=None) for edit in phases.tombstones])

    def _log(self, events: list[tuple[Event, Entry]], *, may_be_full: bool) -> None:
        """A long log cannot be replaced in a full root, which must not stop a withdrawal."""
        try:
            log_events(self.root, self._workspace, events)
        except OSError as error:
            if not may_be_full or error.errno not in _FULL:
                raise
            try:
                log_events(self.root, self._workspace, events, in_place=True)
            except OSError:
                self._reporter.warning(f"the root has no room to log this: {error.strerror}")

    def _edit_trees(self, edits: list[Edit]) -> None:
        """A name that becomes a directory, or the reverse, must make room first."""
        new = [edit.path for edit in edits if not edit.removes]

        def is_in_the_way(edit: Edit) -> bool:
            return edit.removes and any(
                edit.path.is_relative_to(path) or path.is_relative_to(edit.path) for path in new
            )

        for edit in sorted(edits, key=lambda edit: not is_in_the_way(edit)):
            edit.make()
            # A tree's own directory stays, since it is on users' MODULEPATH.
            depth = 2 if edit.path.is_relative_to(self.root / MODULE_TREE) else 3
            inner = edit.path.relative_to(self.root).parents[: -depth - 1] if edit.removes else ()
            with suppress(OSError):
                for folder in inner:
                    os.rmdir(self.root / folder)


def _make(edits: Iterable[Edit]) -> None:
    for edit in edits:
        edit.make()


def _events(
    entries: Sequence[Entry], edits: Sequence[Edit], is_rollback: bool
) -> list[tuple[Event, Entry]]:
    offered = {entry.deployment.path for entry in entries if entry.generation}
    edited = {edit.owner for edit in edits}
    events = []
    for entry in entries:
        if entry.generation is None:
            if entry.moves_link and entry.deployment.path not in offered:
                events.append((Event.RETIRE, entry))
        elif not entry.moves_link:
            events += [(Event.MODULES, entry)] * (entry.deployment.path in edited)
        elif entry.slot is Slot.STAGED:
            events.append((Event.STAGE, entry))
        else:
            events.append((Event.ROLLBACK if is_rollback else Event.PUBLISH, entry))
    return events
