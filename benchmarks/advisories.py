"""A generated database of OSV records, with the size and the shapes of PyPI's.

That has three kinds. Most report a malicious package, and name a version or two. GitHub's list
every affected version, for TensorFlow under three names. PyPA's repeat many of GitHub's.
"""

import json
import random
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from envbuild.util.files import replacing

PYPI_RECORDS = 20_000
_MALICIOUS_SHARE, _REPEATED_SHARE = 0.55, 0.6
# The projects that stacks hold: each one's share of 1,000 advisories, and its latest major version.
_POPULAR = {
    "tensorflow": (80, 2),
    "pillow": (12, 12),
    "torch": (6, 2),
    "urllib3": (4, 2),
    "tornado": (4, 6),
    "jinja2": (3, 3),
    "pip": (3, 26),
    "numpy": (2, 2),
    "requests": (2, 2),
    "setuptools": (2, 80),
    "jupyterlab": (2, 4),
    "scipy": (1, 1),
    "scikit-learn": (1, 1),
    "tqdm": (1, 4),
    "idna": (1, 4),
}
_Record = dict[str, Any]


def write_advisories(file: Path, count: int) -> None:
    """Write a zip file of `count` records. The same count always gives the same records."""
    records = _records(random.Random(count))
    with replacing(file) as scratch, zipfile.ZipFile(scratch, "w", zipfile.ZIP_DEFLATED) as archive:
        for _ in range(count):
            record = next(records)
            archive.writestr(f"{record['id']}.json", json.dumps(record, indent=2))


def _records(chance: random.Random) -> Iterator[_Record]:
    words = ["".join(chance.choices("etaoinshrdlu", k=chance.randint(2, 9))) for _ in range(2000)]
    others = {f"project-{number}": (1, chance.randint(1, 5)) for number in range(876)}
    projects = _POPULAR | others
    shares = [share for share, _ in projects.values()]
    # An advisory may give two records, so it is drawn less often than its share of those.
    advisories = (1 - _MALICIOUS_SHARE) / (1 + _REPEATED_SHARE)
    # Even a few records then give a finding, so that `audit` always takes the same steps.
    yield _record(chance, "GHSA-first", [], "first", [_affected("idna", _releases(4), -1)])
    for number in range(10**9):
        text = " ".join(chance.choices(words, k=chance.randint(40, 400)))
        if chance.random() < _MALICIOUS_SHARE / (_MALICIOUS_SHARE + advisories):
            entry = {"package": _package(f"malicious-{number}"), "versions": ["1.0.0", "1.0.1"]}
            yield _record(chance, f"MAL-2025-{number}", [], text[:400], [entry])
            continue
        (name,) = chance.choices(list(projects), shares)
        names = [name, f"{name}-cpu", f"{name}-gpu"] if name == "tensorflow" else [name]
        releases = _releases(projects[name][1])
        fixed = chance.randrange(1, len(releases))
        entries = [_affected(each, releases, fixed) for each in names]
        cve, ghsa = f"CVE-2025-{number}", f"GHSA-{number:04x}-{chance.getrandbits(16):04x}-2c3f"
        yield _record(chance, ghsa, [cve], text, entries)
        if chance.random() < _REPEATED_SHARE:
            yield _record(chance, f"PYSEC-2025-{number}", [cve, ghsa], text[:600], entries[:1])


def _releases(latest_major: int) -> list[str]:
    """Return up to 180 versions, in order."""
    majors = range(max(0, latest_major - 4), latest_major + 1)
    return [
        f"{major}.{minor}.{end}"
        for major in majors
        for minor in range(12)
        for end in ("0rc1", "0", "1")
    ]


def _package(name: str) -> _Record:
    return {"name": name, "ecosystem": "PyPI", "purl": f"pkg:pypi/{name}"}


def _affected(name: str, releases: list[str], fixed: int) -> _Record:
    events = [{"introduced": "0"}, {"fixed": releases[fixed]}]
    ranges = [{"type": "ECOSYSTEM", "events": events}]
    return {"package": _package(name), "ranges": ranges, "versions": releases[:fixed]}


def _record(
    chance: random.Random, id: str, aliases: list[str], text: str, affected: list[_Record]
) -> _Record:
    links = [f"https://example.org/commit/{chance.getrandbits(160):040x}" for _ in range(6)]
    return {
        "schema_version": "1.7.3",
        "id": id,
        "published": "2025-01-01T00:00:00Z",
        "modified": "2025-06-01T00:00:00Z",
        "aliases": aliases,
        **({} if id.startswith("PYSEC") else {"summary": text[:70]}),
        "details": text,
        "affected": affected,
        "references": [{"type": "WEB", "url": link} for link in links],
        "database_specific": {"cwe_ids": ["CWE-20"], "severity": "MODERATE"},
    }
