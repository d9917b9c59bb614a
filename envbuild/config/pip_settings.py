"""What pip's own variables and files say of its indexes."""

import configparser
import os
import sys
from pathlib import Path
from typing import NamedTuple

from envbuild.errors import BadInput, Place
from envbuild.model.locations import read_location
from envbuild.util.nodes import Node
from envbuild.util.urls import Location


class PipSetting(NamedTuple):
    """A setting's value, which may hold a secret, and the variable or file that decides it."""

    value: str
    source: str


class PipIndex(NamedTuple):
    """pip's configured index, and the variable or file that names it."""

    location: Location
    source: str


def pip_setting(key: str) -> PipSetting | None:
    """Return the setting, such as `index-url`, that `pip install` would follow."""
    variable = f"PIP_{key.upper().replace('-', '_')}"
    if value := os.environ.get(variable, "").strip():
        return PipSetting(value, variable)
    files = [(file, _read(file)) for file in reversed(_files())]
    for section in ("install", "global"):
        for file, parser in files:
            for name, value in parser.items(section) if parser.has_section(section) else ():
                if name.replace("_", "-").removeprefix("--") == key and value:
                    return PipSetting(value, file)
    return None


def pips_index() -> PipIndex | None:
    """Return pip's `index-url`, if one is set."""
    if (setting := pip_setting("index-url")) is None:
        return None
    node = Node(setting.value, Place(setting.source), "index-url")
    return PipIndex(read_location(node, Path.cwd()), setting.source)


def _files() -> list[str]:
    """Return pip's configuration files. Each overrides those before it."""
    stated = os.environ.get("PIP_CONFIG_FILE", "")
    if stated == os.devnull:
        return []
    shared = (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":")
    home = os.environ.get("XDG_CONFIG_HOME") or "~/.config"
    own = [] if os.path.exists(stated) else ["~/.pip/pip.conf", f"{home}/pip/pip.conf"]
    system = [*(f"{folder}/pip/pip.conf" for folder in shared), "/etc/pip.conf"]
    files = map(os.path.expanduser, [*system, *own, f"{sys.prefix}/pip.conf", stated])
    return list(filter(os.path.isfile, files))


def _read(file: str) -> configparser.RawConfigParser:
    parser = configparser.RawConfigParser(strict=False)
    try:
        parser.read(file, encoding="utf-8-sig")
    except (configparser.Error, ValueError):  # Its text quotes a line, which may hold a password.
        raise BadInput(
            "this is not a file of pip settings, so the index that it names is unknown",
            place=Place(file),
            hint="mend it, or name the index as `pypi: {index: URL}` in channels.yaml",
        ) from None
    return parser
