"""A workspace's own files, laid over the bundled ones."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from envbuild.config.channels import Channels, load_channels
from envbuild.config.recipe_book import RecipeBook
from envbuild.config.targets import Targets, read_targets
from envbuild.errors import BadInput, Place, suggest
from envbuild.model.target import Target
from envbuild.util.text import read_text


def bundled_directory() -> Path:
    """A wheel holds the bundled files inside the package; a checkout has them at its root."""
    package = Path(__file__).resolve().parent.parent
    return package / "bundled" if (package / "bundled").is_dir() else package.parent


@dataclass(frozen=True, kw_only=True)
class WorkspaceFiles:
    directory: Path
    channels_file: Path | None = None

    @property
    def locks(self) -> Path:
        return self.directory / "locks"

    @property
    def recipes(self) -> RecipeBook:
        return RecipeBook(self._layers("recipes")[::-1], self.directory)

    @cached_property
    def channels(self) -> Channels:
        override = [self.channels_file] if self.channels_file else []
        return load_channels(self._yaml_layers("channels") + override)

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
    def _targets(self) -> Targets:
        return read_targets(self._yaml_layers("targets"))

    def target(self, name: str) -> Target:
        if name not in self.targets:
            raise BadInput(f"unknown target '{name}'", hint=suggest(name, self.targets))
        return self.targets[name]

    def path(self, given: str | Path) -> Path:
        """An input that the command line names: in the workspace, else the current directory."""
        given = os.path.expanduser(given)
        inside = Path(os.path.abspath(self.directory / given))
        return (
            inside if inside.exists() or not os.path.exists(given) else Path(os.path.abspath(given))
        )

    def _layers(self, name: str) -> list[Path]:
        folders = dict.fromkeys([bundled_directory(), self.directory])
        return [folder / name for folder in folders if (folder / name).exists()]

    def _yaml_layers(self, stem: str) -> list[Path]:
        """The bundled file of this name and the workspace's, with either of YAML's suffixes."""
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

    def has_own_recipe(self, name: str) -> bool:
        return any(
            (self.directory / "recipes" / f"{name}.{end}").exists() for end in ("yaml", "yml")
        )
