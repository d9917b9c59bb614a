"""A recipe in the making: what a reader adds to it, the report on that, and its text."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from envbuild.config.selector_comments import verdicts
from envbuild.errors import Place
from envbuild.importers.conda_spec import EVERY_ARCH, Spec, parse_spec
from envbuild.importers.secrets import holds_secret, with_placeholders
from envbuild.knowledge.platforms import SUBDIRS, known_arch
from envbuild.model.requirements import PipLine
from envbuild.model.variables import is_settable, shell_only_form, with_braces
from envbuild.util import urls
from envbuild.util.enums import StrEnum
from envbuild.util.nodes import quoted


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
    """The recipe's keys so far. `origin` is the platform of the file's build strings, if known."""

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
        """Add a line to the report, once."""
        note = Note(with_placeholders(subject)[0], Outcome(outcome), detail)
        if note not in self.notes:
            self.notes.append(note)

    def without_secrets(self, text: str) -> str:
        """Return the text with a variable in place of each secret, and report those."""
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
    """Return the distribution that a pip line names, or "" for an option or a bare location."""
    return PipLine(line).name or ""


def pip_condition(line: str) -> str:
    """Return a requirement's version condition, without a local part such as +cu117."""
    found = re.match(r"[\w.-]+\s*(?:\[[^]]*\])?\s*\(?([<>=!~][^;)]*?)\s*(?:$|[;)]| --)", line)
    return re.sub(r"\+[\w.]+|\s", "", found[1]).replace("===", "==") if found else ""


def selected_arches(draft: Draft, subject: str, selector: str) -> tuple[str, ...]:
    """Return where an entry with a selector, such as `# [not ppc64le]`, applies.

    The report says so if that is nowhere, or cannot be told.
    """
    if not selector:
        return EVERY_ARCH
    holds = verdicts(selector)
    arches = tuple(arch for arch in EVERY_ARCH if holds[arch] is not False)
    if None in holds.values():
        draft.note(subject, "note", f"kept, though [{selector}] is not about the platform alone")
    elif not arches:
        draft.note(f"{subject}  # [{selector}]", "dropped", "it is for another platform")
    return arches


def add_variable(draft: Draft, name: str, value: str) -> None:
    """Add a variable to `activation.env`, or report why not."""
    if not is_settable(name):
        draft.note(name, "dropped", "not every shell can set a variable of this name")
    elif holds_secret(name, value):
        draft.note(name, "dropped", "a recipe holds no secret: set it in your own shell")
    elif form := shell_only_form(value):
        draft.note(name, "dropped", f"a recipe cannot expand '{form}': write it with ${{NAME}}")
    else:
        draft.env[name] = with_braces(draft.without_secrets(value) if "://" in value else value)
        caveat = "; only ${NAME} expands there" if "$" in draft.env[name] else ""
        draft.note(name, "key", f"activation.env{caveat}")


def render(draft: Draft) -> str:
    """Return the draft as the text of a recipe."""
    lines = [f'opence: "{draft.opence}"'] if draft.opence else []
    lines += [f"arch: {_inline(draft.arch)}"] if draft.arch else []
    for key, versions in (("python", draft.python), ("cuda", draft.cuda)):
        lines += [f"{key}: {_inline([json.dumps(v) for v in versions])}"] if versions else []
    lines += [f"frameworks: [{', '.join(draft.frameworks)}]"] if draft.opence else []
    lines += _block("channels", [quoted(channel) for channel in draft.channels])
    lines += _block("dependencies", [_dependency(spec) for spec in draft.specs])
    lines += _block("pip", [quoted(line) for line in draft.pip])
    if draft.env:
        lines += ["activation:", "  env:"]
        lines += [f"    {quoted(name)}: {quoted(value)}" for name, value in draft.env.items()]
    return "\n".join(lines) + "\n"


def _inline(values: list[str]) -> str:
    return values[0] if len(values) == 1 else f"[{', '.join(values)}]"


def _block(key: str, entries: list[str]) -> list[str]:
    return [f"{key}:", *(f"  - {entry}" for entry in entries)] if entries else []


def _dependency(spec: Spec) -> str:
    if spec.arches == EVERY_ARCH:
        return quoted(spec.text)
    return f"{{spec: {json.dumps(spec.text)}, when: {{arch: {_inline(list(spec.arches))}}}}}"
