"""One module for each export format. It is named as the format is, and declares `FORMAT`."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

from envbuild.errors import BadInput, suggest
from envbuild.util.discovery import module_names

if TYPE_CHECKING:
    from envbuild.export.format import Format


def format_names() -> list[str]:
    return [stem.replace("_", "-") for stem in module_names(__name__)]


def load_format(name: str) -> Format:
    """Only this format's module is imported, with its libraries."""
    if name not in format_names():
        raise BadInput(f"unknown export format '{name}'", hint=suggest(name, format_names()))
    declared: Format = import_module(f"{__name__}.{name.replace('-', '_')}").FORMAT
    return declared
