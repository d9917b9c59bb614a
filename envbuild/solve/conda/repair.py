"""One name's records without those that py-rattler cannot read, since one must not stop a solve."""

import json
from collections.abc import Callable
from typing import Any

from rattler import Channel, RepoDataRecord, SparseRepoData

from envbuild.fetch.index_scan import REMOVED, TABLES, V3


def load_records(
    channel: Channel, subdir: str, document: bytes, on_unreadable: Callable[[str], None]
) -> list[RepoDataRecord]:
    """Raises ValueError if `document` is not JSON."""
    records = _loaded(channel, subdir, document)
    if records is None:
        parsed = json.loads(document.decode(errors="replace"))

        def readable(table: dict[str, Any], nest: Callable[[Any], Any]) -> dict[str, Any]:
            alone = {file: json.dumps(nest({file: table[file]})).encode() for file in table}
            bad = {file for file in table if _loaded(channel, subdir, alone[file]) is None}
            for file in sorted(bad):
                on_unreadable(file)
            return {file: record for file, record in table.items() if file not in bad}

        kept: dict[str, Any] = {V3: {}, REMOVED: removed_files(document)}
        for key in parsed.keys() & TABLES:
            kept[key] = readable(parsed[key], lambda one: {key: one})  # noqa: B023
        for key, table in parsed.get(V3, {}).items():
            kept[V3][key] = readable(table, lambda one: {V3: {key: one}})  # noqa: B023
        records = _loaded(channel, subdir, json.dumps(kept).encode())
    # The order breaks the solver's ties, so it must not depend on how the index was written.
    return sorted(records or [], key=lambda record: record.file_name)


def removed_files(document: bytes) -> list[str]:
    listed = json.loads(document.decode(errors="replace")).get(REMOVED)
    files = listed if isinstance(listed, list) else []
    return [f for f in files if isinstance(f, str) and f.endswith((".conda", ".tar.bz2"))]


def _loaded(channel: Channel, subdir: str, document: bytes) -> list[RepoDataRecord] | None:
    try:
        return SparseRepoData.from_bytes(channel, subdir, document).load_all_records()
    except Exception:  # py-rattler's errors share no base class.
        return None
