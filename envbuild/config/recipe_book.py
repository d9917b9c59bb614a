"""Finding recipes by name, and joining each with those that it extends."""

import re
from pathlib import Path
from typing import Any

from envbuild.config.selector_comments import with_selectors
from envbuild.errors import BadInput, Place, suggest
from envbuild.knowledge import opence
from envbuild.knowledge.frameworks import OPENCE_FRAMEWORKS
from envbuild.knowledge.opence import SOURCES
from envbuild.model.keys import KeyFile, Origin, key_names, read_inherited_keys
from envbuild.model.recipe import Recipe
from envbuild.util import nodes
from envbuild.util.files import safe_name
from envbuild.util.nodes import Node
from envbuild.util.text import read_text

MAX_EXTENDS = 32
_SUFFIXES = (".yaml", ".yml")
_ANY_RELEASE = re.compile(f"opence-({opence.RELEASE_NAME})", re.I)
_RELEASE_TEMPLATE = """\
description: Open-CE {release}, with versions taken from its channel
opence: "{release}"
activation:
  oneapi: {{components: [compiler, mkl, tbb], optional: true}}
"""


class RecipeBook:
    """The recipes by name. `folders` are searched in order: the workspace's, then the bundled."""

    def __init__(self, folders: list[Path], workspace: Path) -> None:
        self._folders = folders
        self._workspace = workspace

    def names(self) -> list[str]:
        files = [path for folder in self._folders for path in folder.glob("[!.]*.y*ml")]
        return sorted({path.stem for path in files if path.suffix in _SUFFIXES}, key=_natural)

    def has(self, name: str) -> bool:
        return "/" not in name and bool(self._files(name) or _ANY_RELEASE.fullmatch(name))

    def load(self, name: str) -> Recipe:
        texts: dict[Path, str] = {}
        layers = self._layers(name, None, (), texts)
        keys = read_inherited_keys(Recipe, layers)
        if release := keys.get("opence"):
            keys = _release_defaults(release) | keys | {"names_frameworks": "frameworks" in keys}
        return with_selectors(Recipe(name=name, **keys), texts, layers)

    def _files(self, name: str) -> list[Path]:
        paths = (folder / f"{name}{suffix}" for folder in self._folders for suffix in _SUFFIXES)
        return [path for path in paths if path.exists()]

    def _layers(
        self, name: str, place: Place | None, chain: tuple[Path, ...], texts: dict[Path, str]
    ) -> list[KeyFile]:
        """Return a recipe's file and those that it extends, ancestors first and each once."""
        files = self._files(safe_name(name, "recipe", place))
        if not files:
            if release := _ANY_RELEASE.fullmatch(name):
                root = nodes.parse(_RELEASE_TEMPLATE.format(release=release[1]), name)
                return [_layer(root, Origin(self._workspace, self._workspace))]
            raise BadInput(
                f"unknown recipe '{name}'", place=place, hint=suggest(name, self.names())
            )
        # A workspace's recipe may extend the bundled one that it replaces.
        path = files[-1] if chain[-1:] == (files[0],) else files[0]
        if path in chain or len(chain) > MAX_EXTENDS:
            route = " -> ".join(step.stem for step in (*chain, path))
            fault = "forms a cycle" if path in chain else f"is more than {MAX_EXTENDS} deep"
            raise BadInput(f"extends {fault}: {route}", place=place, hint="remove one `extends`")
        if path in texts:
            return []
        texts[path] = read_text(path)
        if not texts[path].strip():
            raise BadInput("it is empty", place=Place(str(path)), hint="restore it, or remove it")
        own = _layer(nodes.parse(texts[path], str(path)), Origin(path.parent, self._workspace))
        layers = []
        for parent in own.entries["extends"].words() if "extends" in own.entries else ():
            layers += self._layers(parent.text(), parent.place, (*chain, path), texts)
        return [*layers, own]


def read_recipe(root: Node, origin: Origin) -> dict[str, Any]:
    """Return the fields that one file states."""
    return read_inherited_keys(Recipe, [_layer(root, origin)])


def _layer(root: Node, origin: Origin) -> KeyFile:
    root.document([*key_names(Recipe), "extends"])
    return KeyFile(root.mapping(), origin)


def _release_defaults(version: str) -> dict[str, Any]:
    """Return the fields of an Open-CE release's recipe. Its channel decides the variants."""
    return {
        "sources": SOURCES if opence.find(version) else ("osu",),
        "cuda": (),
        "frameworks": dict.fromkeys(OPENCE_FRAMEWORKS, ""),
        "channels": opence.companion_channels(version),
    }


def _natural(name: str) -> list[str]:
    return [part.zfill(8) if part.isdigit() else part for part in re.split(r"(\d+)", name)]
