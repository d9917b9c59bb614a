"""pyproject.toml in its PEP 621, Poetry, Flit and PDM forms, through conda-lock's parser."""

import logging
import re
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any

from envbuild.config.platforms import SUBDIRS
from envbuild.config.requirements import Line
from envbuild.errors import BadInput
from envbuild.importers.draft import Draft
from envbuild.importers.package_names import CONDA_NAMES
from envbuild.importers.pip_lines import add_pip

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

_OTHER_PLATFORMS = ("osx-64", "osx-arm64", "win-64")


def missing_extra(draft: Draft) -> BadInput:
    return BadInput(
        f"reading a {draft.format} needs envbuild's conda-lock extra",
        place=draft.place(),
        hint="pip install 'envbuild[conda-lock]'",
    )


def read_pyproject(draft: Draft, text: str) -> None:
    try:
        document = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise BadInput(f"this is not valid TOML: {error}", place=draft.place()) from None
    by_platform = _parse(draft, text)
    project, tool = document.get("project", {}), document.get("tool", {})
    settings = tool.get("conda-lock", {})
    draft.name = str(project.get("name") or tool.get("poetry", {}).get("name") or "")
    draft.set_platforms([str(platform) for platform in settings.get("platforms", [])])
    draft.channels = [str(channel) for channel in settings.get("channels", ["conda-forge"])]
    sources = [source.get("url") for source in tool.get("poetry", {}).get("source", [])]
    for url in filter(None, [*settings.get("pip-repositories", []), *sources]):
        add_pip(draft, Line(f"--extra-index-url {url}", draft.place()))
    if python := project.get("requires-python"):
        draft.add_spec(f"python {python}", draft.place())
    distinct = {repr(entry): entry for entries in by_platform.values() for entry in entries}
    for entry in distinct.values():
        arches = tuple(arch for arch, subdir in SUBDIRS.items() if entry in by_platform[subdir])
        if entry.category != "main":
            draft.note(entry.name, "dropped", f"it is optional ({entry.category})")
        elif not arches:
            draft.note(entry.name, "dropped", f"it is for another platform: {entry.markers}")
        else:
            _add(draft, entry, arches, is_conda_name=entry.name in settings.get("dependencies", {}))
    if "dependencies" in project.get("dynamic", []):
        draft.note("dynamic dependencies", "dropped", "import the file that they come from")
    for group in document.get("dependency-groups", {}):
        draft.note(f"dependency group {group}", "dropped", "it is optional")
    if any(spec.name != "python" for spec in draft.specs):
        detail = "they are taken from conda, as conda-lock does; move any that it lacks to `pip:`"
        draft.note("dependencies", "note", detail)


def _parse(draft: Draft, text: str) -> dict[str, list[Any]]:
    try:
        from conda_lock.src_parser.pyproject_toml import parse_pyproject_toml
    except ImportError:
        raise missing_extra(draft) from None
    # conda-lock fails on a file that has no [build-system] and no PEP 621 dependencies.
    if not re.search(r"^\s*\[\s*build-system", text, re.M):
        text += '\n[build-system]\nbuild-backend = "poetry"\n'
    was_disabled = logging.root.manager.disable
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        copy, names = Path(scratch, "pyproject.toml"), Path(scratch, "names.json")
        copy.write_text(text, encoding="utf-8")
        names.write_text("{}")  # Without a table of names, conda-lock downloads one.
        logging.disable(logging.WARNING)
        try:
            platforms = [*SUBDIRS.values(), *_OTHER_PLATFORMS]
            parsed = parse_pyproject_toml(copy, platforms=platforms, mapping_url=str(names))
        except Exception as error:  # The parser checks little, and fails in many ways.
            reason = draft.without_secrets(str(error).partition("\n")[0])
            raise BadInput(f"conda-lock cannot read it: {reason}", place=draft.place()) from None
        finally:
            logging.disable(was_disabled)
    return dict(parsed.dependencies)


def _add(draft: Draft, entry: Any, arches: tuple[str, ...], *, is_conda_name: bool) -> None:
    version = getattr(entry, "version", None)
    condition = re.sub(r"(^|[,|])(?=\d)", r"\1==", (version or "").replace(" ", ""))
    condition = "" if condition == "*" else condition
    # A conda spec can state neither extras nor a condition on Python.
    needs_pip = version is None or entry.extras or "python" in (entry.markers or "")
    if entry.manager == "conda" and not needs_pip:
        name = entry.name if is_conda_name else CONDA_NAMES.get(entry.name, entry.name)
        if name != entry.name:
            draft.note(entry.name, "changed", f"conda calls it {name}")
        condition = re.sub(r"==(?=[\d.]+\*)", "", condition)
        draft.add_spec(f"{name} {condition} {entry.build or ''}", draft.place(), arches)
        return
    extras = f"[{','.join(entry.extras)}]" if entry.extras else ""
    location = f" @ {_location(entry)}" if version is None else ""
    marker = f" ; {entry.markers}" if entry.markers else ""
    add_pip(draft, Line(f"{entry.name}{extras}{condition}{location}{marker}", draft.place()))


def _location(entry: Any) -> str:
    if hasattr(entry, "vcs"):
        revision = f"@{entry.rev}" if entry.rev else ""
        folder = f"#subdirectory={entry.subdirectory}" if entry.subdirectory else ""
        return f"git+{entry.source.removeprefix('git+')}{revision}{folder}"
    if hasattr(entry, "path"):
        return str(entry.path) if entry.path.startswith(("/", ".")) else f"./{entry.path}"
    return "#".join([entry.url, *(digest.replace(":", "=") for digest in entry.hashes if digest)])
