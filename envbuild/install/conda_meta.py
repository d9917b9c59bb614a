"""The `conda-meta` directory, by which conda, mamba and pixi know an environment."""

import json
from pathlib import Path

from envbuild.install.layout import Placed
from envbuild.util import urls
from envbuild.util.files import json_text, write_file

FROZEN = "conda-meta/frozen"
_HARD_LINK, _COPY = 1, 3
_FROZEN_MESSAGE = (
    "envbuild made this environment from a lock, and other people's jobs may be using it. "
    "Change its recipe, and run `envbuild create`."
)


def write_record(prefix: Path, placed: Placed, *, is_copy: bool) -> None:
    unpacked = placed.unpacked
    package, record = unpacked.package, dict(unpacked.contents.record)
    url = urls.anonymous(package.url)
    if "${" in url:
        url = f"https://channel.invalid/{package.subdir}/{package.filename}"
    if package.dependencies:  # A channel's index may correct what the archive says.
        record["depends"] = [f"{name} {at}".strip() for name, at in package.dependencies.items()]
    entries = [
        entry if entry["_path"] == path else entry | {"_path": path}
        for path, entry in placed.declared.items()
    ]
    known = {"md5": package.md5, "size": package.size, "sha256": unpacked.sha256}
    record = {"build_number": 0, "depends": [], "subdir": package.subdir} | record
    record |= {key: value for key, value in known.items() if value}
    record |= {"fn": package.filename, "url": url, "channel": url.rsplit("/", 2)[0]}
    record["files"] = list(placed.declared)
    record["paths_data"] = {"paths_version": 1, "paths": entries}
    record["link"] = {"source": str(unpacked.directory), "type": _COPY if is_copy else _HARD_LINK}
    name = f"{package.name}-{record['version']}-{record['build']}.json"
    file = prefix / "conda-meta" / name
    file.unlink(missing_ok=True)  # A package may have put a link there.
    file.write_text(json.dumps(record, check_circular=False))


def write_history(prefix: Path) -> None:
    """conda takes a directory for an environment only if this file has content."""
    write_file(prefix / "conda-meta" / "history", "# Installed by envbuild from a lock.\n")


def freeze(prefix: Path, message: str = _FROZEN_MESSAGE) -> None:
    """Make conda refuse to change the environment (CEP 22)."""
    write_file(prefix / FROZEN, json_text({"message": message}))
