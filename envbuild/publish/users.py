"""Who may still be using a generation."""

import errno
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from envbuild.errors import BadInput
from envbuild.install.permissions import user_name
from envbuild.model.usage import Use, usage_directory_of, writing_directory
from envbuild.prefix import Prefix
from envbuild.publish.holds import holder
from envbuild.publish.log import utc_time
from envbuild.publish.processes import Process, running_processes
from envbuild.publish.usage_records import Record, UsageRecords
from envbuild.report import Reporter
from envbuild.util.path_probe import PathProbe

DAY = 24 * 3600
# How long a job may run, and how long it may wait and run.
GRACE_SECONDS = 14 * DAY
JOB_SECONDS = 30 * DAY


class Users:
    def __init__(self, reporter: Reporter) -> None:
        self.records = UsageRecords(reporter)
        self._paths = PathProbe()

    @cached_property
    def _processes(self) -> list[Process]:
        return running_processes()

    def look_again(self, generation: Path) -> None:
        """Take in the generation's records as they are now, and the processes that are new."""
        self.records.forget(usage_directory(generation))
        self._processes = running_processes(known=self._processes)

    def reasons_to_spare(self, generation: Path, usage: str | None = None) -> Iterator[str]:
        if who := holder(generation):
            yield f"it is held by {who}"
        for process in self._processes:
            if process.uses(generation):
                who = user_name(process.uid)
                yield f"process {process.pid} ({process.name}) of {who} uses it"
        usage = usage or usage_directory(generation)
        for record in self.records.of_generation(usage, generation):
            if reason := self._reason(record):
                yield reason
        if usage in self.records.closed:
            yield f"you may not list {usage}, whose records may name it"

    def _reason(self, record: Record) -> str | None:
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
        if is_recent or (is_here and record.has_a_living_shell()):
            return f"{who} loaded it on {day}, and may still be using it"
        return None

    def _has_ended(self, load: Record) -> bool:
        """Known only on the host of the load, and only if all that user's processes can be seen.

        /proc shows the variables that a shell started with, so an idle one is known by its id.
        """
        shells = load.shells()
        if load.who.rpartition("@")[2] != os.uname().nodename or shells is None:
            return False
        if any(os.path.exists(f"/proc/{pid}") for pid in shells):
            return False
        if os.geteuid() == 0 or load.uid == os.geteuid():
            return True
        sees_others = any(process.uid != os.geteuid() for process in self._processes)
        return sees_others and not any(p.uid == load.uid and p.is_opaque for p in self._processes)

    def _may_exist(self, layer: str, owner: int) -> bool:
        """A home that is closed to the admin, not mounted here or not answering proves nothing."""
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


def usage_directory(generation: Path) -> str | None:
    """Return where a generation's users leave their records, if anywhere."""
    with suppress(BadInput):
        stored = Prefix(generation).stored_lock
        usage = usage_directory_of(generation, stored.stack, stored.variant)
        return writing_directory(usage, generation)
    return None


def days_kept(generation: Path) -> int:
    """Return how long a plain `gc` keeps a generation after it was last current.

    Nodes may mount the root read-only, and then leave no records in it.
    """
    with suppress(BadInput):
        if Prefix(generation).stored_lock.stack.target.install.own_usage_directory:
            return GRACE_SECONDS // DAY
    return 90
