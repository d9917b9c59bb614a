"""What a plain `pip install` put in a layer. It is in no lock, and must outlive each change."""

import csv
import os
import shutil
from collections.abc import Iterator
from importlib.metadata import PathDistribution
from pathlib import Path
from typing import NamedTuple

from envbuild.errors import abridge
from envbuild.install.relocate import relocated_text, write_hashed
from envbuild.layers.base import Base
from envbuild.model.requirements import canonical_name
from envbuild.prefix import Prefix
from envbuild.report import Reporter
from envbuild.util.files import walk


class Installed(NamedTuple):
    """Paths are relative to the generation."""

    name: str
    version: str
    site_packages: str
    files: list[str]


def installed_by_hand(generation: Prefix) -> list[Installed]:
    owned = _owned(generation)
    return [each for record, each in _distributions(generation.path) if record not in owned]


def stranded(earlier: Prefix, successor: Prefix, current: Prefix) -> list[str]:
    """What a shell that still had `earlier` installed there, after it was replaced."""
    replaced_at = successor.record_file.stat().st_mtime
    present = {each.name for _, each in _distributions(current.path)}
    return [
        f"{each.name}=={each.version}"
        for record, each in _distributions(earlier.path)
        if each.name not in present and (earlier.path / record).lstat().st_mtime > replaced_at
    ]


def _owned(generation: Prefix) -> set[str]:
    record = generation.record
    from_conda = (path for each in generation.conda_records() for path in each.get("files", ()))
    return {*from_conda, *record.pip_files, *record.base_files, *record.post_link_changes}


def _loose_files(generation: Prefix, site_packages: str) -> list[str]:
    """What no RECORD lists: the links of an older `pip install -e`, or a user's .pth file."""
    known = _owned(generation)
    known.update(path for _, each in _distributions(generation.path) for path in each.files)
    folders = (name for name in (site_packages, "bin") if (generation.path / name).is_dir())
    paths = (
        f"{folder}/{path}"
        for folder in folders
        for path, entry in walk(generation.path / folder)
        if entry.is_file(follow_symlinks=False) and not path.endswith(".pyc")
    )
    return sorted(set(paths) - known)


def _distributions(generation: Path) -> Iterator[tuple[str, Installed]]:
    for record in sorted(generation.glob("lib/*/site-packages/*.dist-info/RECORD")):
        found, home = PathDistribution(record.parent), record.parents[1].relative_to(generation)
        try:
            listed = found.files or []
        except (csv.Error, TypeError, ValueError):  # Its files then count as loose ones.
            listed = []
        paths = (os.path.normpath(home / str(file)) for file in listed)
        files = [path for path in paths if not path.startswith("..") and not path.endswith(".pyc")]
        name = canonical_name(found.metadata["Name"] or "")
        yield str(record.relative_to(generation)), Installed(name, found.version, str(home), files)


def carry_over(reporter: Reporter, old: Prefix, new: Prefix, base: Base) -> None:
    """Call it before any directory of the base is linked, so that nothing is written there."""
    locked = {each.name for _, each in _distributions(new.path)}
    if old.record.base != new.record.base:
        locked.update(base.requirements)
    kept, left, files = [], [], []
    for each in installed_by_hand(old):
        label = f"{each.name}=={each.version}"
        if each.name in locked:
            reporter.notice(f"the lock's {each.name} replaces {label}, which pip had installed")
        elif not (new.path / each.site_packages).is_dir():
            left.append(label)
        else:
            kept.append(label)
            files += each.files
            if each.name in base.requirements:
                reporter.warning(f"{label}, which pip installed, hides the base's {each.name}")
    for folder in old.path.glob("lib/*/site-packages"):
        site_packages = str(folder.relative_to(old.path))
        if not folder.parent.is_symlink() and (loose := _loose_files(old, site_packages)):
            is_same_python = (new.path / site_packages).is_dir()
            (kept if is_same_python else left).append(abridge(map(os.path.basename, loose), 3))
            files += loose if is_same_python else []
    for path in files:
        _copy(old, new, path)
    if kept:
        reporter.notice(f"kept what was installed by hand, and is in no lock: {abridge(kept)}")
    if left:
        reporter.warning(
            "the base has another Python, so install again what was installed by hand in "
            f"{old.path}: {' '.join(left)}"
        )


def _copy(old: Prefix, new: Prefix, path: str) -> None:
    source, target = old.path / path, new.path / path
    if not source.is_file() or (target.exists() and not target.is_symlink()):
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    target.unlink(missing_ok=True)
    with source.open("rb") as file:
        is_script = path.startswith("bin/") and file.read(2) == b"#!"
    if is_script:
        homes = os.fsencode(old.record.runtime_prefix), os.fsencode(new.path)
        text = relocated_text(str(source), *homes)
        write_hashed(str(target), text, 0o755)
    else:
        shutil.copy2(source, target)
