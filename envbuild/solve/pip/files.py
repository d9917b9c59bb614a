"""Choosing each pip package's file for the target, and reading what it says of itself."""

import re
import tarfile
import tempfile
import zipfile
from email.message import Message
from email.parser import HeaderParser
from pathlib import Path
from typing import Any, NamedTuple

from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from envbuild.errors import DownloadFailed, Unsatisfiable
from envbuild.fetch import http
from envbuild.fetch.fetcher import Fetcher
from envbuild.fetch.git import check_out
from envbuild.fetch.packages import fetch_package
from envbuild.fetch.pypi import parse_toml
from envbuild.lock.model import Lock, Package
from envbuild.solve.pip.request import PipRequest
from envbuild.util import urls
from envbuild.util.files import discard, hash_file

_LEGACY_BUILD = ["setuptools>=40.8.0", "wheel"]


class Inspected(NamedTuple):
    package: Package
    metadata: Message
    build_requires: list[str]


def choose_file(entry: dict[str, Any], request: PipRequest, folder: Path) -> Package:
    """From one of uv's pylock entries: the best wheel, else the sdist or the commit."""
    name, version = entry["name"], entry.get("version", "")
    if vcs := entry.get("vcs"):
        remote = vcs.get("url") or urls.as_url(vcs["path"], folder)
        part = f"#subdirectory={vcs['subdirectory']}" if vcs.get("subdirectory") else ""
        return Package(
            name, version, "pip", f"git+{urls.without_secrets(remote)}@{vcs['commit-id']}{part}", {}
        )
    offered = [
        Package(
            name,
            version,
            "pip",
            urls.without_secrets(file["url"]).partition("#")[0],
            {},
            sha256=file.get("hashes", {}).get("sha256"),
            size=file.get("size"),
        )
        for file in entry["files"]
    ]
    ranked = sorted(
        (rank, p.filename, p) for p in offered if (rank := _rank(p, request)) is not None
    )
    if not ranked:
        raise Unsatisfiable(f"{name} {version} has no file for {request.lock.stack.target.label}")
    allowed = _allowed_hashes(name, request)
    return next((p for *_, p in ranked if f"sha256:{p.sha256}" in allowed), ranked[0][2])


def inspect(fetcher: Fetcher, request: PipRequest, package: Package) -> Inspected:
    text, project = _served_metadata(fetcher, package), ""
    if text is None:
        package, file = with_hashes(fetcher, request.lock, package)
        try:
            text, project = _read(package, file)
        except (tarfile.TarError, zipfile.BadZipFile, EOFError) as error:
            raise DownloadFailed(f"{package.filename} is not a readable archive: {error}") from None
    allowed = _allowed_hashes(package.name, request)
    if allowed and f"sha256:{package.sha256}" not in allowed:
        line = next(w.line for w in request.wanted if w.name == package.name and w.hashes)
        raise DownloadFailed(
            f"{package.filename} has sha256 {package.sha256}, which no --hash allows",
            place=request.lock.stack.places.get(line),
        )
    metadata = HeaderParser().parsestr(text)
    licence = metadata["License-Expression"] or metadata["License"] or ""
    is_short = len(licence) < 80 and "\n" not in licence and licence not in ("", "UNKNOWN")
    package = package._replace(license=licence if is_short else None)
    return Inspected(package, metadata, _build_requires(project) if package.needs_build else [])


def with_hashes(fetcher: Fetcher, lock: Lock, package: Package) -> tuple[Package, Path]:
    """Fetch a package, and add the hashes and size that its index did not state."""
    file = fetch_package(fetcher, lock, package)
    if package.commit:
        return package, file
    hashed = package._replace(
        sha256=package.sha256 or hash_file(file),
        md5=package.md5 or (hash_file(file, "md5") if package.manager == "conda" else None),
        size=file.stat().st_size,
    )
    target = fetcher.cache.archive(hashed)
    if target != file:  # Kept under its URL, it could later stand for other bytes.
        target.parent.mkdir(exist_ok=True)
        file.replace(target)
        discard(file.parent)
    return hashed, target


def _allowed_hashes(name: str, request: PipRequest) -> set[str]:
    return {
        digest.lower()
        for wanted in request.wanted
        if wanted.name == name
        for digest in wanted.hashes
    }


def _rank(package: Package, request: PipRequest) -> int | None:
    if package.needs_build:
        return len(request.tag_ranks) + 1
    try:
        tags = parse_wheel_filename(package.filename)[3]
    except InvalidWheelFilename:
        return None
    return min((request.tag_ranks[tag] for tag in tags if tag in request.tag_ranks), default=None)


def _served_metadata(fetcher: Fetcher, package: Package) -> str | None:
    """Many indexes serve a wheel's metadata beside it, which spares a large download."""
    worth_it = package.sha256 and (package.size or 0) > 1 << 20 and not package.needs_build
    if (
        not worth_it
        or fetcher.offline
        or urls.is_local(package.url)
        or fetcher.cache.archive(package).exists()
    ):
        return None
    try:
        with http.get(f"{package.url}.metadata") as response:
            text = response.content.decode(errors="replace")
    except http.Failure:
        return None
    return text if text.startswith("Metadata-Version") else None


def _read(package: Package, file: Path) -> tuple[str, str]:
    """The core metadata and the pyproject.toml. Either may be empty."""
    if package.commit:
        with tempfile.TemporaryDirectory() as folder:
            check_out(file, package, Path(folder))
            project = Path(folder, package.subdirectory, "pyproject.toml")
            return "", project.read_text(errors="replace") if project.is_file() else ""
    wanted = re.compile(
        r"(?:\./)?[^/]+/(PKG-INFO|pyproject\.toml)"
        if package.needs_build
        else r"[^/]+\.dist-info/(METADATA)"
    )
    found = {}
    if zipfile.is_zipfile(file):
        with zipfile.ZipFile(file) as zipped:
            found = {
                m[1]: zipped.read(m[0]) for n in zipped.namelist() if (m := wanted.fullmatch(n))
            }
    else:
        with tarfile.open(file) as archive:
            for member in archive:
                if (match := wanted.fullmatch(member.name)) and (
                    data := archive.extractfile(member)
                ):
                    found[match[1]] = data.read()
    metadata = found.get("METADATA") or found.get("PKG-INFO", b"")
    return metadata.decode(errors="replace"), found.get("pyproject.toml", b"").decode(
        errors="replace"
    )


def _build_requires(project: str) -> list[str]:
    try:
        system = parse_toml(project).get("build-system", {})
    except ValueError:
        system = {}
    requires = [str(line) for line in system.get("requires", _LEGACY_BUILD)]
    # Before version 70.1, setuptools asks for `wheel` only when the build starts.
    uses_setuptools = system.get("build-backend", "setuptools").startswith("setuptools")
    return list(dict.fromkeys([*requires, *(_LEGACY_BUILD if uses_setuptools else [])]))
