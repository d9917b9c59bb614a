"""What a Python distribution requires, read without running any of its code."""

import ast
import configparser
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from importlib.metadata import PathDistribution
from pathlib import Path
from typing import Any, NamedTuple

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, Specifier

from envbuild.model.requirements import canonical_name

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

parse_toml = tomllib.loads


class ReleaseMetadata(NamedTuple):
    """What a solver needs to know of one release. `requires` are its Requires-Dist lines."""

    name: str
    version: str
    requires: tuple[str, ...] = ()

    @property
    def extras(self) -> list[str]:
        return sorted(set(re.findall(r'extra == "([^"]+)"', " ".join(self.requires))))


class BrokenLimit(NamedTuple):
    """A requirement of conda's distribution `user` that pip's `name` at `version` does not meet."""

    user: str
    name: str
    specifier: str
    version: str

    @property
    def constraint(self) -> str:
        return self.name + self.specifier

    def __str__(self) -> str:
        return (
            f"conda's {self.user} requires {self.constraint} in its own metadata, "
            f"and the lock has {self.name} {self.version}"
        )


def broken_limits(
    stated: Mapping[str, Iterable[str]], versions: Mapping[str, str], markers: dict[str, str]
) -> Iterator[BrokenLimit]:
    """Yield the `stated` requirements, less those of extras, that rule out one of `versions`."""
    for user, lines in sorted(stated.items()):
        # Parsing is slow, and nearly all lines name something else.
        relevant = (x for x in lines if canonical_name(re.split(r"[^\w.-]", x)[0]) in versions)
        for each in readable_requirements(relevant):
            name = canonical_name(each.name)
            with suppress(ValueError, KeyError):  # An old marker or version cannot be compared.
                applies = each.marker is None or each.marker.evaluate(markers | {"extra": ""})
                if applies and not each.specifier.contains(versions[name], prereleases=True):
                    yield BrokenLimit(user, name, str(each.specifier), versions[name])


def readable_requirements(lines: Iterable[str]) -> list[Requirement]:
    """Parse requirements, leaving out the conditions and lines that are not valid.

    Old releases have conditions such as `>=2011k`, which the pip of their day let pass.
    """
    found = []
    for line in lines:
        with suppress(InvalidRequirement):
            try:
                found.append(Requirement(line))
            except InvalidRequirement:
                found.append(Requirement(_without_invalid_conditions(line)))
    return found


def _without_invalid_conditions(line: str) -> str:
    stated, semicolon, marker = line.partition(";")
    head = re.split(r"[(<>=!~]", stated)[0]
    valid = []
    for condition in stated.removeprefix(head).strip("() ").split(","):
        for form in (condition, condition.strip().removesuffix(".*")):
            with suppress(InvalidSpecifier):
                valid.append(str(Specifier(form)))
                break
    return f"{head}{','.join(valid)}{semicolon}{marker}"


def requirements_in(folder: Path) -> list[str]:
    """Return the requirements in a dist-info or egg-info directory, or an sdist's PKG-INFO."""
    return PathDistribution(folder).requires or []


def stated_requirements(tree: Path) -> list[str] | None:
    """Return the requirements that a source tree states, or None if only a build can tell."""
    eggs = sorted([*tree.glob("*.egg-info"), *tree.glob("*/*.egg-info")])
    for folder in (tree, *eggs[:1]):
        if found := requirements_in(folder):
            return found
    listed = setup_argument(tree, "options", "install_requires")
    if listed is None:
        return [] if eggs else None
    return listed.split("\n") if isinstance(listed, str) else list(map(str, listed))


def setup_argument(tree: Path, section: str, name: str) -> Any:
    """Return an argument of `setup()`, if setup.py or setup.cfg gives it as a literal."""
    with suppress(OSError, SyntaxError, ValueError):
        for node in ast.walk(ast.parse((tree / "setup.py").read_bytes())):
            if isinstance(node, ast.keyword) and node.arg == name:
                return ast.literal_eval(node.value)
    with suppress(configparser.Error, ValueError):
        parser = configparser.ConfigParser(interpolation=None)
        parser.read(tree / "setup.cfg")
        return parser.get(section, name)
    return None
