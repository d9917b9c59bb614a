"""A recipe's `module` key: the name under which users load it."""

from typing import NamedTuple

from envbuild.util.nodes import Node


class ModuleSettings(NamedTuple):
    """`name` may hold {python} and {cuda}. Modules of one `family` replace each other."""

    name: str | None = None
    default: bool = False
    family: str | None = None


def read_module(node: Node) -> ModuleSettings:
    stated = node.fields(ModuleSettings._fields)
    return ModuleSettings(
        name=stated["name"].text().strip() if "name" in stated else None,
        default="default" in stated and stated["default"].flag(),
        family=stated["family"].text().strip() if "family" in stated else None,
    )
