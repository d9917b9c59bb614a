"""Changing what a root offers: its `current` and `staged` links, its module trees and its log.

A command takes the claims of the deployments with `Site.claiming`, and then calls `Site.apply`.
"""

import errno
import hashlib
import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from envbuild.install.permissions import Modes, require_writable
from envbuild.prefix import Prefix
from envbuild.publish.deployment import Deployment, Slot
from envbuild.publish.descriptions import recorded_stack
from envbuild.publish.edits import ALL_VARIANTS_TREE, Edit, Placement, own_edits
from envbuild.publish.module_trees import trees_for, variant_defaults, variant_links
from envbuild.publish.root_records import LogEvent, Withdrawal, log_events, withdrawal_edits
from envbuild.publish.tombstones import TreePhases, with_tombstones
from envbuild.publish.usage_records import make_usage_directory
from envbuild.report import Reporter
from envbuild.util.directory_lock import DirectoryLock, directory_lock

_FULL = (errno.ENOSPC, errno.EDQUOT)
# The reserve is files that a root keeps only so that `rollback` and `retire` can free them when it
# is full. It is twice what either makes at once: claims, links, records and modulefiles.
_RESERVE = ".reserve"
_RESERVE_FILES = 32
_RESERVE_FILE_SIZE = 4096


class Site:
    """A root, as the commands of one workspace change it."""

    def __init__(self, root: Path, workspace: Path, reporter: Reporter) -> None:
        self.root = root
        self._workspace, self._locks_directory = workspace, workspace / "locks"
        self._reporter = reporter
        self._claims: list[DirectoryLock] = []

    @contextmanager
    def claiming(self, deployments: Iterable[Deployment]) -> Iterator[None]:
        """Hold the claims of these deployments, so that no other command changes them.

        Claims are always taken in one order, so that two commands cannot wait for each other.
        """
        by_path = {each.path: each for each in deployments}
        paths = sorted(by_path)
        for path in paths:
            require_writable(path)
        with ExitStack() as held:
            self._claims = [held.enter_context(by_path[p].claimed(self._reporter)) for p in paths]
            yield

    def confirm_claims(self) -> None:
        """Raise an error if another command has taken over a claim, as it may after a stall."""
        for claim in self._claims:
            claim.confirm()

    def apply(
        self,
        placements: Sequence[Placement],
        *,
        may_lose_names: Collection[Path] = (),
        is_rollback: bool = False,
        withdrawal: Withdrawal | None = None,
    ) -> None:
        """Put each placement's generation in its slot, and bring the module trees into line.

        The caller must be `claiming` the deployments. Whatever is new is written before anything
        refers to it, and removed last, so every listed module loads even if this is killed.
        A `withdrawal` keeps `sync` from undoing it. See `refuse_clashes` for `may_lose_names`.
        """
        self.require_writable(placements)
        with directory_lock(self.root / ".claim"):  # All deployments share the module trees.
            if not is_rollback:  # Another command may have taken a name during the builds.
                self.refuse_clashes(placements, may_lose_names)
            edits = self.pending_edits(placements)
            in_deployments = [edit for edit in edits if edit.path.parent == edit.owner]
            in_trees = [edit for edit in edits if edit.path.parent != edit.owner]
            of_withdrawals = withdrawal_edits(
                self.root, self._locks_directory, placements, withdrawal
            )
            tree_phases = with_tombstones(self.root, placements, in_trees)

            self.confirm_claims()
            self._log(_events(placements, edits, is_rollback), may_be_full=withdrawal is not None)
            _make(of_withdrawals)
            self._make_usage_directory(placements)
            _make(edit for edit in in_deployments if not edit.removes)
            _fill_slots(placements, is_rollback)
            self._update_trees(tree_phases)
            _empty_slots(placements)
            _make(edit for edit in in_deployments if edit.removes)
            if withdrawal is None:
                self.complete_root(placements)

    def pending_edits(self, placements: Sequence[Placement]) -> list[Edit]:
        """Return what `apply` would write and remove, in order, apart from the slots' links."""
        current = [placement for placement in placements if placement.slot is Slot.CURRENT]
        own = [edit for placement in placements for edit in own_edits(placement)]
        links = [edit for placement in current for edit in variant_links(self.root, placement)]
        edits = [edit for edit in (*own, *links) if not edit.removes]
        for placement in current:
            edits += variant_defaults(self.root, placement)
        for tree, group in trees_for(self.root, placements):
            edits += tree.edits(group)
        edits += [edit for edit in (*links, *own) if edit.removes]
        # Where several edits meet in one file, the last that writes it wins over all others.
        winners = {edit.path: edit for edit in edits if not edit.removes}
        edits = [edit for edit in edits if winners.get(edit.path, edit) is edit]
        return [edit for edit in edits if not edit.is_made()]

    def refuse_clashes(
        self, placements: Sequence[Placement], may_lose_names: Collection[Path] = ()
    ) -> None:
        """Raise `BadInput` if a placement wants a module name that another stack has.

        That is allowed if its owner is in `may_lose_names`. What is staged must also fit beside
        what is published, since that is where it will go.
        """
        staged = [each for each in placements if each.slot is Slot.STAGED and each.generation]
        promoted = [placement._replace(slot=Slot.CURRENT) for placement in staged]
        superseded = [*may_lose_names, *self._superseded_by(placements)]
        for tree, group in trees_for(self.root, [*placements, *promoted]):
            tree.refuse_clashes(group, superseded)

    def _superseded_by(self, placements: Sequence[Placement]) -> Iterator[Path]:
        """Yield the deployments of the placements' recipes that no longer have a lock.

        When the solver chooses another Python, the module's name follows the lock to its variant.
        """
        for placement in placements:
            deployment = placement.deployment
            has_lock = (self._locks_directory / deployment.name).is_dir()
            if placement.generation and placement.stack.module.name and has_lock:
                for sibling in deployment.path.parent.glob("*"):
                    if not (self._locks_directory / deployment.recipe / sibling.name).is_dir():
                        yield sibling

    def require_writable(self, placements: Sequence[Placement]) -> None:
        """Raise an error unless this user may write everywhere that `apply` would."""
        folders = [self.root, *(each.deployment.path for each in placements if each.moves_link)]
        folders += [edit.path.parent for edit in self.pending_edits(placements)]
        for folder in dict.fromkeys(folders):
            require_writable(folder)

    def complete_root(self, placements: Sequence[Placement]) -> None:
        """Make what is missing of the usage directory and the reserve, if this user may."""
        self._make_usage_directory(placements)
        if placements:
            self._fill_reserve(placements[0].modes.for_all_targets())

    def _make_usage_directory(self, placements: Sequence[Placement]) -> None:
        if any(each.generation and each.stack.target.install.usage is None for each in placements):
            make_usage_directory(self.root)

    def _log(self, events: list[tuple[LogEvent, Placement]], *, may_be_full: bool) -> None:
        """Log the events. With `may_be_full`, a lack of room does not stop the command."""
        try:
            log_events(self.root, self._workspace, events)
        except OSError as error:
            if not may_be_full or error.errno not in _FULL:
                raise
            try:
                log_events(self.root, self._workspace, events, in_place=True)
            except OSError:
                self._reporter.warning(f"the root has no room to log this: {error.strerror}")

    def _update_trees(self, phases: TreePhases) -> None:
        """Edit the module trees. Names that go are removed if there is no room for tombstones."""
        self._edit_trees(phases.clearing)
        self._edit_trees(phases.main)
        try:
            _make([*phases.hiding, *phases.tombstones])
        except OSError as error:
            if error.errno not in _FULL:
                raise
            self._edit_trees([edit._replace(text=None) for edit in phases.tombstones])

    def _edit_trees(self, edits: list[Edit]) -> None:
        """Make edits in the module trees, and remove the folders that they leave empty."""
        new = [edit.path for edit in edits if not edit.removes]

        def is_in_the_way(edit: Edit) -> bool:
            """A name that becomes a directory, or the reverse, must make room first."""
            return edit.removes and any(
                edit.path.is_relative_to(path) or path.is_relative_to(edit.path) for path in new
            )

        for edit in sorted(edits, key=lambda edit: not is_in_the_way(edit)):
            edit.make()
            if edit.removes:
                self._remove_empty_folders(edit.path.relative_to(self.root))

    def _remove_empty_folders(self, modulefile: Path) -> None:
        # `modulefiles/lmod` and `modules/<target>/lmod` stay, since they are on users' MODULEPATH.
        depth = 2 if modulefile.is_relative_to(ALL_VARIANTS_TREE) else 3
        with suppress(OSError):
            for folder in modulefile.parents[: -depth - 1]:
                os.rmdir(self.root / folder)

    @contextmanager
    def spending_reserve(self) -> Iterator[None]:
        """Free the reserve's blocks and inodes for the block, and take back what it leaves."""
        for file in (self.root / _RESERVE).glob("*"):
            with suppress(OSError):
                file.unlink()
        try:
            yield
        finally:
            self._fill_reserve()

    def _fill_reserve(self, modes: Modes | None = None) -> None:
        """Make as much of the reserve as there is room for. Its directory is made with `modes`."""
        folder = self.root / _RESERVE
        with suppress(OSError):
            if modes:
                modes.make_directories(folder)
            # A full root may have had an inode for a file, and no block.
            whole = {f.name for f in folder.iterdir() if f.stat().st_size >= _RESERVE_FILE_SIZE}
            for name in sorted({str(number) for number in range(_RESERVE_FILES)} - whole):
                file = folder / name
                file.unlink(missing_ok=True)
                # A filesystem that compresses would give zeros no block.
                file.write_bytes(hashlib.shake_128(name.encode()).digest(_RESERVE_FILE_SIZE))
                file.chmod(0o644)
                with suppress(PermissionError):  # A group may have a quota of its own.
                    os.chown(file, -1, folder.stat().st_gid)


def retiring_placements(deployment: Deployment) -> list[Placement]:
    """Return the placements that empty a deployment's slots."""
    placements = []
    for slot in (Slot.STAGED, Slot.CURRENT):
        if generation := deployment.generation_in(slot):
            stack = recorded_stack(deployment, slot) or Prefix(generation).stored_lock.stack
            placements.append(Placement(deployment, slot, None, stack))
    return placements


def _fill_slots(placements: Sequence[Placement], is_rollback: bool) -> None:
    """Point `current` and `staged` at their new generations. This is the moment of publishing."""
    for placement in placements:
        if not (placement.generation and placement.moves_link):
            continue
        if placement.slot is Slot.STAGED:
            placement.deployment.stage(placement.generation)
        else:
            placement.deployment.publish(
                placement.generation, placement.modes, is_rollback=is_rollback
            )


def _empty_slots(placements: Sequence[Placement]) -> None:
    for placement in placements:
        if placement.generation is None and placement.moves_link:
            placement.deployment.withdraw(placement.slot, placement.modes)


def _make(edits: Iterable[Edit]) -> None:
    for edit in edits:
        edit.make()


def _events(
    placements: Sequence[Placement], edits: Sequence[Edit], is_rollback: bool
) -> list[tuple[LogEvent, Placement]]:
    """Return what the log is to say of each placement that changes something."""
    offered = {placement.deployment.path for placement in placements if placement.generation}
    edited = {edit.owner for edit in edits}
    events = []
    for placement in placements:
        if placement.generation is None:
            if placement.moves_link and placement.deployment.path not in offered:
                events.append((LogEvent.RETIRE, placement))
        elif not placement.moves_link:
            if placement.deployment.path in edited:
                events.append((LogEvent.MODULES, placement))
        elif placement.slot is Slot.STAGED:
            events.append((LogEvent.STAGE, placement))
        else:
            events.append((LogEvent.ROLLBACK if is_rollback else LogEvent.PUBLISH, placement))
    return events
