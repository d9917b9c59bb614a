"""Who may still be using a generation."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from envbuild.errors import BadInput
from envbuild.install.permissions import user_name
from envbuild.model.usage import Use
from envbuild.prefix import Prefix
from envbuild.publish.holds import holder
from envbuild.publish.log import utc_time
from envbuild.publish.processes import Process, running_processes
from envbuild.publish.usage_records import Record, UsageRecords
from envbuild.report import Reporter

DAY = 24 * 3600
# How long a job may run, and how long it may wait and run.
GRACE_SECONDS = 14 * DAY
JOB_SECONDS = 30 * DAY


class Users:
    def __init__(self, reporter: Reporter) -> None:
        self.records = UsageRecords(reporter)

    @cached_property
    def _processes(self) -> list[Process]:
        return running_processes()

    def reasons_to_spare(self, generation: Path, usage: str | None = None) -> Iterator[str]:
        if who := holder(generation):
            yield f"it is held by {who}"
        for process in self._processes:
            if process.uses(generation):
                who = user_name(process.uid)
                yield f"process {process.pid} ({process.name}) of {who} uses it"
        for record in self.records.of_generation(usage or usage_directory(generation), generation):
            if reason := self._reason(record):
                yield reason

    def _reason(self, record: Record) -> str | None:
        who, day = user_name(record.uid), utc_time(record.time)[:10]
        age = time.time() - record.time
        if record.use is Use.LAYER:
            layer = record.subject()
            return (
                f"the layer {layer} of {who} is built on it" if _may_exist(layer, record) else None
            )
        if record.use is Use.JOB:
            job = f" ({subject[:200]})" if (subject := record.subject()) else ""
            return f"a job of {who} from {day} names it{job}" if age < JOB_SECONDS else None
        if age < GRACE_SECONDS and not self._has_ended(record):
            return f"{who} loaded it on {day}, and may still be using it"
        return None

    def _has_ended(self, load: Record) -> bool:
        """Known only on the host of the load, and only if all that user's processes can be seen."""
        if load.who.rpartition("@")[2].split(".")[0] != os.uname().nodename.split(".")[0]:
            return False
        if os.geteuid() == 0 or load.uid == os.geteuid():
            return True
        sees_others = any(process.uid != os.geteuid() for process in self._processes)
        return sees_others and not any(p.uid == load.uid and p.is_opaque for p in self._processes)


def usage_directory(generation: Path) -> str | None:
    with suppress(BadInput):
        return Prefix(generation).stored_lock.stack.target.install.usage
    return None


def _may_exist(layer: str, record: Record) -> bool:
    """A home that is closed to the admin, or is not mounted on this host, proves nothing."""
    if not os.path.isabs(layer):
        return False
    for path in (Path(layer), *Path(layer).parents):
        try:
            owner = path.stat().st_uid
        except (FileNotFoundError, NotADirectoryError):
            continue
        except PermissionError:
            return True
        except OSError:
            return False
        is_beside = path == Path(layer).parent and path != path.parent
        return path == Path(layer) or not (is_beside or owner == record.uid)
    return False
