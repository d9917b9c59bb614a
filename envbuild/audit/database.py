"""OSV records on disk: JSON or YAML, in a directory, a zip file or one file."""

import json
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple

from envbuild.audit.osv import Advisory, read_advisory
from envbuild.errors import BadInput, Place
from envbuild.util import nodes
from envbuild.util.text import MIB

RECORD_LIMIT = 16 * MIB
_SUFFIXES = (".json", ".yaml", ".yml")
_Opener = Callable[[], IO[bytes]]


class DamagedRecord(NamedTuple):
    file: str
    reason: str


class Database(NamedTuple):
    """`by_distribution` leaves out what was withdrawn, and `size` does not."""

    by_distribution: dict[str, list[Advisory]]
    size: int
    damaged: list[DamagedRecord]


def read_database(path: Path) -> Database:
    newest: dict[str, Advisory] = {}
    damaged = []
    for name, opener in _files(path):
        try:
            advisory = read_advisory(_document(name, opener))
        except BadInput as error:
            damaged.append(DamagedRecord(name, error.message))
        except (ValueError, OSError, RuntimeError, EOFError, zipfile.BadZipFile, zlib.error) as why:
            damaged.append(DamagedRecord(name, str(why)))
        else:
            if advisory.modified >= newest.get(advisory.id, advisory).modified:
                newest[advisory.id] = advisory
    if not newest and not damaged:
        raise BadInput("it holds no OSV record (.json or .yaml)", place=Place(str(path)))
    by_distribution = defaultdict(list)
    for _, advisory in sorted(newest.items()):
        for name in {a.distribution for a in advisory.affected if not advisory.is_withdrawn}:
            by_distribution[name].append(advisory)
    return Database(dict(by_distribution), len(newest), damaged)


def _files(path: Path) -> Iterator[tuple[str, _Opener]]:
    if path.is_dir():
        for file in sorted(_below(path, set())):
            if _is_wanted(str(file.relative_to(path)), ".zip"):
                yield from _members(file) if file.suffix == ".zip" else [_opened(file)]
    elif not path.exists():
        raise BadInput("there are no advisories here", place=Place(str(path)))
    elif path.suffix.lower() in _SUFFIXES:
        yield _opened(path)
    else:
        yield from _members(path)


def _below(folder: Path, seen: set[Path]) -> Iterator[Path]:
    """Links are followed, and a closed directory is an error: no record may go unread."""
    if folder.resolve() not in seen:
        seen.add(folder.resolve())
        for entry in folder.iterdir():
            if not entry.name.startswith("."):
                yield from _below(entry, seen) if entry.is_dir() else [entry]


def _opened(file: Path) -> tuple[str, _Opener]:
    return str(file), lambda: file.open("rb")


def _members(path: Path) -> Iterator[tuple[str, _Opener]]:
    try:
        archive = zipfile.ZipFile(path)
    except zipfile.BadZipFile:
        raise BadInput("it is not a whole zip file", place=Place(str(path))) from None
    with archive:
        for name in sorted(filter(_is_wanted, archive.namelist())):
            yield f"{path}/{name}", partial(archive.open, name)


def _is_wanted(relative: str, *more_suffixes: str) -> bool:
    """A clone of a database also holds its CI's files, and a zip from macOS its resource forks."""
    is_hidden = any(part.startswith(".") and part != "." for part in relative.split("/"))
    return relative.lower().endswith((*_SUFFIXES, *more_suffixes)) and not is_hidden


def _document(name: str, opener: _Opener) -> Any:
    """Numbers stay as typed, since an unquoted 1.10 is a version."""
    with opener() as file:
        data = file.read(RECORD_LIMIT + 1)
    if len(data) > RECORD_LIMIT:
        raise ValueError(f"it is larger than the limit of {RECORD_LIMIT // MIB} MiB")
    if name.lower().endswith(".json"):
        return json.loads(data, parse_float=str, parse_int=str)
    return _plain(nodes.parse(data.decode("utf-8-sig"), name))


def _plain(node: nodes.Node) -> Any:
    if isinstance(node.value, dict):
        return {key: _plain(item) for key, item in node.value.items()}
    if isinstance(node.value, list):
        return [_plain(item) for item in node.value]
    return None if node.is_null else node.value
