"""The `libraries` check: the loader must find what programs and checked imports need."""

import os
from collections import defaultdict
from collections.abc import Iterator

from envbuild.errors import abridge, counted
from envbuild.verify.check import Check, Inspection
from envbuild.verify.child import ON_A_NODE, WHERE_IT_IS
from envbuild.verify.linkage import UNREACHED, Entry
from envbuild.verify.loader import Need, Source
from envbuild.verify.results import Result, Status, or_passed

_ADD = "add the package that has it to the recipe, or declare it as an external of the target"


def check_libraries(inspection: Inspection) -> list[Result]:
    if not inspection.binaries.native:
        return []
    linkage, findings = inspection.linkage, []
    for path, needs in sorted(linkage.needs.items()):
        alike: dict[Result, list[str]] = defaultdict(list)
        for need, entries in needs.items():
            if need.is_unmet:
                alike[_judge(inspection, need, entries)].append(need.name)
        for verdict, names in alike.items():
            fault = f"needs {abridge(names)}, {verdict.message}"
            finding = linkage.finding("libraries", path, fault, verdict.remedy, verdict.status)
            is_note = verdict.status is Status.PASSED
            findings.append(finding.as_note(verdict.remedy) if is_note else finding)
    files = counted(len(linkage.reached), "ELF file")
    summary = f"the loader finds what is needed by the {files} that programs and imports load"
    return or_passed("libraries", [*findings, *_unseen(inspection)], summary)


def _judge(inspection: Inspection, need: Need, entries: list[Entry]) -> Result:
    """What to say after the library's name. For a note, `remedy` says why it does no harm."""
    linkage = inspection.linkage
    elsewhere = inspection.binaries.by_name.get(os.path.basename(need.name), [])
    fault, remedy = _fault(inspection, need, elsewhere)
    certain = [entry for entry in entries if not (elsewhere and entry.opens_libraries)]
    if certain and elsewhere and linkage.library_path.is_partial:
        fault += ", unless a package's activate.d script leads it there"
        return Result("libraries", Status.SKIPPED, fault, ON_A_NODE)
    if certain:
        first = certain[0]
        fault += f", so {first} {'fails' if first.is_import else 'cannot start'}"
        return Result("libraries", Status.FAILED, fault, remedy)
    if entries:
        return Result("libraries", Status.PASSED, fault, f"{entries[0]} opens libraries itself")
    if need.supplier and linkage.is_offered(need.by) and not elsewhere:
        return Result("libraries", Status.FAILED, fault, remedy)
    if not elsewhere and (module := inspection.importer_of(need.by)):
        fault += f": `import {module}` loads it here only because this host has that"
        return Result("libraries", Status.WARNING, fault, remedy)
    return Result("libraries", Status.PASSED, fault, UNREACHED)


def _fault(inspection: Inspection, need: Need, elsewhere: list[str]) -> tuple[str, str]:
    if need.source is Source.BROKEN:
        return f"and {need.file} is not a sound library", inspection.how_to_restore
    if elsewhere:
        folder = os.path.dirname(elsewhere[0])
        remedy = (
            "choose another build, or set LD_LIBRARY_PATH to "
            f"${{CONDA_PREFIX}}/{folder}:${{LD_LIBRARY_PATH}} in the recipe's `activation.env`"
        )
        return f"which lies in {folder}, where the loader does not look", remedy
    if need.supplier:
        remedy = "correct the external in the target, or choose a build that was made for it"
        return f"which {need.supplier.label} lacks", remedy
    claimed = (path for path in inspection.inventory.claims if path.endswith(f"/{need.name}"))
    if any(not os.path.exists(inspection.subject.path / path) for path in claimed):
        return "which is gone from the environment", inspection.how_to_restore
    return "which neither the environment nor the system provides", _ADD


def _unseen(inspection: Inspection) -> Iterator[Result]:
    linkage, names = inspection.linkage, defaultdict(set)
    for path, needs in linkage.needs.items():
        for need in needs:
            if need.source is Source.UNSEEN and need.supplier and linkage.is_in_use(path):
                names[need.supplier.label].add(need.name)
    for label, libraries in sorted(names.items()):
        message = f"this host cannot see {label}, which must supply {abridge(sorted(libraries))}"
        yield Result("libraries", Status.SKIPPED, message, WHERE_IT_IS)


CHECK = Check(check_libraries, rank=30)
