"""Bringing locks into a root together: all are built and checked before any is published."""

from collections.abc import Collection, Sequence
from pathlib import Path

from envbuild.errors import BadInput, CheckFailed, EnvbuildError, from_os_error
from envbuild.install.permissions import require_writable
from envbuild.model.stack import Stack
from envbuild.operations.build import EnvironmentBuild, check_path
from envbuild.operations.context import Context
from envbuild.operations.described import superseded_by
from envbuild.prefix import Prefix
from envbuild.publish.deployment import DIGEST_LENGTH, Deployment, Slot
from envbuild.publish.entries import MODULE_TREE, Entry
from envbuild.publish.named_modules import refuse_clashes_among
from envbuild.publish.promotion import explain, may_become_current, predecessors
from envbuild.publish.site import Site
from envbuild.publish.usage_records import close_to_users
from envbuild.util.enums import StrEnum
from envbuild.util.files import discard
from envbuild.verify.results import Result, Status


class Need(StrEnum):
    BUILD = "build"
    LINK = "link"  # The generation exists, and is to become current or staged.
    MODULES = "modules"
    NOTHING = "nothing"


class Item:
    """One lock of a rollout. `prefix` is its generation, if there is one yet.

    It `is_held_back` if it was to be published, and is staged because it is unproven.
    """

    def __init__(
        self,
        context: Context,
        build: EnvironmentBuild,
        stack: Stack,
        *,
        any_bytecode: bool = False,
        known_whole: Collection[Path] = (),
    ) -> None:
        if stack.name == MODULE_TREE:
            raise BadInput(f"a recipe cannot be named '{MODULE_TREE}'")
        self.build, self.stack, self._any_bytecode = build, stack, any_bytecode
        self.deployment = Deployment(context.root / stack.name / build.stored.variant)
        check_path(self.deployment.path, context.reporter)
        self.error: EnvbuildError | None = None
        self.survey(known_whole)

    def survey(self, known_whole: Collection[Path] = ()) -> None:
        deployment = self.deployment
        self.prefix = self.build.existing(
            deployment, any_bytecode=self._any_bytecode, known_whole=known_whole
        )
        self.need = Need.NOTHING if self.prefix else Need.BUILD
        self.choose_slot()

    def choose_slot(self) -> None:
        """Decide where the generation goes, by what is known of it so far."""
        deployment, options = self.deployment, self.build.options
        path = self.prefix.path if self.prefix else None
        self.doubts = self.build.doubts(self.prefix) if self.prefix else []
        entry = Entry(deployment, Slot.CURRENT, path, self.stack)
        self.is_held_back = (
            options.publish and options.verify and not may_become_current(entry, self.doubts)
        )
        is_live = path is not None and path == deployment.current
        is_published = is_live or (options.publish and not self.is_held_back)
        self.slot = Slot.CURRENT if is_published else Slot.STAGED
        if self.need is not Need.BUILD and path != deployment.generation_in(self.slot):
            self.need = Need.LINK
        elif self.need is Need.LINK:
            self.need = Need.NOTHING

    def why_unproven(self) -> str:
        assert self.prefix is not None
        is_staged = self.slot is Slot.STAGED
        return explain(self.prefix.path, self.doubts, is_staged=is_staged)

    @property
    def needs_checks(self) -> bool:
        return self.prefix is not None and self.build.needs_checks(self.prefix)

    def entries(self) -> list[Entry]:
        deployment, options = self.deployment, self.build.options
        planned = deployment.path / f"{self.build.digest[:DIGEST_LENGTH]}-planned"
        generation = self.prefix.path if self.prefix else planned
        is_new = generation != deployment.current
        yields_default = options.foreign or bool(self.doubts) or not is_new
        entry = Entry(deployment, self.slot, generation, self.stack, yields_default)
        unstaged = Entry(deployment, Slot.STAGED, None, self.stack)
        if self.slot is Slot.STAGED:
            return [entry]
        if not options.publish:  # It is live already, so there is nothing to try out.
            return [unstaged]
        # What was staged beside an earlier generation would undo this one.
        return [entry, unstaged] if is_new or deployment.staged in (None, generation) else [entry]


class Rollout:
    """Making one surveys the root and refuses clashes. Only `run` changes anything."""

    def __init__(
        self, context: Context, items: Sequence[Item], retiring: Sequence[Entry] = ()
    ) -> None:
        self._context, self._items, self._retiring = context, items, retiring
        self._site = Site(context.root, context.files.directory, context.reporter)
        entries = self._entries(items)
        self._superseded = superseded_by(context, entries)
        refuse_clashes_among(entries)
        self._site.refuse_clashes(entries, [*self._superseded, *self.outliving])
        edited = {edit.owner for edit in self._site.pending_edits(entries)}
        edited |= {entry.deployment.path for entry in entries if entry.moves_link}
        for item in items:
            if item.need is Need.NOTHING and item.deployment.path in edited:
                item.need = Need.MODULES

    @property
    def outliving(self) -> set[Path]:
        """The deployments that were to retire, and stay because their successor is held back."""
        if not self._retiring:
            return set()
        waiting = ((item.deployment, item.stack) for item in self._items if item.is_held_back)
        return predecessors(waiting) & {entry.deployment.path for entry in self._retiring}

    def _entries(self, items: Sequence[Item]) -> list[Entry]:
        staying = self.outliving
        retiring = (entry for entry in self._retiring if entry.deployment.path not in staying)
        return [*(entry for item in items for entry in item.entries()), *retiring]

    def run(self) -> list[Item]:
        """Returns the items that failed. If any did, the root is as it was."""
        installs = (item.stack.target.install for item in self._items)
        for usage in filter(None, {install.own_usage_directory for install in installs}):
            close_to_users(usage, self._context.root)
        failed = self._roll_out()
        for item in () if failed else self._items:
            if item.doubts:
                state = "is unproven, so it is only staged" if item.is_held_back else "is unproven"
                name = item.deployment.name
                self._context.reporter.warning(f"{name} {state}: {item.why_unproven()}")
        return failed

    def _roll_out(self) -> list[Item]:
        due = [item for item in self._items if item.need is not Need.NOTHING or item.needs_checks]
        if not due and not self._retiring:
            self._site.furnish(self._entries(self._items))  # An earlier release may have made it.
            return []
        for item in due:
            require_writable(item.deployment.path)
        self._site.require_writable(self._entries(due))
        for item in due:
            item.build.modes.for_all_targets().make_directories(item.deployment.path.parent)
            item.build.modes.make_directories(item.deployment.path)
        retiring = [entry.deployment for entry in self._retiring]
        try:
            with self._site.holding([*(item.deployment for item in due), *retiring]):
                if failed := self._build_all(due):
                    return failed
                for item in due:
                    item.choose_slot()
                # The others take part, since a default is chosen among all versions.
                settled = [
                    item
                    for item in self._items
                    if item in due or not any(entry.moves_link for entry in item.entries())
                ]
                superseded = [*self._superseded, *self.outliving]
                self._site.apply(self._entries(settled), superseded=superseded)
                return []
        finally:
            for item in due:
                item.deployment.remove_if_unused()

    def _build_all(self, items: Sequence[Item]) -> list[Item]:
        made: list[Prefix] = []
        failed = list(items)
        try:
            for item in items:
                try:
                    self._build(item, made)
                except (EnvbuildError, OSError) as error:
                    item.error = from_os_error(error) if isinstance(error, OSError) else error
            failed = [item for item in items if item.error]
        finally:
            if failed:
                self._site.confirm()
                for prefix in made:
                    discard(prefix.path)
        return failed

    def _build(self, item: Item, made: list[Prefix]) -> None:
        build, deployment, reporter = item.build, item.deployment, self._context.reporter
        earlier = item.need
        item.survey()  # Another command may have done the work while this one waited.
        if item.need is Need.NOTHING and earlier is Need.MODULES:
            item.need = earlier
        if item.prefix:
            build.check_late(item.prefix)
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


def joined_failure(failed: Sequence[Item], result: object) -> EnvbuildError:
    errors = {item.deployment.name: item.error for item in failed if item.error}
    worst = max(errors.values(), key=lambda error: error.exit_code)
    lines = [f"  {name}: {error}" for name, error in errors.items()]
    kind = next(kind for kind in type(worst).__mro__ if kind.__base__ in (EnvbuildError, Exception))
    joined: EnvbuildError = kind(
        "\n".join(["nothing was published, because these failed:", *lines]),
        hint="to look inside one, run `envbuild create LOCK --no-verify --prefix DIR`"
        if isinstance(worst, CheckFailed)
        else worst.hint,
        details="\n".join(error.details for error in errors.values() if error.details),
        result=result,
    )
    return joined


def failed_checks(item: Item) -> list[Result]:
    from envbuild.operations.verify import Verified

    verified = item.error.result if item.error else None
    results = verified.results if isinstance(verified, Verified) else []
    return [result for result in results if result.status is Status.FAILED]
