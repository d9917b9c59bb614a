"""`envbuild list --published`: what the root serves, and who uses it."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from envbuild.activation.stored import read_steps
from envbuild.config.workspace import WorkspaceFiles
from envbuild.errors import BadInput
from envbuild.lock.model import Package
from envbuild.lock.stored import StoredLock
from envbuild.model.requirements import canonical_name
from envbuild.model.specs import CondaSpec
from envbuild.operations.context import Context
from envbuild.operations.lock_directories import all_lock_directories
from envbuild.prefix import Prefix
from envbuild.publish.descriptions import described_stack
from envbuild.publish.published import Publication, publications
from envbuild.publish.root_records import utc_time
from envbuild.publish.usage_records import UsageRecords, usage_directory


class Published(NamedTuple):
    """One published stack. It is `behind` if the workspace has a later lock or description.

    `users` is None without records that this user may list. `packages` are those that matched.
    """

    recipe: str
    variant: str
    prefix: str
    module: str
    behind: bool
    target: str
    description: str
    end_of_life: str
    staged: str | None
    last_used: str | None
    users: int | None
    packages: Sequence[str]


def list_published(context: Context, package: str | None) -> list[Published]:
    """List the published stacks, or only those with a package that meets the spec `package`."""
    spec = None
    if package is not None:
        spec = CondaSpec.parse(package)
        spec.check()
    records = UsageRecords(context.reporter)
    listed = []
    for each in publications(context.root, context.reporter):
        matches = []
        if spec is not None:
            matches = [str(p) for p in each.stored_lock.lock.packages if _meets(p, spec)]
            if not matches:
                continue
        deployment, stack = each.deployment, each.stack
        last_used, users = _usage(records, each)
        listed.append(
            Published(
                recipe=deployment.recipe,
                variant=deployment.variant,
                prefix=str(each.prefix.path),
                module=each.module,
                behind=_is_known_to_be_behind(context, each),
                target=stack.target.label,
                description=stack.description,
                end_of_life=stack.end_of_life,
                staged=str(deployment.staged) if deployment.staged else None,
                last_used=last_used,
                users=users,
                packages=matches,
            )
        )
    return listed


def _usage(records: UsageRecords, published: Publication) -> tuple[str | None, int | None]:
    """Return when a stack was last used, and by how many people in all, where that is known."""
    deployment = published.deployment
    directories = {usage_directory(path) for path in deployment.generations()} - {None}
    uses = []
    for directory in directories:
        uses += records.of_deployment(directory, deployment.path)
    last_used = utc_time(max(use.time for use in uses)) if uses else None
    if directories and records.closed.isdisjoint(directories) and _records_loads(published.prefix):
        return last_used, len({use.uid for use in uses})
    return last_used, None


def _records_loads(prefix: Prefix) -> bool:
    """Whether activating a generation leaves a usage record. Not all of earlier releases do."""
    with suppress(BadInput, OSError):
        return any(step.action == "note" for step in read_steps(prefix))
    return False


def _is_known_to_be_behind(context: Context, published: Publication) -> bool:
    try:
        return _is_behind(context.files, published)
    except PermissionError as error:
        context.reporter.warning(
            f"cannot tell whether {published.deployment.name} is behind its lock: "
            f"{error.strerror} ({error.filename})"
        )
        return False


def _is_behind(files: WorkspaceFiles, published: Publication) -> bool:
    """Whether the workspace's lock or description differs from what is published."""
    directory = files.locks / published.deployment.name
    if not directory.is_dir():  # The solver may have moved the lock to another Python.
        others = all_lock_directories(files, published.deployment.recipe)
        return any(_target_of(other) == published.stack.target.label for other in others)
    try:
        stored = StoredLock.read(directory)
    except BadInput as error:
        if isinstance(error.__context__, PermissionError):  # Closed is not damaged.
            raise error.__context__ from None
        return True
    if stored.text != published.stored_lock.text:
        return True
    return published.stack not in (stored.stack, described_stack(files, stored))


def _target_of(lock: Path) -> str | None:
    try:
        return StoredLock.read(lock).stack.target.label
    except BadInput:
        return None


def _meets(package: Package, spec: CondaSpec) -> bool:
    """Whether a package meets a conda spec. A pip package does so by its name and version."""
    from envbuild.solve.conda.records import to_record

    channel = package.channel if package.manager == "conda" else "pypi"
    if canonical_name(package.name) != canonical_name(spec.name) or spec.channel not in (
        None,
        channel,
    ):
        return False
    if not spec.condition:
        return True
    if package.manager == "pip":  # pip ignores a local version, such as +cpu, too.
        version = package.version if "+" in spec.condition else package.version.partition("+")[0]
        package = Package(package.name, version, "conda", "file:///pip/noarch/a-0-0.conda", {})
    return CondaSpec.of(f"{package.name} {spec.condition}").match_spec.matches(to_record(package))
