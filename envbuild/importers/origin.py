"""The platform that a file was exported on, and what in it belongs to that platform alone."""

import re

from envbuild.importers.conda_spec import Spec
from envbuild.importers.draft import Draft, pip_name
from envbuild.importers.package_names import MACOS_ONLY, WINDOWS_ONLY
from envbuild.knowledge.platforms import known_arch
from envbuild.model.requirements import canonical_name

_SYSTEMS = {"win": ("Windows", WINDOWS_ONLY), "osx": ("macOS", MACOS_ONLY)}
# These builds choose a flavour, and have the same name on every platform.
_FLAVOUR = re.compile(r"mkl|openblas|cuda|cpu|gpu|.*\*.*")


def find_origin(draft: Draft) -> str | None:
    if draft.origin:
        return draft.origin
    names = [spec.name for spec in draft.specs if spec.version]
    for name in names:
        if found := re.fullmatch(r"ld_impl_(linux-\w+)", name):
            return found[1]
    if any(re.fullmatch(r"vc|ucrt|vs20\d\d_runtime|vc\d+_runtime", name) for name in names):
        return "win-64"
    if {"libcxx", "appnope"} & set(names) and not {"libgcc", "libgcc-ng"} & set(names):
        return "osx-64"
    return None


def drop_other_systems(draft: Draft) -> None:
    """Leave out the packages that only Windows or macOS has, if the file came from there."""
    if (system := (draft.origin or "").partition("-")[0]) not in _SYSTEMS:
        return
    title, own = _SYSTEMS[system]
    draft.note(title, "note", "the file was made there, and Linux may lack some of its versions")
    for spec in [spec for spec in draft.specs if own.fullmatch(canonical_name(spec.name))]:
        draft.specs.remove(spec)
        draft.note(spec.typed, "dropped", f"it is for {title} only")
    for line in [line for line in draft.pip if own.fullmatch(pip_name(line))]:
        draft.pip.remove(line)
        draft.note(line, "dropped", f"it is for {title} only")


def settle_builds(draft: Draft) -> None:
    """Exact builds tie a recipe to their Linux architecture. Another system's are dropped."""
    exact = [spec for spec in draft.specs if spec.build and not _FLAVOUR.fullmatch(spec.build)]
    if not exact or not draft.origin or draft.origin == "noarch":
        return
    if arch := known_arch(draft.origin):
        draft.arch = draft.arch or [arch]
        detail = f"arch: {', '.join(draft.arch)}, for its build strings; --port-to drops them"
        draft.note(draft.origin, "key", detail)
    else:
        draft.specs = [_without_build(draft, s) if s in exact else s for s in draft.specs]


def _without_build(draft: Draft, spec: Spec) -> Spec:
    loose = spec.loosened()
    draft.note(spec.typed, "changed", f"{loose.text}: the build is another platform's")
    return loose
