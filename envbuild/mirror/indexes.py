"""The files through which clients read a mirror: repodata, index pages and channels.yaml."""

from collections import defaultdict
from collections.abc import Iterable
from html import escape
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import quote

from envbuild.util.nodes import quoted

PYPI_INDEX = "pypi/simple"


def repodata(subdirs: Iterable[str], files: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Each `<channel>/<subdir>/repodata.json` and its content."""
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


def index_pages(files: dict[str, Any]) -> dict[str, str]:
    """The pages of a simple Python index. Git bundles lie beside the wheels, unlisted."""
    projects: dict[str, dict[str, str]] = defaultdict(dict)
    for path, entry in sorted(files.items()):
        if "record" not in entry and not path.endswith(".bundle"):
            project, name = path.split("/")[-2:]
            projects[project][name] = f"{quote(name)}#sha256={entry['sha256']}"
    pages = {f"{PYPI_INDEX}/{name}/index.html": _page(links) for name, links in projects.items()}
    return pages | {f"{PYPI_INDEX}/index.html": _page({name: f"{name}/" for name in projects})}


def channels_text(channels: dict[str, Any]) -> str:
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
    return "\n".join([*lines, "pypi:", f"  index: ./{PYPI_INDEX}", ""])


def _page(links: dict[str, str]) -> str:
    anchors = (f'<a href="{escape(to)}">{escape(text)}</a><br>' for text, to in links.items())
    return "\n".join(["<!DOCTYPE html>", "<html><body>", *anchors, "</body></html>", ""])
