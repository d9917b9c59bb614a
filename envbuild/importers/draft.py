"""A recipe in the making, with the report on how it came about."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from envbuild.errors import Place
from envbuild.importers.conda_spec import EVERY_ARCH, Spec, parse_spec
from envbuild.importers.secrets import with_placeholders
from envbuild.knowledge.platforms import SUBDIRS, known_arch
from envbuild.model.requirements import canonical_name
from envbuild.util import urls
from envbuild.util.enums import StrEnum


class Outcome(StrEnum):
    KEY = "key"
    KEPT = "kept"
    CHANGED = "changed"
    NOT_AVAILABLE = "not available"
    DROPPED = "dropped"
    NOTE = "note"


OutcomeName = Literal["key", "kept", "changed", "not available", "dropped", "note"]


class Note(NamedTuple):
    """One line of the report: what became of a spec, a channel or a key."""

    subject: str
    outcome: Outcome
    detail: str


@dataclass(kw_only=True)
class Draft:
    """`origin` is the conda platform that the file's build strings belong to, where known."""

    file: Path
    workspace: Path
    format: str = ""
    name: str = ""
    origin: str | None = None
    refuses_defaults: bool = False
    opence: str | None = None
    arch: list[str] = field(default_factory=list)
    python: list[str] = field(default_factory=list)
    cuda: list[str] = field(default_factory=list)
    frameworks: list[str] = field(default_factory=list)
    channels: list[str] = field(default_factory=list)
    specs: list[Spec] = field(default_factory=list)
    pip: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    notes: list[Note] = field(default_factory=list)

    def place(self, line: int | None = None) -> Place:
        return Place(str(self.file), line)

    def note(self, subject: str, outcome: OutcomeName, detail: str) -> None:
        note = Note(with_placeholders(subject)[0], Outcome(outcome), detail)
        if note not in self.notes:
            self.notes.append(note)

    def without_secrets(self, text: str) -> str:
        if "://" in text and "@" in text:  # A password with #, ? or \ can still be replaced.
            urls.refuse_broken(re.sub(r"[#?\\]", "_", text), self.place())
        clean, variables = with_placeholders(text)
        for variable in variables:
            self.note(clean, "changed", f"a recipe holds no secret: set {variable} to it")
        return clean

    def add_spec(self, text: str, place: Place, arches: tuple[str, ...] = EVERY_ARCH) -> None:
        if extras := re.match(r"[^\[]*(\[[\w\s,.-]*\])", text):
            self.note(text, "changed", f"conda ignores {extras[1]}: list what you need of it")
            text = text.replace(extras[1], "", 1)
        spec = parse_spec(self.without_secrets(text), place)
        for index, other in enumerate(self.specs):
            if other.text == spec.text:
                joined = tuple(arch for arch in EVERY_ARCH if arch in other.arches + arches)
                self.specs[index] = other._replace(arches=joined)
                return
        self.specs.append(spec._replace(arches=arches))

    def set_platforms(self, platforms: list[str]) -> None:
        for platform in platforms:
            if arch := known_arch(platform):
                self.arch += [] if arch in self.arch else [arch]
            else:
                self.note(platform, "dropped", f"envbuild serves {', '.join(SUBDIRS.values())}")
        if self.arch:
            self.note("platforms", "key", f"arch: {', '.join(self.arch)}")


def pip_name(line: str) -> str:
    """The distribution that a pip line names. An option or a bare location names none."""
    found = re.match(r"[A-Za-z0-9][\w.-]*(?=$|[\s\[(<>=!~;@])", line)
    return canonical_name(found[0]) if found else ""


def pip_condition(line: str) -> str:
    """A requirement's version condition, without a local part such as +cu117."""
    found = re.match(r"[\w.-]+\s*(?:\[[^]]*\])?\s*\(?([<>=!~][^;)]*?)\s*(?:$|[;)]| --)", line)
    return re.sub(r"\+[\w.]+|\s", "", found[1]).replace("===", "==") if found else ""
