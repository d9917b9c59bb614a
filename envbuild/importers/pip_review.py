"""pip lines that are well formed, and would still fail to lock."""

from envbuild.importers.conda_spec import accepts
from envbuild.importers.draft import Draft, pip_condition, pip_name
from envbuild.importers.package_names import CONDA_NAMES
from envbuild.model.requirements import DEAD_NAMES, canonical_name


def replace_dead_names(draft: Draft) -> None:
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
    """conda lets pip overwrite its packages, and an export then lists both versions."""
    pinned = {canonical_name(s.name).removesuffix("-base"): s for s in draft.specs if s.pinned}
    for line in draft.pip:
        name = pip_name(line)
        spec = pinned.get(canonical_name(CONDA_NAMES.get(name, name)))
        if spec and pip_condition(line) and not accepts(pip_condition(line), spec.pinned or ""):
            detail = f"conda's {spec.text} is the same package: remove one pin before locking"
            draft.note(line, "note", detail)
