"""A recipe's `activation` key."""

from dataclasses import dataclass
from typing import NamedTuple

from envbuild.knowledge.oneapi import ONEAPI_COMPONENTS
from envbuild.model.keys import unique
from envbuild.model.variables import read_variables
from envbuild.util.nodes import Node


class OneApi(NamedTuple):
    components: tuple[str, ...]
    optional: bool = False
    root: str | None = None


@dataclass(frozen=True, kw_only=True)
class ActivationSettings:
    libaio: bool = False
    oneapi: OneApi | None = None
    env: tuple[tuple[str, str], ...] = ()


def read_activation(node: Node) -> ActivationSettings:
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
    fields = node.fields(["components", "optional", "root"])
    root = fields["root"].text().strip() if "root" in fields else None
    if root and root.lower() == "conda":
        root = "conda"
    elif root and (not root.startswith(("/", "~/", "${")) or not root.isprintable()):
        raise fields["root"].error(f"'{root}' is neither an absolute path nor `conda`")
    components = fields["components"].items() if "components" in fields else []
    return OneApi(
        unique(item.choice(ONEAPI_COMPONENTS, "component") for item in components) or usual,
        "optional" in fields and fields["optional"].flag(),
        root or None,
    )
