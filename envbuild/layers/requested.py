"""What a user has asked of a layer, and the record of it in each of the layer's generations."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from envbuild.errors import BadInput, Place, suggest
from envbuild.model.requirements import (
    Line,
    PipLine,
    PipRequirements,
    canonical_name,
    parse_pip_lines,
)
from envbuild.model.specs import CondaSpec
from envbuild.prefix import Prefix
from envbuild.util.files import json_text, read_versioned_json, write_file
from envbuild.util.records import Schema, decode, reading

FORMAT = 1
_FILE = "layer.json"


class Editable(NamedTuple):
    """A project that is used where it lies. `requires` is for the layer's Python and `extras`."""

    path: str
    extras: tuple[str, ...] = ()
    name: str = ""
    version: str = ""
    requires: tuple[str, ...] = ()


class Additions(NamedTuple):
    """The packages that one `extend` asks for."""

    conda: tuple[CondaSpec, ...] = ()
    pip: tuple[PipLine, ...] = ()
    editables: tuple[Editable, ...] = ()

    @classmethod
    def parse(
        cls,
        conda: Iterable[str],
        pip: Iterable[str],
        editable: Iterable[str],
        locate: Callable[[str], Path],
    ) -> "Additions":
        """Read the values of `--conda`, `--pip` and `-e`. `locate` makes a path absolute."""
        specs = tuple(CondaSpec.parse(text, Place("--conda")) for text in conda)
        # A layer has no workspace for paths to be relative to.
        nowhere = Path("/dev/null/workspace")
        lines = parse_pip_lines([Line(text, Place("--pip")) for text in pip], locate("."), nowhere)
        projects = []
        for path, extras in map(split_extras, editable):
            projects.append(Editable(str(locate(path)), extras))
        return cls(specs, lines, tuple(projects))


def split_extras(given: str) -> tuple[str, tuple[str, ...]]:
    """Split `PATH[a,b]` as pip does, unless a directory really has such a name."""
    found = re.fullmatch(r"(.+)\[([\w\s,.-]*)\]", given)
    if not found or Path(given).expanduser().exists():
        return given, ()
    return found[1], tuple(found[2].replace(",", " ").split())


@dataclass(frozen=True, kw_only=True)
class LayerRequest:
    """All that a layer was asked for, over every `extend` so far. It is stored as `layer.json`."""

    base: str
    # Of the base's lock, since `create --prefix` can put another environment at the same path.
    base_sha256: str = ""
    # The module's name by which the base was asked for. It may later stand for another variant.
    base_name: str | None = None
    channels_file: str | None = None
    conda: tuple[CondaSpec, ...] = ()
    pip: tuple[PipLine, ...] = ()
    editables: tuple[Editable, ...] = ()
    kernels: tuple[str, ...] = ()

    @classmethod
    def read(cls, generation: Prefix) -> "LayerRequest":
        file = generation.state / _FILE
        stored = read_versioned_json(file, FORMAT)
        with reading(Place(str(file))):
            conda = tuple(map(CondaSpec.of, stored.pop("conda", ())))
            pip = tuple(map(PipLine, stored.pop("pip", ())))
            del stored["format"]
            return replace(decode(cls, stored), conda=conda, pip=pip)

    def save(self, generation: Prefix) -> None:
        stored = Schema({}).encode(self) | {"format": FORMAT}
        write_file(generation.state / _FILE, json_text(stored))

    def has_base_of(self, other: "LayerRequest") -> bool:
        return (self.base, self.base_sha256) == (other.base, other.base_sha256)

    def covers(self, other: "LayerRequest") -> bool:
        """Whether a lock that was solved for this request serves the other too."""
        ours = {(project.name, project.requires) for project in self.editables}
        theirs = {(project.name, project.requires) for project in other.editables}
        return (
            (self.base_sha256, self.conda, self.pip) == (other.base_sha256, other.conda, other.pip)
            and theirs <= ours
            and (bool(self.kernels) or not other.kernels)
        )

    def adding(
        self, conda: Sequence[CondaSpec] = (), pip: Sequence[PipLine] = ()
    ) -> "LayerRequest":
        """Return a copy with more packages. A new line for a package replaces the earlier ones."""
        conda_names, pip_names = {spec.name for spec in conda}, set(map(pip_name, pip))
        specs = {*conda, *(spec for spec in self.conda if spec.name not in conda_names)}
        lines = {*pip, *(line for line in self.pip if pip_name(line) not in pip_names)}
        return replace(self, conda=tuple(sorted(specs, key=str)), pip=tuple(sorted(lines, key=str)))

    @property
    def pip_lines(self) -> PipRequirements:
        """The layer's own lines, and what its editable projects need."""
        needs: list[str] = []
        for project in self.editables:
            needs += project.requires
        return PipRequirements.of([*self.pip, *needs])

    def with_editables(self, added: Iterable[Editable]) -> "LayerRequest":
        """Return a copy in which these projects replace any of the same name or path."""
        editables = self.editables
        for new in added:
            others = (e for e in editables if e.name != new.name and e.path != new.path)
            editables = (*others, new)
        names = {each.name for each in editables}
        pip = tuple(line for line in self.pip if line.name not in names)
        return replace(self, editables=editables, pip=pip)

    def without(self, names: Sequence[str]) -> "LayerRequest":
        """Return a copy without the named packages. Raises `BadInput` for one that it lacks."""
        known = {*map(_conda_name, self.conda), *map(pip_name, self.pip)}
        known |= {each.name for each in self.editables}
        gone = {name if name in known else canonical_name(name) for name in names}
        if unknown := sorted(gone - known):
            raise BadInput(
                f"cannot remove '{unknown[0]}': the layer was not asked for it",
                hint=suggest(unknown[0], known),
            )
        return replace(
            self,
            conda=tuple(spec for spec in self.conda if _conda_name(spec) not in gone),
            pip=tuple(line for line in self.pip if pip_name(line) not in gone),
            editables=tuple(each for each in self.editables if each.name not in gone),
        )


def pip_name(line: PipLine) -> str:
    """Return the name by which a line is replaced or removed. One with no name is its own."""
    return line.name or line.text


def _conda_name(spec: CondaSpec) -> str:
    return canonical_name(spec.name)
