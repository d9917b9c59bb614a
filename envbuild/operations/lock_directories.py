"""Lock directories in a workspace: finding a variant's, and writing one."""

import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path

from envbuild.config.workspace import WorkspaceFiles
from envbuild.errors import BadInput
from envbuild.lock.condalock import HEADER
from envbuild.lock.schema import FORMAT
from envbuild.lock.stored import LOCK_FILES, PACKAGES_FILE, STACK_FILE, StoredLock
from envbuild.model.names import VariantName
from envbuild.model.variant import Variant
from envbuild.operations.lock_scripts import is_intact_script, script_names, scripts_of
from envbuild.util import git
from envbuild.util.files import (
    discard,
    json_text,
    read_bytes,
    read_cached_json,
    stays_inside,
    sweep,
    write_file,
    write_together,
)

Reader = Callable[[Path], StoredLock]


def matching_directories(parent: Path, variant: Variant) -> list[Path]:
    """Return the directories named for a variant, with anything for what it leaves open."""
    found = []
    for path in sorted(parent.glob("*")):
        name = VariantName.parse(path.name, variant.target.label)
        if (
            name
            and variant.python in (None, name.python)
            and variant.accelerator in (None, name.accelerator)
        ):
            found.append(path)
    return found


def pick(variant: Variant, found: dict[Path, StoredLock]) -> Path | None:
    """Return the one of several matching locks that was made with the same options left out."""
    meant = variant.among([stored.stack for stored in found.values()])
    found = {path: stored for path, stored in found.items() if stored.stack in meant}
    if len(found) > 1:
        found = {p: s for p, s in found.items() if s.stack.python == variant.python} or found
        found = {p: s for p, s in found.items() if s.stack.is_default} or found
    if len(found) > 1:
        raise BadInput(
            f"several variants of {variant.recipe.name} fit: "
            f"{', '.join(path.name for path in found)}",
            hint="choose one with --python, --cuda or --rocm",
        )
    return next(iter(found), None)


def find_lock(
    files: WorkspaceFiles, variant: Variant, read: Reader = StoredLock.read
) -> StoredLock | None:
    """Return a variant's lock, if it has one."""
    found = _matching_locks(files, variant, read)
    path = pick(variant, found)
    return found[path] if path else None


def as_locked(files: WorkspaceFiles, variant: Variant, read: Reader) -> list[Variant]:
    """Return a variant for each lock that fits one which leaves something open."""
    if variant.python and variant.accelerator:
        return [variant]
    try:
        stacks = [stored.stack for stored in _matching_locks(files, variant, read).values()]
    except BadInput:  # Whoever uses the lock reports or replaces it.
        return [variant]
    if variant.recipe.follows_wheels:
        stacks = variant.among(stacks)
    choices = dict.fromkeys((variant.python or s.python, s.accelerator) for s in stacks)
    return [variant._replace(python=python, accelerator=a) for python, a in choices] or [variant]


def _matching_locks(
    files: WorkspaceFiles, variant: Variant, read: Reader
) -> dict[Path, StoredLock]:
    paths = matching_directories(files.locks / variant.recipe.name, variant)
    found = {path: read(path) for path in paths if _holds_lock(path)}
    # The lock of a target named `gpu-py3` that holds no Python is named like one of `gpu`.
    label = variant.target.label
    return {p: s for p, s in found.items() if not s.stack.target.label.startswith(f"{label}-py")}


def all_lock_directories(files: WorkspaceFiles, recipe: str = "*") -> list[Path]:
    return sorted(filter(_holds_lock, files.locks.glob(f"{recipe}/[!.]*")))


def readable_locks(files: WorkspaceFiles, recipe: str) -> Iterator[StoredLock]:
    """Yield a recipe's locks, but for any that is damaged. Whoever uses that one reports it."""
    for directory in all_lock_directories(files, recipe):
        with suppress(BadInput):
            yield StoredLock.read(directory)


def _holds_lock(directory: Path) -> bool:
    """Return whether a directory has a lock, even one that has lost its stack.json."""
    if os.path.exists(directory / STACK_FILE):
        return True
    return (_text(directory / PACKAGES_FILE) or "").startswith(HEADER)


def unmerged_directories(files: WorkspaceFiles) -> list[Path]:
    """Return the lock directories that hold git's conflict markers."""
    return [
        directory
        for directory in all_lock_directories(files)
        if any(git.has_conflict(_text(directory / n) or "") for n in (STACK_FILE, PACKAGES_FILE))
    ]


def damaged_files(stored: StoredLock, directory: Path) -> dict[str, str]:
    """Return what is wrong with each file that is not as some release of envbuild wrote it."""
    faults = {}
    scripts = script_names(directory)
    for name in (PACKAGES_FILE, STACK_FILE, *scripts):
        text = _text(directory / name)
        if text is None:
            faults[name] = "is missing"
        elif "\r\n" in text and text.count("\r\n") == text.count("\n"):
            faults[name] = "has Windows line ends"
        elif name in scripts and not is_intact_script(name, text, stored):
            faults[name] = "was changed"
    return faults


def is_written(stored: StoredLock, directory: Path) -> bool:
    """Return whether the directory holds exactly this lock, with intact scripts."""
    same = all(_text(directory / name) == text for name, text in stored.files.items())
    return same and not damaged_files(stored, directory)


def _text(file: Path) -> str | None:
    """Return a file's text with its line ends as they are, or None if it cannot be read."""
    try:
        return read_bytes(file).decode(errors="replace")
    except OSError:
        return None


def write_lock(files: WorkspaceFiles, stored: StoredLock) -> Path:
    """Write a lock and its scripts, all or nothing, and return their directory."""
    directory = files.locks / stored.stack.name / stored.variant.text
    texts = stored.files | scripts_of(stored)
    if any(_text(directory / name) != text for name, text in texts.items()):
        sweep(directory.parent, older_than=60)
        write_together(directory, texts)
    return directory


def remove_lock(directory: Path) -> None:
    """Remove a lock's own files, and its directory unless that holds others."""
    ours = set(LOCK_FILES)
    if {path.name for path in directory.iterdir()} <= ours:
        discard(directory)
    else:
        for name in sorted(ours, reverse=True):
            (directory / name).unlink(missing_ok=True)


def set_aside(files: WorkspaceFiles, directory: Path) -> Path:
    """Move a lock out of `locks/`. It may be in no commit, and cannot be solved again."""
    folder = _last_file(files).with_name("unlisted") / directory.parent.name
    names = (directory.name + (f"-{number}" if number else "") for number in count())
    aside = next(folder / name for name in names if not os.path.lexists(folder / name))
    folder.mkdir(parents=True, exist_ok=True)
    shutil.move(directory, aside)
    return aside


def remember_last(files: WorkspaceFiles, directories: Iterable[Path]) -> None:
    """Note the locks for a `create` that names none. The note is nothing to commit."""
    names = [str(directory.relative_to(files.locks)) for directory in directories]
    if names and names != read_cached_json(_last_file(files)).get("locks"):
        write_file(_last_file(files), json_text({"format": FORMAT, "locks": names}))
        write_file(_last_file(files).with_name(".gitignore"), "*\n")


def last_written(files: WorkspaceFiles) -> list[Path]:
    """Return the directories that `remember_last` noted, where they still hold a lock."""
    names = read_cached_json(_last_file(files)).get("locks", [])
    paths = [files.locks / name for name in names if isinstance(name, str) and stays_inside(name)]
    return [path for path in paths if (path / STACK_FILE).exists()]


def _last_file(files: WorkspaceFiles) -> Path:
    return files.directory / ".envbuild" / "last-lock.json"
