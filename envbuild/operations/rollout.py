"""A rollout: bringing locks into a root together, for `create` and `sync`.

Each lock is a `RolloutItem`, which works out what it needs and which slot it goes to. `Rollout.run`
builds and checks every item first, and publishes them only if all have passed.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from pathlib import Path

from envbuild.errors import BadInput, CheckFailed, EnvbuildError, from_os_error, joined
from envbuild.install.manifest import Doubt
from envbuild.install.permissions import require_writable
from envbuild.model.stack import Stack
from envbuild.operations.build import EnvironmentBuild, check_path
from envbuild.operations.context import Context
from envbuild.prefix import Prefix
from envbuild.publish.deployment import DIGEST_LENGTH, Deployment, Slot
from envbuild.publish.edits import ALL_VARIANTS_TREE, Placement
from envbuild.publish.module_trees import refuse_clashes_among
from envbuild.publish.promotion import explain_doubts, may_become_current, predecessors
from envbuild.publish.site import Site
from envbuild.publish.usage_records import close_to_users
from envbuild.util.enums import StrEnum
from envbuild.util.files import discard


class Rollout:
    """The items to publish, and the placements that retire other deployments at the same time.

    Making one changes nothing in the root. It refuses module names that clash, and marks the
    items whose modules are out of date. `run` does the work.
    """

    def __init__(
        self, context: Context, items: Sequence[RolloutItem], retiring: Sequence[Placement] = ()
    ) -> None:
        self._context, self._items, self._retiring = context, items, retiring
        self._site = Site(context.root, context.files.directory, context.reporter)
        placements = self._placements(items)
        refuse_clashes_among(placements)
        self._site.refuse_clashes(placements, may_lose_names=self.not_yet_retiring)
        # Which items have modules that are out of date shows only when all are seen together.
        edited = {edit.owner for edit in self._site.pending_edits(placements)}
        edited |= {placement.deployment.path for placement in placements if placement.moves_link}
        for item in items:
            if item.need is RolloutNeed.NOTHING and item.deployment.path in edited:
                item.need = RolloutNeed.MODULES

    def run(self) -> list[RolloutItem]:
        """Build, check and publish. Return the items that failed: if any did, nothing changed."""
        self._close_usage_directories()
        due = [item for item in self._items if item.is_due]
        if not due and not self._retiring:
            self._site.complete_root(self._placements(self._items))
        elif failed := self._build_and_publish(due):
            return failed
        self._warn_of_unproven()
        return []

    def _build_and_publish(self, due: list[RolloutItem]) -> list[RolloutItem]:
        self._make_directories(due)
        deployments = [item.deployment for item in due]
        retiring = [placement.deployment for placement in self._retiring]
        try:
            with self._site.claiming([*deployments, *retiring]):
                failed = self._build_all(due)
                if not failed:
                    self._publish(due)
                return failed
        finally:
            for deployment in deployments:
                deployment.remove_if_unused()

    def _make_directories(self, due: list[RolloutItem]) -> None:
        """Make the deployments' directories, once it is clear that this user may publish."""
        for item in due:
            require_writable(item.deployment.path)
        self._site.require_writable(self._placements(due))
        for item in due:
            item.build.modes.for_all_targets().make_directories(item.deployment.path.parent)
            item.build.modes.make_directories(item.deployment.path)

    def _build_all(self, due: list[RolloutItem]) -> list[RolloutItem]:
        """Build every item, and return those that failed.

        If any fails, or this is interrupted, all the new generations are removed.
        """
        made: list[Prefix] = []
        all_passed = False
        try:
            for item in due:
                try:
                    self._build(item, made)
                except EnvbuildError as error:
                    item.error = error
                except OSError as error:
                    item.error = from_os_error(error)
            failed = [item for item in due if item.error]
            all_passed = not failed
            return failed
        finally:
            if not all_passed:
                self._site.confirm_claims()
                for prefix in made:
                    discard(prefix.path)

    def _build(self, item: RolloutItem, made: list[Prefix]) -> None:
        """Give an item a generation that is installed and checked. A new one is added to `made`."""
        build, deployment, reporter = item.build, item.deployment, self._context.reporter
        item.find_generation()  # Another command may have built it while this one waited.
        if item.prefix:
            build.recheck_if_needed(item.prefix)
            return
        if len(self._items) > 1:
            reporter.notice(f"building {deployment.name}")
        damage = build.damage_in(deployment)
        prefix = deployment.new_generation(build.digest)
        made.append(prefix)
        if damage:
            reporter.warning(f"{damage} is damaged: building {prefix.path.name} beside it")
        build.fill(prefix)
        item.prefix = prefix

    def _publish(self, due: list[RolloutItem]) -> None:
        for item in due:
            item.update_slot_and_need()  # The checks may have left it unproven, or have proven it.
        # The others take part too, since a module's default is chosen among all its versions.
        # Their links must not move, though: this command does not hold their claims.
        items = [
            item
            for item in self._items
            if item in due or not any(placement.moves_link for placement in item.placements())
        ]
        staged_before = {item: item.deployment.staged for item in items}
        self._site.apply(self._placements(items), may_lose_names=self.not_yet_retiring)
        for item, before in staged_before.items():
            if before and before not in (item.deployment.staged, item.deployment.current):
                self._context.reporter.notice(f"{before} is no longer staged")

    def _placements(self, items: Sequence[RolloutItem]) -> list[Placement]:
        """Return the placements of these items, and of the deployments that can retire now."""
        staying = self.not_yet_retiring
        placements = [placement for item in items for placement in item.placements()]
        return placements + [
            placement for placement in self._retiring if placement.deployment.path not in staying
        ]

    @property
    def not_yet_retiring(self) -> set[Path]:
        """The deployments that were to retire, and stay because their successor is held back."""
        if not self._retiring:
            return set()
        waiting = ((item.deployment, item.stack) for item in self._items if item.is_held_back)
        return predecessors(waiting) & {placement.deployment.path for placement in self._retiring}

    def _close_usage_directories(self) -> None:
        named = {item.stack.target.install.own_usage_directory for item in self._items}
        for usage in filter(None, named):
            close_to_users(usage, self._context.root)

    def _warn_of_unproven(self) -> None:
        for item in self._items:
            if item.doubts:
                state = "is unproven, so it is only staged" if item.is_held_back else "is unproven"
                name = item.deployment.name
                self._context.reporter.warning(f"{name} {state}: {item.why_unproven()}")


class RolloutNeed(StrEnum):
    """The largest step that this command takes for an item. Each implies those below it.

    It stays set once the step is taken, and so gives the result's status.
    """

    BUILD = "build"
    LINK = "link"  # The generation exists, and is to become current or staged.
    MODULES = "modules"
    NOTHING = "nothing"


class RolloutItem:
    """One lock of a rollout.

    `prefix` is its generation, if there is one yet, and `slot` is where that goes. `doubts` say
    what is unproven about it. It `is_held_back` if it is staged only because of those.
    """

    def __init__(
        self,
        context: Context,
        build: EnvironmentBuild,
        stack: Stack,
        *,
        any_bytecode: bool = False,
        known_undamaged: Collection[Path] = (),
    ) -> None:
        if stack.name == ALL_VARIANTS_TREE:
            raise BadInput(f"a recipe cannot be named '{ALL_VARIANTS_TREE}'")
        self.build, self.stack, self._any_bytecode = build, stack, any_bytecode
        self.deployment = Deployment(context.root / stack.name / str(build.stored.variant))
        check_path(self.deployment.path, context.reporter)
        self.prefix: Prefix | None = None
        self.doubts: list[Doubt] = []
        self.slot, self.is_held_back = Slot.CURRENT, False
        self.need = RolloutNeed.NOTHING
        self.error: EnvbuildError | None = None
        self.find_generation(known_undamaged)

    def find_generation(self, known_undamaged: Collection[Path] = ()) -> None:
        """Look for an undamaged generation of this lock, and decide what the item needs."""
        self.prefix = self.build.existing(
            self.deployment, any_bytecode=self._any_bytecode, known_undamaged=known_undamaged
        )
        if self.prefix is None:
            self.need = RolloutNeed.BUILD
        elif self.need is RolloutNeed.BUILD:
            self.need = RolloutNeed.NOTHING
        self.update_slot_and_need()

    def update_slot_and_need(self) -> None:
        """Decide whether the generation becomes current or staged, and whether a link must move."""
        deployment, options = self.deployment, self.build.options
        generation = self.prefix.path if self.prefix else None
        self.doubts = self.build.doubts(self.prefix) if self.prefix else []
        as_current = Placement(deployment, Slot.CURRENT, generation, self.stack)
        self.is_held_back = (
            options.publish and options.verify and not may_become_current(as_current, self.doubts)
        )
        is_current_now = generation is not None and generation == deployment.current
        if is_current_now or (options.publish and not self.is_held_back):
            self.slot = Slot.CURRENT
        else:
            self.slot = Slot.STAGED
        if self.need is RolloutNeed.BUILD:
            return
        if generation != deployment.generation_in(self.slot):
            self.need = RolloutNeed.LINK
        elif self.need is RolloutNeed.LINK:
            self.need = RolloutNeed.NOTHING

    @property
    def is_due(self) -> bool:
        """Whether there is anything to do for it, if only to run checks."""
        if self.need is not RolloutNeed.NOTHING:
            return True
        return self.prefix is not None and self.build.has_checks_to_run(self.prefix)

    def placements(self) -> list[Placement]:
        """Return what the deployment's slots are to hold."""
        deployment, options = self.deployment, self.build.options
        # Clashes are looked for before the build, when the generation has no name yet.
        unbuilt = deployment.path / f"{self.build.digest[:DIGEST_LENGTH]}-planned"
        generation = self.prefix.path if self.prefix else unbuilt
        is_new = generation != deployment.current
        leaves_default = self.build.is_foreign or bool(self.doubts) or not is_new
        placement = Placement(deployment, self.slot, generation, self.stack, leaves_default)
        if self.slot is Slot.STAGED:
            return [placement]
        nothing_staged = Placement(deployment, Slot.STAGED, None, self.stack)
        if not options.publish:  # It is current already, so there is nothing to try out.
            return [nothing_staged]
        if is_new or deployment.staged in (None, generation):
            # What was staged beside an earlier generation would undo this one.
            return [placement, nothing_staged]
        return [placement]

    def why_unproven(self) -> str:
        assert self.prefix is not None
        return explain_doubts(self.prefix.path, self.doubts, is_staged=self.slot is Slot.STAGED)


def joined_failure(failed: Sequence[RolloutItem], result: object) -> EnvbuildError:
    """Return one error that names every failed item, and has the highest of their exit codes."""
    errors = {item.deployment.name: item.error for item in failed if item.error}
    lines = [f"  {name}: {error}" for name, error in errors.items()]
    message = "\n".join(["nothing was published, because these failed:", *lines])
    failure = joined(errors.values(), message, result)
    if isinstance(failure, CheckFailed):
        failure.hint = "to look inside one, run `envbuild create LOCK --no-verify --prefix DIR`"
    return failure
