"""The files through which clients read a mirror: repodata, index pages and channels.yaml."""

from collections.abc import Iterable
from html import escape
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import quote

from envbuild.util.files import safe_name
from envbuild.util.nodes import quoted

PYPI_INDEX = "pypi/simple"
# It has an index for each one that a recipe's `indexes` names. The files lie with the others.
_PINNED_INDEXES = "pypi/indexes"


def repodata(subdirs: Iterable[str], files: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Return the content of each `<channel>/<subdir>/repodata.json`, by that path."""
    indexes: dict[str, dict[str, Any]] = {
        subdir: {
            "info": {"subdir": PurePosixPath(subdir).name},
            "packages": {},
            "packages.conda": {},
            "repodata_version": 1,
        }
        for subdir in subdirs
    }
    for path, entry in files.items():
        if "record" in entry:
            subdir, _, name = path.rpartition("/")
            section = "packages.conda" if name.endswith(".conda") else "packages"
            indexes[subdir][section][name] = entry["record"]
            # Where the channel's `base_url` keeps its files, for locks that are solved from here.
            if "origin" in entry:
                indexes[subdir]["info"]["origin_base_url"] = entry["origin"]
    return {f"{subdir}/repodata.json": index for subdir, index in indexes.items()}


def index_pages(files: dict[str, Any], pinned: Iterable[str]) -> dict[str, str]:
    """Return the pages of the Python indexes, by path. Git bundles lie there too, unlisted."""
    indexes: dict[str, dict[str, list[str]]] = {_folder(name): {} for name in ("", *pinned)}
    for path, entry in sorted(files.items()):
        if "record" not in entry and not path.endswith(".bundle"):
            project, name = path.split("/")[-2:]
            for index in listing_indexes(entry):
                start = f"../../../simple/{project}/" if index else ""
                link = f"{start}{quote(name)}#sha256={entry['sha256']}"
                anchors = indexes.setdefault(_folder(index), {}).setdefault(project, [])
                anchors.append(_anchor(name, link, entry.get("not_after")))
    pages: dict[str, str] = {}
    for folder, projects in indexes.items():
        pages |= {f"{folder}/{name}/index.html": _page(links) for name, links in projects.items()}
        pages[f"{folder}/index.html"] = _page(_anchor(name, f"{name}/") for name in projects)
    return pages


def listing_indexes(entry: dict[str, Any]) -> list[str]:
    """Return the indexes that list a pip package's file. The usual one has the empty name."""
    return list(entry.get("indexes", [""]))


def channels_text(channels: dict[str, Any], pinned: Iterable[str]) -> str:
    """Return the channels.yaml that makes envbuild use the mirror."""
    lines = [
        "# Written by `envbuild mirror`, which replaces it. Use it with --channels.",
        "format: 1",
        "channels:" if channels else "channels: {}",
    ]
    for name, entry in sorted(channels.items()):
        lines.append(f"  {quoted(name)}:")
        lines += [f"    url: {quoted(entry['url'])}"] if entry["url"] else []
        lines.append(f"    mirrors: [{quoted(f'./{name}')}]")
        lines += [f"    platforms: [{', '.join(entry['platforms'])}]"] if entry["platforms"] else []
    lines += ["pypi:", f"  index: ./{PYPI_INDEX}"]
    entries = [f"    {quoted(n)}: {{url: {quoted(f'./{_folder(n)}')}}}" for n in sorted(pinned)]
    return "\n".join([*lines, *(["  indexes:", *entries] if entries else []), ""])


def _folder(index: str) -> str:
    return f"{_PINNED_INDEXES}/{safe_name(index, 'Python index')}" if index else PYPI_INDEX


def _anchor(text: str, link: str, date: str | None = None) -> str:
    dated = f' data-upload-time="{escape(date)}"' if date else ""
    return f'<a href="{escape(link)}"{dated}>{escape(text)}</a><br>'


def _page(anchors: Iterable[str]) -> str:
    return "\n".join(["<!DOCTYPE html>", "<html><body>", *anchors, "</body></html>", ""])
