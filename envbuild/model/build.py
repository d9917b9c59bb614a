"""A recipe's `build` key: how pip packages are built from source."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from envbuild.model.requirements import canonical_name, config_settings
from envbuild.model.variables import read_variables
from envbuild.util.nodes import Node


class BuildSettings(NamedTuple):
    """Without `isolation`, the build sees the environment's packages."""

    env: tuple[tuple[str, str], ...] = ()
    requires: tuple[str, ...] = ()
    config_settings: tuple[tuple[str, str], ...] = ()
    isolation: bool = True

    @property
    def backend_settings(self) -> dict[str, str | list[str]]:
        """`config_settings` as pip hands them to a backend: a repeated key has a list."""
        grouped: dict[str, list[str]] = {}
        for name, value in self.config_settings:
            grouped.setdefault(name, []).append(value)
        return {name: values if values[1:] else values[0] for name, values in grouped.items()}


def all_build_settings(
    stated: Mapping[str, BuildSettings], pip_lines: Iterable[str]
) -> dict[str, BuildSettings]:
    """The `build` key, joined with the `--config-settings` of pip lines."""
    joined = dict(stated)
    for line in pip_lines:
        if added := config_settings(line):
            named = re.search(r"[#&]egg=([\w.-]+)", line) or re.match(r"([\w.-]*)", line)
            name = canonical_name(named[1] if named else "")
            old = joined.get(name, BuildSettings())
            joined[name] = old._replace(config_settings=(*old.config_settings, *added))
    return joined


def read_builds(node: Node) -> dict[str, BuildSettings]:
    builds = {}
    for name, entry in node.mapping().items():
        if not re.fullmatch(r"[A-Za-z0-9]([\w.-]*[A-Za-z0-9])?", name, re.A):
            raise entry.error(f"'{name}' is not the name of a pip package", "give the name alone")
        if canonical_name(name) in builds:
            raise entry.error(f"'{name}' has build settings twice")
        builds[canonical_name(name)] = _build(entry)
    return builds


def _build(node: Node) -> BuildSettings:
    stated = node.fields(BuildSettings._fields)
    requires = stated["requires"].items() if "requires" in stated else []
    settings = stated["config_settings"].mapping() if "config_settings" in stated else {}
    return BuildSettings(
        env=read_variables(stated["env"]) if "env" in stated else (),
        requires=tuple(map(_requirement, requires)),
        config_settings=tuple((k, item.text()) for k, v in settings.items() for item in v.items()),
        isolation="isolation" not in stated or stated["isolation"].flag(),
    )


def _requirement(node: Node) -> str:
    from packaging.requirements import InvalidRequirement, Requirement

    text = node.text().strip()
    try:
        if Requirement(text).url is None:
            return text
    except InvalidRequirement:
        pass
    raise node.error(f"'{text}' is not a pip name with versions", "write it like `cmake>=3.20`")
