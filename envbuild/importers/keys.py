"""The specs that become a recipe's `python` and `cuda` keys."""

import re

from envbuild.importers.conda_spec import EVERY_ARCH, Spec
from envbuild.importers.draft import Draft
from envbuild.importers.package_names import GPU
from envbuild.model.requirements import canonical_name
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


def infer_keys(draft: Draft) -> None:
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
    """A pinned version, else the least that a range takes, else one in a build string."""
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
