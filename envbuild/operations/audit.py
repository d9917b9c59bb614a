"""`envbuild audit`."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from envbuild.audit.database import DamagedRecord, read_database
from envbuild.audit.findings import Finding, NotCovered, Subject, examine
from envbuild.config.selection import Selection
from envbuild.errors import BadInput, CheckFailed, DownloadFailed, abridge, counted
from envbuild.fetch.fetcher import Fetcher
from envbuild.lock.stored import StoredLock
from envbuild.model.audit import AuditSettings
from envbuild.operations.context import Context
from envbuild.operations.lock_directories import all_lock_directories
from envbuild.operations.lock_selection import is_selected
from envbuild.prefix import STATE_DIRECTORY, Prefix
from envbuild.publish.published import publications
from envbuild.solve.pip.provided import conda_distributions


class Audited(NamedTuple):
    """`stacks` and `advisories` count what was read."""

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
    stacks = _stacks(context, locks, selection, published)
    database = read_database(advisories)
    for record in database.damaged:
        context.reporter.warning(f"{record.file} is damaged, and was not used: {record.reason}")
    found: list[Finding | NotCovered] = []
    for stored, locked_settings in stacks:
        settings = _settings_of_recipe(context, stored.stack.name) or locked_settings
        found += examine(Subject(stored, _shipped(context.fetcher, stored), settings), database)
    findings = [entry for entry in found if isinstance(entry, Finding)]
    gaps = [entry for entry in found if isinstance(entry, NotCovered)]
    result = Audited(findings, gaps, database.damaged, len(stacks), database.size)
    if open_findings := [finding for finding in findings if not finding.waived]:
        names = abridge(dict.fromkeys(f"{f.recipe}/{f.variant}" for f in open_findings))
        hint = "update the packages, or waive a finding under the recipe's `audit`"
        message = f"{counted(len(open_findings), 'finding')} in {names}"
        raise CheckFailed(message, hint=hint, result=result)
    if database.damaged:
        message = f"the audit is not complete: {counted(len(database.damaged), 'damaged record')}"
        raise BadInput(message, hint="fetch the records again, or remove these", result=result)
    return result


def _stacks(
    context: Context, locks: list[StoredLock], selection: Selection, published: bool
) -> list[tuple[StoredLock, AuditSettings]]:
    if locks and published:
        raise BadInput("give locks or --published, not both")
    if locks:
        return [(stored, stored.stack.audit) for stored in locks]
    if published:
        stacks = [
            (p.stored_lock, p.stack.audit) for p in publications(context.root, context.reporter)
        ]
    else:
        everything = map(StoredLock.read, all_lock_directories(context.files))
        stacks = [(stored, stored.stack.audit) for stored in everything]
    if chosen := [stack for stack in stacks if is_selected(stack[0], selection)]:
        return chosen
    raise BadInput(
        f"there is nothing to audit in {context.root if published else context.files.locks}"
    )


def _settings_of_recipe(context: Context, name: str) -> AuditSettings | None:
    """A waiver counts as soon as it is written or removed, with no new lock."""
    with suppress(BadInput):
        return context.files.recipes.load(name).audit
    return None


def _shipped(fetcher: Fetcher, stored: StoredLock) -> dict[str, tuple[str, str]]:
    """With no network, the installed files or the cache tell, or else only the names."""
    home = stored.directory or Path()
    records = Prefix(home.parent).conda_records() if home.name == STATE_DIRECTORY else []
    installed = {record["name"]: record["files"] for record in records if "files" in record}
    try:
        return conda_distributions(fetcher, stored.lock, installed)
    except DownloadFailed:
        return conda_distributions(replace(fetcher, offline=True), stored.lock, installed)
