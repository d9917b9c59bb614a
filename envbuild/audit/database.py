"""Reading OSV records from disk: JSON or YAML, in a directory, a zip file or one file."""

import json
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple, NoReturn

from envbuild.audit.osv import Advisory, read_advisory
from envbuild.errors import BadInput, Place
from envbuild.util import nodes
from envbuild.util.files import open_to_read
from envbuild.util.text import MIB

RECORD_LIMIT = 16 * MIB
_SUFFIXES = (".json", ".yaml", ".yml")
_Opener = Callable[[], IO[bytes]]


class DamagedRecord(NamedTuple):
    """A file that could not be read, and why."""

    file: str
    reason: str


class Database(NamedTuple):
    """The advisories that were read. `size` counts withdrawn ones too."""

    by_distribution: dict[str, list[Advisory]]
    size: int
    damaged: list[DamagedRecord]


def read_database(path: Path) -> Database:
    """Read every record under a path. Of two with one id, the later modified wins."""
    newest: dict[str, Advisory] = {}
    damaged = []
    for name, opener in _files(path):
        try:
            advisory = read_advisory(_document(name, opener))
        except BadInput as error:
            damaged.append(DamagedRecord(name, error.message))
        except json.JSONDecodeError as error:
            damaged.append(DamagedRecord(name, f"this is not valid JSON: {error}"))
        except (ValueError, RecursionError) as error:
            damaged.append(DamagedRecord(name, str(error)))
        else:
            if advisory.modified >= newest.get(advisory.id, advisory).modified:
                newest[advisory.id] = advisory
    if not newest and not damaged:
        raise BadInput("it holds no OSV record (.json or .yaml)", place=Place(str(path)))
    if not damaged and not any(advisory.affected for advisory in newest.values()):
        raise BadInput(
            "none of its records is of the PyPI ecosystem, so nothing could be judged",
            place=Place(str(path)),
            hint="give OSV's records for PyPI, or the Python Packaging Advisory Database",
        )
    by_distribution = defaultdict(list)
    for _, advisory in sorted(newest.items()):
        for name in {a.distribution for a in advisory.affected if not advisory.is_withdrawn}:
            by_distribution[name].append(advisory)
    return Database(dict(by_distribution), len(newest), damaged)


def _files(path: Path) -> Iterator[tuple[str, _Opener]]:
    """Yield each record's name, and a function that opens it."""
    if path.is_dir():
        for file in sorted(_below(path, set())):
            if _is_wanted(str(file.relative_to(path)), ".zip"):
                yield from _members(file) if file.suffix.lower() == ".zip" else [_opened(file)]
    elif not path.exists():
        raise BadInput("there are no advisories here", place=Place(str(path)))
    elif path.suffix.lower() in _SUFFIXES:
        yield _opened(path)
    else:
        yield from _members(path)


def _below(folder: Path, seen: set[Path]) -> Iterator[Path]:
    """Yield every file under a directory.

    Links are followed, and a closed directory is an error: no record may go unread.
    """
    if folder.resolve() not in seen:
        seen.add(folder.resolve())
        for entry in folder.iterdir():
            if not entry.name.startswith("."):
                yield from _below(entry, seen) if entry.is_dir() else [entry]


def _opened(file: Path) -> tuple[str, _Opener]:
    return str(file), partial(open_to_read, file)


def _members(path: Path) -> Iterator[tuple[str, _Opener]]:
    """Yield the records in a zip file. One that cannot be opened stands as one damaged record."""
    with ExitStack() as stack:
        try:
            archive = stack.enter_context(zipfile.ZipFile(stack.enter_context(open_to_read(path))))
        except Exception as error:  # zipfile's errors share no base class.
            reason = getattr(error, "strerror", None) or "it is not a whole zip file"
            yield str(path), partial(_refuse, reason)
            return
        for member in sorted(archive.infolist(), key=lambda member: member.filename):
            if _is_wanted(member.filename):
                yield f"{path}/{member.filename}", partial(archive.open, member)


def _refuse(reason: str) -> NoReturn:
    raise ValueError(reason)


def _is_wanted(relative: str, *more_suffixes: str) -> bool:
    """Return whether a file may be a record.

    A clone of a database also holds its CI's files, and a zip from macOS its resource forks.
    """
    is_hidden = any(part.startswith(".") and part != "." for part in relative.split("/"))
    return relative.lower().endswith((*_SUFFIXES, *more_suffixes)) and not is_hidden


def _document(name: str, opener: _Opener) -> Any:
    """Parse one record. Numbers stay as typed, since an unquoted 1.10 is a version."""
    try:
        with opener() as file:
            data = file.read(RECORD_LIMIT + 1)
    except Exception as error:  # Each of zip's compressions has errors of its own.
        raise ValueError(getattr(error, "strerror", None) or str(error) or "it is cut") from None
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
