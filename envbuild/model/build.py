"""A recipe's `build` key: how pip packages are built from source."""

import json
import os
import re
from collections.abc import Mapping
from typing import NamedTuple

from envbuild.errors import BadInput
from envbuild.model.conditions import When, read_when
from envbuild.model.requirements import PipRequirements, canonical_name
from envbuild.model.variables import read_variables
from envbuild.util.nodes import Node
from envbuild.util.urls import VARIABLE


class BuildSettings(NamedTuple):
    """How one package is built. Without `isolation`, its build sees the environment's packages."""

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

    def filled(self, values: Mapping[str, str]) -> "BuildSettings":
        """Return a copy with these variables filled into `config_settings`."""

        def fill(text: str) -> str:
            return VARIABLE.sub(lambda found: values.get(found[1], found[0]), text)

        pairs = tuple((fill(key), fill(value)) for key, value in self.config_settings)
        return self._replace(config_settings=pairs)


class ConditionalBuild(NamedTuple):
    """A package's settings for some variants. Of several, the first that holds is taken."""

    name: str
    settings: BuildSettings
    when: When


def all_build_settings(
    stated: Mapping[str, BuildSettings], pip: PipRequirements
) -> dict[str, BuildSettings]:
    """Return the `build` key, joined with the `--config-settings` of the pip lines."""
    joined = dict(stated)
    for line in pip.requirements:
        if line.config_settings:
            name = line.name or line.bare
            old = joined.get(name, BuildSettings())
            joined[name] = old._replace(config_settings=old.config_settings + line.config_settings)
    return joined


def built_from_source(stated: Mapping[str, BuildSettings], pip: PipRequirements) -> set[str]:
    """Return the packages that must be built, since a ready-made wheel would lack a setting."""
    joined = all_build_settings(stated, pip).items()
    return {name for name, settings in joined if settings.env or settings.config_settings}


def variables_of(package: str, pip: PipRequirements) -> list[str]:
    """Return the names of the variables in the `--config-settings` of a package's pip lines."""
    names = set()
    for line in pip.requirements:
        if line.name == package:
            names.update(line.setting_variables)
    return sorted(names)


def variable_values(package: str, pip: PipRequirements) -> dict[str, str]:
    """Return the values of those variables. They may be secrets, so only the build may see them."""
    values = {name: os.environ.get(name, "") for name in variables_of(package, pip)}
    if unset := [name for name, value in values.items() if not value]:
        raise BadInput(
            f"the --config-settings of {package} need ${unset[0]}, which is not set",
            hint=f"export {unset[0]}=...",
        )
    return values


def without_values(output: str, values: Mapping[str, str]) -> str:
    """Return a build's output with `${NAME}` in place of each variable's value.

    A value of up to five characters is replaced only where it stands as a word.
    """
    for name, value in sorted(values.items(), key=lambda item: -len(item[1])):
        for form in dict.fromkeys((value, repr(value)[1:-1], json.dumps(value)[1:-1])):
            pattern = re.escape(form) if form[5:] else rf"(?<![\w.]){re.escape(form)}(?![\w.])"
            output = re.sub(pattern, f"${{{name}}}", output)
    return output


def read_builds(node: Node) -> dict[str, BuildSettings]:
    """Read the entries that have no `when`."""
    return {each.name: each.settings for each in _entries(node) if not each.when}


def read_conditional_builds(node: Node) -> tuple[ConditionalBuild, ...]:
    return tuple(each for each in _entries(node) if each.when)


def _entries(node: Node) -> list[ConditionalBuild]:
    entries: list[ConditionalBuild] = []
    for stated, entry in node.mapping().items():
        if not re.fullmatch(r"[A-Za-z0-9]([\w.-]*[A-Za-z0-9])?", stated, re.A):
            raise entry.error(f"'{stated}' is not the name of a pip package", "give the name alone")
        name = canonical_name(stated)
        if any(each.name == name for each in entries):
            raise entry.error(f"'{stated}' has build settings twice")
        for item in entry.value if isinstance(entry.value, list) else [entry]:
            if entries and entries[-1].name == name and not entries[-1].when:
                raise item.error(
                    f"these settings of {stated} never apply, since those before them always do",
                    "give a `when` to each but the last",
                )
            fields = item.fields([*BuildSettings._fields, "when"])
            entries.append(ConditionalBuild(name, _build(fields), read_when(fields.get("when"))))
    return entries


def _build(stated: dict[str, Node]) -> BuildSettings:
    requires = stated["requires"].items() if "requires" in stated else []
    settings = []
    if "config_settings" in stated:
        for name, values in stated["config_settings"].mapping().items():
            settings += [(name, value.text()) for value in values.items()]
    return BuildSettings(
        env=read_variables(stated["env"]) if "env" in stated else (),
        requires=tuple(map(_requirement, requires)),
        config_settings=tuple(settings),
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
