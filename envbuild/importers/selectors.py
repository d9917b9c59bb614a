"""Where an imported entry with a selector, such as `# [not ppc64le]`, applies."""

from envbuild.config.selector_comments import verdicts
from envbuild.importers.conda_spec import EVERY_ARCH
from envbuild.importers.draft import Draft


def selected_arches(draft: Draft, subject: str, selector: str) -> tuple[str, ...]:
    """Where an entry applies. The report says so if that is nowhere, or cannot be told."""
    if not selector:
        return EVERY_ARCH
    holds = verdicts(selector)
    arches = tuple(arch for arch in EVERY_ARCH if holds[arch] is not False)
    if None in holds.values():
        draft.note(subject, "note", f"kept, though [{selector}] is not about the platform alone")
    elif not arches:
        draft.note(f"{subject}  # [{selector}]", "dropped", "it is for another platform")
    return arches
