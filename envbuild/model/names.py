"""The names under which a stack is published: its variant's, and its module's."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from envbuild.errors import BadInput
from envbuild.knowledge.accelerators import ACCELERATOR_NAME, Accelerator, Vendor
from envbuild.util.nodes import Node

MAX_NAME_PARTS = 4
_PART = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.+-]{0,127}")
_NAME_HINT = "write it like pytorch/2.1 or pytorch/2.1-py{python}-{accelerator}"


@dataclass(frozen=True)
class VariantName:
    """The name of a variant and of its directories, such as `linux-64-py3.10-cuda11.8`.

    `label` is the target's.
    """

    label: str
    python: str | None
    accelerator: Accelerator

    @property
    def text(self) -> str:
        python = f"-py{self.python}" if self.python else ""
        return f"{self.label}{python}-{self.accelerator.name}"

    def __str__(self) -> str:
        return self.text

    @classmethod
    def parse(cls, text: str, label: str | None = None) -> "VariantName | None":
        """Split a variant's name, or return None if it is not one.

        Give the target's `label` where it is known, since that may itself end like `-py3`.
        """
        start = re.escape(label) if label else ".+?"
        parts = re.fullmatch(rf"({start})(?:-py([\d.]+))?-({ACCELERATOR_NAME})", text)
        return cls(parts[1], parts[2], Accelerator.parse(parts[3])) if parts else None


class ModuleSettings(NamedTuple):
    """A recipe's `module` key: the name by which users load it.

    `name` may hold {python}, {accelerator} and {cuda}. Modules of one `family` replace each other.
    """

    name: str | None = None
    default: bool = False
    family: str | None = None


def read_module(node: Node) -> ModuleSettings:
    stated = node.fields(ModuleSettings._fields)
    name = stated["name"].text().strip() if "name" in stated else None
    family = stated["family"].text().strip() if "family" in stated else None
    if name is not None and (fault := _name_fault(_expanded(name, "3", Accelerator()))):
        raise stated["name"].error(f"'{name}' cannot name a module: {fault}", _NAME_HINT)
    # Both module systems make it part of a variable's name.
    if family is not None and not re.fullmatch(r"[A-Za-z]\w{0,63}", family, re.A):
        raise stated["family"].error(
            f"'{family}' cannot name a family", "use letters, digits and '_', led by a letter"
        )
    return ModuleSettings(name, "default" in stated and stated["default"].flag(), family)


def module_name(settings: ModuleSettings, recipe: str, variant: VariantName) -> str:
    """Return the name by which users load a variant of a recipe."""
    if settings.name is None:
        return f"{recipe}/{variant}"
    name = _expanded(settings.name, variant.python or "", variant.accelerator)
    lacks_python = "{python}" in settings.name and not variant.python
    fault = "it has no Python" if lacks_python else _name_fault(name)
    if fault:
        raise BadInput(
            f"'{settings.name}' cannot name the module of {recipe}/{variant}: {fault}",
            hint=_NAME_HINT,
        )
    return name


def _expanded(name: str, python: str, accelerator: Accelerator) -> str:
    cuda = accelerator.version if accelerator.vendor is Vendor.NVIDIA else accelerator.name
    name = name.replace("{accelerator}", accelerator.name)
    return name.replace("{python}", python).replace("{cuda}", cuda)


def _name_fault(name: str) -> str | None:
    """Return why a module system would not take this name, or None if both would."""
    parts = name.split("/")
    if "{" in name or "}" in name:
        return "only {python}, {accelerator} and {cuda} expand"
    if not all(map(_PART.fullmatch, parts)):
        return "each part takes up to 128 letters, digits, '.', '_', '+' and '-'"
    if len(parts) > MAX_NAME_PARTS:
        return f"it has more than {MAX_NAME_PARTS} parts"
    if any(part.endswith(".lua") for part in parts):
        return "Lmod takes '.lua' for a file's suffix"
    if "default" in parts[1:]:
        return "the module systems reserve the version 'default'; set `default: true` instead"
    return None


def module_names_collide(one: str, other: str) -> bool:
    """Return whether two modules' names are the same, or one is the other's directory."""
    return f"{one}/".startswith(f"{other}/") or f"{other}/".startswith(f"{one}/")
