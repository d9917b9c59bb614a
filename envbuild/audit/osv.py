"""An OSV record, and the schema's rules for which versions it affects."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from packaging.version import Version

from envbuild.model.requirements import canonical_name
from envbuild.solve.pip.provided import as_version

# At one version, a range starts before it ends.
_EVENTS = ("fixed", "introduced", "last_affected", "limit")
_BEGINNING = Version("0.dev0")
# A project's records list the same versions, and every stack is judged by all of them.
_as_version = lru_cache(maxsize=1 << 14)(as_version)


class Verdict(NamedTuple):
    """Whether a version is affected, or None if the record cannot tell, and what fixes it."""

    is_affected: bool | None
    fixed: str | None = None


class Affected(NamedTuple):
    """A record's entry for one PyPI distribution.

    Each range is a tuple of events. Ranges of commits are left out.
    """

    distribution: str
    versions: tuple[str, ...]
    ranges: tuple[tuple[tuple[str, str], ...], ...]

    def judge(self, version: Version) -> Verdict:
        verdicts = [_judge_range(events, version) for events in self.ranges]
        if hits := [verdict for verdict in verdicts if verdict.is_affected]:
            return Verdict(True, latest_fix([verdict.fixed for verdict in hits]))
        if version in map(_as_version, self.versions):
            return Verdict(True)
        is_known = bool(self.versions or verdicts) and Verdict(None) not in verdicts
        return Verdict(False if is_known else None)


class Advisory(NamedTuple):
    """One OSV record."""

    id: str
    aliases: tuple[str, ...]
    summary: str
    modified: str
    is_withdrawn: bool
    affected: tuple[Affected, ...]

    @property
    def names(self) -> set[str]:
        return {self.id, *self.aliases}


def read_advisory(record: Any) -> Advisory:
    """Check a parsed record, and return it. Raises ValueError, which says what is wrong."""
    if not isinstance(record, dict) or not isinstance(record.get("id"), str):
        raise ValueError("it has no 'id', so it is not an OSV record")
    summary = str(record.get("summary") or record.get("details") or "")
    return Advisory(
        id=record["id"],
        aliases=tuple(_list(record, "aliases", str)),
        summary=" ".join(summary.split())[:200],
        modified=str(record.get("modified") or ""),
        is_withdrawn=bool(record.get("withdrawn")),
        affected=tuple(_pypi_entries(_list(record, "affected", dict))),
    )


def latest_fix(fixes: list[str | None]) -> str | None:
    """Return the version that has all the fixes, or None if one of them is unknown."""
    known = [fix for fix in fixes if fix]
    return max(known, key=Version) if len(known) == len(fixes) else None


def _pypi_entries(entries: list[dict[str, Any]]) -> Iterator[Affected]:
    for entry in entries:
        package = entry.get("package") or {}
        if not isinstance(package, dict) or (package and not isinstance(package.get("name"), str)):
            raise ValueError("an entry of 'affected' names no package")
        if str(package.get("ecosystem")).strip().lower() == "pypi":
            ranges = [r for r in _list(entry, "ranges", dict) if r.get("type") != "GIT"]
            yield Affected(
                canonical_name(package["name"].strip()),
                tuple(_list(entry, "versions", str)),
                tuple(map(_events, ranges)),
            )


def _events(stated: dict[str, Any]) -> tuple[tuple[str, str], ...]:
    events = tuple(pair for event in _list(stated, "events", dict) for pair in event.items())
    if any(kind not in _EVENTS or not isinstance(version, str) for kind, version in events):
        raise ValueError("a range has an unknown event")
    if "introduced" not in dict(events):
        raise ValueError("a range has no 'introduced' event")
    return events


def _list(holder: dict[str, Any], key: str, kind: type) -> list[Any]:
    items = holder.get(key) or []
    if not isinstance(items, list) or not set(map(type, items)) <= {kind}:
        raise ValueError(f"'{key}' is not a list of {'text' if kind is str else 'objects'}")
    return items


def _judge_range(events: tuple[tuple[str, str], ...], version: Version) -> Verdict:
    """Judge a version by one range, whose events may come in any order."""
    points = []
    for kind, text in events:
        if (kind, text) == ("limit", "*"):
            continue
        if (at := _BEGINNING if (kind, text) == ("introduced", "0") else _as_version(text)) is None:
            return Verdict(None)
        points.append((at, _EVENTS.index(kind), kind, text))
    limits = [at for at, _, kind, _ in points if kind == "limit"]
    if limits and ("limit", "*") not in events and version >= max(limits):
        return Verdict(False)
    is_affected = False
    for at, _, kind, _ in sorted(points):
        if kind != "limit" and (version > at or (version == at and kind != "last_affected")):
            is_affected = kind == "introduced"
    later_fixes = (text for at, _, kind, text in sorted(points) if kind == "fixed" and at > version)
    return Verdict(is_affected, next(later_fixes, None) if is_affected else None)
