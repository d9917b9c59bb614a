"""The layout of the cache. No other module joins a path to its root."""

import os
from dataclasses import dataclass
from pathlib import Path

from envbuild.lock.model import Package
from envbuild.util.files import digest_of


def default_cache() -> Path:
    if stated := os.environ.get("ENVBUILD_CACHE_DIR"):
        return Path(stated).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "envbuild"


@dataclass(frozen=True)
class Cache:
    root: Path

    def archive(self, package: Package) -> Path:
        return self.root / "archives" / package.key / package.filename

    def unpacked(self, package: Package) -> Path:
        return self.root / "packages" / package.key

    def listing(self, package: Package) -> Path:
        return self.root / "listings" / f"{package.key}.json"

    def index_directory(self, url: str) -> Path:
        return self.root / "indexes" / digest_of(url)[:32]

    def usage_note(self, prefix: Path) -> Path:
        return self.root / "users" / f"{digest_of(str(prefix))}.json"

    @property
    def uv(self) -> Path:
        return self.root / "uv"

    @property
    def images(self) -> Path:
        return self.root / "images"

    def holds(self, path: Path) -> bool:
        return path.is_relative_to(self.root)

    def usage_notes(self) -> list[Path]:
        return sorted(self.root.glob("users/*.json"))

    def package_entries(self) -> list[Path]:
        """All that is kept under a package's key, which is each path's stem."""
        kinds = ("packages", "archives", "listings")
        return [path for kind in kinds for path in sorted((self.root / kind).glob("*"))]

    def scratch_folders(self) -> list[Path]:
        """Where a killed command may have left scratch files."""
        return [*self.root.glob("*/"), *self.root.glob("indexes/*/")]
