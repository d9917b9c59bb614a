"""`envbuild list --published`."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from envbuild.activation.stored import read_steps
from envbuild.config.workspace import WorkspaceFiles
from envbuild.errors import BadInput
from envbuild.lock.model import Package
from envbuild.lock.stored import StoredLock
from envbuild.model.requirements import canonical_name
from envbuild.model.specs import spec_condition, spec_name, split_channel, tidy_spec
from envbuild.operations.context import Context
from envbuild.operations.described import described_stack
from envbuild.operations.lock_directories import all_lock_directories
from envbuild.prefix import Prefix
from envbuild.publish.log import utc_time
from envbuild.publish.published import Publication, publications
from envbuild.publish.usage_records import UsageRecords
from envbuild.publish.users import usage_directory


class Published(NamedTuple):
    """`users` is None without records that this user may list. `packages` are the matches."""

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
    matches = None if package is None else _matcher(package)
    records, listed = UsageRecords(context.reporter), []
    for each in publications(context.root, context.reporter):
        found = list(filter(matches, each.stored_lock.lock.packages)) if matches else []
        if matches and not found:
            continue
        deployment, stack = each.deployment, each.stack
        usages = {usage_directory(path) for path in deployment.generations()} - {None}
        uses = [use for usage in usages for use in records.of_deployment(usage, deployment.path)]
        is_known = (
            bool(usages) and records.closed.isdisjoint(usages) and _records_loads(each.prefix)
        )
        try:
            behind = _is_behind(context.files, each)
        except PermissionError as error:
            behind = False
            context.reporter.warning(
                f"cannot tell whether {deployment.name} is behind its lock: "
                f"{error.strerror} ({error.filename})"
            )
        listed.append(
            Published(
                recipe=deployment.recipe,
                variant=deployment.variant,
                prefix=str(each.prefix.path),
                module=each.module,
                behind=behind,
                target=stack.target.label,
                description=stack.description,
                end_of_life=stack.end_of_life,
                staged=str(deployment.staged) if deployment.staged else None,
                last_used=utc_time(max(use.time for use in uses)) if uses else None,
                users=len({use.uid for use in uses}) if is_known else None,
                packages=list(map(str, found)),
            )
        )
    return listed


def _records_loads(prefix: Prefix) -> bool:
    """A generation of an earlier release does only if its target named a directory."""
    return any(step.action == "note" for step in read_steps(prefix))


def _is_behind(files: WorkspaceFiles, published: Publication) -> bool:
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
    return stored.text != published.stored_lock.text or published.stack not in (
        stored.stack,
        described_stack(files, stored),
    )


def _target_of(lock: Path) -> str | None:
    try:
        return StoredLock.read(lock).stack.target.label
    except BadInput:
        return None


def _matcher(text: str) -> Callable[[Package], bool]:
    """A conda spec, which a pip package meets by its name and version."""
    from envbuild.solve.conda.records import check_spec, matcher, to_record

    spec = tidy_spec(text, None)
    check_spec(spec, None)
    channel, name, condition = split_channel(spec)[0], spec_name(spec), spec_condition(spec)

    def matches(package: Package) -> bool:
        if canonical_name(package.name) != canonical_name(name):
            return False
        if channel not in (None, package.channel if package.manager == "conda" else "pypi"):
            return False
        if package.manager == "pip":  # pip ignores a local version, such as +cpu, too.
            version = package.version if "+" in condition else package.version.partition("+")[0]
            package = Package(package.name, version, "conda", "file:///pip/noarch/a-0-0.conda", {})
        return not condition or matcher(f"{package.name} {condition}").matches(to_record(package))

    return matches
