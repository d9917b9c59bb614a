"""Telling what kind of file this is from its content, and handing it to its reader."""

import re
from collections.abc import Callable
from pathlib import Path

from envbuild.errors import BadInput, Place, nearest
from envbuild.importers import listings, locks
from envbuild.importers.draft import Draft
from envbuild.importers.environment import read_environment
from envbuild.importers.meta_yaml import read_meta_yaml
from envbuild.importers.pyproject import read_pyproject
from envbuild.lock.explicit import is_explicit
from envbuild.model.requirements import logical_lines
from envbuild.util import nodes
from envbuild.util.text import LOCK_LIMIT, read_text

_READERS: dict[str, Callable[[Draft, str], None]] = {
    "environment.yml": read_environment,
    "conda list": listings.read_table,
    "conda list --export": listings.read_export,
    "conda list --json": listings.read_json_list,
    "explicit": locks.read_explicit,
    "conda-lock.yml": locks.read_conda_lock,
    "requirements.txt": listings.read_requirements,
    "pip list": listings.read_pip_list,
    "pyproject.toml": read_pyproject,
    "meta.yaml": read_meta_yaml,
}
_HINT = f"import reads: {', '.join(_READERS)}"

# Files that are mistaken for environments: by a top-level key, then by a line.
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
    "a pixi manifest": r"\[(workspace|dependencies)\]",
    "a Poetry, uv or pip lock": r"\[\[packages?\]\]",
    "a Pipfile": r"\[packages\]",
    "a container definition": r"FROM \S+|Bootstrap:",
    "a script": r"#!/|(from \S+ )?import \w+",
}
_REQUIREMENT = re.compile(
    r"--?[a-z]|[a-z+]+://|[./]|[A-Za-z0-9][\w.-]*\s*(\[[^]]*\])?\s*($|\(?[<>=!~]=|[<>;@]|(?<=\s)-)"
)
_CONDA_ONLY = re.compile(r"\S+::\w|\w[\w.+-]*\s*=\s*[\d*]|\w[\w.+-]* +\d[\w.*]*$")


def read_draft(file: Path, workspace: Path) -> Draft:
    text = read_text(file, LOCK_LIMIT)
    draft = Draft(file=file, workspace=workspace, format=_format_of(text, file))
    _READERS[draft.format](draft, text)
    if not draft.specs and not draft.pip:
        reasons = [f"\n  {n.subject}: {n.detail}" for n in draft.notes if n.outcome == "dropped"]
        message = f"this {draft.format} lists no package to import{''.join(reasons[:6])}"
        raise BadInput(message, place=draft.place())
    return draft


def _format_of(text: str, file: Path) -> str:
    lines = [line.text for line in logical_lines(text, str(file))]
    if not lines:
        raise BadInput("it is empty", place=Place(str(file)), hint=_HINT)
    if is_explicit(text):
        return "explicit"
    if re.match(r"\s*\[\s*\{", text) and '"build_string"' in text:
        return "conda list --json"
    keys = _top_keys(text, lines[0], file)
    if {"package", "metadata"} <= keys:
        return "conda-lock.yml"
    for kind, marks in _OTHER_KEYS.items():
        if keys & marks:
            raise _refusal(file, kind)
    if "dependencies" in keys:
        return "environment.yml"
    if keys & {"requirements", "outputs"} and "package" in keys:
        return "meta.yaml"
    for kind, pattern in _OTHER_LINES.items():
        if re.search(f"^(?:{pattern})", text, re.M) and file.name != "pyproject.toml":
            raise _refusal(file, kind)
    if file.name == "pyproject.toml" or re.search(r"^\s*\[(project|tool\.[\w.-]+)\]", text, re.M):
        return "pyproject.toml"
    if keys and not listings.TABLE_HEADING.fullmatch(lines[0]):
        raise _yaml_refusal(text, keys, file)
    return _list_format(text, lines, file)


def _top_keys(text: str, first: str, file: Path) -> set[str]:
    """Found without parsing where possible, since a template is not yet YAML."""
    if re.match(r"(--- *)?\{(?![{%#])", first):
        return set(nodes.parse(text, str(file)).mapping())
    found = re.findall(r"""^([^\S\n]*)["']?([\w.-]+)["']? *:(?=\s|$)""", text, re.M)
    outermost = min((len(indent) for indent, _ in found), default=0)
    return {key for indent, key in found if len(indent) == outermost}


def _yaml_refusal(text: str, keys: set[str], file: Path) -> BadInput:
    if match := nearest("dependencies", keys):
        hint = f"did you mean 'dependencies' for '{match}'?"
        return BadInput("it has no 'dependencies' key", place=Place(str(file)), hint=hint)
    if len(re.findall(r"^[\w-]+:.*\n\s*- ['\"]?\d", text, re.M)) * 2 > len(keys):
        return _refusal(file, "a conda-build variant file (conda_build_config.yaml)")
    return _refusal(file, "YAML with no top-level 'dependencies' key")


def _list_format(text: str, lines: list[str], file: Path) -> str:
    def mostly(test: Callable[[str], object]) -> bool:
        return sum(bool(test(line)) for line in lines) * 2 >= len(lines)

    if re.match(r"Package\s+Version", lines[0]):
        return "pip list"
    if re.search(r"packages in environment|^[#\s]*Name\s+Version\s+Build", text, re.M) or mostly(
        lambda line: listings.TABLE_ROW.fullmatch(line) and len(line.split()) > 2
    ):
        return "conda list"
    if re.search(r"^#.*conda create .*--file", text, re.M):
        return "conda list --export"
    if mostly(lambda line: _REQUIREMENT.match(line) or _CONDA_ONLY.match(line)):
        # One `=` among pip's `==` is a slip; where it is the rule, the file is conda's.
        conda_lines = sum(bool(_CONDA_ONLY.match(line)) for line in lines)
        if conda_lines > sum(bool(re.search("==|^-|@", line)) for line in lines):
            return "conda list --export"
        if file.suffix.lower() in (".txt", ".in", ".pip") or re.search("[<>=~]=", text):
            return "requirements.txt"
    raise _refusal(file, "a file of a kind that envbuild does not know")


def _refusal(file: Path, kind: str) -> BadInput:
    message = f"this is {kind}, not an environment to import"
    return BadInput(message, place=Place(str(file)), hint=_HINT)
