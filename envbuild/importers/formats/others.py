"""Files that are mistaken for environments. Each is refused by its name."""

import re

from envbuild.importers.format import Format, Sample
from envbuild.importers.formats.listings import TABLE_HEADING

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


def _by_key(kind: str, keys: set[str]) -> Format:
    return Format(kind, lambda sample: sample.keys & keys, rank=35)


def _by_line(kind: str, pattern: str) -> Format:
    return Format(kind, lambda s: s.has_line(pattern) and s.file.name != "pyproject.toml", rank=60)


def _is_yaml(sample: Sample) -> bool:
    return bool(sample.keys) and not TABLE_HEADING.fullmatch(sample.lines[0])


def _is_variant_file(sample: Sample) -> bool:
    lists_of_versions = re.findall(r"^[\w-]+:.*\n\s*- ['\"]?\d", sample.text, re.M)
    return _is_yaml(sample) and len(lists_of_versions) * 2 > len(sample.keys)


FORMATS = [
    *(_by_key(kind, keys) for kind, keys in _OTHER_KEYS.items()),
    *(_by_line(kind, pattern) for kind, pattern in _OTHER_LINES.items()),
    Format("a conda-build variant file (conda_build_config.yaml)", _is_variant_file, rank=80),
    Format("YAML with no top-level 'dependencies' key", _is_yaml, rank=85),
]
