"""A recipe's `module` key: the name under which users load it."""

import re
from typing import NamedTuple

from envbuild.errors import BadInput
from envbuild.util.nodes import Node

MAX_NAME_PARTS = 4
_PART = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.+-]{0,127}")
_NAME_HINT = "write it like pytorch/2.1 or pytorch/2.1-py{python}-cuda{cuda}"


class ModuleSettings(NamedTuple):
    """`name` may hold {python} and {cuda}. Modules of one `family` replace each other."""

    name: str | None = None
    default: bool = False
    family: str | None = None


def read_module(node: Node) -> ModuleSettings:
    stated = node.fields(ModuleSettings._fields)
    name, family = (stated[k].text().strip() if k in stated else None for k in ("name", "family"))
    if name is not None and (fault := _name_fault(_expanded(name, "3", "12"))):
        raise stated["name"].error(f"'{name}' cannot name a module: {fault}", _NAME_HINT)
    # Both module systems make it part of a variable's name.
    if family is not None and not re.fullmatch(r"[A-Za-z]\w{0,63}", family, re.A):
        raise stated["family"].error(
            f"'{family}' cannot name a family", "use letters, digits and '_', led by a letter"
        )
    return ModuleSettings(name, "default" in stated and stated["default"].flag(), family)


def module_name(settings: ModuleSettings, recipe: str, variant: str) -> str:
    """The variant's name holds the Python and CUDA versions, even where the solver chose them."""
    if settings.name is None:
        return f"{recipe}/{variant}"
    chosen = re.search(r"(?:-py([\d.]+))?-(?:cpu|cuda([\d.]+))$", variant)
    python, cuda = chosen.groups() if chosen else (None, None)
    name = _expanded(settings.name, python or "", cuda or "cpu")
    fault = "it has no Python" if "{python}" in settings.name and not python else _name_fault(name)
    if fault:
        raise BadInput(
            f"'{settings.name}' cannot name the module of {recipe}/{variant}: {fault}",
            hint=_NAME_HINT,
        )
    return name


def _expanded(name: str, python: str, cuda: str) -> str:
    return name.replace("{python}", python).replace("{cuda}", cuda)


def _name_fault(name: str) -> str | None:
    parts = name.split("/")
    if "{" in name or "}" in name:
        return "only {python} and {cuda} expand"
    if not all(map(_PART.fullmatch, parts)):
        return "each part takes up to 128 letters, digits, '.', '_', '+' and '-'"
    if len(parts) > MAX_NAME_PARTS:
        return f"it has more than {MAX_NAME_PARTS} parts"
    if any(part.endswith(".lua") for part in parts):
        return "Lmod takes '.lua' for a file's suffix"
    if "default" in parts[1:]:
        return "the module systems reserve the version 'default'; set `default: true` instead"
    return None


def collide(one: str, other: str) -> bool:
    """Whether two modules' names are the same, or one is the other's directory."""
    return f"{one}/".startswith(f"{other}/") or f"{other}/".startswith(f"{one}/")
