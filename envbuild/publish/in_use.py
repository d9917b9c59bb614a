"""Whether a generation may still be in use, so that it must not be removed.

There are three kinds of evidence: an admin's hold, the processes of this host, and usage records.
"""

from __future__ import annotations

import errno
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from envbuild.install.permissions import user_name
from envbuild.model.usage import Use
from envbuild.publish.deployment import holder
from envbuild.publish.host_processes import HostProcesses, start_ticks
from envbuild.publish.root_records import utc_time
from envbuild.publish.usage_records import UsageRecord, UsageRecords, usage_directory
from envbuild.report import Reporter
from envbuild.util.path_probe import PathProbe

DAY = 24 * 3600
# How long a job may run, and how long it may wait and run.
GRACE_SECONDS = 14 * DAY
JOB_SECONDS = 30 * DAY


class Users:
    """The users of generations, as far as this host can tell. It reads the processes once."""

    def __init__(self, reporter: Reporter) -> None:
        self.records = UsageRecords(reporter)
        self._paths = PathProbe()

    @cached_property
    def _processes(self) -> HostProcesses:
        return HostProcesses()

    def look_again(self, generation: Path) -> None:
        """Take in the generation's records as they are now, and the processes that are new."""
        self.records.look_again(usage_directory(generation))
        self._processes.look_again()

    def reasons_to_spare(self, generation: Path, usage: str | None = None) -> Iterator[str]:
        """Yield each reason to think that a generation is in use.

        `usage` is the directory of its records, if that is not the one that its lock names.
        """
        if who := holder(generation):
            yield f"it is held by {who}"
        for process in self._processes.using(generation):
            who = user_name(process.uid)
            yield f"process {process.pid} ({process.name}) of {who} uses it"
        usage = usage or usage_directory(generation)
        for record in self.records.of_generation(usage, generation):
            if reason := self._reason(record):
                yield reason
        if usage in self.records.closed:
            yield f"you may not list {usage}, whose records may name it"

    def _reason(self, record: UsageRecord) -> str | None:
        """Say how a record shows that its generation may be in use, or None if it is outdated."""
        who, day = user_name(record.uid), utc_time(record.time)[:10]
        age = time.time() - record.time
        if record.use is Use.LAYER:
            if not os.access(record.path, os.R_OK):
                return f"a layer of {who} is built on it"
            layer = record.subject()
            exists = self._may_exist(layer, record.uid)
            return f"the layer {layer} of {who} is built on it" if exists else None
        if record.use is Use.JOB:
            job = f" ({subject[:200]})" if (subject := record.subject()) else ""
            return f"a job of {who} from {day} names it{job}" if age < JOB_SECONDS else None
        is_here = record.who.rpartition("@")[2].partition("~")[0] == os.uname().nodename
        is_recent = age < GRACE_SECONDS and not self._has_ended(record)
        if is_recent or (is_here and _has_a_living_shell(record)):
            return f"{who} loaded it on {day}, and may still be using it"
        return None

    def _has_ended(self, load: UsageRecord) -> bool:
        """Whether nothing that came of a load can still be running.

        That is known only on the host of the load, and only if all that user's processes can be
        seen. /proc shows only the variables that a shell started with, so an idle one is known by
        its id.
        """
        shells = load.shells()
        if load.who.rpartition("@")[2] != os.uname().nodename or shells is None:
            return False
        if any(os.path.exists(f"/proc/{pid}") for pid in shells):
            return False
        return self._processes.shows_all_of(load.uid)

    def _may_exist(self, layer: str, owner: int) -> bool:
        """Whether a layer is there, or may be.

        A home that is closed to the admin, not mounted here or not answering proves nothing.
        """
        if not os.path.isabs(layer):
            return False
        for path in (Path(layer), *Path(layer).parents):
            try:
                uid = self._paths.stat(path).st_uid
            except (FileNotFoundError, NotADirectoryError):
                continue
            except OSError as error:
                return error.errno not in (errno.ENAMETOOLONG, errno.ELOOP)
            is_beside = path == Path(layer).parent and path != path.parent
            return path == Path(layer) or not (is_beside or uid == owner)
        return False


def _has_a_living_shell(load: UsageRecord) -> bool:
    """Whether one of the shells that a load record names is still running on this host."""
    for pid in load.noted_shells():
        with suppress(OSError):
            folder = Path(f"/proc/{pid}")
            booted = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)
            started = booted + int(start_ticks(folder)) / os.sysconf("SC_CLK_TCK")
            # A later holder of the id started after the record. A second allows for coarse clocks.
            if folder.stat().st_uid == load.uid and started <= load.path.lstat().st_ctime + 1:
                return True
    return False
