"""pyproject.toml in its PEP 621, Poetry, Flit and PDM forms, through conda-lock's parser."""

import logging
import re
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest.mock import patch

from envbuild.errors import BadInput
from envbuild.importers.conda_spec import EVERY_ARCH
from envbuild.importers.draft import Draft, pip_name
from envbuild.importers.package_names import CONDA_NAMES
from envbuild.importers.pip_lines import add_pip
from envbuild.importers.sample import Sample
from envbuild.importers.toml_tables import Table
from envbuild.model.requirements import Line, canonical_name


def missing_extra(draft: Draft) -> BadInput:
    return BadInput(
        f"reading a {draft.format} needs envbuild's conda-lock extra",
        place=draft.place(),
        hint="pip install 'envbuild[conda-lock]'",
    )


def read_pyproject(draft: Draft, text: str) -> None:
    at = Table.parse(text, draft.place()).at
    entries = _entries(draft, text)
    draft.name = at("project.name", str) or at("tool.poetry.name", str)
    draft.set_platforms([*map(str, at("tool.conda-lock.platforms", list))])
    draft.channels = [*map(str, at("tool.conda-lock.channels", list))] or ["conda-forge"]
    sources = [s.get("url") for s in at("tool.poetry.source", list) if isinstance(s, dict)]
    for url in filter(None, [*at("tool.conda-lock.pip-repositories", list), *sources]):
        add_pip(draft, Line(f"--extra-index-url {url}", draft.place()))
    if python := at("project.requires-python", str):
        draft.add_spec(f"python {python}", draft.place())
    extras = at("project.optional-dependencies", dict)
    for entry in entries:
        if entry.category != "main":
            draft.note(entry.name, "dropped", f"it is optional ({_group(entry, extras)})")
        elif arches := _marked_arches(draft, entry.markers):
            is_conda_name = entry.name in at("tool.conda-lock.dependencies", dict)
            _add(draft, entry, arches, is_conda_name=is_conda_name)
        else:
            draft.note(entry.name, "dropped", f"it is for another platform: {entry.markers}")
    if "dependencies" in at("project.dynamic", list):
        draft.note("dynamic dependencies", "dropped", "import the file that they come from")
    for group in at("dependency-groups", dict):
        draft.note(f"dependency group {group}", "dropped", "it is optional")
    if any(spec.name != "python" for spec in draft.specs):
        detail = "they are taken from conda, as conda-lock does; move any that it lacks to `pip:`"
        draft.note("dependencies", "note", detail)


def _entries(draft: Draft, text: str) -> list[Any]:
    entries = []
    for variant in _poetry_variants(draft, text):
        stated = Table.parse(variant, draft.place()).at("tool.poetry.dependencies", dict)
        poetry = {canonical_name(name): value for name, value in stated.items()}
        for entry in _parse(draft, variant):
            own = poetry.get(canonical_name(entry.name))
            entry.markers = _with_poetry_conditions(entry.markers, own)
            entries.append(entry)
    return list({repr(entry): entry for entry in entries}.values())


def _poetry_variants(draft: Draft, text: str) -> Iterator[str]:
    """Yield the file once for each of an entry's constraints. conda-lock refuses a list."""
    document = Table.parse(text, draft.place())
    poetry = document.table("tool", "poetry")
    tables = [poetry.table("dependencies"), poetry.table("dev-dependencies")]
    tables += [poetry.table("group", g, "dependencies") for g in poetry.table("group").entries]
    lists = [
        (table.entries, name, choices)
        for table in tables
        for name, choices in table.entries.items()
        if isinstance(choices, list) and choices
    ]
    if not lists:
        yield text
        return
    try:
        import tomlkit  # It comes with conda-lock.
    except ImportError:
        raise missing_extra(draft) from None
    for index in range(max(len(choices) for _, _, choices in lists)):
        for entries, name, choices in lists:
            entries[name] = choices[index % len(choices)]
        yield tomlkit.dumps(document.entries)


def _group(entry: Any, extras: dict[str, Any]) -> str:
    """Return the extras that list an entry. conda-lock's parser calls the `test` extra `dev`."""
    name = canonical_name(entry.name)
    listing = (
        extra
        for extra, lines in extras.items()
        if isinstance(lines, list) and name in (pip_name(str(line)) for line in lines)
    )
    return ", ".join(listing) or str(entry.category)


def _with_poetry_conditions(marker: str | None, stated: object) -> str | None:
    """Add Poetry's `platform` and `python` conditions, which conda-lock's parser drops."""
    if not isinstance(stated, dict):
        return marker
    conditions = [marker] if marker else []
    if "platform" in stated:
        conditions.append(f'sys_platform == "{stated["platform"]}"')
    if "python" in stated:
        conditions.append(" or ".join(map(_python_marker, str(stated["python"]).split("||"))))
    return " and ".join(f"({c})" if len(conditions) > 1 else c for c in conditions) or None


def _python_marker(constraint: str) -> str:
    terms = []
    for sign, version in re.findall(r"([<>=!~^]*)\s*(\d[\d.]*\d|\d)", constraint):
        parts = version.split(".")
        if sign == "~":
            sign, version = "==", ".".join(parts[:2]) + ".*" * (len(parts) == 1)
        variable = "python_full_version" if version.count(".") > 1 else "python_version"
        terms.append(f'{variable} {">=" if sign == "^" else sign or "=="} "{version}"')
    return " and ".join(terms) or 'python_version >= "0"'


def _marked_arches(draft: Draft, marker: str | None) -> tuple[str, ...]:
    """Return the architectures for which a marker holds. One about Python is left to pip."""
    from packaging.markers import Marker

    if not marker:
        return EVERY_ARCH
    linux = {"os_name": "posix", "sys_platform": "linux", "platform_system": "Linux"}
    try:
        holds = Marker(marker).evaluate
        arches = tuple(arch for arch in EVERY_ARCH if holds(linux | {"platform_machine": arch}))
        return EVERY_ARCH if "python" in marker else arches
    except (ValueError, KeyError) as error:
        reason = str(error).partition("\n")[0]
        raise BadInput(
            f"the marker `{marker}` has no meaning: {reason}", place=draft.place()
        ) from None


def _parse(draft: Draft, text: str) -> list[Any]:
    # conda-lock fails on a file that has no [build-system] and no PEP 621 dependencies.
    if not re.search(r"^\s*\[\s*build-system", text, re.M):
        text += '\n[build-system]\nbuild-backend = "poetry"\n'
    was_disabled = logging.root.manager.disable
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            from conda_lock.src_parser.pyproject_toml import parse_pyproject_toml
        except ImportError:
            raise missing_extra(draft) from None
        copy, names = Path(scratch, "pyproject.toml"), Path(scratch, "names.json")
        copy.write_text(text, encoding="utf-8")
        names.write_text("{}")  # Without a table of names, conda-lock downloads one.
        logging.disable(logging.WARNING)
        try:
            # It would leave out, in silence, each entry whose marker it finds false or meaningless.
            with patch(f"{parse_pyproject_toml.__module__}.evaluate_marker", lambda *_: True):
                parsed = parse_pyproject_toml(copy, platforms=["linux-64"], mapping_url=str(names))
        except Exception as error:  # The parser checks little, and fails in many ways.
            reason = draft.without_secrets(str(error).partition("\n")[0])
            raise BadInput(f"conda-lock cannot read it: {reason}", place=draft.place()) from None
        finally:
            logging.disable(was_disabled)
    return list(parsed.dependencies["linux-64"])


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


def is_pyproject(sample: Sample) -> bool:
    return sample.file.name == "pyproject.toml" or sample.has_line(
        r"\s*\[(project|tool\.[\w.-]+)\]"
    )
