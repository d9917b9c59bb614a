"""An installed environment, and what envbuild keeps about it in its `.envbuild` directory."""

import json
import os
import stat
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from envbuild.errors import BadInput, Place
from envbuild.lock.installed import read_record
from envbuild.lock.stored import StoredLock
from envbuild.util.files import read_versioned_json, stays_inside, write_file
from envbuild.util.records import Schema, decode, reading

FORMAT = 1
STATE_DIRECTORY = ".envbuild"
BUILD_DIRECTORY = f"{STATE_DIRECTORY}/build"
FINISH_SCRIPT = f"{STATE_DIRECTORY}/finish.sh"
# That script finishes a foreign install, and leaves these at its start and at its end.
FINISH_MARKS = ("finish-started", "finish-ended")
# It then runs the checks, and leaves this if all of them ran and none failed.
PROOF_MARK = f"{STATE_DIRECTORY}/finish-proven"
CHECK_SCRIPT = f"{STATE_DIRECTORY}/check.sh"
# The files that were executable when the install ended, each closed by a NUL.
PROGRAM_LIST = f"{STATE_DIRECTORY}/programs"
# A packed environment's image, and the program that mounts it and then becomes its arguments.
IMAGE = f"{STATE_DIRECTORY}/image.squashfs"
ENTER = f"{STATE_DIRECTORY}/enter"
# The address of the site's Python index, for the layers that are built on the environment.
SITE_INDEX = f"{STATE_DIRECTORY}/python-index"


def may_be_installed(path: str) -> bool:
    """Whether a package may have a path: it stays inside a prefix, and out of envbuild's part."""
    return stays_inside(path) and os.path.normpath(path).partition("/")[0] != STATE_DIRECTORY


@dataclass(kw_only=True)
class InstallRecord:
    """How a prefix was made. Paths are relative to it."""

    # The path that is written into its files. For an image, it is not where they lie now.
    runtime_prefix: str
    # Installed on a host that could not run it.
    foreign: bool = False
    # The steps that could not be taken on that host, one line each.
    skipped: list[str] = field(default_factory=list)
    # The files that post-link and activate.d scripts wrote (to their sha256) or removed (to None).
    post_link_changes: dict[str, str | None] = field(default_factory=dict)
    # Each file that a wheel installed, to the wheel's name and the file's sha256.
    pip_files: dict[str, tuple[str, str]] = field(default_factory=dict)
    # Each conda file that a wheel would have overwritten, to that wheel's name. conda's was kept.
    pip_clashes: dict[str, str] = field(default_factory=dict)
    # Each oneAPI component that was captured, to the directory that `latest` stood for.
    oneapi: dict[str, str] = field(default_factory=dict)
    # Each activation script and modulefile, to its sha256.
    activation_files: dict[str, str] = field(default_factory=dict)
    # The absolute paths that activation names and that existed at create time, to their variable.
    activation_paths: dict[str, str] = field(default_factory=dict)
    # What its packages need and its lock lacks, one line each. Only another tool's lock has any.
    lacks: list[str] = field(default_factory=list)
    # For a layer: the generation that it is built on, and the links and scripts that come from it.
    base: str | None = None
    base_files: list[str] = field(default_factory=list)


_FORMAT_1_KEYS = """runtime_prefix foreign skipped post_link_changes pip_files pip_clashes oneapi
    activation_files activation_paths"""
_STORED = Schema({InstallRecord: _FORMAT_1_KEYS.split()})


class Prefix:
    """The directory of an environment. Its lock and its record are read when first used."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.state = path / STATE_DIRECTORY
        self.record_file = self.state / "install.json"

    @cached_property
    def stored_lock(self) -> StoredLock:
        return StoredLock.read(self.state)

    @cached_property
    def record(self) -> InstallRecord:
        stored = read_versioned_json(self.record_file, FORMAT)
        with reading(Place(str(self.record_file))):
            pip_files = stored.pop("pip_files", {}).items()
            record = decode(InstallRecord, {k: v for k, v in stored.items() if k != "format"})
            record.pip_files = {
                path: (str(name), str(sha256)) for path, (name, sha256) in pip_files
            }
            return record

    def save(self, record: InstallRecord) -> None:
        """Write the install record. Its wheels' files are too many for the schema, or to indent."""
        stored = _STORED.encode(replace(record, pip_files={}))
        stored |= {"pip_files": record.pip_files, "format": FORMAT}
        write_file(self.record_file, json.dumps(stored, sort_keys=True, check_circular=False))
        self.record = record

    @property
    def python(self) -> Path:
        return self.path / "bin" / "python"

    @property
    def is_packed(self) -> bool:
        """Whether its files lie in an image that this process has not mounted."""
        return (self.path / ENTER).exists()

    @property
    def is_finished(self) -> bool:
        """Whether finish.sh has run to its end."""
        return (self.state / FINISH_MARKS[1]).exists()

    @property
    def is_proven_by_finishing(self) -> bool:
        """Whether finish.sh has run all the checks, and none failed."""
        return os.path.exists(self.path / PROOF_MARK)

    @property
    def steps_left(self) -> list[str]:
        """The steps of a foreign install that finish.sh has yet to take."""
        # The record is large, and only an environment with that script can have any.
        has_script = os.path.exists(self.path / FINISH_SCRIPT)
        return self.record.skipped if has_script and not self.is_finished else []

    def was_changed_by_finishing(self, path: str) -> bool:
        """Whether a file, or for a removed one its directory, changed while finish.sh ran."""
        file = self.path / path
        try:
            start, end = ((self.state / name).stat().st_mtime_ns for name in FINISH_MARKS)
            changed = (file if os.path.lexists(file) else file.parent).lstat().st_mtime_ns
        except OSError:
            return False
        return start <= changed <= end

    def disabled_programs(self) -> list[str]:
        """Return the files that have lost their execute bit. That changes no size, time or hash."""
        try:
            programs = os.fsdecode((self.path / PROGRAM_LIST).read_bytes()).split("\0")
        except OSError:
            return []
        disabled = []
        for path in programs:
            with suppress(OSError):
                if not os.lstat(f"{self.path}/{path}").st_mode & stat.S_IXUSR:
                    disabled.append(os.path.normpath(path))
        return disabled

    def conda_records(self, faults: dict[str, str] | None = None) -> list[dict[str, Any]]:
        """Return the `conda-meta` record of each installed conda package.

        A damaged one is an error, unless `faults` is given to collect each path and its fault.
        """
        records = []
        for file in sorted((self.path / "conda-meta").glob("*.json")):
            record, fault = read_record(file)
            if fault and faults is None:
                raise BadInput(f"it is damaged: {fault}", place=Place(str(file)))
            if fault and faults is not None:
                faults[f"conda-meta/{file.name}"] = fault
            records += [record] if record else []
        return records
