"""Reading what a pip package's file says of itself."""

import re
import tarfile
import zipfile
from email.message import Message
from email.parser import HeaderParser
from pathlib import Path
from typing import NamedTuple

from envbuild.errors import DownloadFailed
from envbuild.fetch import http, trust
from envbuild.fetch.fetcher import Fetcher
from envbuild.fetch.packages import fetch_package
from envbuild.lock.model import Lock, Package
from envbuild.solve.pip.request import PipRequest
from envbuild.util import urls
from envbuild.util.files import discard, hash_file


class Inspected(NamedTuple):
    package: Package
    metadata: Message


def inspect(fetcher: Fetcher, request: PipRequest, package: Package) -> Inspected:
    text = _served_metadata(fetcher, request.lock, package)
    if text is None:
        package, file = with_hashes(fetcher, request.lock, package)
        try:
            text = "" if package.commit else _read(package, file)
        except (tarfile.TarError, zipfile.BadZipFile, EOFError) as error:
            raise DownloadFailed(f"{package.filename} is not a readable archive: {error}") from None
    allowed = request.allowed_hashes(package.name)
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
    return Inspected(package, metadata)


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


def _served_metadata(fetcher: Fetcher, lock: Lock, package: Package) -> str | None:
    """Many indexes serve a wheel's metadata beside it, which spares a large download."""
    worth_it = package.sha256 and (package.size or 0) > 1 << 20 and not package.needs_build
    if (
        not worth_it
        or fetcher.offline
        or urls.is_local(package.url)
        or fetcher.cache.archive(package).exists()
    ):
        return None
    trusted = trust.trusted_hosts(lock.stack.pip)
    try:
        with http.get(f"{package.url}.metadata", trusted_hosts=trusted) as response:
            text = response.content.decode(errors="replace")
    except http.Failure:
        return None
    return text if text.startswith("Metadata-Version") else None


def _read(package: Package, file: Path) -> str:
    """The core metadata, which an sdist may lack."""
    name = r"(\./)?[^/]+/PKG-INFO" if package.needs_build else r"[^/]+\.dist-info/METADATA"
    if zipfile.is_zipfile(file):
        with zipfile.ZipFile(file) as zipped:
            found = (zipped.read(path) for path in zipped.namelist() if re.fullmatch(name, path))
            return next(found, b"").decode(errors="replace")
    with tarfile.open(file) as archive:
        for member in archive:
            if re.fullmatch(name, member.name) and (data := archive.extractfile(member)):
                return data.read().decode(errors="replace")
    return ""
