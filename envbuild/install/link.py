"""Linking unpacked packages into a prefix, with py-rattler."""

import fcntl
import os
import posixpath
import tempfile
from contextlib import suppress
from pathlib import Path

import rattler
from rattler.exceptions import InstallerError

from envbuild.errors import InstallFailed, abridge, counted
from envbuild.install.settings import Settings
from envbuild.install.store import Unpacked, linker_error
from envbuild.lock.model import Lock, Package
from envbuild.prefix import Prefix
from envbuild.report import Reporter
from envbuild.util import urls
from envbuild.util.files import stays_inside, write_file
from envbuild.util.rattler_async import run_coroutine

_MAX_LINK_HOPS = 40


def link(
    reporter: Reporter,
    lock: Lock,
    unpacked: dict[str, Unpacked],
    prefix: Prefix,
    settings: Settings,
) -> None:
    _refuse_escapes(unpacked)
    # py-rattler names cache entries by build and guards them with flock. It gets a private cache
    # of links to the store, whose entries are named by hash.
    with tempfile.TemporaryDirectory(prefix="envbuild-link-", dir=_place_with_flock()) as view:
        records = [
            _record(package, unpacked[name], Path(view)) for name, package in lock.conda.items()
        ]
        work = rattler.install(
            records,
            prefix.path,
            cache_dir=Path(view),
            installed_packages=[],
            platform=rattler.Subdir(lock.stack.target.subdir),
            execute_link_scripts=False,
            show_progress=False,
            client=rattler.Client(),
            alternative_target_prefix=settings.runtime_prefix,
            config=rattler.Config.from_toml(f"allow-hard-links = {str(not settings.copy).lower()}"),
        )
        with reporter.progress(f"Linking {counted(len(records), 'package')}", 1) as advance:
            try:
                run_coroutine(work)
            except InstallerError as error:
                raise linker_error("cannot link the packages", error, prefix.path) from None
            advance(1)
    # conda takes a directory for an environment only if this file has content.
    write_file(prefix.path / "conda-meta" / "history", "# Installed by envbuild from a lock.\n")
    # py-rattler marks the prefix as a cache, which backup programs would then leave out.
    (prefix.path / "CACHEDIR.TAG").unlink(missing_ok=True)
    _report_clobbers(reporter, prefix)


def _place_with_flock() -> str | None:
    """TMPDIR may itself be on a parallel filesystem, but a node's own memory never is."""
    for folder in (tempfile.gettempdir(), "/dev/shm", "/tmp"):
        with suppress(OSError), tempfile.TemporaryFile(dir=folder) as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            return folder
    return None


def _record(package: Package, unpacked: Unpacked, view: Path) -> rattler.RepoDataRecord:
    record = rattler.PackageRecord.from_index_json(
        unpacked.directory / "info" / "index.json", package.size, unpacked.sha256, package.md5
    )
    if package.dependencies:  # A channel's index may correct what the archive says.
        record.depends = [f"{name} {at}".strip() for name, at in package.dependencies.items()]
    name = f"{record.name.normalized}-{record.version}-{record.build}"
    (view / name).symlink_to(unpacked.directory)
    (view / f"{name}.lock").write_bytes((1).to_bytes(8, "big") + bytes.fromhex(unpacked.sha256))
    url = urls.anonymous(package.url)
    if "${" in url:
        url = f"https://channel.invalid/{package.subdir}/{package.filename}"
    return rattler.RepoDataRecord(record, package.filename, url, url.rsplit("/", 2)[0])


def _refuse_escapes(unpacked: dict[str, Unpacked]) -> None:
    """One package's link to a directory outside would let another's files follow it."""
    links = {path: target for found in unpacked.values() for path, target in found.links.items()}
    folders = {path.rpartition("/")[0]: name for name, u in unpacked.items() for path in u.paths}
    # Few links have a name that any directory has, and only those need following.
    names = {part for folder in folders for part in folder.split("/")} | {"bin", "conda-meta"}
    if names.isdisjoint(path.rpartition("/")[2] for path in links):
        return
    for folder, name in (dict.fromkeys(["bin", "conda-meta"], "the linker") | folders).items():
        if not _resolves_inside(folder, links):
            raise InstallFailed(
                f"refusing to install {name}: '{folder}' is a link that leads outside the "
                "environment"
            )


def _resolves_inside(folder: str, links: dict[str, str]) -> bool:
    pending, reached, hops = folder.split("/"), ".", 0
    while pending:
        step = posixpath.normpath(f"{reached}/{pending.pop(0)}")
        if not stays_inside(step) or hops > _MAX_LINK_HOPS or links.get(step, "").startswith("/"):
            return False
        if step in links:
            pending[:0] = links[step].split("/")
            hops += 1
        else:
            reached = step
    return True


def _report_clobbers(reporter: Reporter, prefix: Prefix) -> None:
    losers = prefix.path / "__clobbers__"
    for name in sorted(os.listdir(losers)) if losers.is_dir() else ():
        files = [
            str(p.relative_to(losers / name)) for p in (losers / name).rglob("*") if not p.is_dir()
        ]
        if files:
            reporter.warning(
                f"other packages replaced files of {name}: {abridge(sorted(files), 3)}"
            )
