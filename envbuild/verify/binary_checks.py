"""The static checks of ELF files: `machine`, `libraries` and `symbols`.

A fault counts only in a file that something loads, as `Linkage` tells. Elsewhere it is a note.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterator

from envbuild.elf.reader import Elf
from envbuild.errors import abridge, counted
from envbuild.knowledge.platforms import LARGE_PAGE
from envbuild.knowledge.system_libraries import newest_versions, system_libstdcxx
from envbuild.util.versions import numbers
from envbuild.verify.inspection import Inspection
from envbuild.verify.linkage import UNREACHED, StartingPoint
from envbuild.verify.loader import LibraryNeed, LibrarySource
from envbuild.verify.python_imports import EXTENSION
from envbuild.verify.results import ON_A_NODE, WHERE_IT_IS, Result, Status, or_passed
from envbuild.verify.symbols import missed_symbols

_ADD_PACKAGE = (
    "add the package that has it to the recipe, or declare it as an external of the target"
)
_OLDER_BUILD = "pin an older build, or state the nodes' glibc in targets.yaml"
_NEWER_LIBSTDCXX = "add a newer libstdcxx-ng to the recipe"


def check_machine(inspection: Inspection) -> list[Result]:
    """Check that each ELF file is whole, and built for the target's architecture."""
    binaries, arch = inspection.binaries, inspection.subject.target.arch
    if not binaries.native and not binaries.unusable:
        return []
    findings = []
    for path, elf in sorted(binaries.unusable.items()):
        fault = f"is built for {elf.machine}, not {arch}" if elf else "is a damaged ELF file"
        finding = inspection.linkage.finding(
            "machine", path, fault, f"choose a sound build for {arch}"
        )
        findings.append(finding if _must_load(inspection, path) else finding.as_note(UNREACHED))
    for path, elf in sorted(binaries.native.items()):
        findings += filter(
            None, [_judge_pages(inspection, path, elf), _judge_stack(inspection, path, elf)]
        )
    return or_passed("machine", findings, f"{counted(len(binaries.native), 'ELF file')} for {arch}")


def _judge_pages(inspection: Inspection, path: str, elf: Elf) -> Result | None:
    """Return a finding if a file was linked for smaller pages than the target's."""
    target = inspection.subject.target
    size = target.page_size or (0 if target.arch == "x86_64" else LARGE_PAGE)
    if not 0 < elf.alignment < size:
        return None
    fault = f"is linked for pages of {elf.alignment} bytes, and cannot load where they have {size}"
    remedy = f"choose another build, or link it with -z max-page-size={size}"
    if not target.page_size:
        remedy += "; if the nodes' pages are smaller, give the target their `page_size`"
    is_certain = target.page_size or target.arch == "ppc64le"
    status = Status.FAILED if is_certain else Status.WARNING
    finding = inspection.linkage.finding("machine", path, fault, remedy, status)
    return finding if inspection.is_in_use(path) else finding.as_note(UNREACHED)


def _judge_stack(inspection: Inspection, path: str, elf: Elf) -> Result | None:
    """Return a finding if an import opens a file that asks for an executable stack."""
    glibc = inspection.subject.target.glibc
    if not elf.needs_executable_stack or numbers(glibc) < (2, 41):
        return None
    linkage = inspection.linkage
    opened = (
        s for s, process in linkage.processes.items() if s.is_import and path in process.files
    )
    start = next(opened, None) or inspection.importer_of(path)
    at_start = map(inspection.binaries.read, linkage.importing().files)
    if start is None or any(each and each.needs_executable_stack for each in at_start):
        return None
    fault = f"needs an executable stack, which glibc {glibc} does not grant, so {start} fails"
    remedy = "choose a newer build, or link it with -z noexecstack"
    return linkage.finding("machine", path, fault, remedy)


def _must_load(inspection: Inspection, path: str) -> bool:
    """Return whether a file is meant for this machine. Packages keep spare ones for others."""
    if path in inspection.linkage.reached or re.fullmatch(r"lib/[^/]+\.so(\.\d+)*", path):
        return True
    extension = EXTENSION.fullmatch(os.path.basename(path))
    if not extension or not extension["tag"]:
        return False
    # A package for every platform may hold an accelerator for each of several.
    return "any" not in inspection.inventory.platform_tags(path)


def check_libraries(inspection: Inspection) -> list[Result]:
    """Check that the loader finds every library that programs and checked imports need."""
    if not inspection.binaries.native:
        return []
    linkage, findings = inspection.linkage, []
    for path, needs in sorted(linkage.needs.items()):
        alike: dict[Result, list[str]] = defaultdict(list)
        for need, starts in needs.items():
            if need.is_unmet:
                alike[_judge_unmet(inspection, need, starts)].append(need.name)
        for verdict, names in alike.items():
            fault = f"needs {abridge(names)}, {verdict.message}"
            finding = linkage.finding("libraries", path, fault, verdict.remedy, verdict.status)
            is_note = verdict.status is Status.PASSED
            findings.append(finding.as_note(verdict.remedy) if is_note else finding)
    files = counted(len(linkage.reached), "ELF file")
    summary = f"the loader finds what is needed by the {files} that programs and imports load"
    return or_passed("libraries", [*findings, *_unseen_suppliers(inspection)], summary)


def _judge_unmet(inspection: Inspection, need: LibraryNeed, starts: list[StartingPoint]) -> Result:
    """Judge a need that the loader cannot meet when it starts from `starts`.

    The message is what follows the library's name. For a note, `remedy` says why it does no harm.
    """
    linkage = inspection.linkage
    elsewhere = inspection.binaries.by_name.get(os.path.basename(need.name), [])
    fault, remedy = _why_unmet(inspection, need, elsewhere)
    if need.source is LibrarySource.STUB:
        counts = starts or linkage.is_offered(need.by) or inspection.importer_of(need.by)
        status, remedy = (Status.FAILED, remedy) if counts else (Status.PASSED, UNREACHED)
        return Result("libraries", status, fault, remedy)
    certain = [
        start
        for start in starts
        if not (elsewhere and start.opens_libraries) and not _did_without(inspection, start, need)
    ]
    if certain and elsewhere and linkage.library_path.is_partial:
        fault += ", unless a package's activate.d script leads it there"
        return Result("libraries", Status.SKIPPED, fault, ON_A_NODE)
    if certain:
        first = certain[0]
        fault += f", so {first} {'fails' if first.is_import else 'cannot start'}"
        return Result("libraries", Status.FAILED, fault, remedy)
    if starts:
        return Result("libraries", Status.PASSED, fault, f"{starts[0]} opens libraries itself")
    if need.supplier and linkage.is_offered(need.by) and not elsewhere:
        return Result("libraries", Status.FAILED, fault, remedy)
    if not elsewhere and (start := inspection.importer_of(need.by)):
        fault += f": {start} loads it here only because this host has that"
        return Result("libraries", Status.WARNING, fault, remedy)
    return Result("libraries", Status.PASSED, fault, UNREACHED)


def _did_without(inspection: Inspection, start: StartingPoint, need: LibraryNeed) -> bool:
    """Return whether an import has really run, and took nothing from this host for a need."""
    if (loaded := inspection.really_loaded(start)) is None:
        return False
    root, base = inspection.binaries.root, inspection.subject.base
    homes = (f"{root}/", f"{os.path.realpath(base or root)}/")
    own = (os.path.basename(file) for file in loaded if file.startswith(homes))
    return f"{root}/{need.by}" not in loaded or any(name.startswith(need.name) for name in own)


def _why_unmet(inspection: Inspection, need: LibraryNeed, elsewhere: list[str]) -> tuple[str, str]:
    """Return why a library is not found, and the remedy. `elsewhere` are files of its name."""
    if need.source is LibrarySource.BROKEN:
        return f"and {need.file} is not a sound library", inspection.subject.how_to_restore
    if need.source is LibrarySource.STUB:
        remedy = "choose another build, or link it with no run path to the `stubs` directory"
        return f"and the loader takes the stub {need.file} in place of the real one", remedy
    if elsewhere:
        folder = os.path.dirname(elsewhere[0])
        remedy = (
            "choose another build, or set LD_LIBRARY_PATH to "
            f"${{CONDA_PREFIX}}/{folder}:${{LD_LIBRARY_PATH}} in the recipe's `activation.env`"
        )
        if "/glibc-hwcaps/" in folder:
            remedy = "give the target the nodes' `cpu`, and their `glibc` if it is 2.33 or later"
        return f"which lies in {folder}, where the loader does not look", remedy
    if need.supplier:
        remedy = "correct the external in the target, or choose a build that was made for it"
        return f"which {need.supplier.label} lacks", remedy
    claimed = (path for path in inspection.inventory.claims if path.endswith(f"/{need.name}"))
    if any(not os.path.exists(inspection.subject.path / path) for path in claimed):
        return "which is gone from the environment", inspection.subject.how_to_restore
    return "which neither the environment nor the system provides", _ADD_PACKAGE


def _unseen_suppliers(inspection: Inspection) -> Iterator[Result]:
    """Yield a skip for each supplier that files in use rely on, and this host cannot see."""
    linkage, names = inspection.linkage, defaultdict(set)
    for path, needs in linkage.needs.items():
        for need in needs:
            if need.source is LibrarySource.UNSEEN and need.supplier and linkage.is_in_use(path):
                names[need.supplier.label].add(need.name)
    for label, libraries in sorted(names.items()):
        message = f"this host cannot see {label}, which must supply {abridge(sorted(libraries))}"
        yield Result("libraries", Status.SKIPPED, message, WHERE_IT_IS)


def check_symbols(inspection: Inspection) -> list[Result]:
    """Check that each library which the loader picks has the symbols and versions asked of it."""
    if not inspection.binaries.native:
        return []
    linkage, findings = inspection.linkage, []
    for path, elf in sorted(inspection.binaries.native.items()):
        for need in linkage.needs[path]:
            for fault, remedy in _version_faults(
                inspection, need, elf.versions_from.get(need.name, set())
            ):
                finding = linkage.finding("symbols", path, fault, remedy)
                is_in_use = inspection.is_in_use(path)
                findings.append(finding if is_in_use else finding.as_note(UNREACHED))
    findings += missed_symbols(inspection)
    summary = f"symbol versions suit glibc {inspection.subject.target.glibc}"
    return or_passed("symbols", list(dict.fromkeys(findings)), summary)


def _version_faults(
    inspection: Inspection, need: LibraryNeed, wanted: set[str]
) -> Iterator[tuple[str, str]]:
    """Yield a fault and its remedy for the `wanted` versions that a need's library lacks."""
    target = inspection.subject.target
    provider = inspection.binaries.read(need.file) if need.file else None
    if need.source is LibrarySource.SYSTEM:
        limits = system_libstdcxx(target.glibc) | {"GLIBC": target.glibc}
        whose = f"the libstdc++ of a system with glibc {target.glibc}"
    elif provider and provider.defined_versions:  # The loader accepts one that defines none.
        limits, whose = newest_versions(provider.defined_versions), need.file
    else:
        return
    families = newest_versions(wanted)
    for family, version in sorted(families.items()):
        if numbers(version) <= numbers(limit := limits.get(family, "0")):
            continue
        if family == "GLIBC" and provider is None:
            yield f"needs GLIBC_{version}, and {target.label} has glibc {limit}", _OLDER_BUILD
        else:
            fault = f"needs {family}_{version}, and {whose} ends at {family}_{limit}"
            yield fault, _OLDER_BUILD if family == "GLIBC" else _NEWER_LIBSTDCXX
    # Which copy of another library an unreached file would get is only a guess.
    is_certain = provider and not families and need.by in inspection.linkage.reached
    if provider and is_certain and (absent := sorted(wanted - provider.defined_versions)):
        owner = inspection.inventory.owner(need.file) or need.name
        yield f"needs {abridge(absent)}, which {whose} lacks", f"choose a newer {owner}"
