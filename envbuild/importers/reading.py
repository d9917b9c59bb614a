"""Telling what kind of file this is from its content, and handing it to its reader."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from envbuild.errors import BadInput, Place, nearest
from envbuild.importers.draft import Draft
from envbuild.importers.formats import environment, listings, locks, meta_yaml, pixi, pyproject
from envbuild.importers.sample import Sample
from envbuild.lock.adopted import is_explicit
from envbuild.util.git import refuse_conflict
from envbuild.util.text import LOCK_LIMIT, read_text

# Files that are mistaken for environments, by their top-level keys and by their lines.
_OTHER_KEYS = {
    "an Open-CE builder's list of feedstocks": {"builder_version", "imported_envs"},
    "already an envbuild recipe": {"opence", "extends", "frameworks", "activation", "checks"},
    "a pixi lock": {"environments"},
    "a Spack environment": {"spack"},
    "a Jupyter notebook": {"nbformat"},
    "a Pipenv lock": {"_meta"},
    "a rattler-build recipe": {"context", "schema_version"},
    "a conda-build variant file (conda_build_config.yaml)": {"pin_run_as_build", "zip_keys"},
}
_OTHER_LINES = {
    "an Open-CE builder's list of feedstocks": r"\s*- feedstock\s*:",
    "a Poetry, uv or pip lock": r"\[\[packages?\]\]",
    "a Pipfile": r"\[packages\]",
    "a container definition": r"FROM \S+|Bootstrap:",
    "a script": r"#!/|(from \S+ )?import \w+",
}


class Format(NamedTuple):
    """A kind of file. One with no `read` is refused by its name."""

    name: str
    recognises: Callable[[Sample], object]
    read: Callable[[Draft, str], None] | None = None


def _by_key(kind: str, keys: set[str]) -> Format:
    return Format(kind, lambda sample: sample.keys & keys)


def _by_line(kind: str, pattern: str) -> Format:
    return Format(kind, lambda s: s.has_line(pattern) and s.file.name != "pyproject.toml")


def _is_yaml(sample: Sample) -> bool:
    return bool(sample.keys) and not listings.TABLE_HEADING.fullmatch(sample.lines[0])


def _is_variant_file(sample: Sample) -> bool:
    lists_of_versions = re.findall(r"^[\w-]+:.*\n\s*- ['\"]?\d", sample.text, re.M)
    return _is_yaml(sample) and len(lists_of_versions) * 2 > len(sample.keys)


# The first that recognises a file decides.
FORMATS = [
    Format("explicit", lambda sample: is_explicit(sample.text), locks.read_explicit),
    Format("conda list --json", listings.is_json_list, listings.read_json_list),
    Format("conda-lock.yml", lambda s: s.keys >= {"package", "metadata"}, locks.read_conda_lock),
    *(_by_key(kind, keys) for kind, keys in _OTHER_KEYS.items()),
    Format("environment.yml", lambda s: "dependencies" in s.keys, environment.read_environment),
    Format("meta.yaml", meta_yaml.is_meta_yaml, meta_yaml.read_meta_yaml),
    Format("pixi.toml", pixi.is_pixi, pixi.read_pixi),
    *(_by_line(kind, pattern) for kind, pattern in _OTHER_LINES.items()),
    Format("pyproject.toml", pyproject.is_pyproject, pyproject.read_pyproject),
    Format("a conda-build variant file (conda_build_config.yaml)", _is_variant_file),
    Format("YAML with no top-level 'dependencies' key", _is_yaml),
    Format(
        "pip list", lambda s: re.match(r"Package\s+Version", s.lines[0]), listings.read_pip_list
    ),
    Format("conda list", listings.is_table, listings.read_table),
    Format("conda list --export", listings.is_export, listings.read_export),
    Format("requirements.txt", listings.is_requirements, listings.read_requirements),
]


def read_draft(file: Path, workspace: Path) -> Draft:
    """Read a file of any kind that `import` knows."""
    sample = Sample(read_text(file, LOCK_LIMIT), file)
    if not sample.lines:
        raise BadInput("it is empty", place=Place(str(file)), hint=_hint())
    refuse_conflict(sample.text, file)
    found = next((each for each in FORMATS if each.recognises(sample)), None)
    if found is None or found.read is None:
        raise _refusal(sample, found)
    draft = Draft(file=file, workspace=workspace, format=found.name)
    found.read(draft, sample.text)
    if not draft.specs and not draft.pip:
        reasons = [f"\n  {n.subject}: {n.detail}" for n in draft.notes if n.outcome == "dropped"]
        message = f"this {draft.format} lists no package to import{''.join(reasons[:6])}"
        raise BadInput(message, place=draft.place())
    return draft


def _hint() -> str:
    return f"import reads: {', '.join(each.name for each in FORMATS if each.read)}"


def _refusal(sample: Sample, found: Format | None) -> BadInput:
    place = Place(str(sample.file))
    if "dependencies" not in sample.keys and (match := nearest("dependencies", sample.keys)):
        hint = f"did you mean 'dependencies' for '{match}'?"
        return BadInput("it has no 'dependencies' key", place=place, hint=hint)
    kind = found.name if found else "a file of a kind that envbuild does not know"
    return BadInput(f"this is {kind}, not an environment to import", place=place, hint=_hint())
