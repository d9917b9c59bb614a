"""The OSV schema's rules for ranges and versions."""

import pytest
from packaging.version import Version

from envbuild.audit.osv import read_advisory

TWO_BRANCHES = "fixed=2.3 introduced=2.0 fixed=1.10 introduced=1.2"


def judge(version, events="", versions=(), kind="ECOSYSTEM"):
    pairs = [dict([event.split("=")]) for event in events.split()]
    entry = {"package": {"ecosystem": "PyPI", "name": "A_b"}, "versions": list(versions)}
    entry["ranges"] = [{"type": kind, "events": pairs}] if pairs else []
    (affected,) = read_advisory({"id": "X-1", "affected": [entry]}).affected
    assert affected.distribution == "a-b"
    return tuple(affected.judge(Version(version)))


@pytest.mark.parametrize(
    ("version", "events", "verdict"),
    [
        ("1.1", TWO_BRANCHES, (False, None)),
        ("1.2", TWO_BRANCHES, (True, "1.10")),
        ("1.9", TWO_BRANCHES, (True, "1.10")),
        ("1.10.0", TWO_BRANCHES, (False, None)),
        ("2.3rc1", TWO_BRANCHES, (True, "2.3")),
        ("0.dev1", "introduced=0", (True, None)),
        ("1.5", "introduced=0 last_affected=1.5", (True, None)),
        ("1.5.1", "introduced=0 last_affected=1.5", (False, None)),
        ("1.5", "introduced=1.5 last_affected=1.5", (True, None)),
        ("2.0", "introduced=1 fixed=2.0 introduced=2.0 fixed=3", (True, "3")),
        ("2.0", "introduced=0 limit=2.0", (False, None)),
        ("2.0", "introduced=0 limit=2.0 limit=*", (True, None)),
        ("1.0", "introduced=0 fixed=trunk", (None, None)),
    ],
)
def test_ranges(version, events, verdict):
    assert judge(version, events) == verdict


def test_listed_versions_count_beside_ranges_and_commits_do_not():
    assert judge("1.0", versions=["1.0.0"]) == (True, None)
    assert judge("3.0", "introduced=0 fixed=2", ["3"]) == (True, None)
    assert judge("1.0", "introduced=0 fixed=1234", ["0.9"], "GIT") == (False, None)
    assert judge("1.0", "introduced=0 fixed=1234", kind="GIT") == (None, None)
