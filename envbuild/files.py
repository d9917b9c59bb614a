"""File operations that leave either the old state or the new one, and stay in their directory."""

import hashlib
import json
import os
import re
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from envbuild.errors import BadInput, Place

SCRATCH_PREFIX = ".envbuild-tmp-"
_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.+-]{0,127}")


def safe_name(name: str, what: str, place: Place | None = None) -> str:
    """Accept only a name that can be one component of a path."""
    if not _NAME.fullmatch(name):
        raise BadInput(
            f"{name!r} cannot be the name of a {what}",
            place=place,
            hint="use up to 128 letters, digits, '.', '_', '+' and '-', led by a letter or digit",
        )
    return name


def stays_inside(relative: str) -> bool:
    return bool(relative) and not relative.startswith("/") and ".." not in relative.split("/")


def scratch_beside(path: Path) -> Path:
    return path.with_name(f"{SCRATCH_PREFIX}{os.urandom(8).hex()}")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path, and rename it to `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = scratch_beside(path)
    try:
        yield scratch
        os.replace(scratch, path)
    except OSError as error:
        if error.filename in (None, str(scratch), scratch):
            error.filename = str(path)
        raise
    finally:
        remove(scratch)


def write_file(path: Path, content: str | bytes, mode: int | None = None) -> None:
    data = content.encode(errors="surrogateescape") if isinstance(content, str) else content
    with replacing(path) as scratch, scratch.open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
        if mode is not None:
            scratch.chmod(mode)


def write_symlink(path: Path, target: str) -> None:
    with replacing(path) as scratch:
        scratch.symlink_to(target)


def json_text(document: object) -> str:
    return json.dumps(document, indent=1, sort_keys=True) + "\n"


def read_cached_json(path: Path) -> dict[str, Any]:
    """Read a file that can be made again. A missing or damaged one reads as empty."""
    try:
        document = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}
    return document if isinstance(document, dict) else {}


def read_versioned_json(path: Path, newest: int) -> dict[str, Any]:
    place = Place(str(path))
    try:
        document = json.loads(path.read_bytes())
    except OSError as error:
        raise BadInput(f"cannot read it: {error.strerror}", place=place) from None
    except (ValueError, RecursionError) as error:
        place = Place(str(path), getattr(error, "lineno", None))
        raise BadInput(f"this is not valid JSON: {error}", place=place) from None
    if not isinstance(document, dict) or not isinstance(document.get("format"), int):
        raise BadInput("it has no format version, so envbuild did not write it", place=place)
    if document["format"] > newest:
        raise BadInput(
            f"it has format {document['format']}, and this envbuild reads up to {newest}",
            place=place,
            hint="upgrade envbuild",
        )
    return document


def digest_of(*values: object) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


def hash_file(path: Path | str, algorithm: str = "sha256") -> str:
    digest = hashlib.new(algorithm, usedforsecurity=False)
    with open(path, "rb", buffering=0) as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def walk(root: Path) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Every entry below `root` with its relative path, parents first. Links are not followed."""
    pending = [""]
    while pending:
        folder = pending.pop()
        with os.scandir(f"{root}/{folder}") as scan:
            entries = list(scan)
        for entry in entries:
            relative = folder + entry.name
            yield relative, entry
            if entry.is_dir(follow_symlinks=False):
                pending.append(relative + "/")


def stamp_files(root: Path, paths: list[str]) -> str:
    """A digest of sizes and modification times: a cheap way to notice an edit or a loss."""
    try:
        folder = os.open(root, os.O_RDONLY | os.O_DIRECTORY)
    except OSError:
        return ""
    try:
        facts = [(s.st_size, s.st_mtime_ns) for p in paths for s in [os.lstat(p, dir_fd=folder)]]
    except OSError:
        return ""
    finally:
        os.close(folder)
    return hashlib.sha256(repr(facts).encode()).hexdigest()


def remove(path: Path) -> None:
    """Remove a file, link or tree, read-only directories too. Links are not followed."""
    try:
        mode = path.lstat().st_mode
    except (FileNotFoundError, NotADirectoryError):
        return
    if not stat.S_ISDIR(mode):
        path.unlink(missing_ok=True)
        return
    folders = [str(path)]
    with suppress(FileNotFoundError):  # Another process is removing the same leftover.
        _make_writable(path)
        for _, entry in walk(path):
            if entry.is_dir(follow_symlinks=False):
                _make_writable(entry.path)
                folders.append(entry.path)
            else:
                os.unlink(entry.path)
        for folder in reversed(folders):
            os.rmdir(folder)


def _make_writable(folder: Path | str) -> None:
    if not os.access(folder, os.R_OK | os.W_OK | os.X_OK):
        os.chmod(folder, 0o700)


def discard(path: Path) -> None:
    """Remove a tree so that no half of it is ever seen under its own name."""
    doomed = scratch_beside(path)
    with suppress(FileNotFoundError):
        path.rename(doomed)
    remove(doomed)


def sweep(folder: Path, *, older_than: float = 0) -> None:
    """Remove the scratch entries that killed processes left in `folder`."""
    for leftover in folder.glob(f"{SCRATCH_PREFIX}*"):
        with suppress(OSError):
            if not older_than or time.time() - leftover.lstat().st_ctime > older_than:
                remove(leftover)
