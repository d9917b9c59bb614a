"""pip lines into a recipe. One that cannot be locked is reported, and the rest go on."""

import os
import re
import shlex
from pathlib import Path

from envbuild.errors import BadInput
from envbuild.importers.conda_spec import EVERY_ARCH
from envbuild.importers.draft import Draft
from envbuild.model.requirements import Line, flatten, logical_lines, split_hashes
from envbuild.util.git import UnresolvedConflict, refuse_conflict
from envbuild.util.text import read_text
from envbuild.util.urls import Location

_INCLUDE = re.compile(r"(-r|--requirement|-c|--constraint)[\s=]*(.+)")
_LOCAL_URL = re.compile(r"(?:-e\s+|([\w.-]+(?:\[[^]]*\])?)\s*@\s*)?(file://\S+)(.*)")


def add_pip(
    draft: Draft,
    line: Line,
    arches: tuple[str, ...] = EVERY_ARCH,
    including: tuple[Path, ...] = (),
) -> None:
    """Add a line to the draft, or report why not. Its paths start at the file that it stands in."""
    text = draft.without_secrets(re.sub(r"(^|\s)#.*", "", line.text).strip())
    for part in _parts(text):
        try:
            if include := _INCLUDE.fullmatch(part):
                _include(draft, include, line, arches, including)
            else:
                _add(draft, Line(part, line.place), arches)
        except UnresolvedConflict:
            raise
        except BadInput as error:
            advice = f"; {error.hint}" if error.hint else ""
            draft.note(part, "dropped", f"{error}{advice}")


def _parts(text: str) -> list[str]:
    """Split a requirement from each option on its line. A hash stays with its requirement."""
    return [part for part in re.split(r"\s+(?=--(?!hash)[a-z]|-[firc]\s)", text) if part]


def _add(draft: Draft, line: Line, arches: tuple[str, ...]) -> None:
    if re.search(r"(?<!\$)\{[^}]*\}", line.text):
        raise BadInput("it holds a template's placeholder", place=line.place, hint="fill it in")
    base = Path(line.place.file).parent
    for flat in flatten(_without_build_directory(draft, line), base, draft.workspace):
        if flat.option:
            value = re.sub(r"^\./", "../", flat.value)
            text = f"{flat.option} {_shell_word(value)}".strip()
        else:
            text = _for_arches(re.sub(r"(^|@\s*)\./", r"\1../", flat.text), arches)
        if re.match("-e|--editable", line.text):
            draft.note(line.text, "changed", "it is locked and installed as a copy, not editable")
        elif arches != EVERY_ARCH and not flat.option:
            draft.note(line.text, "changed", f"it is for some architectures only: {text}")
        if text not in draft.pip:
            draft.pip.append(text)


def _without_build_directory(draft: Draft, line: Line) -> Line:
    """Drop the directory that `pip freeze` lists for a package that conda installed."""
    local = _LOCAL_URL.fullmatch(line.text)
    if not local or re.search(r"\.(whl|zip|gz|tgz|bz2)(#|$)", local[2]):
        return line
    if not local[1] or os.path.isdir(Location(local[2]).path):
        return Line(str(Location(local[2]).path), line.place)
    draft.note(line.text, "changed", f"{local[1]}, in any version: there is no such directory here")
    return Line(local[1] + local[3], line.place)


def _include(
    draft: Draft,
    include: re.Match[str],
    line: Line,
    arches: tuple[str, ...],
    including: tuple[Path, ...],
) -> None:
    location = include[2].strip("'\"")
    if re.match("https?://", location):
        raise BadInput("import downloads nothing", place=line.place, hint="name a copy of the file")
    base = Path(line.place.file).parent
    path = Path(os.path.abspath(base / re.sub("^file:(//)?", "", location)))
    if not os.path.isfile(path):
        raise BadInput(f"there is no file {path}", place=line.place)
    if path.resolve() in including:
        raise BadInput("the file includes itself", place=line.place)
    if include[1] in ("-c", "--constraint"):
        # A recipe has no way to state a constraint but by its file.
        flatten(Line(f"-c {shlex.quote(str(path))}", line.place), base, draft.workspace)
        if path.is_relative_to(draft.workspace):
            path = Path(os.path.relpath(path.resolve(), (draft.workspace / "recipes").resolve()))
        draft.pip.append(f"-c {_shell_word(str(path))}")
        return
    draft.note(include[0], "changed", "its lines are copied into the recipe")
    refuse_conflict(text := read_text(path), path)
    for inner in logical_lines(text, str(path)):
        add_pip(draft, inner, arches, (*including, path.resolve()))


def _shell_word(value: str) -> str:
    return shlex.quote(value) if re.search(r"""[\s'"\\]""", value) else value


def _for_arches(requirement: str, arches: tuple[str, ...]) -> str:
    if arches == EVERY_ARCH:
        return requirement
    bare, hashes = split_hashes(requirement)
    bare, _, stated = bare.partition(";")
    marker = " or ".join(f'platform_machine == "{arch}"' for arch in arches)
    marker = f"({stated.strip()}) and ({marker})" if stated else marker
    return " ".join([f"{bare.strip()} ; {marker}", *(f"--hash={digest}" for digest in hashes)])
