"""Finding recipes by name, and joining each with those that it extends."""

import re
from pathlib import Path
from typing import Any

from envbuild.config.recipe import Checks, Recipe
from envbuild.config.recipe_keys import read_keys
from envbuild.errors import BadInput, Place, suggest
from envbuild.knowledge import opence
from envbuild.knowledge.frameworks import OPENCE_FRAMEWORKS
from envbuild.knowledge.opence import SOURCES
from envbuild.util import nodes
from envbuild.util.files import safe_name

MAX_EXTENDS = 32
_SUFFIXES = (".yaml", ".yml")
_ANY_RELEASE = re.compile(r"opence-(current|\d+\.\d+\.\d+(?:-\w+)?)")
_RELEASE_TEMPLATE = """\
description: Open-CE {release}, with versions taken from its channel
opence: "{release}"
activation:
  oneapi: {{components: [compiler, mkl, tbb], optional: true}}
"""


class RecipeBook:
    """`folders` are searched in order: the workspace's recipes, then the bundled ones."""

    def __init__(self, folders: list[Path], workspace: Path) -> None:
        self._folders = folders
        self._workspace = workspace

    def names(self) -> list[str]:
        files = [path for folder in self._folders for path in folder.glob("[!.]*.y*ml")]
        return sorted({path.stem for path in files if path.suffix in _SUFFIXES}, key=_natural)

    def has(self, name: str) -> bool:
        return "/" not in name and bool(self._files(name) or _ANY_RELEASE.fullmatch(name))

    def load(self, name: str) -> Recipe:
        keys: dict[str, Any] = {}
        for layer in self._layers(name, None, (), set()):
            keys = _extended(keys, layer)
        if release := keys.get("opence"):
            keys = _release_defaults(release) | keys
        if isinstance(keys.get("channels"), dict):
            keys |= {"channels": tuple(keys["channels"]), "channel_places": keys["channels"]}
        return Recipe(name=name, **keys)

    def _files(self, name: str) -> list[Path]:
        paths = (folder / f"{name}{suffix}" for folder in self._folders for suffix in _SUFFIXES)
        return [path for path in paths if path.exists()]

    def _layers(
        self, name: str, place: Place | None, chain: tuple[Path, ...], seen: set[Path]
    ) -> list[dict[str, Any]]:
        """The keys of each file, ancestors first. One that is reached twice counts once."""
        files = self._files(safe_name(name, "recipe", place))
        if not files:
            if release := _ANY_RELEASE.fullmatch(name):
                root = nodes.parse(_RELEASE_TEMPLATE.format(release=release[1]), name)
                return [read_keys(root, self._workspace, self._workspace)]
            raise BadInput(
                f"unknown recipe '{name}'", place=place, hint=suggest(name, self.names())
            )
        # A workspace's recipe may extend the bundled one that it replaces.
        path = files[-1] if chain[-1:] == (files[0],) else files[0]
        if path in chain or len(chain) > MAX_EXTENDS:
            route = " -> ".join(step.stem for step in (*chain, path))
            fault = "forms a cycle" if path in chain else f"is more than {MAX_EXTENDS} deep"
            raise BadInput(f"extends {fault}: {route}", place=place, hint="remove one `extends`")
        if path in seen:
            return []
        seen.add(path)
        keys = read_keys(nodes.load(path), path.parent, self._workspace)
        layers = []
        for parent in keys.pop("extends", []):
            layers += self._layers(parent.text().strip(), parent.place, (*chain, path), seen)
        return [*layers, keys]


def _extended(base: dict[str, Any], layer: dict[str, Any]) -> dict[str, Any]:
    keys = base | layer
    for key in base.keys() & layer.keys() & {"dependencies", "pip"}:
        keys[key] = base[key] + layer[key]
    if "checks" in base and "checks" in layer:
        old, new = base["checks"], layer["checks"]
        keys["checks"] = Checks(
            old.imports + new.imports,
            old.commands + new.commands,
            old.waive + new.waive,
            new.timeout or old.timeout,
        )
    return keys


def _release_defaults(version: str) -> dict[str, Any]:
    release = opence.find(version)
    return {
        "sources": SOURCES if release else ("osu",),
        "arch": opence.arches(version),
        "python": release.python if release else (),
        "cuda": release.cuda_choices if release else (),
        "frameworks": dict.fromkeys(OPENCE_FRAMEWORKS, ""),
        "channels": opence.companion_channels(version),
    }


def _natural(name: str) -> list[str]:
    return [part.zfill(8) if part.isdigit() else part for part in re.split(r"(\d+)", name)]
