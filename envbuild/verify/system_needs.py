"""What an environment takes from the system that it runs on, such as an image's base."""

import os
from typing import NamedTuple

from envbuild.knowledge.system_libraries import DISPLAY, GPU_DRIVERS, newest_versions
from envbuild.prefix import Prefix
from envbuild.report import Reporter
from envbuild.verify.check import Inspection
from envbuild.verify.loader import Source
from envbuild.verify.results import waiver_for
from envbuild.verify.subject import Subject


class SystemNeeds(NamedTuple):
    """Libraries map to one file that needs each. GPU drivers and externals are left out."""

    # Needed by a program in `bin`, or by a checked import.
    libraries: dict[str, str]
    glibc: str | None
    # The newest GLIBCXX and CXXABI that are asked of the system's libstdc++.
    versions: dict[str, str]
    # Needed by other files, by waived ones, or by a program only to open a window.
    optional: dict[str, str]


def system_needs(prefix: Prefix) -> SystemNeeds:
    subject = Subject(prefix)
    inspection = Inspection(subject, Reporter())
    linkage = inspection.linkage
    libraries: dict[str, str] = {}
    optional: dict[str, str] = {}
    versions: set[str] = set()
    for path, elf in sorted(inspection.binaries.native.items()):
        for need, entries in linkage.needs[path].items():
            name = os.path.basename(need.name)
            if need.source is not Source.SYSTEM or GPU_DRIVERS.match(name):
                continue
            # Every Python brings Tk's `wish`, and few images are meant to open a window.
            is_needed = any(entry.is_import or not DISPLAY.match(name) for entry in entries)
            is_waived = waiver_for("libraries", path, subject.checks.waive)
            (libraries if is_needed and not is_waived else optional).setdefault(name, path)
            if linkage.is_in_use(path) and not waiver_for("symbols", path, subject.checks.waive):
                versions |= elf.versions_from.get(need.name, set())
    newest = newest_versions(versions)
    optional = {name: path for name, path in optional.items() if name not in libraries}
    return SystemNeeds(libraries, newest.pop("GLIBC", None), newest, optional)
