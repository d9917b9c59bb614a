"""Wheels of metadata alone, by which uv sees what conda supplies, or could."""

import zipfile
from collections.abc import Iterable
from pathlib import Path

from packaging.version import Version

from envbuild.fetch.metadata import Metadata
from envbuild.util.files import remove


def write_stub(folder: Path, metadata: Metadata) -> Path:
    version = Version(metadata.version)
    stem = f"{metadata.name.replace('-', '_')}-{version}"
    lines = ["Metadata-Version: 2.1", f"Name: {metadata.name}", f"Version: {version}"]
    lines += [f"Provides-Extra: {extra}" for extra in metadata.extras]
    lines += [f"Requires-Dist: {line}" for line in metadata.requires]
    # uv would remember a stub that had no requirements by its path.
    path = folder / ("with-extras" if metadata.requires else "") / f"{stem}-py3-none-any.whl"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with zipfile.ZipFile(path, "w") as wheel:
            wheel.writestr(f"{stem}.dist-info/METADATA", "\n".join([*lines, ""]))
    return path


def write_index(folder: Path, releases: Iterable[Metadata]) -> str:
    """Write a simple index of stubs, and return its URL."""
    links: dict[str, list[str]] = {}
    for release in releases:
        url = write_stub(folder / "files", release).as_uri()
        link = f'<a href="{url}" data-upload-time="2000-01-01T00:00:00Z">{url.split("/")[-1]}</a>'
        links.setdefault(release.name, []).append(link)
    index = folder / "simple"
    remove(index)
    index.mkdir(parents=True)
    for name, lines in links.items():
        (index / name).mkdir()
        (index / name / "index.html").write_text("\n".join(lines))
    return index.as_uri()
