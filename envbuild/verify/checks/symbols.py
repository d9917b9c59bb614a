"""The `symbols` check: each library that the loader picks must have the versions asked of it."""

from collections.abc import Iterator

from envbuild.errors import abridge
from envbuild.knowledge.system_libraries import newest_versions, system_libstdcxx
from envbuild.util.versions import numbers
from envbuild.verify.check import Check, Inspection
from envbuild.verify.linkage import UNREACHED
from envbuild.verify.loader import Need, Source
from envbuild.verify.results import Result, or_passed

_OLDER_BUILD = "pin an older build, or state the nodes' glibc in targets.yaml"
_NEWER_LIBSTDCXX = "add a newer libstdcxx-ng to the recipe"


def check_symbols(inspection: Inspection) -> list[Result]:
    if not inspection.binaries.native:
        return []
    linkage, findings = inspection.linkage, []
    for path, elf in sorted(inspection.binaries.native.items()):
        for need in linkage.needs[path]:
            for fault, remedy in _faults(inspection, need, elf.versions_from.get(need.name, set())):
                finding = linkage.finding("symbols", path, fault, remedy)
                findings.append(finding if linkage.is_in_use(path) else finding.as_note(UNREACHED))
    summary = f"symbol versions suit glibc {inspection.subject.target.glibc}"
    return or_passed("symbols", list(dict.fromkeys(findings)), summary)


def _faults(inspection: Inspection, need: Need, wanted: set[str]) -> Iterator[tuple[str, str]]:
    target = inspection.subject.target
    provider = inspection.binaries.read(need.file) if need.file else None
    if need.source is Source.SYSTEM:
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


CHECK = Check(check_symbols, rank=40)
