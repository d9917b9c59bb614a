"""What a user has asked of a layer, and the record of it in each of the layer's generations."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from envbuild.errors import BadInput, Place, suggest
from envbuild.model.requirements import canonical_name
from envbuild.model.specs import spec_name
from envbuild.prefix import Prefix
from envbuild.util.files import json_text, read_versioned_json, write_file
from envbuild.util.records import Schema, decode, reading

FORMAT = 1
_FILE = "layer.json"
_PIP_NAME = re.compile(r"([A-Za-z0-9][\w.-]*)\s*(?:$|[\[<>=!~;@(\s])")


class Editable(NamedTuple):
    """A project that is used where it lies. `requires` is for the layer's Python and `extras`."""

    path: str
    extras: tuple[str, ...] = ()
    name: str = ""
    version: str = ""
    requires: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Wishes:
    base: str
    # Of the base's lock, since `create --prefix` can put another environment at the same path.
    base_sha256: str = ""
    # The module's name by which the base was asked for. It may later stand for another variant.
    base_name: str | None = None
    channels_file: str | None = None
    conda: tuple[str, ...] = ()
    pip: tuple[str, ...] = ()
    editables: tuple[Editable, ...] = ()
    kernels: tuple[str, ...] = ()

    @classmethod
    def read(cls, generation: Prefix) -> "Wishes":
        file = generation.state / _FILE
        stored = read_versioned_json(file, FORMAT)
        with reading(Place(str(file))):
            return decode(cls, {key: value for key, value in stored.items() if key != "format"})

    def save(self, generation: Prefix) -> None:
        stored = Schema({}).encode(self) | {"format": FORMAT}
        write_file(generation.state / _FILE, json_text(stored))

    def has_base_of(self, other: "Wishes") -> bool:
        return (self.base, self.base_sha256) == (other.base, other.base_sha256)

    def covers(self, other: "Wishes") -> bool:
        """Whether a lock that was solved for these wishes serves the other's too."""
        ours, theirs = ({(e.name, e.requires) for e in w.editables} for w in (self, other))
        return (
            (self.base_sha256, self.conda, self.pip) == (other.base_sha256, other.conda, other.pip)
            and theirs <= ours
            and (bool(self.kernels) or not other.kernels)
        )

    def adding(self, conda: Sequence[str], pip: Sequence[str]) -> "Wishes":
        """A new line for a package takes the place of the earlier ones."""
        return replace(
            self,
            conda=_merged(self.conda, conda, spec_name),
            pip=_merged(self.pip, pip, pip_name),
        )

    def with_editables(self, added: Iterable[Editable]) -> "Wishes":
        editables = self.editables
        for new in added:
            others = (e for e in editables if e.name != new.name and e.path != new.path)
            editables = (*others, new)
        names = {each.name for each in editables}
        pip = tuple(line for line in self.pip if pip_name(line) not in names)
        return replace(self, editables=editables, pip=pip)

    def without(self, names: Sequence[str]) -> "Wishes":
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


def pip_name(line: str) -> str:
    """An option, a path or a bare URL stands for itself."""
    found = _PIP_NAME.match(line)
    return canonical_name(found[1]) if found else line


def split_extras(given: str) -> tuple[str, tuple[str, ...]]:
    """`PATH[a,b]`, as pip takes it. A directory that really has such a name is itself."""
    found = re.fullmatch(r"(.+)\[([\w\s,.-]*)\]", given)
    if not found or Path(given).expanduser().exists():
        return given, ()
    return found[1], tuple(found[2].replace(",", " ").split())


def _conda_name(spec: str) -> str:
    return canonical_name(spec_name(spec))


def _merged(old: Sequence[str], new: Sequence[str], name: Callable[[str], str]) -> tuple[str, ...]:
    named = set(map(name, new))
    return tuple(sorted({*(line for line in old if name(line) not in named), *new}))
