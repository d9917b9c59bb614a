"""The layout of the cache. No other module joins a path to its root."""

import errno
import os
import re
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from envbuild.errors import InstallFailed
from envbuild.lock.model import Package
from envbuild.util.files import digest_of
from envbuild.util.urls import Location

# `gc` removes an index that no command has read for this long.
INDEX_IDLE_SECONDS = 30 * 24 * 3600
# The directory with a package's own files, in its entry under `unpacked`.
UNPACKED_FILES = "files"
_ROOT_STORE = ".store-"
_HINT = "set ENVBUILD_CACHE_DIR to a directory that you can write to"


def default_cache() -> Path:
    """Return `$ENVBUILD_CACHE_DIR`, or else `envbuild` in the user's cache directory."""
    if stated := os.environ.get("ENVBUILD_CACHE_DIR"):
        return Path(stated).absolute()
    base = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    if base == "~/.cache":
        raise InstallFailed("this needs a cache, and there is no home directory for it", hint=_HINT)
    return Path(base).absolute() / "envbuild"


@dataclass(frozen=True)
class Cache:
    """The paths in one cache. With no `directory`, the usual one is found on first use."""

    directory: Path | None = None

    @cached_property
    def root(self) -> Path:
        return self.directory or default_cache()

    def is_writable(self, path: Path | None = None) -> bool:
        """Return whether this user can add to, or make, the directory `path` or the root."""
        try:
            path = path or self.root
        except InstallFailed:
            return False
        nearest = next(folder for folder in (path, *path.parents) if os.path.exists(folder))
        return os.path.isdir(nearest) and os.access(nearest, os.W_OK | os.X_OK)

    def require_writable(self, path: Path, why: str) -> None:
        if not self.is_writable(path):
            raise InstallFailed(f"{why}, and the cache {self.root} cannot be written", hint=_HINT)

    def explain(self, error: OSError) -> InstallFailed | None:
        """Return the error to show if `error` means that the cache is closed to this user."""
        closed = (errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOTDIR)
        if error.errno in closed and isinstance(error.filename, str | Path):
            path = Path(error.filename)
            with suppress(InstallFailed):
                if self.holds(path) or self.root.is_relative_to(path):
                    reason = f"{error.strerror} ({path})"
                    return InstallFailed(f"cannot use the cache: {reason}", hint=_HINT)
        return None

    def archive(self, package: Package) -> Path:
        return self.root / "archives" / package.key / package.filename

    def unpacked(self, package: Package) -> Path:
        return self.entry(package.key)

    def entry(self, key: str) -> Path:
        """Return the place of an unpacked package or built wheel."""
        return self.root / "packages" / key

    def listing(self, package: Package) -> Path:
        return self.root / "listings" / f"{package.key}.json"

    def builds(self, package: Package) -> Path:
        """Return the directory for the wheels that were built from this source, and their logs."""
        return self.root / "builds" / package.key

    def index_directory(self, location: Location) -> Path:
        return self.root / "indexes" / digest_of(location.recorded)[:32]

    def shards(self, location: Location) -> Path:
        return self.index_directory(location) / "shards"

    def usage_note(self, prefix: Path) -> Path:
        return self.root / "users" / f"{digest_of(str(prefix))}.json"

    @property
    def uv(self) -> Path:
        """uv's cache.

        Each user of a shared cache has their own, since uv's files follow the umask.
        """
        return self.root / "uv" / str(os.getuid())

    @property
    def images(self) -> Path:
        return self.root / "images"

    def holds(self, path: Path) -> bool:
        return path.is_relative_to(self.root)

    def usage_notes(self) -> list[Path]:
        return sorted(self.root.glob("users/*.json"))

    def last_change_of_usage(self) -> int:
        """Return a value that differs once a usage note has been written or removed."""
        with suppress(OSError):
            return (self.root / "users").stat().st_mtime_ns
        return 0

    def package_entries(self) -> list[Path]:
        """Return all that is kept under a package's key. The key is each path's stem."""
        kinds = ("packages", "archives", "listings", "builds")
        return [path for kind in kinds for path in sorted((self.root / kind).glob("*"))]

    def idle_indexes(self) -> list[Path]:
        """Return the index directories that no command has read for a long time."""
        since = time.time() - INDEX_IDLE_SECONDS
        return [
            folder
            for folder in sorted(self.root.glob("indexes/*/"))
            if re.fullmatch("[0-9a-f]{32}", folder.name) and folder.stat().st_mtime < since
        ]

    def scratch_folders(self) -> list[Path]:
        """Return the directories in which a killed command may have left scratch files."""
        return [
            self.root,
            *self.root.glob("*/"),
            *self.root.glob("packages/*/"),
            *self.root.glob("packages/*/bytecode-*/"),
            *self.root.glob("indexes/*/"),
            *self.root.glob("indexes/*/shards/"),
        ]


def root_store(root: Path, gid: int, mode: int) -> Cache:
    """Return a root's store for this user's files of one group and mode.

    It is laid out as a cache is, and holds only unpacked packages.
    """
    return Cache(root / f"{_ROOT_STORE}{os.geteuid()}-{gid}-{mode:03o}")


def root_stores(root: Path) -> list[Cache]:
    """Return all the stores of a root that this user may read."""
    found = (path for path in root.glob(f"{_ROOT_STORE}[0-9]*") if not path.is_symlink())
    return [Cache(path) for path in sorted(found) if os.access(path, os.R_OK | os.X_OK)]
