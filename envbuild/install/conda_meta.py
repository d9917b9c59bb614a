"""The `conda-meta` directory, by which conda, mamba and pixi know an environment (CEP 32)."""

import json
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from envbuild.install.conda_archive import PathEntry
from envbuild.install.layout import Layout, PlacedPackage
from envbuild.lock.model import Lock, Package
from envbuild.util.files import write_file
from envbuild.util.urls import Location
from envbuild.version import VERSION

_HARD_LINK, _COPY = 1, 3
# Every user reads the records, and has no business with the admin's cache.
_NO_CACHE = "/nonexistent"
_NO_CHANNEL = "https://channel.invalid"


class CondaMeta:
    """Writes the records of one prefix.

    What the lock took from a channel's index corrects what an archive says of itself.
    """

    def __init__(self, prefix: Path, lock: Lock, *, is_copy: bool) -> None:
        self._folder, self._lock, self._is_copy = prefix / "conda-meta", lock, is_copy
        self._states_needs = any(package.dependencies for package in lock.conda.values())
        self._requested: dict[str, list[str]] = {}
        for spec in dict.fromkeys(lock.requested):
            # A channel's URL may hold a placeholder for a secret.
            plain = spec.text.rpartition("::")[2] if "://" in spec.text else spec.text
            self._requested.setdefault(spec.name, []).append(plain)

    def write(self, layout: Layout) -> None:
        """Write each package's record, and the history."""
        for placed in layout.packages:
            self.write_record(placed)
        write_file(self._folder / "history", self._history(layout))

    def write_record(self, placed: PlacedPackage, compiled: Sequence[str] = ()) -> None:
        """Write one package's record. `compiled` are the `.pyc` files that the install added."""
        unpacked = placed.unpacked
        record = self._description(unpacked.package, unpacked.contents.record)
        stem = f"{unpacked.package.name}-{record['version']}-{record['build']}"
        entries = [_as_installed(path, entry) for path, entry in placed.declared.items()]
        entries += [{"_path": path, "path_type": "pyc_file"} for path in compiled]
        record |= unpacked.archive | {
            "files": [*placed.declared, *compiled],
            "paths_data": {"paths_version": 1, "paths": entries},
            "extracted_package_dir": f"{_NO_CACHE}/{stem}",
            "package_tarball_full_path": f"{_NO_CACHE}/{record['fn']}",
            "link": {
                "source": f"{_NO_CACHE}/{stem}",
                "type": _COPY if self._is_copy else _HARD_LINK,
            },
        }
        file = self._folder / f"{stem}.json"
        file.unlink(missing_ok=True)  # A package may have put a link there.
        file.write_text(json.dumps(record, check_circular=False))

    def _description(self, package: Package, archived: dict[str, Any]) -> dict[str, Any]:
        """Return the keys of a record that describe the package, and not its files."""
        record: dict[str, Any] = {"build_number": 0, "depends": [], "constrains": [], "license": ""}
        record |= {"arch": None, "platform": None, "subdir": package.subdir, "timestamp": 0}
        record |= {key: value for key, value in archived.items() if value is not None}
        is_from_recipe = self._lock.stack.is_from_recipe
        if is_from_recipe or self._states_needs:  # An explicit file states none.
            record["depends"] = [f"{n} {at}".strip() for n, at in package.dependencies.items()]
        if is_from_recipe and (package.size or package.license):  # Else an edit brought the entry.
            record |= {"constrains": list(package.constrains), "license": package.license or ""}
            record["build_number"] = package.build_number
            record["timestamp"] = package.timestamp or record["timestamp"]
            if package.track_features:
                record["track_features"] = " ".join(package.track_features)
        if package.python_site_packages_path:
            record["python_site_packages_path"] = package.python_site_packages_path
        if record.get("noarch") is True:  # As packages from before 2017 have it.
            record["noarch"] = "generic"
        record["requested_specs"] = self._requested.get(package.name, [])
        return record | self._origin(package)

    def _origin(self, package: Package) -> dict[str, str]:
        """Return the keys that say where a package came from, with no secret or placeholder."""
        url = Location(package.url).anonymous
        if "${" in url:
            url = f"{_NO_CHANNEL}/{package.subdir}/{package.filename}"
        channel = Location(self._lock.channels.get(package.channel, "")).anonymous
        if not (package.index_subdir and channel) or "${" in channel:
            channel = url.rsplit("/", 2)[0]
        return {"fn": package.filename, "url": url, "channel": channel}

    def _history(self, layout: Layout) -> str:
        """Return a history of one action.

        It has the newest package's date, so that one lock always gives the same text.
        """
        packages = [self._lock.conda[each.unpacked.package.name] for each in layout.packages]
        newest = max((package.built_at for package in packages), default=0)
        specs = []
        for package in packages:
            specs += self._requested.get(package.name, [])
        lines = [
            time.strftime("==> %Y-%m-%d %H:%M:%S <==", time.gmtime(newest)),
            "# cmd: envbuild create",
            f"# envbuild version: {VERSION}",
            *(
                f"+{self._channel_label(p)}/{p.subdir}::{p.name}-{p.version}-{p.build}"
                for p in packages
            ),
            f"# update specs: {specs}",
        ]
        return "\n".join([*lines, ""])

    def _channel_label(self, package: Package) -> str:
        is_name = package.channel and "://" not in package.channel and "${" not in package.channel
        return package.channel if is_name else self._origin(package)["channel"]


def _as_installed(path: str, entry: PathEntry) -> PathEntry:
    """Return a package's entry of `paths.json` as the record lists it."""
    is_verbatim = entry.get("path_type") != "softlink" and not entry.get("prefix_placeholder")
    known = {"sha256_in_prefix": entry["sha256"]} if is_verbatim and "sha256" in entry else {}
    return known | entry | {"_path": path}
