"""Making a draft read as a recipe should, once its file is read.

Specs become the `python` and `cuda` keys, what belongs to the exporting platform goes, and pip
lines that would fail to lock are replaced or reported.
"""

import re

from envbuild.importers.conda_spec import EVERY_ARCH, Spec, accepts
from envbuild.importers.draft import Draft, pip_condition, pip_name
from envbuild.importers.package_names import CONDA_NAMES, GPU, MACOS_ONLY, WINDOWS_ONLY
from envbuild.knowledge.platforms import known_arch
from envbuild.model.requirements import DEAD_NAMES, canonical_name
from envbuild.util.versions import minor_version

# Each of these has CUDA's version as its own. The most telling come first.
CUDA_MARKERS = (
    "cudatoolkit",
    "pytorch-cuda",
    "cuda-version",
    "cudatoolkit-dev",
    "cuda",
    "cuda-toolkit",
    "cuda-runtime",
    "cuda-cudart",
)
_SYSTEMS = {"win": ("Windows", WINDOWS_ONLY), "osx": ("macOS", MACOS_ONLY)}
# These builds choose a flavour, and have the same name on every platform.
_FLAVOUR = re.compile(r"mkl|openblas|cuda|cpu|gpu|.*\*.*")


def infer_keys(draft: Draft) -> None:
    """Set `python` and `cuda` from the specs that pin them."""
    pythons = [spec for spec in _everywhere(draft) if spec.name == "python"]
    if spec := next((spec for spec in pythons if "." in (spec.pinned or "")), None):
        draft.python = [minor_version(spec.pinned or "")]
        _report_key(draft, spec, "python", draft.python[0])
    if found := find_cuda(draft):
        draft.cuda = [found[1]]
        _report_key(draft, found[0], "cuda", found[1])
        _add_cudas_of_other_arches(draft, found[0])
    elif not draft.cuda and (spec := gpu_spec(draft)):
        detail = "it is for a GPU, but the file gives no CUDA version: set `cuda:` in the recipe"
        draft.note(spec.typed, "note", detail)


def _add_cudas_of_other_arches(draft: Draft, chosen: Spec) -> None:
    for spec in draft.specs:
        if spec.name in CUDA_MARKERS and spec.pinned and set(spec.arches).isdisjoint(chosen.arches):
            cuda = minor_version(spec.pinned)
            draft.cuda += [] if cuda in draft.cuda else [cuda]
            if cuda != draft.cuda[0]:
                detail = f"on {', '.join(spec.arches)}, lock and create with --cuda {cuda}"
                draft.note(spec.typed, "note", detail)


def find_cuda(draft: Draft) -> tuple[Spec, str] | None:
    """Return the CUDA version and its spec: a pin, else a range's least, else a build string's."""
    markers = [spec for name in CUDA_MARKERS for spec in draft.specs if spec.name == name]
    for spec in markers:
        if spec.pinned:
            return spec, minor_version(spec.pinned)
    for spec in markers:
        if least := re.search(r"[>~]=(\d[\d.]*)", spec.version):
            return spec, minor_version(least[1])
    for spec in draft.specs:
        if built := re.search(r"(?<![a-z])cu(?:da)?_?(1\d|[89])(?:\.?(\d))?(?!\d)", spec.build):
            return spec, ".".join(filter(None, built.groups()))
    return None


def gpu_spec(draft: Draft) -> Spec | None:
    """Return a spec that asks for a GPU build, if there is one."""
    for spec in draft.specs:
        if GPU.fullmatch(canonical_name(spec.name)) or re.search("cuda|gpu", spec.build):
            return spec
    return None


def _everywhere(draft: Draft) -> list[Spec]:
    return [spec for spec in draft.specs if set(draft.arch or EVERY_ARCH) <= set(spec.arches)]


def _report_key(draft: Draft, spec: Spec, key: str, value: str) -> None:
    has_more = spec.build or spec.channel or re.search("build_number|when|extras|flags", spec.text)
    says_no_more = spec.pinned == value and not has_more
    if spec.name in ("python", "cuda-version") and says_no_more:
        draft.specs.remove(spec)
        is_exact = bool(re.fullmatch(r"(==)?[\d.]+", spec.version))
        loosened = f", loosened from exactly {value}.0 to any {value}.x" * is_exact
        draft.note(spec.typed, "key", f'{key}: "{value}"{loosened}')
    else:
        draft.note(spec.typed, "key", f'{key}: "{value}", and it stays as a dependency')


def find_origin(draft: Draft) -> str | None:
    """Return the conda platform that the file was exported on, if its packages tell."""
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
    """Tie the recipe to the Linux architecture of its exact builds, or drop another system's."""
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


def replace_dead_names(draft: Draft) -> None:
    """Replace each pip name that no longer installs by its successor."""
    listed = {pip_name(line) for line in draft.pip} | {spec.name for spec in draft.specs}
    for line in list(draft.pip):
        successor = DEAD_NAMES.get(pip_name(line))
        if successor is None or "@" in line:
            continue
        if successor in listed:
            draft.pip.remove(line)
            draft.note(line, "dropped", f"a dead name for {successor}, which the file lists too")
        else:
            draft.pip[draft.pip.index(line)] = successor
            draft.note(line, "changed", f"{successor}: the old name no longer installs")


def report_overlaps(draft: Draft) -> None:
    """Note each package that the file pins to one version for conda and another for pip."""
    pinned = {canonical_name(s.name).removesuffix("-base"): s for s in draft.specs if s.pinned}
    for line in draft.pip:
        name = pip_name(line)
        spec = pinned.get(canonical_name(CONDA_NAMES.get(name, name)))
        if spec and pip_condition(line) and not accepts(pip_condition(line), spec.pinned or ""):
            detail = f"conda's {spec.text} is the same package: remove one pin before locking"
            draft.note(line, "note", detail)
