"""The `paths` check: what activation names must exist, and none may be a build directory."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from envbuild.model.specs import spec_name
from envbuild.verify.check import Check, Inspection
from envbuild.verify.child import WHERE_IT_IS
from envbuild.verify.results import Result, Status, or_passed
from envbuild.verify.subject import Subject

_ABSOLUTE_PATH = re.compile(r"(?<![\w.}/)])/[^\s:;'\"=]+")
_BUILD_DIRECTORY = re.compile(
    r"/(conda-bld|feedstock_root|croot|_build_env|_h_env\w*|\w*_placehold\w*|pip-(build|install)-"
    r"[\w-]+|anaconda1anaconda2anaconda3|\.envbuild-tmp-\w+)(/|$)|^/tmp/build/"
)
_REMEDY = "choose another build of the package, or waive this if nobody uses the file"


def check_paths(inspection: Inspection) -> list[Result]:
    subject, inventory, elves = inspection.subject, inspection.inventory, inspection.binaries.native
    findings = list(_vanished(subject))
    for path, role, mentioned in sorted(_mentions(inspection)):
        leftover = next((text for text in mentioned if _is_leftover(subject, text)), None)
        if leftover is None:
            continue
        owner = inventory.owner(path)
        # Healthy packages have harmless leftovers, but such a Python script cannot start.
        is_fatal = role == "interpreter" and os.path.basename(leftover).startswith("python")
        status = Status.FAILED if is_fatal else Status.WARNING
        shown = re.sub(r"(_placehold)+\w*", "_placehold...", leftover)
        message = f"the {role} of {path} points at a build directory: {shown}"
        finding = Result("paths", status, message, _REMEDY, path, owner)
        # Builds leave these in many healthy packages, and the `libraries` check judges the outcome.
        if path in elves and not os.path.exists(leftover):
            finding = finding.as_note("the loader passes over it")
        elif role == "interpreter" and not is_fatal and _is_spare(inspection, owner, leftover):
            language = os.path.basename(leftover)
            why = f"{owner} is only a dependency, and does without {language}"
            finding = finding.as_note(why)
        findings.append(finding)
    return or_passed("paths", findings, "no path is missing or points at a build directory")


def _is_spare(inspection: Inspection, owner: str, interpreter: str) -> bool:
    """Whether a script is one that neither the recipe nor its own package can have counted on.

    A package that does not depend on the script's language was never meant to run it as installed.
    Shells are the exception, since packages take those from the system.
    """
    lock, program = inspection.subject.lock, os.path.basename(interpreter)
    language = program.rstrip("0123456789.").lower()
    if lock is None or owner not in lock.conda or re.fullmatch(r"env|(ba|da|t?c|k|z)?sh", language):
        return False
    asked = {spec_name(spec) for spec in (*lock.stack.dependencies, *lock.implied)}
    suppliers = {language, inspection.inventory.owner(f"bin/{program}")}
    return (
        owner not in asked
        and any(owner in package.dependencies for package in lock.conda.values())
        and suppliers.isdisjoint(lock.conda[owner].dependencies)
    )


def _vanished(subject: Subject) -> Iterator[Result]:
    named = {folder: f"oneAPI's {name}" for name, folder in subject.record.oneapi.items()}
    unseen = [e.prefix for e in subject.externals if e.prefix and not os.path.isdir(e.prefix)]
    for folder in unseen:
        yield Result(
            "paths",
            Status.SKIPPED,
            f"this host cannot see the external at {folder}",
            WHERE_IT_IS,
            folder,
        )
    for path, variable in sorted((named | subject.record.activation_paths).items()):
        is_unseen = any(Path(path).is_relative_to(folder) for folder in unseen)
        if not is_unseen and not os.path.exists(subject.locate(path)):
            yield Result(
                "paths",
                Status.FAILED,
                f"activation names {path} for {variable}, and it no longer exists",
                "restore it, or build a new generation, which captures what is there now",
                path,
            )


def _mentions(inspection: Inspection) -> Iterator[tuple[str, str, list[str]]]:
    """The places where a path takes effect. Build logs and flags elsewhere do no harm."""
    subject, inventory, elves = inspection.subject, inspection.inventory, inspection.binaries.native
    for path, elf in elves.items():
        yield path, "library search path", elf.rpath + elf.runpath
    for path in inventory.links:
        if not path.startswith(inspection.binaries.sysroots):
            yield path, "target", [os.readlink(subject.path / path)]
    for path in inventory.files:
        if path.startswith("bin/") and path not in elves:
            first_line = _text(subject.path / path, 1024).partition("\n")[0]
            if first_line.startswith("#!"):
                yield path, "interpreter", first_line[2:].split()[:1]
        elif path.endswith(".pth") or path.startswith("etc/conda/activate.d/"):
            lines = _text(subject.path / path, 1 << 16).splitlines()
            code = "\n".join(line for line in lines if not line.lstrip().startswith("#"))
            yield (
                path,
                "text",
                _ABSOLUTE_PATH.findall(code.replace(subject.record.runtime_prefix, ".")),
            )


def _text(file: Path, size: int) -> str:
    with suppress(OSError), file.open("rb") as opened:
        return opened.read(size).decode(errors="replace")
    return ""


def _is_leftover(subject: Subject, path: str) -> bool:
    if not path.startswith("/") or f"{path}/".startswith(f"{subject.record.runtime_prefix}/"):
        return False
    # An image is put together in one place and runs in another.
    is_staged = subject.record.runtime_prefix != str(subject.path) and subject.lock is not None
    return bool(_BUILD_DIRECTORY.search(path)) or (
        is_staged and path.startswith(f"{subject.path}/")
    )


CHECK = Check(check_paths, rank=60)
