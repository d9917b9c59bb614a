"""A recipe's `build` key: how pip packages are built from source."""

from typing import NamedTuple

from envbuild.model.requirements import canonical_name
from envbuild.model.variables import read_variables
from envbuild.util.nodes import Node


class BuildSettings(NamedTuple):
    """Without `isolation`, the build sees the environment's packages."""

    env: tuple[tuple[str, str], ...] = ()
    requires: tuple[str, ...] = ()
    config_settings: tuple[tuple[str, str], ...] = ()
    isolation: bool = True


def read_builds(node: Node) -> dict[str, BuildSettings]:
    return {canonical_name(name): _build(entry) for name, entry in node.mapping().items()}


def _build(node: Node) -> BuildSettings:
    stated = node.fields(BuildSettings._fields)
    requires = stated["requires"].items() if "requires" in stated else []
    settings = stated["config_settings"].mapping() if "config_settings" in stated else {}
    return BuildSettings(
        env=read_variables(stated["env"]) if "env" in stated else (),
        requires=tuple(item.text().strip() for item in requires),
        config_settings=tuple((k, item.text()) for k, v in settings.items() for item in v.items()),
        isolation="isolation" not in stated or stated["isolation"].flag(),
    )
