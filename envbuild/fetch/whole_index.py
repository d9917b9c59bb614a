"""A `repodata.json`, read by name through its name table."""

import json
import os
import weakref
from contextlib import suppress

from envbuild.fetch.index_files import Format, IndexFile
from envbuild.fetch.index_scan import REMOVED, V3, scan_index

INDEX_LIMIT = 1 << 30
WHOLE = Format(
    ("repodata.json.zst", "repodata.json"), "note.json", ".json", INDEX_LIMIT, scan_index
)


class WholeIndex:
    def __init__(self, folder: str, file: IndexFile) -> None:
        self.folder, self.table = folder, file.table
        self._copy = file.path if file.is_copy else None
        # It stays open, since another command may replace it with a newer one.
        self._descriptor = os.open(file.path, os.O_RDONLY)
        weakref.finalize(self, os.close, self._descriptor)

    def is_at_hand(self, name: str) -> bool:
        return True

    def forget(self) -> None:
        if self._copy:
            with suppress(OSError):
                self._copy.unlink()

    def read(self, name: str) -> bytes | None:
        if not (entry := self.table.get(name)):
            return None
        members = {REMOVED: json.dumps(entry.pop(REMOVED, [])).encode()}
        v3: dict[str, bytes] = {}
        for table, spans in entry.items():
            pieces = (os.pread(self._descriptor, end - start, start) for start, end in spans)
            outer, _, key = table.rpartition("/")
            (v3 if outer else members)[key] = b"{%s}" % b",".join(pieces)
        return _object(members | {V3: _object(v3)})


def _object(members: dict[str, bytes]) -> bytes:
    return b"{%s}" % b",".join(b'"%s":%s' % (key.encode(), text) for key, text in members.items())
