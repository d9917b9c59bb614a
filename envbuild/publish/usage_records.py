"""Reading `install.usage` directories. Their files are users', so nothing in one is trusted."""

import os
import re
import stat
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from envbuild.model.usage import FORMAT, Use, deployment_key, generation_key
from envbuild.report import Reporter

KEPT_SECONDS = 365 * 24 * 3600
_NAME = re.compile(rf"{FORMAT}\.((\w+)-\w+)\.({'|'.join(Use)})\.(.*)", re.S)
_READ_BYTES = 4096


class Record(NamedTuple):
    path: Path
    generation: str
    use: Use
    who: str
    uid: int
    time: float

    def subject(self) -> str:
        """Its first line, or "" if that cannot be had or shown."""
        with suppress(OSError):
            file = os.open(self.path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
            try:
                line = os.fsdecode(os.read(file, _READ_BYTES)).partition("\n")[0]
            finally:
                os.close(file)
            return line if line.isprintable() else ""
        return ""


class UsageRecords:
    """Lists each directory once."""

    def __init__(self, reporter: Reporter) -> None:
        self._reporter = reporter
        self._listed: dict[str, dict[str, list[Record]]] = {}

    def of_deployment(self, usage: str | None, deployment: Path) -> list[Record]:
        if usage is None:
            return []
        if usage not in self._listed:
            self._listed[usage] = self._list(usage)
        return self._listed[usage].get(deployment_key(deployment), [])

    def of_generation(self, usage: str | None, generation: Path) -> list[Record]:
        key = generation_key(generation)
        return [r for r in self.of_deployment(usage, generation.parent) if r.generation == key]

    def remove_outdated(self) -> None:
        """A layer's record stays, since a layer may lie unused for years."""
        since = time.time() - KEPT_SECONDS
        for records in (each for listed in self._listed.values() for each in listed.values()):
            for record in records:
                if record.time < since and record.use is not Use.LAYER:
                    with suppress(OSError):
                        record.path.unlink()

    def _list(self, usage: str) -> dict[str, list[Record]]:
        records: dict[str, list[Record]] = {}
        try:
            names = os.listdir(usage)
        except OSError as error:
            self._reporter.warning(f"cannot read the usage records in {usage}: {error.strerror}")
            return records
        for found in filter(None, map(_NAME.fullmatch, names)):
            with suppress(OSError):
                path = Path(usage, found[0])
                if stat.S_ISREG((facts := path.lstat()).st_mode):
                    # Its owner can set any time, except that of the last change.
                    at = max(min(facts.st_mtime, facts.st_ctime), 0)
                    record = Record(path, found[1], Use(found[3]), found[4], facts.st_uid, at)
                    records.setdefault(found[2], []).append(record)
        return records
