"""A recipe's `activation` key."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from envbuild.knowledge.oneapi import ONEAPI_COMPONENTS
from envbuild.model.keys import unique
from envbuild.model.variables import read_variables, refuse_unexpanded
from envbuild.util.nodes import Node


class OneApi(NamedTuple):
    """The oneAPI that a recipe wants. `root` is a path, `conda`, or None for the usual places."""

    components: tuple[str, ...]
    optional: bool = False
    root: str | None = None
    version: str | None = None


@dataclass(frozen=True, kw_only=True)
class ActivationSettings:
    libaio: bool = False
    oneapi: OneApi | None = None
    env: tuple[tuple[str, str], ...] = ()


def read_activation(node: Node) -> ActivationSettings:
    """Read the `activation` key."""
    fields = node.fields(["libaio", "oneapi", "env"])
    return ActivationSettings(
        libaio="libaio" in fields and fields["libaio"].flag(),
        oneapi=_oneapi(fields["oneapi"]) if "oneapi" in fields else None,
        env=read_variables(fields["env"]) if "env" in fields else (),
    )


def _oneapi(node: Node) -> OneApi | None:
    usual = ("compiler", "mkl", "tbb")
    if isinstance(node.value, str):
        return OneApi(usual) if node.flag() else None
    fields = node.fields(["components", "optional", "root", "version"])
    root = fields["root"].text().strip() if "root" in fields else None
    if root and root.lower() == "conda":
        root = "conda"
    elif root and (not root.startswith(("/", "~/", "${")) or not root.isprintable()):
        raise fields["root"].error(f"'{root}' is neither an absolute path nor `conda`")
    elif root:
        refuse_unexpanded(fields["root"], root.removeprefix("~"))
    components = fields["components"].words() if "components" in fields else []
    return OneApi(
        unique(item.choice(ONEAPI_COMPONENTS, "component") for item in components) or usual,
        "optional" in fields and fields["optional"].flag(),
        root or None,
        _version(fields["version"], root) if "version" in fields else None,
    )


def _version(node: Node, root: str | None) -> str:
    if root == "conda":
        raise node.error("`root: conda` takes no version", "pin its packages in `dependencies`")
    if not re.fullmatch(r"\d{4}(\.\d+){0,2}", version := node.text().strip(), re.A):
        raise node.error(f"'{version}' is not a version of oneAPI", 'write it like "2023.1"')
    return version
