"""The `files` check: every file against its package's hash, and every package against the lock."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from envbuild.errors import abridge, counted
from envbuild.lock.model import Package
from envbuild.prefix import FINISH_SCRIPT
from envbuild.util.files import hash_file
from envbuild.util.overlaps import PackageFiles, differing_files, recorded_files, waiver_text
from envbuild.verify.inspection import Inspection
from envbuild.verify.inventory import FileClaim, Inventory
from envbuild.verify.results import Result, Status, or_passed
from envbuild.verify.subject import Subject

_DECLARE = "list what you need in the recipe, so that the next generation has it"
_HOOKS = "etc/conda/activate.d/"
_ONLY_SETS_VARIABLES = re.compile(r"\s*($|#|\w+=|(export|unset|if|then|else|elif|fi)\b)")


def check_files(inspection: Inspection) -> list[Result]:
    subject, inventory = inspection.subject, inspection.inventory
    hashes = inspection.hashes
    faults = _faults(subject, inventory, hashes)
    unclaimed = (inventory.files.keys() | inventory.links) - inventory.claims.keys()
    added = sorted(path for path in unclaimed if not subject.prefix.was_changed_by_finishing(path))
    by_pip = _claims_of_later_installs(inventory, faults) if faults or added else {}
    findings = [
        *_damaged_records(subject),
        *_differences_from_lock(subject),
        *_clashes(subject, inventory),
        *_wheel_clashes(subject, inventory, hashes),
        *_changed_activation(subject),
    ]
    for path, fault in sorted(faults.items()):
        findings.append(_changed_file(inspection, path, fault, by_pip.get(path)))
    for path in added:
        findings.append(_added_file(subject, path, by_pip.get(path, "")))
    summary = f"{counted(len(hashes), 'file')} as installed"
    return [*or_passed("files", findings, summary), *_unfinished(subject)]


def _faults(
    subject: Subject, inventory: Inventory, hashes: dict[str, str | OSError]
) -> dict[str, str]:
    """Return each claimed file that is not as it was installed, with what is wrong."""
    faults = {}
    for path, claims in inventory.claims.items():
        fault = _fault(subject, inventory, path, claims, hashes.get(path))
        if fault and not subject.prefix.was_changed_by_finishing(path):
            faults[path] = fault
    for path in inventory.claims.keys() & subject.prefix.disabled_programs():
        faults.setdefault(path, "is no longer executable")
    return faults


def _fault(
    subject: Subject,
    inventory: Inventory,
    path: str,
    claims: list[FileClaim],
    sha256: str | OSError | None,
) -> str | None:
    """Return what is wrong with a claimed path, or None if it satisfies one of its claims."""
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
    subject: Subject, inventory: Inventory, path: str, claims: list[FileClaim]
) -> str | None:
    """Return what is wrong with a symbolic link, or None if it leads where it should."""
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


def _claims_of_later_installs(inventory: Inventory, faults: dict[str, str]) -> dict[str, str]:
    """Return the files of the distributions that pip added afterwards, each with its name."""
    owners: dict[str, str] = {}
    for record, name, files in inventory.distributions():
        is_on_record = any(claim.sha256 for claim in inventory.claims.get(record, ()))
        if record in faults or not is_on_record:
            owners |= dict.fromkeys(files, name)
    return owners


def _changed_file(inspection: Inspection, path: str, fault: str, by_pip: str | None) -> Result:
    """Return the finding for a changed file. `by_pip` names a later install that claims it."""
    subject, owner = inspection.subject, inspection.inventory.owner(path)
    message = f"{path} of {owner} {fault}"
    if by_pip is not None and (by_pip != owner or owner in subject.packages):
        message += f": pip's {by_pip} claims it too"
    elif _may_be_by_hook(subject, owner, path):
        message += ", most likely by its own activate.d script"
        return Result("files", Status.WARNING, message, "", path, owner)
    return Result("files", Status.FAILED, message, subject.how_to_restore, path, owner)


def _may_be_by_hook(subject: Subject, owner: str, path: str) -> bool:
    """Return whether a text file may have been changed by its package's own activate.d script.

    Where scripts run at every activation, nothing records the settings that they rewrite.
    """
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
    """Return whether an activate.d script does more than set variables."""
    lines = hook.read_text(errors="replace").splitlines() if hook.suffix == ".sh" else []
    return not all(map(_ONLY_SETS_VARIABLES.match, lines))


def _added_file(subject: Subject, path: str, owner: str) -> Result:
    origin = f"was added by pip's {owner}" if owner else "was added: no package owns it"
    finding = Result("files", Status.WARNING, f"{path} {origin}", _DECLARE, path, owner)
    if owner and subject.base:
        return finding.as_note("a layer is its owner's to add to")
    if path.startswith("var/") and not owner:
        return finding.as_note("programs keep their caches there")
    return finding


def _damaged_records(subject: Subject) -> Iterator[Result]:
    for path, fault in subject.record_faults.items():
        message = f"{path} is damaged: {fault}"
        yield Result("files", Status.FAILED, message, subject.how_to_restore, path)


def _differences_from_lock(subject: Subject) -> Iterator[Result]:
    if subject.lock is None:
        return
    restore = subject.how_to_restore
    for name in sorted(subject.lock.conda.keys() - subject.base_packages | subject.packages.keys()):
        locked, record = subject.lock.conda.get(name), subject.packages.get(name)
        path = f"conda-meta/{name}"
        if locked is None:
            message = f"{name} is installed, and is not in the lock"
            yield Result("files", Status.WARNING, message, _DECLARE, path, name)
        elif record is None:
            message = f"{locked} is locked, and is not installed"
            yield Result("files", Status.FAILED, message, restore, path, name)
        elif not _is_as_locked(record, locked):
            found = f"{record.get('version')} {record.get('build')}"
            message = f"{locked} is locked, and {found} is installed"
            yield Result("files", Status.FAILED, message, restore, path, name)


def _is_as_locked(record: dict[str, Any], locked: Package) -> bool:
    """Compare the version, and the build if the lock has one."""
    return record.get("version") == locked.version and locked.build in ("", record.get("build"))


def _changed_activation(subject: Subject) -> Iterator[Result]:
    for path, sha256 in sorted(subject.record.activation_files.items()):
        file = subject.path / path
        if not file.is_file() or hash_file(file) != sha256:
            message = f"{path} of envbuild {'was changed' if file.is_file() else 'is missing'}"
            yield Result("files", Status.FAILED, message, subject.how_to_restore, path, "envbuild")


def _unfinished(subject: Subject) -> Iterator[Result]:
    if remedy := subject.how_to_finish:
        message = f"the install has yet to {abridge(subject.record.skipped)}"
        yield Result("files", Status.SKIPPED, message, remedy, FINISH_SCRIPT)


def _clashes(subject: Subject, inventory: Inventory) -> Iterator[Result]:
    """Yield a finding for each conda file that a wheel would have overwritten."""
    owners = {path: inventory.owner(path) for path in subject.record.pip_clashes}
    stray = _stray_clashes(subject, owners)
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


def _stray_clashes(subject: Subject, owners: dict[str, str]) -> set[str]:
    """Return the clashing files that neither package runs, so that either copy would do.

    `owners` has the conda package of each clashing file.
    """
    record = subject.record

    @cache
    def files_of(package: str, is_wheel: bool) -> PackageFiles:
        files: Iterable[str] = subject.packages.get(package, {}).get("files", ())
        if is_wheel:
            files = [path for path, (wheel, _) in record.pip_files.items() if wheel == package]
            files += [path for path, wheel in record.pip_clashes.items() if wheel == package]
        return PackageFiles(package, str(subject.path), dict.fromkeys(files, ""))

    return {
        path
        for path, wheel in record.pip_clashes.items()
        if not (files_of(wheel, True).needs(path) or files_of(owners[path], False).needs(path))
    }


def _wheel_clashes(
    subject: Subject, inventory: Inventory, hashes: dict[str, str | OSError]
) -> Iterator[Result]:
    """Yield a finding for each file that a wheel needs, and that is another wheel's copy.

    It goes by their RECORD files, so it also judges what pip or an earlier release installed.
    """
    wheels, below = [], []
    for folder in subject.site_packages:
        library = str(folder.relative_to(subject.path))
        if subject.lock:
            wheels += recorded_files(str(subject.path), library, subject.lock.pip)
        else:
            found = recorded_files(str(subject.path), library)
            wheels += [w for w in found if inventory.owner(w.record) not in subject.packages]
        below += recorded_files(str(subject.base), library) if subject.base and wheels else []
    for path, shippers in sorted(differing_files([*wheels, *below]).items()):
        kept = next(
            (w for w in shippers if w in wheels and w.files[path] == hashes.get(path)), None
        )
        if kept is None or path in subject.record.pip_clashes:  # Another finding has it.
            continue
        for lost in shippers:
            if lost.files[path] != kept.files[path] and lost.would_miss(path):
                yield _wheel_clash(subject, path, kept.name, lost.name, lost in below)


def _wheel_clash(subject: Subject, path: str, kept: str, lost: str, is_in_base: bool) -> Result:
    """Return the finding for a file of `lost` that the wheel `kept` has overwritten or hidden."""
    message = f"{path} of {kept} differs from that of {lost}, which it replaces"
    if not path.startswith("bin/"):
        remedy = _how_to_part(subject, path, kept, lost, is_in_base)
        return Result("files", Status.FAILED, message, remedy, path, kept)
    # A program is one file, so it is whole.
    remedy = f"to have the program of {lost}, name only that one under `pip`"
    finding = Result("files", Status.WARNING, message, remedy, path, kept)
    locked = subject.lock.pip if subject.lock else {}
    for one, other in ((kept, lost), (lost, kept)):
        if one in locked and other in locked[one].dependencies:
            return finding.as_note(f"{one} needs {other}, and they share the program")
    return finding


def _how_to_part(subject: Subject, path: str, kept: str, lost: str, is_in_base: bool) -> str:
    """Return the remedy for two wheels that ship one package."""
    if subject.lock is None:
        return f"uninstall both {kept} and {lost}, and install one of them again"
    if is_in_base:
        return f"a layer cannot replace its base's {lost}: drop {kept}, or build on another stack"
    names = {line.name for line in subject.lock.stack.pip.requirements}
    where = "with --pip" if subject.base else "under `pip`"
    if kept in names and lost in names:
        step = f"name only one of {kept} and {lost} {where}"
    elif kept in names or lost in names:
        named, other = (kept, lost) if kept in names else (lost, kept)
        step = f"take a release of {named} that can serve for {other}, or drop one"
    else:
        step = f"name the one of {kept} and {lost} that you want {where}"
    if subject.base:  # A layer has no waivers of its own.
        return step
    if not subject.is_new:
        step += ", and run `envbuild create --rebuild`"
    return f"{step}; or accept the mix with {waiver_text(path)} in `checks.waive`"
