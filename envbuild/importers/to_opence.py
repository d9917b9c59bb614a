"""Moving a draft's TensorFlow, PyTorch and Horovod to an Open-CE release."""

from envbuild.config.channels import Channels
from envbuild.importers import wmlce
from envbuild.importers.availability import Availability, OpenIndex
from envbuild.importers.conda_spec import Spec
from envbuild.importers.draft import Draft, pip_name
from envbuild.importers.keys import CUDA_MARKERS
from envbuild.importers.nearest_release import (
    Choice,
    nearest_releases,
    opence_framework,
    version_gap,
    wish_of,
)
from envbuild.importers.package_names import FRAMEWORK_COMPANIONS, FRAMEWORK_PARTS
from envbuild.knowledge import opence
from envbuild.knowledge.gpus import CPU
from envbuild.knowledge.opence import SOURCES
from envbuild.model.requirements import canonical_name
from envbuild.util.versions import series

_MOST_RELEASES_TRIED = 3


def propose_opence(draft: Draft) -> None:
    """For a WML CE file that stays on WML CE."""
    draft.note(
        "WML CE",
        "note",
        f"IBM ended it in 2020. The nearest successor is {nearest_releases(draft, 'ppc64le')[0]}: "
        "import with --port-to ppc64le. To stay, give `create` --accept-license wmlce",
    )
    for spec in draft.specs:
        if loss := wmlce.loss_of(spec.name):
            draft.note(spec.typed, "note", loss)
    wmlce.report_losses(draft)


def move_to_opence(
    draft: Draft, arch: str, site: Channels, open_index: OpenIndex
) -> tuple[list[str], dict[str, str]]:
    """Returns the release's channel and the conditions on its frameworks, if it applies."""
    wish, was_wmlce = wish_of(draft), wmlce.is_wmlce(draft)
    applies = was_wmlce or (wish.frameworks and arch == "ppc64le")
    if not applies or not (choices := nearest_releases(draft, arch)):
        return [], {}
    choice, channel = _first_published(choices, site, open_index)
    draft.opence, draft.frameworks = choice.release, list(choice.frameworks)
    draft.python, draft.cuda = list(choice.python), [choice.cuda]
    draft.note("WML CE" if was_wmlce else "frameworks", "key", f"the nearest release is {choice}")
    if wish.cuda is None:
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
    choices: list[Choice], site: Channels, open_index: OpenIndex
) -> tuple[Choice, str]:
    for source in SOURCES:
        for choice in choices[:_MOST_RELEASES_TRIED]:
            channel = site.for_release(source, choice.release)
            held = Availability(open_index, [channel])
            found = [held.offers(name, series(v)) for name, v in choice.frameworks.items()]
            # A channel of many releases shows only by its frameworks that it has this one.
            if not held.unread and all(found) and (found or channel != source):
                return choice, channel
    return choices[0], site.for_release(SOURCES[0], choices[0].release)


def _is_replaced(channel: str) -> bool:
    return wmlce.is_channel(channel) or channel.partition("/")[0] in SOURCES


def _move_channels(draft: Draft, choice: Choice) -> None:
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


def _moved(draft: Draft, spec: Spec, choice: Choice, was_wmlce: bool) -> Spec | None:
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


def _stays_with_pip(draft: Draft, line: str, choice: Choice) -> bool:
    name = pip_name(line)
    if FRAMEWORK_COMPANIONS.fullmatch(name):
        draft.specs.append(_companion(line, name, choice))
        return False
    return not _comes_with_release(draft, line, name, choice)


def _companion(typed: str, name: str, choice: Choice) -> Spec:
    name = name.removesuffix("-cpu")
    name += "-cpu" if name == "torchvision" and choice.cuda == CPU else ""
    return Spec(typed, name, name, why="conda's build for the release's framework")


def _comes_with_release(draft: Draft, typed: str, name: str, choice: Choice) -> bool:
    if framework := opence_framework(name):
        version = choice.frameworks[framework]
        draft.note(typed, "changed", f"{framework} {version}, from Open-CE {choice.release}")
    elif FRAMEWORK_PARTS.fullmatch(name):
        draft.note(typed, "changed", f"Open-CE {choice.release} brings its own, if it needs one")
    else:
        return False
    return True
