"""Which Open-CE release is nearest to the frameworks that a file asks for."""

import re
from typing import NamedTuple

from envbuild.importers import wmlce
from envbuild.importers.conda_spec import accepts
from envbuild.importers.draft import Draft, pip_condition, pip_name
from envbuild.importers.keys import find_cuda, gpu_spec
from envbuild.importers.package_names import CPU_ONLY
from envbuild.knowledge import opence
from envbuild.knowledge.frameworks import OPENCE_FRAMEWORKS, framework_of
from envbuild.knowledge.gpus import CPU
from envbuild.model.requirements import canonical_name
from envbuild.util.versions import minor_version, numbers

_ALIASES = {"torch": "pytorch", "tensorflow2": "tensorflow", "tensorflow2-gpu": "tensorflow"}


class Wish(NamedTuple):
    """Versions are conda conditions. `cuda` is a version, CPU, "" for any GPU, or None."""

    frameworks: dict[str, str]
    python: str
    cuda: str | None


class Choice(NamedTuple):
    release: str
    cuda: str
    python: tuple[str, ...]
    frameworks: dict[str, str]

    def __str__(self) -> str:
        versions = ", ".join(f"{name} {version}" for name, version in self.frameworks.items())
        return f"Open-CE {self.release}" + (f" ({versions})" if versions else "")


def opence_framework(package: str) -> str | None:
    name = _ALIASES.get(package) or framework_of(package)
    return name if name in OPENCE_FRAMEWORKS else None


def wish_of(draft: Draft) -> Wish:
    stated = [(spec.name, spec.version) for spec in draft.specs]
    stated += [(pip_name(line), pip_condition(line)) for line in draft.pip]
    frameworks: dict[str, str] = {}
    for package, condition in stated:
        if name := opence_framework(package):
            frameworks[name] = frameworks.get(name) or condition
        elif package in wmlce.BUNDLES:
            frameworks = {"tensorflow": "", "pytorch": ""} | frameworks
    if wmlce.is_wmlce(draft):
        frameworks = {n: stated or wmlce.LAST_FRAMEWORKS[n] for n, stated in frameworks.items()}
    python = next((spec.version for spec in draft.specs if spec.name == "python"), "")
    return Wish(frameworks, python, _cuda_wish(draft))


def _cuda_wish(draft: Draft) -> str | None:
    if found := find_cuda(draft):
        return found[1]
    if wheel := re.search(r"\+cu(\d+)(\d)\b", " ".join(draft.pip)):
        return f"{wheel[1]}.{wheel[2]}"
    names = [canonical_name(spec.name) for spec in draft.specs] + [*map(pip_name, draft.pip)]
    builds = [spec.build for spec in draft.specs if opence_framework(spec.name)]
    if any(map(CPU_ONLY.fullmatch, names)) or re.search(r"\+cpu\b", " ".join(draft.pip)):
        return CPU
    if wmlce.is_wmlce(draft):
        return wmlce.cuda_of(draft)
    if gpu_spec(draft) or "tensorflow-gpu" in names:
        return ""
    return CPU if any(re.search("cpu|mkl|eigen", build) for build in builds) else None


def nearest_releases(draft: Draft, arch: str) -> list[Choice]:
    """The releases that are equally near, newest first, each with its best CUDA."""
    wish = wish_of(draft)
    # A WML CE file with no framework still belongs to the time of WML CE's.
    judged = wish.frameworks or wmlce.LAST_FRAMEWORKS
    ranked = []
    for release in reversed(opence.table().values()):
        python_gaps = {python: version_gap(wish.python, python) for python in release.python}
        python_gap = min(python_gaps.values())
        pythons = tuple(python for python, gap in python_gaps.items() if gap == python_gap)
        for cuda in release.cuda_choices if arch in opence.arches(release.version) else ():
            built = release.builds[cuda].frameworks
            if not judged.keys() <= built.keys():
                continue
            gaps = [version_gap(judged[n], built[n], n) for n in OPENCE_FRAMEWORKS if n in judged]
            is_other_kind = (cuda == CPU) != (wish.cuda == CPU)
            is_named = f"osu/{release.version}" in draft.channels
            cuda_gap = version_gap(wish.cuda or "", cuda) if CPU not in (cuda, wish.cuda) else 0
            rank = (is_other_kind, not is_named, sum(gaps), gaps, python_gap, cuda_gap)
            versions = {name: built[name] for name in OPENCE_FRAMEWORKS if name in wish.frameworks}
            ranked.append((rank, Choice(release.version, cuda, pythons, versions)))
    ranks = [rank for rank, _ in ranked]
    nearest: dict[str, Choice] = {}
    for rank, choice in ranked:
        if rank == min(ranks):
            nearest.setdefault(choice.release, choice)
    return list(nearest.values())


def version_gap(condition: str, version: str, framework: str | None = None) -> int:
    """How far `version` is from meeting `condition`, in minor versions. Patches do not count."""
    stated = re.search(r"\d+(\.\d+)?", condition)
    is_pin = not re.search("[<>!~|]", condition)
    if stated is None or accepts(condition, version):
        return 0
    if is_pin and stated[0] in (minor_version(version), version.partition(".")[0]):
        return 0
    wanted, offered = ((*numbers(text), 0)[:2] for text in (stated[0], version))
    if framework is None or wanted[0] == offered[0]:
        return abs((wanted[0] - offered[0]) * 100 + wanted[1] - offered[1]) or 1
    # Across a major version, count the minor ones that the table knows between the two.
    builds = [build for release in opence.table().values() for build in release.builds.values()]
    known = {numbers(b.frameworks[framework])[:2] for b in builds if framework in b.frameworks}
    steps = sorted({*known, wanted, offered})
    return abs(steps.index(wanted) - steps.index(offered))
