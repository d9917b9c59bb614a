"""The `files` check: every file against its package's hash, and every package against the lock."""

import os
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from envbuild.errors import abridge, counted
from envbuild.prefix import FINISH_SCRIPT
from envbuild.report import Reporter
from envbuild.util import host
from envbuild.util.files import hash_file
from envbuild.verify.check import Check, Inspection
from envbuild.verify.inventory import FileOwner, Inventory
from envbuild.verify.results import Result, Status, or_passed
from envbuild.verify.stray_files import stray_clashes
from envbuild.verify.subject import Subject

_DECLARE = "list what you need in the recipe, so that the next generation has it"
_SHARES = 256
_HOOKS = "etc/conda/activate.d/"
_ONLY_SETS_VARIABLES = re.compile(r"\s*($|#|\w+=|(export|unset|if|then|else|elif|fi)\b)")


def check_files(inspection: Inspection) -> list[Result]:
    subject, inventory = inspection.subject, inspection.inventory
    hashes = _hash_claimed_files(subject, inventory, inspection.reporter)
    faults = {
        path: fault
        for path, claims in inventory.claims.items()
        if (fault := _fault(subject, inventory, path, claims, hashes.get(path)))
        and not subject.prefix.was_changed_by_finishing(path)
    }
    for path in inventory.claims.keys() & subject.prefix.disabled_programs():
        faults.setdefault(path, "is no longer executable")
    added = sorted((inventory.files.keys() | inventory.links) - inventory.claims.keys())
    added = [path for path in added if not subject.prefix.was_changed_by_finishing(path)]
    by_pip = _pip_claims(inventory, faults) if faults or added else {}
    restore = inspection.how_to_restore
    findings = [
        *(
            Result("files", Status.FAILED, f"{path} is damaged: {fault}", restore, path)
            for path, fault in subject.record_faults.items()
        ),
        *_against_lock(subject, restore),
        *_clashes(subject, inventory),
        *_activation(subject, restore),
    ]
    for path, fault in sorted(faults.items()):
        owner = inventory.owner(path)
        if path in by_pip and (by_pip[path] != owner or owner in subject.packages):
            fault += f": pip's {by_pip[path]} claims it too"
        elif _may_be_by_hook(subject, owner, path):
            message = f"{path} of {owner} {fault}, most likely by its own activate.d script"
            findings.append(Result("files", Status.WARNING, message, "", path, owner))
            continue
        findings.append(
            Result("files", Status.FAILED, f"{path} of {owner} {fault}", restore, path, owner)
        )
    for path in added:
        owner = by_pip.get(path, "")
        origin = f"was added by pip's {owner}" if owner else "was added: no package owns it"
        finding = Result("files", Status.WARNING, f"{path} {origin}", _DECLARE, path, owner)
        if owner and subject.base:
            finding = finding.as_note("a layer is its owner's to add to")
        elif path.startswith("var/") and not owner:
            finding = finding.as_note("programs keep their caches there")
        findings.append(finding)
    summary = f"{counted(len(hashes), 'file')} as installed"
    return [*or_passed("files", findings, summary), *_unfinished(subject)]


def _may_be_by_hook(subject: Subject, owner: str, path: str) -> bool:
    """Where scripts run at every activation, nothing records the settings that they rewrite."""
    files = subject.packages.get(owner, {}).get("files", ())
    if not subject.runs_hooks_at_activation or path not in files or path.startswith(_HOOKS):
        return False
    with suppress(OSError), (subject.path / path).open("rb") as file:
        is_text = b"\0" not in file.read(4096)
        return is_text and any(
            _runs_commands(subject.path / f) for f in files if f.startswith(_HOOKS)
        )
    return False


def _runs_commands(hook: Path) -> bool:
    lines = hook.read_text(errors="replace").splitlines() if hook.suffix == ".sh" else []
    return not all(map(_ONLY_SETS_VARIABLES.match, lines))


def _activation(subject: Subject, restore: str) -> Iterator[Result]:
    for path, sha256 in sorted(subject.record.activation_files.items()):
        file = subject.path / path
        if not file.is_file() or hash_file(file) != sha256:
            fault = "was changed" if file.is_file() else "is missing"
            yield Result(
                "files", Status.FAILED, f"{path} of envbuild {fault}", restore, path, "envbuild"
            )


def _unfinished(subject: Subject) -> Iterator[Result]:
    if remedy := subject.how_to_finish:
        message = f"the install has yet to {abridge(subject.record.skipped)}"
        yield Result("files", Status.SKIPPED, message, remedy, FINISH_SCRIPT)


def _hash_claimed_files(
    subject: Subject, inventory: Inventory, reporter: Reporter
) -> dict[str, str | OSError]:
    sizes = {p: status.st_size for p, status in inventory.files.items() if p in inventory.claims}
    largest_first = sorted(sizes, key=lambda path: -sizes[path])
    # More threads than cores, since a shared filesystem keeps each one waiting.
    threads = min(2 * host.cores(), 16)
    shares = [largest_first[first::_SHARES] for first in range(_SHARES)]
    hashes: dict[str, str | OSError] = {}

    def hash_share(paths: list[str]) -> int:
        for path in paths:
            try:
                hashes[path] = hash_file(f"{subject.path}/{path}")
            except OSError as error:
                hashes[path] = error
        return sum(sizes[path] for path in paths)

    with (
        reporter.progress("Checking files", sum(sizes.values()), in_bytes=True) as advance,
        ThreadPoolExecutor(threads) as pool,
    ):
        for size in pool.map(hash_share, shares):
            advance(size)
    return hashes


def _fault(
    subject: Subject,
    inventory: Inventory,
    path: str,
    claims: list[FileOwner],
    sha256: str | OSError | None,
) -> str | None:
    if isinstance(sha256, OSError):
        return f"cannot be read ({sha256.strerror})"
    if sha256 is not None:
        if any(claim.sha256 == sha256 or not (claim.sha256 or claim.is_link) for claim in claims):
            return None
        return "was changed"
    if path in inventory.links:
        return _link_fault(subject, inventory, path, claims)
    # A link to a directory gives way where another package has the directory itself.
    if any(claim.is_link for claim in claims) and (subject.path / path).is_dir():
        return None
    return "is missing"


def _link_fault(
    subject: Subject, inventory: Inventory, path: str, claims: list[FileOwner]
) -> str | None:
    if any(not claim.leads_to if claim.is_link else not claim.sha256 for claim in claims):
        return None
    if not any(claim.is_link for claim in claims):
        return "was replaced by a link"
    target = os.readlink(subject.path / path)
    step = os.path.normpath(os.path.join(os.path.dirname(path), target))
    end = os.path.relpath(os.path.realpath(subject.path / path), os.path.realpath(subject.path))
    # A link further along the chain answers for itself, and another package may have won it.
    if step in inventory.links or any(end in claim.leads_to for claim in claims):
        return None
    return f"now leads to {target}"


def _pip_claims(inventory: Inventory, faults: dict[str, str]) -> dict[str, str]:
    """The files of the distributions that were installed afterwards, to their names."""
    return {
        path: name
        for record, name, files in inventory.distributions()
        if record in faults or not any(claim.sha256 for claim in inventory.claims.get(record, ()))
        for path in files
    }


def _clashes(subject: Subject, inventory: Inventory) -> Iterator[Result]:
    owners = {path: inventory.owner(path) for path in subject.record.pip_clashes}
    stray = stray_clashes(subject, owners)
    for path, wheel in sorted(subject.record.pip_clashes.items()):
        owner = owners[path]
        finding = Result(
            "files",
            # PyPI's ninja and cmake wrap the very program that conda's package has.
            Status.WARNING if wheel == owner and path.startswith("bin/") else Status.FAILED,
            f"{path} of {owner} is also in the wheel {wheel}; conda's copy was kept",
            f"keep either conda's {owner} or pip's {wheel}, or waive this if conda's file serves",
            path,
            owner,
        )
        yield finding.as_note("neither package runs it") if path in stray else finding


def _against_lock(subject: Subject, restore: str) -> Iterator[Result]:
    if subject.lock is None:
        return
    for name in sorted(subject.lock.conda.keys() - subject.base_packages | subject.packages.keys()):
        locked, record = subject.lock.conda.get(name), subject.packages.get(name)
        path = f"conda-meta/{name}"
        if locked is None:
            message = f"{name} is installed, and is not in the lock"
            yield Result("files", Status.WARNING, message, _DECLARE, path, name)
        elif record is None:
            message = f"{locked} is locked, and is not installed"
            yield Result("files", Status.FAILED, message, restore, path, name)
        elif record.get("version") != locked.version or locked.build not in (
            "",
            record.get("build"),
        ):
            found = f"{record.get('version')} {record.get('build')}"
            message = f"{locked} is locked, and {found} is installed"
            yield Result("files", Status.FAILED, message, restore, path, name)


CHECK = Check(check_files, rank=10)
