"""An index without the records that py-rattler cannot read, since one must not stop a solve."""

import json
from typing import Any

from rattler import Channel, MatchSpec, SparseRepoData

from envbuild.errors import DownloadFailed
from envbuild.fetch.fetcher import Fetcher
from envbuild.fetch.index import Index, forget
from envbuild.util import urls

_Records = list[tuple[str, Any]]


def repaired(fetcher: Fetcher, index: Index) -> str:
    document = _document(fetcher, index)
    tables = {}
    for key in ("packages", "packages.conda"):
        table = document.get(key)
        records = list(table.items()) if isinstance(table, dict) else []
        tables[key] = dict(_readable(key, records))
        for name in (name for name, _ in records if name not in tables[key]):
            fetcher.reporter.detail(f"ignored the unreadable record {name}")
    info = document.get("info")
    base = info.get("base_url") if isinstance(info, dict) else None
    return json.dumps(tables | ({"info": {"base_url": base}} if isinstance(base, str) else {}))


def _document(fetcher: Fetcher, index: Index) -> dict[str, Any]:
    try:
        document = json.loads(index.path.read_bytes())
        if isinstance(document, dict):
            return document
    except ValueError:
        pass
    forget(fetcher, index)
    raise DownloadFailed(
        f"the index {urls.without_secrets(index.url)} is truncated, or is not JSON",
        hint="try again, or add a mirror to channels.yaml",
    )


def _readable(key: str, records: _Records) -> _Records:
    """Halve the list until each bad record stands alone."""
    data = json.dumps({key: dict(records)}).encode()
    try:
        for record in SparseRepoData.from_bytes(
            Channel("unused"), "noarch", data
        ).load_all_records():
            for spec in (*record.depends, *record.constrains):
                MatchSpec(spec)
    except Exception:  # py-rattler's errors share no base class.
        middle = len(records) // 2
        return _readable(key, records[:middle]) + _readable(key, records[middle:]) if middle else []
    return records
