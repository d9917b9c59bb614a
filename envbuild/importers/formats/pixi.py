"""A pixi manifest's default environment, from pixi.toml or from pyproject.toml's `tool.pixi`."""

import re
from collections.abc import Iterator
from typing import Any

from envbuild.errors import BadInput
from envbuild.importers.conda_spec import EVERY_ARCH
from envbuild.importers.draft import Draft, add_variable
from envbuild.importers.pip_lines import add_pip
from envbuild.importers.sample import Sample
from envbuild.importers.toml_tables import Table
from envbuild.knowledge.platforms import known_arch
from envbuild.model.requirements import Line
from envbuild.util.versions import minor_version

_LEFT_OUT = {
    "tasks": "envbuild runs no tasks",
    "activation.scripts": "state their variables under activation.env",
    "build-dependencies": "they only build the package",
    "constraints": "add those that you need under `dependencies`",
}
_BRACKET_KEYS = ("build-number", "when", "extras", "flags")
_INDEX_OPTIONS = {"index-url": "-i", "extra-index-urls": "--extra-index-url", "find-links": "-f"}


def read_pixi(draft: Draft, text: str) -> None:
    document = Table.parse(text, draft.place())
    embedded = document.table("tool", "pixi")
    manifest = embedded if embedded.entries else document
    workspace = manifest.table("workspace" if "workspace" in manifest.entries else "project")
    features = _default_features(draft, manifest)
    draft.name = workspace.at("name", str) or document.at("project.name", str)
    draft.refuses_defaults = True
    stated = [entry for table in (*features, workspace) for entry in table.at("channels", list)]
    draft.channels = _by_priority(stated)
    platforms = [[*map(str, table.at("platforms", list))] for table in (workspace, *features)]
    draft.set_platforms([p for p in platforms[0] if all(p in of for of in platforms if of)])
    if cutoff := workspace.entries.get("exclude-newer"):
        draft.note("exclude-newer", "dropped", f"add `exclude_newer: {cutoff}` to the recipe")
    if embedded.entries:
        _add_project(draft, document.table("project"))
    _add_index_options(draft, workspace.table("pypi-options"))
    for feature in features:
        _add_feature(draft, feature)


def _default_features(draft: Draft, manifest: Table) -> list[Table]:
    environments = manifest.table("environments").entries
    for name in environments.keys() - {"default"}:
        draft.note(f"environment {name}", "dropped", "only the default environment is imported")
    default = environments.get("default", [])
    choice = Table(default if isinstance(default, dict) else {"features": default}, draft.place())
    named = [manifest.table("feature", str(name)) for name in choice.at("features", list)]
    return named if choice.entries.get("no-default-feature") else [*named, manifest]


def _by_priority(channels: list[Any]) -> list[str]:
    tables = [entry if isinstance(entry, dict) else {"channel": entry} for entry in channels]
    tables.sort(key=lambda table: -p if isinstance(p := table.get("priority"), int) else 0)
    return list(dict.fromkeys(str(table.get("channel")) for table in tables))


def _add_project(draft: Draft, project: Table) -> None:
    """Add a project's own dependencies, which pixi takes from PyPI."""
    if python := project.at("requires-python", str):
        draft.add_spec(f"python {python}", draft.place())
    for line in project.at("dependencies", list):
        add_pip(draft, Line(str(line), draft.place()))


def _add_feature(draft: Draft, feature: Table) -> None:
    _add_index_options(draft, feature.table("pypi-options"))
    if cuda := feature.table("system-requirements").entries.get("cuda"):
        draft.cuda = [minor_version(str(cuda))]
        draft.note("system-requirements.cuda", "key", f'cuda: "{draft.cuda[0]}"')
    for key, parse in (("dependencies", _conda_spec), ("pypi-dependencies", _pip_line)):
        for name, stated, arches in _entries(draft, feature, key):
            details = stated if isinstance(stated, dict) else {"version": stated}
            text = parse(draft, name, details)
            if text is None:
                draft.note(name, "dropped", "it is built from a source that conda cannot name")
            elif key == "dependencies":
                draft.add_spec(text, draft.place(), arches)
            else:
                add_pip(draft, Line(text, draft.place()), arches)
    for table in (feature, *(table for table, arches in _targets(draft, feature) if arches)):
        for name, value in table.table("activation", "env").entries.items():
            add_variable(draft, name, re.sub(r"\$([A-Za-z_]\w*)", r"${\1}", str(value)))
    for path, reason in _LEFT_OUT.items():
        if feature.at(path, list if path.endswith("scripts") else dict):
            draft.note(path, "dropped", reason)


def _targets(draft: Draft, feature: Table) -> Iterator[tuple[Table, tuple[str, ...]]]:
    """Yield the platforms' tables, general ones first: a more exact entry replaces theirs."""
    for name in sorted(
        feature.table("target").entries, key=lambda name: (name != "unix", len(name))
    ):
        arch = known_arch(name)
        arches = EVERY_ARCH if name in ("unix", "linux") else (arch,) if arch else ()
        if not arches:
            draft.note(f"target.{name}", "dropped", "it is for another platform")
        yield feature.table("target", name), arches


def _entries(draft: Draft, feature: Table, key: str) -> Iterator[tuple[str, Any, tuple[str, ...]]]:
    by_name: dict[str, dict[str, Any]] = {}
    for table, arches in ((feature, EVERY_ARCH), *_targets(draft, feature)):
        for name, stated in table.table(key).entries.items():
            if not isinstance(stated, str | dict):
                raise BadInput(f"{key}.{name} must be a string or a table", place=draft.place())
            by_name.setdefault(name, {}).update(dict.fromkeys(arches, stated))
    for name, by_arch in by_name.items():
        for stated in {repr(stated): stated for stated in by_arch.values()}.values():
            yield name, stated, tuple(arch for arch in EVERY_ARCH if by_arch.get(arch) == stated)


def _conda_spec(draft: Draft, name: str, stated: dict[str, Any]) -> str | None:
    if stated.keys() & {"path", "git"}:
        return None
    if "url" in stated:
        return str(stated["url"])
    version, build = stated.get("version", "*"), stated.get("build", "")
    channel = f"{stated['channel']}::" if "channel" in stated else ""
    pairs = []
    for key, value in stated.items():
        if key in _BRACKET_KEYS and not isinstance(value, dict):
            written = f"[{','.join(map(str, value))}]" if isinstance(value, list) else f'"{value}"'
            pairs.append(f"{key.replace('-', '_')}={written}")
        elif key not in ("version", "build", "channel"):
            draft.note(f"{name}.{key}", "dropped", f"{name} is kept without this condition")
    spec = f"{channel}{name} {version if build or version != '*' else ''} {build}".strip()
    return f"{spec}[{', '.join(pairs)}]" if pairs else spec


def _pip_line(draft: Draft, name: str, stated: dict[str, Any]) -> str:
    marker = f" ; {stated['env-markers']}" if stated.get("env-markers") else ""
    extras = f"[{','.join(map(str, stated['extras']))}]" if stated.get("extras") else ""
    if "path" in stated:
        if marker:
            draft.note(f"{name}.env-markers", "dropped", "a path cannot have a marker")
        path = str(stated["path"])
        return path if path.startswith(("/", ".")) else f"./{path}"
    if "git" in stated:
        revision = "".join(f"@{stated[key]}" for key in ("rev", "tag", "branch") if key in stated)
        folder = f"#subdirectory={stated['subdirectory']}" if "subdirectory" in stated else ""
        repository = str(stated["git"]).removeprefix("git+")
        return f"{name}{extras} @ git+{repository}{revision}{folder}{marker}"
    if "url" in stated:
        return f"{name}{extras} @ {stated['url']}{marker}"
    version = str(stated.get("version", "*"))
    index = f" --extra-index-url {stated['index']}" if "index" in stated else ""
    return f"{name}{extras}{'' if version == '*' else version}{marker}{index}"


def _add_index_options(draft: Draft, options: Table) -> None:
    for key, stated in options.entries.items():
        if key not in _INDEX_OPTIONS:
            draft.note(f"pypi-options.{key}", "dropped", "a recipe has no such key")
            continue
        for entry in stated if isinstance(stated, list) else [stated]:
            location = next(iter(entry.values()), "") if isinstance(entry, dict) else entry
            add_pip(draft, Line(f"{_INDEX_OPTIONS[key]} {location}", draft.place()))


def is_pixi(sample: Sample) -> bool:
    if sample.file.name == "pixi.toml" or sample.has_line(r"\s*\[tool\.pixi\b"):
        return True
    return sample.has_line(r"\s*\[(workspace|project)\]") and sample.has_line(
        r"\s*\[dependencies\]"
    )
