"""`envbuild audit`: locks or published generations, compared with OSV's advisories."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from envbuild.audit.contents import contents_of
from envbuild.audit.database import DamagedRecord, read_database
from envbuild.audit.findings import AuditedLock, Finding, NotCovered, audit_lock
from envbuild.config.selection import Selection
from envbuild.errors import BadInput, CheckFailed, abridge, counted
from envbuild.install.manifest import Manifest
from envbuild.lock.stored import StoredLock
from envbuild.model.checks import AuditSettings
from envbuild.operations.context import Context
from envbuild.operations.lock_directories import all_lock_directories
from envbuild.operations.lock_selection import is_selected
from envbuild.prefix import Prefix
from envbuild.publish.deployment import deployments
from envbuild.publish.descriptions import latest_stack
from envbuild.publish.in_use import Users


class Audited(NamedTuple):
    """The result of `audit`.

    `stacks` and `advisories` count what was read, and `damaged` has what could not be.
    """

    findings: list[Finding]
    not_covered: list[NotCovered]
    damaged: list[DamagedRecord]
    stacks: int
    advisories: int


def audit(
    context: Context,
    advisories: Path,
    locks: list[StoredLock],
    selection: Selection,
    *,
    published: bool,
) -> Audited:
    """Audit the given locks, or else the workspace's, or what the root serves.

    Raises `CheckFailed` for a finding that is not waived, and `BadInput` if something could not be
    read. Either carries the result.
    """
    if locks and published:
        raise BadInput("give locks or --published, not both")
    to_audit, unread = _published(context) if published else (_locked(context, locks), [])
    to_audit = [each for each in to_audit if locks or is_selected(each.stored, selection)]
    if not to_audit and not unread:
        where = context.root if published else context.files.locks
        raise BadInput(f"there is nothing to audit in {where}")
    database = read_database(advisories)
    for record in database.damaged:
        context.reporter.warning(f"{record.file} is damaged, and was not used: {record.reason}")
    found: list[Finding | NotCovered] = []
    count = 0
    for audited in to_audit:
        try:
            contents = contents_of(context.fetcher, audited.stored)
        except (BadInput, OSError) as error:
            if not published:
                raise
            unread.append(DamagedRecord(str(audited.stored.directory), str(error)))
        else:
            settings = _settings_of_recipe(context, audited.stored.stack.name) or audited.settings
            found += audit_lock(audited._replace(settings=settings), contents, database)
            count += 1
    for each in unread:
        context.reporter.warning(f"{each.file} was not audited: {each.reason}")
    findings = [entry for entry in found if isinstance(entry, Finding)]
    gaps = [entry for entry in found if isinstance(entry, NotCovered)]
    result = Audited(findings, gaps, database.damaged + unread, count, database.size)
    _refuse_unless_clean(result, database.damaged, unread)
    return result


def _refuse_unless_clean(
    result: Audited, damaged: list[DamagedRecord], unread: list[DamagedRecord]
) -> None:
    if open_findings := [finding for finding in result.findings if not finding.waived]:
        names = abridge(dict.fromkeys(f"{f.recipe}/{f.variant}" for f in open_findings))
        hint = "update the packages, or waive a finding under the recipe's `audit`"
        message = f"{counted(len(open_findings), 'finding')} in {names}"
        raise CheckFailed(message, hint=hint, result=result)
    if damaged:
        message = f"the audit is not complete: {counted(len(damaged), 'damaged record')}"
        raise BadInput(message, hint="fetch the records again, or remove these", result=result)
    if unread:
        message = f"the audit is not complete: cannot read {abridge(e.file for e in unread)}"
        hint = "run it as an admin of the root, and rebuild or retire what is damaged"
        raise BadInput(message, hint=hint, result=result)


def _locked(context: Context, locks: list[StoredLock]) -> list[AuditedLock]:
    everything = locks or map(StoredLock.read, all_lock_directories(context.files))
    return [AuditedLock(stored, stored.stack.audit) for stored in everything]


def _published(context: Context) -> tuple[list[AuditedLock], list[DamagedRecord]]:
    """Return the locks of what the root serves, and what of it cannot be read."""
    folders = (path for depth in ("[!.]*", "[!.]*/[!.]*") for path in context.root.glob(depth))
    unread = [
        DamagedRecord(str(path), "you may not read it")
        for path in folders
        if os.path.isdir(path) and not os.access(path, os.R_OK) and path.name != "lost+found"
    ]
    to_audit = []
    for path, why in _in_service(context):
        prefix = Prefix(path)
        try:
            to_audit.append(AuditedLock(prefix.stored_lock, latest_stack(prefix).audit, why))
        except BadInput as error:
            unread.append(DamagedRecord(str(path), str(error)))
    return to_audit, unread


def _in_service(context: Context) -> Iterator[tuple[Path, str]]:
    """Yield each generation that users can load or are using, with the reason."""
    users = Users(context.reporter)
    for deployment in deployments(context.root, reporter=context.reporter):
        linked = {deployment.staged: "it is staged", deployment.current: "it is current"}
        yield from ((path, why) for path, why in reversed(linked.items()) if path)
        for path in deployment.generations():
            is_finished = path not in linked and Manifest(Prefix(path)).exists
            if is_finished and (why := next(iter(users.reasons_to_spare(path)), None)):
                yield path, why


def _settings_of_recipe(context: Context, name: str) -> AuditSettings | None:
    """Return a recipe's waivers as they are now, so that they count with no new lock."""
    with suppress(BadInput):
        return context.files.recipes.load(name).audit
    return None
