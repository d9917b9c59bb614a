"""Telling what kind of file this is from its content, and handing it to its reader."""

from pathlib import Path

from envbuild.errors import BadInput, Place, nearest
from envbuild.importers.draft import Draft
from envbuild.importers.format import Format, Sample
from envbuild.util.discovery import declarations
from envbuild.util.git import refuse_conflict
from envbuild.util.text import LOCK_LIMIT, read_text


def read_draft(file: Path, workspace: Path) -> Draft:
    sample = Sample(read_text(file, LOCK_LIMIT), file)
    if not sample.lines:
        raise BadInput("it is empty", place=Place(str(file)), hint=_hint())
    refuse_conflict(sample.text, file)
    found = next((each for each in _formats() if each.recognises(sample)), None)
    if found is None or found.read is None:
        raise _refusal(sample, found)
    draft = Draft(file=file, workspace=workspace, format=found.name)
    found.read(draft, sample.text)
    if not draft.specs and not draft.pip:
        reasons = [f"\n  {n.subject}: {n.detail}" for n in draft.notes if n.outcome == "dropped"]
        message = f"this {draft.format} lists no package to import{''.join(reasons[:6])}"
        raise BadInput(message, place=draft.place())
    return draft


def _formats() -> list[Format]:
    declared = declarations("envbuild.importers.formats", "FORMATS")
    return sorted((each for group in declared for each in group), key=lambda each: each.rank)


def _hint() -> str:
    return f"import reads: {', '.join(each.name for each in _formats() if each.read)}"


def _refusal(sample: Sample, found: Format | None) -> BadInput:
    place = Place(str(sample.file))
    if "dependencies" not in sample.keys and (match := nearest("dependencies", sample.keys)):
        hint = f"did you mean 'dependencies' for '{match}'?"
        return BadInput("it has no 'dependencies' key", place=place, hint=hint)
    kind = found.name if found else "a file of a kind that envbuild does not know"
    return BadInput(f"this is {kind}, not an environment to import", place=place, hint=_hint())
