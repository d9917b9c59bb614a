"""Moving a draft's TensorFlow, PyTorch and Horovod to the nearest Open-CE release."""

import re
from typing import NamedTuple

from envbuild.config.channels import Channels
from envbuild.importers import wmlce
from envbuild.importers.availability import Availability, OpenIndex
from envbuild.importers.conda_spec import Spec, accepts
from envbuild.importers.draft import Draft, pip_condition, pip_name
from envbuild.importers.package_names import CPU_ONLY, FRAMEWORK_COMPANIONS, FRAMEWORK_PARTS
from envbuild.importers.tidying import CUDA_MARKERS, find_cuda, gpu_spec
from envbuild.knowledge import opence
from envbuild.knowledge.frameworks import OPENCE_FRAMEWORKS, framework_of
from envbuild.knowledge.gpus import CPU
from envbuild.knowledge.opence import SOURCES
from envbuild.model.requirements import canonical_name
from envbuild.util.versions import minor_version, numbers, series

_MOST_RELEASES_TRIED = 3
_ALIASES = {"torch": "pytorch", "tensorflow2": "tensorflow", "tensorflow2-gpu": "tensorflow"}


class _Requested(NamedTuple):
    """What the file asks for, as conda conditions. `cuda` may be CPU, "" for any GPU, or None."""

    frameworks: dict[str, str]
    python: str
    cuda: str | None


class _ReleaseChoice(NamedTuple):
    release: str
    cuda: str
    python: tuple[str, ...]
    frameworks: dict[str, str]

    def __str__(self) -> str:
        versions = ", ".join(f"{name} {version}" for name, version in self.frameworks.items())
        return f"Open-CE {self.release}" + (f" ({versions})" if versions else "")


def _opence_framework(package: str) -> str | None:
    name = _ALIASES.get(package) or framework_of(package)
    return name if name in OPENCE_FRAMEWORKS else None


def _requested_by(draft: Draft) -> _Requested:
    stated = [(spec.name, spec.version) for spec in draft.specs]
    stated += [(pip_name(line), pip_condition(line)) for line in draft.pip]
    frameworks: dict[str, str] = {}
    for package, condition in stated:
        if name := _opence_framework(package):
            frameworks[name] = frameworks.get(name) or condition
        elif package in wmlce.BUNDLES:
            frameworks = {"tensorflow": "", "pytorch": ""} | frameworks
    if wmlce.is_wmlce(draft):
        frameworks = {n: stated or wmlce.LAST_FRAMEWORKS[n] for n, stated in frameworks.items()}
    python = next((spec.version for spec in draft.specs if spec.name == "python"), "")
    return _Requested(frameworks, python, _requested_cuda(draft))


def _requested_cuda(draft: Draft) -> str | None:
    if found := find_cuda(draft):
        return found[1]
    if wheel := re.search(r"\+cu(\d+)(\d)\b", " ".join(draft.pip)):
        return f"{wheel[1]}.{wheel[2]}"
    names = [canonical_name(spec.name) for spec in draft.specs] + [*map(pip_name, draft.pip)]
    builds = [spec.build for spec in draft.specs if _opence_framework(spec.name)]
    if any(map(CPU_ONLY.fullmatch, names)) or re.search(r"\+cpu\b", " ".join(draft.pip)):
        return CPU
    if wmlce.is_wmlce(draft):
        return wmlce.cuda_of(draft)
    if gpu_spec(draft) or "tensorflow-gpu" in names:
        return ""
    return CPU if any(re.search("cpu|mkl|eigen", build) for build in builds) else None


def _nearest_releases(draft: Draft, arch: str) -> list[_ReleaseChoice]:
    """Return the releases that are equally near, newest first, each with its best CUDA."""
    requested = _requested_by(draft)
    # A WML CE file with no framework still belongs to the time of WML CE's.
    judged = requested.frameworks or wmlce.LAST_FRAMEWORKS
    ranked = []
    for release in reversed(opence.table().values()):
        python_gaps = {python: version_gap(requested.python, python) for python in release.python}
        python_gap = min(python_gaps.values())
        pythons = tuple(python for python, gap in python_gaps.items() if gap == python_gap)
        for cuda in release.cuda_choices if arch in opence.arches(release.version) else ():
            built = release.builds[cuda].frameworks
            if not judged.keys() <= built.keys():
                continue
            gaps = [version_gap(judged[n], built[n], n) for n in OPENCE_FRAMEWORKS if n in judged]
            is_other_kind = (cuda == CPU) != (requested.cuda == CPU)
            is_named = f"osu/{release.version}" in draft.channels
            cuda_gap = (
                version_gap(requested.cuda or "", cuda) if CPU not in (cuda, requested.cuda) else 0
            )
            rank = (is_other_kind, not is_named, sum(gaps), gaps, python_gap, cuda_gap)
            versions = {
                name: built[name] for name in OPENCE_FRAMEWORKS if name in requested.frameworks
            }
            ranked.append((rank, _ReleaseChoice(release.version, cuda, pythons, versions)))
    ranks = [rank for rank, _ in ranked]
    nearest: dict[str, _ReleaseChoice] = {}
    for rank, choice in ranked:
        if rank == min(ranks):
            nearest.setdefault(choice.release, choice)
    return list(nearest.values())


def version_gap(condition: str, version: str, framework: str | None = None) -> int:
    """Return how far `version` is from meeting `condition`, in minor versions."""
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


def propose_opence(draft: Draft) -> None:
    """Report the nearest release to a WML CE file that stays on WML CE."""
    draft.note(
        "WML CE",
        "note",
        f"IBM ended it in 2020. The nearest successor is {_nearest_releases(draft, 'ppc64le')[0]}: "
        "import with --port-to ppc64le. To stay, give `create` --accept-license wmlce",
    )
    for spec in draft.specs:
        if loss := wmlce.loss_of(spec.name):
            draft.note(spec.typed, "note", loss)
    wmlce.report_losses(draft)


def move_to_opence(
    draft: Draft, arch: str, site: Channels, open_index: OpenIndex
) -> tuple[list[str], dict[str, str]]:
    """Put an Open-CE release in place of the draft's frameworks, where one applies.

    Returns the release's channel, and the conditions on its frameworks.
    """
    requested, was_wmlce = _requested_by(draft), wmlce.is_wmlce(draft)
    applies = was_wmlce or (requested.frameworks and arch == "ppc64le")
    if not applies or not (choices := _nearest_releases(draft, arch)):
        return [], {}
    choice, channel = _first_published(choices, site, open_index)
    draft.opence, draft.frameworks = choice.release, list(choice.frameworks)
    draft.python, draft.cuda = list(choice.python), [choice.cuda]
    draft.note("WML CE" if was_wmlce else "frameworks", "key", f"the nearest release is {choice}")
    if requested.cuda is None:
        cpu_build = opence.build_of(choice.release, CPU)
        if choice.cuda != CPU and cpu_build and set(draft.frameworks) <= set(cpu_build.frameworks):
            draft.cuda.append(CPU)
        draft.note("cuda", "key", f"the file does not say, so cuda: {', '.join(draft.cuda)}")
    _move_channels(draft, choice)
    moved = [_moved(draft, spec, choice, was_wmlce) for spec in draft.specs]
    draft.specs = [spec for spec in moved if spec]
    draft.pip = [line for line in draft.pip if _stays_with_pip(draft, line, choice)]
    if was_wmlce:
        wmlce.report_losses(draft)
    return [channel], {name: series(version) for name, version in choice.frameworks.items()}


def _first_published(
    choices: list[_ReleaseChoice], site: Channels, open_index: OpenIndex
) -> tuple[_ReleaseChoice, str]:
    """Return the first choice that a source really has, and its channel."""
    for source in SOURCES:
        for choice in choices[:_MOST_RELEASES_TRIED]:
            channel = site.for_release(source, choice.release)
            available = Availability(open_index, [channel])
            found = [available.offers(name, series(v)) for name, v in choice.frameworks.items()]
            # A channel of many releases shows only by its frameworks that it has this one.
            if not available.unread and all(found) and (found or channel != source):
                return choice, channel
    return choices[0], site.for_release(SOURCES[0], choices[0].release)


def _is_replaced(channel: str) -> bool:
    return wmlce.is_channel(channel) or channel.partition("/")[0] in SOURCES


def _move_channels(draft: Draft, choice: _ReleaseChoice) -> None:
    for channel in filter(_is_replaced, list(draft.channels)):
        draft.channels.remove(channel)
        draft.note(channel, "changed", f"the `opence` key brings the channel of {choice.release}")
    for channel in opence.companion_channels(choice.release):
        if channel == "defaults" and draft.refuses_defaults and channel not in draft.channels:
            detail = f"left out for `nodefaults`, though Open-CE {choice.release} may need it"
            draft.note(channel, "note", detail)
        elif channel not in draft.channels:
            # The release's companions keep their order: conda-forge goes before defaults.
            has_defaults = "defaults" in draft.channels
            position = draft.channels.index("defaults") if has_defaults else len(draft.channels)
            draft.channels.insert(position, channel)
            draft.note(
                channel, "note", f"added: Open-CE {choice.release} does not solve without it"
            )


def _moved(draft: Draft, spec: Spec, choice: _ReleaseChoice, was_wmlce: bool) -> Spec | None:
    """Return a spec as the recipe keeps it beside the release, or None if the release covers it."""
    name = canonical_name(spec.name)
    if name == "python":
        _report_key(draft, spec, "python", choice.python)
    elif name in CUDA_MARKERS and name != "cudatoolkit-dev":
        _report_key(draft, spec, "cuda", (choice.cuda,))
        if name == "cudatoolkit" and not choice.frameworks:
            return spec.loosened(version="", why="the `cuda` key decides its version")
    elif was_wmlce and (loss := wmlce.loss_of(name)):
        draft.note(spec.typed, "not available", loss)
    elif name in wmlce.BUNDLES:
        draft.note(spec.typed, "changed", f"{choice} takes its place")
    elif not _comes_with_release(draft, spec.typed, name, choice):
        if spec.channel and _is_replaced(spec.channel):
            spec = spec.from_channel(None)._replace(why="the `opence` key brings its channel")
        if was_wmlce and name in wmlce.RENAMED:
            return spec.loosened(name=wmlce.RENAMED[name], version="", why="its name in Open-CE")
        if name == "cudatoolkit-dev" or FRAMEWORK_COMPANIONS.fullmatch(name):
            return _companion(spec.typed, name, choice)
        return spec
    return None


def _report_key(draft: Draft, spec: Spec, key: str, values: tuple[str, ...]) -> None:
    stated = f"{key}: {', '.join(values)}"
    if values[0] == CPU or version_gap(spec.version, values[0]):
        draft.note(spec.typed, "changed", f"{stated}, the nearest that the release has")
    else:
        draft.note(spec.typed, "key", stated)


def _stays_with_pip(draft: Draft, line: str, choice: _ReleaseChoice) -> bool:
    name = pip_name(line)
    if FRAMEWORK_COMPANIONS.fullmatch(name):
        draft.specs.append(_companion(line, name, choice))
        return False
    return not _comes_with_release(draft, line, name, choice)


def _companion(typed: str, name: str, choice: _ReleaseChoice) -> Spec:
    name = name.removesuffix("-cpu")
    name += "-cpu" if name == "torchvision" and choice.cuda == CPU else ""
    return Spec(typed, name, name, why="conda's build for the release's framework")


def _comes_with_release(draft: Draft, typed: str, name: str, choice: _ReleaseChoice) -> bool:
    if framework := _opence_framework(name):
        version = choice.frameworks[framework]
        draft.note(typed, "changed", f"{framework} {version}, from Open-CE {choice.release}")
    elif FRAMEWORK_PARTS.fullmatch(name):
        draft.note(typed, "changed", f"Open-CE {choice.release} brings its own, if it needs one")
    else:
        return False
    return True
