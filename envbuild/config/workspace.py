"""A workspace's files, laid over the bundled ones: its recipes, channels and targets."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from envbuild.config.channels import Channels, load_channels
from envbuild.config.recipe_book import RecipeBook
from envbuild.errors import BadInput, Place, suggest
from envbuild.knowledge.platforms import parse_arch
from envbuild.model.keys import Origin, key_names, read_keys
from envbuild.model.target import Target, refuse_foreign_cpu
from envbuild.util import nodes
from envbuild.util.files import safe_name
from envbuild.util.nodes import Node
from envbuild.util.text import read_text


def bundled_directory() -> Path:
    """Return where the bundled recipes, channels and targets lie.

    A wheel holds them inside the package, and a checkout at its root.
    """
    package = Path(__file__).resolve().parent.parent
    return package / "bundled" if (package / "bundled").is_dir() else package.parent


@dataclass(frozen=True, kw_only=True)
class WorkspaceFiles:
    """The files of the workspace at `directory`. Each is read when it is first needed."""

    directory: Path
    channels_file: Path | None = None

    @property
    def locks(self) -> Path:
        return self.directory / "locks"

    @property
    def recipes(self) -> RecipeBook:
        folders = dict.fromkeys([self.directory / "recipes", bundled_directory() / "recipes"])
        return RecipeBook([folder for folder in folders if folder.exists()], self.directory)

    @cached_property
    def channels(self) -> Channels:
        override = [self.channels_file] if self.channels_file else []
        return load_channels(self._yaml_files("channels") + override)

    @property
    def targets(self) -> dict[str, Target]:
        return self._targets.by_name

    @property
    def default_target(self) -> Target | None:
        return self._targets.default

    @property
    def own_targets(self) -> list[Target]:
        return self._targets.own

    @cached_property
    def _targets(self) -> "Targets":
        return read_targets(self._yaml_files("targets"))

    def target(self, name: str) -> Target:
        if name not in self.targets:
            raise BadInput(f"unknown target '{name}'", hint=suggest(name, self.targets))
        return self.targets[name]

    def path(self, given: str | Path) -> Path:
        """Find a file that the command line names: in the workspace, else the current directory."""
        given = os.path.expanduser(given)
        inside = Path(os.path.abspath(self.directory / given))
        return (
            inside if inside.exists() or not os.path.exists(given) else Path(os.path.abspath(given))
        )

    def has_own_recipe(self, name: str) -> bool:
        return any(
            (self.directory / "recipes" / f"{name}.{end}").exists() for end in ("yaml", "yml")
        )

    def _yaml_files(self, stem: str) -> list[Path]:
        """Return the bundled file of this name and the workspace's, as far as they exist."""
        paths = []
        for folder in dict.fromkeys([bundled_directory(), self.directory]):
            named = (folder / f"{stem}{suffix}" for suffix in (".yaml", ".yml"))
            # A link that leads nowhere must not pass for a workspace without the file.
            found = [path for path in named if os.path.lexists(path)]
            if len(found) > 1:
                raise BadInput(
                    f"{folder} has both {stem}.yaml and {stem}.yml", hint="join them in one file"
                )
            if found and not read_text(found[0]).strip():
                raise BadInput(
                    "the file is empty, as a failed redirect leaves it",
                    place=Place(str(found[0])),
                    hint="restore it, or remove it",
                )
            paths += found
        return paths


class Targets(NamedTuple):
    """What targets.yaml says. `own` are the targets that the workspace adds or changes."""

    by_name: dict[str, Target]
    default: Target | None
    own: list[Target]


def read_targets(paths: list[Path]) -> Targets:
    """Read the bundled file and then the workspace's, whose entries replace those of their name."""
    targets: dict[str, Target] = {}
    bundled: dict[str, Target] = {}
    default = None
    for path in paths:
        top = nodes.load(path).document(["targets", "default"])
        origin = Origin(path.parent, path.parent)
        for name, node in top["targets"].mapping().items() if "targets" in top else ():
            targets[name] = _read_target(safe_name(name, "target", node.place), node, origin)
        default = top.get("default", default)
        if path == paths[0]:
            bundled = dict(targets)
    own = [target for name, target in targets.items() if target != bundled.get(name)]
    if default is None:
        return Targets(targets, None, own)
    if (name := default.text().strip()) not in targets:
        raise default.error(f"unknown target '{name}'", suggest(name, targets))
    return Targets(targets, targets[name], own)


def _read_target(name: str, node: Node, origin: Origin) -> Target:
    stated = node.fields(["arch", *key_names(Target)])
    if "arch" not in stated:
        raise node.error("the target has no 'arch'", "`envbuild probe` on a node prints its entry")
    arch = parse_arch(stated["arch"].text(), stated["arch"].place)
    if "cpu" in stated:
        refuse_foreign_cpu(stated["cpu"], arch)
    return Target(name=name, arch=arch, **read_keys(Target, stated, origin))
