"""The `paths` check: what activation names must exist, and none may be a build directory."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from envbuild.verify.inspection import Inspection
from envbuild.verify.results import WHERE_IT_IS, Result, Status, or_passed
from envbuild.verify.subject import Subject

_ABSOLUTE_PATH = re.compile(r"(?<![\w.}/)])/[^\s:;'\"=]+")
_BUILD_DIRECTORY = re.compile(
    r"/(conda-bld|feedstock_root|croot|_build_env|_h_env\w*|\w*_placehold\w*|pip-(build|install)-"
    r"[\w-]+|anaconda1anaconda2anaconda3|\.envbuild-tmp-\w+)(/|$)|^/tmp/build/"
)
_REMEDY = "choose another build of the package, or waive this if nobody uses the file"


def check_paths(inspection: Inspection) -> list[Result]:
    subject, inventory, elves = inspection.subject, inspection.inventory, inspection.binaries.native
    findings = list(_missing_paths(subject))
    for path, role, mentioned in sorted(_mentions(inspection)):
        leftover = next((text for text in mentioned if _is_in_build_directory(subject, text)), None)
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
        elif (
            role == "interpreter"
            and not is_fatal
            and _is_unused_script(inspection, owner, leftover)
        ):
            language = os.path.basename(leftover)
            why = f"{owner} is only a dependency, and does without {language}"
            finding = finding.as_note(why)
        findings.append(finding)
    return or_passed("paths", findings, "no path is missing or points at a build directory")


def _missing_paths(subject: Subject) -> Iterator[Result]:
    """Yield a finding for each path that activation names and this host lacks."""
    named = {folder: f"oneAPI's {name}" for name, folder in subject.record.oneapi.items()}
    unseen = [e.prefix for e in subject.externals if e.prefix and not os.path.isdir(e.prefix)]
    for folder in unseen:
        message = f"this host cannot see the external at {folder}"
        yield Result("paths", Status.SKIPPED, message, WHERE_IT_IS, folder)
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
    """Yield each file that names paths which take effect, with their role and the paths.

    Build logs and flags elsewhere do no harm.
    """
    subject, inventory, elves = inspection.subject, inspection.inventory, inspection.binaries.native
    for path, elf in elves.items():
        yield path, "library search path", elf.rpath + elf.runpath
    for path in inventory.links:
        if not path.startswith(inspection.binaries.sysroots):
            yield path, "target", [os.readlink(subject.path / path)]
    for path in inventory.files:
        if path.startswith("bin/") and path not in elves:
            first_line = _beginning(subject.path / path, 1024).partition("\n")[0]
            if first_line.startswith("#!"):
                yield path, "interpreter", first_line[2:].split()[:1]
        elif path.endswith(".pth") or path.startswith("etc/conda/activate.d/"):
            lines = _beginning(subject.path / path, 1 << 16).splitlines()
            code = "\n".join(line for line in lines if not line.lstrip().startswith("#"))
            code = code.replace(subject.record.runtime_prefix, ".")
            yield path, "text", _ABSOLUTE_PATH.findall(code)


def _beginning(file: Path, size: int) -> str:
    with suppress(OSError), file.open("rb") as opened:
        return opened.read(size).decode(errors="replace")
    return ""


def _is_in_build_directory(subject: Subject, path: str) -> bool:
    if not path.startswith("/") or f"{path}/".startswith(f"{subject.record.runtime_prefix}/"):
        return False
    # An image is put together in one place and runs in another.
    is_staged = subject.record.runtime_prefix != str(subject.path) and subject.lock is not None
    return bool(_BUILD_DIRECTORY.search(path)) or (
        is_staged and path.startswith(f"{subject.path}/")
    )


def _is_unused_script(inspection: Inspection, owner: str, interpreter: str) -> bool:
    """Return whether neither the recipe nor a script's own package can have counted on it.

    A package that does not depend on the script's language was never meant to run it as installed.
    Shells are the exception, since packages take those from the system.
    """
    lock, program = inspection.subject.lock, os.path.basename(interpreter)
    language = program.rstrip("0123456789.").lower()
    if lock is None or owner not in lock.conda or re.fullmatch(r"env|(ba|da|t?c|k|z)?sh", language):
        return False
    asked = {spec.name for spec in lock.requested}
    suppliers = {language, inspection.inventory.owner(f"bin/{program}")}
    return (
        owner not in asked
        and any(owner in package.dependencies for package in lock.conda.values())
        and suppliers.isdisjoint(lock.conda[owner].dependencies)
    )
