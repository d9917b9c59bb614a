"""Files that list exact packages: conda-lock.yml and conda's `@EXPLICIT` form."""

import re

from envbuild.importers.conda_spec import EVERY_ARCH
from envbuild.importers.draft import Draft
from envbuild.importers.formats.listings import order_channels
from envbuild.importers.pip_lines import add_pip
from envbuild.knowledge.frameworks import CUDA_VERSION_PACKAGES, FRAMEWORKS
from envbuild.knowledge.platforms import SUBDIRS, known_arch
from envbuild.lock.adopted import parse_explicit, stated_platform
from envbuild.lock.condalock import CondaLockFile
from envbuild.lock.model import PYPI_FILES, PYPI_LAYOUT, Package
from envbuild.model.requirements import Line, canonical_name
from envbuild.util import nodes, urls
from envbuild.util.urls import Location

# These say what the stack is, even where another package would bring them.
_DEFINING = {"python", "pytorch-cuda", "powerai-release", *CUDA_VERSION_PACKAGES, *FRAMEWORKS}


def read_explicit(draft: Draft, text: str) -> None:
    packages = parse_explicit(text, str(draft.file))
    conda = [package for package in packages if package.manager == "conda"]
    subdirs = (package.subdir for package in conda if package.subdir != "noarch")
    draft.origin = next(subdirs, None) or stated_platform(text)
    for package in packages:
        if package.manager == "conda":
            draft.add_spec(f"{package.name}={package.version}={package.build}", draft.place())
        else:
            add_pip(draft, Line(_direct(package), draft.place()))
    order_channels(draft, [package.url.rsplit("/", 2)[0] for package in conda])


def read_conda_lock(draft: Draft, text: str) -> None:
    urls.refuse_broken_lines(text, str(draft.file))
    lock = CondaLockFile(text, str(draft.file))
    draft.set_platforms(lock.platforms)
    draft.channels = lock.channels
    subdirs = [SUBDIRS[arch] for arch in draft.arch] or lock.platforms[:1]
    draft.origin = None if draft.arch else next(iter(subdirs), None)
    direct = _direct_names(text, str(draft.file))
    conda: dict[str, list[str]] = {}
    pip: dict[str, list[str]] = {}
    implied: set[str] = set()
    for subdir in subdirs:
        packages = lock.packages(subdir)
        by_name = {package.name: package for package in packages if package.manager == "conda"}
        wanted = _wanted(by_name)
        implied |= by_name.keys() - wanted
        for name in sorted(wanted):
            conda.setdefault(f"{name}=={by_name[name].version}", []).append(subdir)
        # A lock does not record extras, so a pip package may not bring those that it needs.
        for package in packages:
            if package.manager == "pip":
                is_direct = package.commit or package.name in direct or "+" in package.version
                line = _direct(package) if is_direct else f"{package.name}=={package.version}"
                pip.setdefault(line, []).append(subdir)
                if not is_direct:
                    _report_origin(draft, package)
        for category, names in lock.other_categories(subdir).items():
            draft.note(f"category {category}", "dropped", f"not in main: {', '.join(names)}")
    for spec, found_in in conda.items():
        draft.add_spec(spec, draft.place(), _arches(found_in, subdirs))
    for line, found_in in pip.items():
        add_pip(draft, Line(line, draft.place()), _arches(found_in, subdirs))
    if implied:
        detail = (
            f"the rest need them, so the solver chooses them again: {', '.join(sorted(implied))}"
        )
        draft.note(f"{len(implied)} conda packages", "dropped", detail)


def _report_origin(draft: Draft, package: Package) -> None:
    """Note a file from another index than PyPI, which may have another project of its name."""
    if not package.url.startswith(PYPI_FILES) and not PYPI_LAYOUT.search(package.url):
        place = Location(package.url).anonymous.rpartition("/")[0]
        detail = f"it came from {place}: add that index, unless channels.yaml names it"
        draft.note(package.name, "note", detail)


def _arches(found_in: list[str], subdirs: list[str]) -> tuple[str, ...]:
    if found_in == subdirs:
        return EVERY_ARCH
    return tuple(arch for arch in EVERY_ARCH if arch in map(known_arch, found_in))


def _wanted(packages: dict[str, Package]) -> set[str]:
    """Few packages that bring all the rest. Of a cycle that nothing needs, one stands for all."""
    needed = {name for package in packages.values() for name in package.dependencies}
    wanted = {name for name in packages if name not in needed or name in _DEFINING}
    reached: set[str] = set()
    pending = list(wanted)
    while pending or packages.keys() - reached:
        if not pending:
            pending.append(min(packages.keys() - reached))
            wanted.add(pending[0])
        name = pending.pop()
        if name in packages and name not in reached:
            reached.add(name)
            pending += packages[name].dependencies
    return wanted


def _direct_names(text: str, file: str) -> set[str]:
    """Return the pip packages that were asked for by their URL."""
    if not re.search(r"\bsource\b", text):
        return set()
    entries = [entry.mapping() for entry in nodes.parse(text, file).mapping()["package"].items()]
    return {
        canonical_name(entry["name"].text())
        for entry in entries
        if "name" in entry and "source" in entry and not entry["source"].is_null
    }


def _direct(package: Package) -> str:
    digest = f"#sha256={package.sha256}" if package.sha256 and "#" not in package.url else ""
    return f"{package.name} @ {package.url}{digest}"
