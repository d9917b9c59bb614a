"""Taking the owner's files into a layer's next generation, and keeping those that cannot go."""

import filecmp
import os
import re
import shutil
import stat
from contextlib import suppress
from itertools import chain
from pathlib import Path

from envbuild.errors import EnvbuildError, abridge
from envbuild.install.relocate import relocated_text, write_hashed
from envbuild.layers.base import LayerBase
from envbuild.layers.links import BaseLinks
from envbuild.layers.unlocked_packages import UnlockedFiles, distributions_in, holds_the_prefix
from envbuild.prefix import Prefix
from envbuild.publish.deployment import remove_generation
from envbuild.report import Reporter
from envbuild.util.files import json_text, read_cached_json, write_file

# In a generation that was replaced: each file that needs no keeping, to its size and time then.
_HANDED_OVER = "handed-over.json"
_FOR_ONE_PYTHON = re.compile(r"lib/py(thon|py)[\d.]+t?/")
_CONDA_RECORD = re.compile(r"conda-meta/[^/]+\.json")


class CarryOver:
    """Carries the owner's files from the `old` generation to the `new` one, in three steps.

    `make_directories` comes before activation is written, `carry_packages` before the rest of the
    base is linked, and `carry_the_rest` after the manifest.
    """

    def __init__(self, reporter: Reporter, old: Prefix, new: Prefix, base: LayerBase) -> None:
        self._reporter, self._old, self._new, self._base = reporter, old, new, base
        self._unlocked = UnlockedFiles(old)
        # Each file that the old generation need not keep, to its size and time.
        self._handed_over: dict[str, list[int]] = {}
        # The packages that were carried over.
        self._kept: list[str] = []
        # The files that have no place in the new generation.
        self._left: list[str] = []
        # The files that belong to no package, and have a place.
        self._loose: list[str] = []

    def make_directories(self) -> None:
        """Make the owner's directories, so that activation sees them and no link takes one."""
        unlocked = self._unlocked
        for path in unlocked.files:
            fits = not (unlocked.is_locked(path) or _CONDA_RECORD.fullmatch(path))
            (self._loose if fits and self._make_parent(path) else self._left).append(path)
        for folder in unlocked.empty_directories:
            self._make_parent(f"{folder}/any")

    def carry_packages(self, links: BaseLinks) -> None:
        """Carry what pip installed, and the files that stand in place of the base's."""
        locked = {each.name for _, each in distributions_in(self._new.path)}
        if self._old.record.base != self._new.record.base:
            locked.update(self._base.requirements)
        for_another_python = []
        for each in self._unlocked.packages:
            files = self._unlocked.files_of(each)
            if each.name in locked:
                self._reporter.notice(
                    f"the lock's {each.name} replaces {each}, which pip had installed"
                )
                edited = self._unlocked.edited_files(each)
                self._left += edited
                self._handed_over |= {p: self._old_state(p) for p in files if p not in edited}
            elif not (self._new.path / each.site_packages).is_dir():
                for_another_python.append(str(each))
            else:
                self._kept.append(str(each))
                for path in files:
                    self._carry(path, links)
                if each.name in self._base.requirements:
                    self._reporter.warning(
                        f"{each}, which pip installed, hides the base's {each.name}"
                    )
        for path in self._loose:
            if os.path.lexists(self._base.path / path):
                self._carry(path, links)
        if for_another_python:
            self._reporter.warning(
                "the base has another Python, so install again what was installed by hand in "
                f"{self._old.path}: {' '.join(for_another_python)}"
            )

    def carry_the_rest(self) -> None:
        """Carry the owner's other files, and report on all.

        This follows the manifest, since these files are not envbuild's to check or to give modes
        to.
        """
        for path in self._loose:
            if not os.path.lexists(self._base.path / path):
                self._carry(path)
        carried = [path for path in self._loose if path in self._handed_over]
        for path in carried:
            with suppress(OSError):  # A running job may have removed it since.
                if not (self._new.path / path).is_symlink():
                    shutil.copymode(self._old.path / path, self._new.path / path)
        self._copy_directory_modes([*self._handed_over, *self._unlocked.empty_directories])
        write_file(self._old.state / _HANDED_OVER, json_text(self._handed_over))
        if kept := [*self._kept, *_summary(carried)]:
            self._reporter.notice(
                f"kept what was installed by hand, and is in no lock: {abridge(kept)}"
            )
        if self._left:
            self._reporter.warning(
                f"the new state of the layer has no place for your {abridge(sorted(self._left))}, "
                f"which you will find in {self._old.path}"
            )

    def _copy_directory_modes(self, paths: list[str]) -> None:
        """Give the directories their old modes, so that what was closed to others stays closed."""
        folders: set[Path] = set()
        for path in map(Path, paths):
            folders.update([path, *path.parents])
        for folder in folders:
            with suppress(FileNotFoundError, NotADirectoryError):
                old, new = ((each.path / folder).lstat() for each in (self._old, self._new))
                if stat.S_ISDIR(old.st_mode) and stat.S_ISDIR(new.st_mode):
                    (self._new.path / folder).chmod(stat.S_IMODE(old.st_mode) | stat.S_IRWXU)

    def _make_parent(self, path: str) -> bool:
        """Make the directories above a path, and return whether it has a place.

        It has none behind a link, or in a Python that the layer no longer has.
        """
        if (found := _FOR_ONE_PYTHON.match(path)) and not (self._new.path / found[0]).is_dir():
            return False
        for folder in (self._new.path / each for each in reversed(Path(path).parents)):
            with suppress(FileExistsError):
                folder.mkdir()
            if not stat.S_ISDIR(folder.lstat().st_mode):
                return False
        return True

    def _carry(self, path: str, links: BaseLinks | None = None) -> None:
        """Put one file in the new generation, or note that it is left.

        With no `links`, the manifest is written, and so the two generations can share the file.
        """
        source, target = self._old.path / path, self._new.path / path
        if links:
            links.withdraw(path)
        try:
            state = self._old_state(path)
            if not self._make_parent(path) or os.path.lexists(target):
                is_carried = _is_same(source, target)
            else:
                self._place(path, may_link=links is None)
                is_carried = True
        except FileNotFoundError:  # A running job has removed it.
            return
        except PermissionError:
            is_carried = False
        if is_carried:
            self._handed_over[path] = state
        else:
            self._left.append(path)

    def _place(self, path: str, *, may_link: bool) -> None:
        """Link or copy one file, with the new generation's path wherever it names the old one's."""
        source, target = self._old.path / path, self._new.path / path
        old_home, new_home = self._old.record.runtime_prefix, str(self._new.path)
        if source.is_symlink():
            leads_to = os.readlink(source)
            if Path(leads_to).is_relative_to(old_home):
                leads_to = new_home + leads_to.removeprefix(old_home)
            target.symlink_to(leads_to)
        elif holds_the_prefix(path) and _is_text(source):
            text = relocated_text(str(source), os.fsencode(old_home), os.fsencode(new_home))
            write_hashed(str(target), text, stat.S_IMODE(source.stat().st_mode))
        else:
            with suppress(OSError):
                if may_link:  # Data may be as large as the owner's quota.
                    os.link(source, target)
                    return
            shutil.copy2(source, target)

    def _old_state(self, path: str) -> list[int]:
        return _size_and_time(self._old.path / path)


def remove_except_unlocked(reporter: Reporter, generation: Prefix, current: Prefix) -> None:
    """Remove a generation that was replaced, except for what its owner has nowhere else."""
    try:
        unlocked = UnlockedFiles(generation)
        handed_over = read_cached_json(generation.state / _HANDED_OVER)

        def is_unique(path: str) -> bool:
            file = generation.path / path
            return _size_and_time(file) != handed_over.get(path) and not _is_same(
                file, current.path / path
            )

        own, packages = set(unlocked.files), {}
        for package in unlocked.packages:
            own.update(unlocked.edited_files(package))
            packages[str(package)] = list(filter(is_unique, unlocked.files_of(package)))
        work = sorted(filter(is_unique, own))
    except (OSError, EnvbuildError) as error:
        reporter.warning(f"{generation.path} stays, since your files in it cannot be told: {error}")
        return
    remove_generation(generation.path, list(chain(work, *packages.values())))
    said = f"the layer no longer uses {generation.path}, and left there"
    if work:
        reporter.warning(f"{said} what you have nowhere else: {abridge(work)}")
    if names := [name for name, paths in packages.items() if paths]:
        reporter.notice(f"{said} what pip installed: {abridge(names)}")


def _summary(paths: list[str]) -> list[str]:
    """Shorten paths for a message: a tree to its top, and a file of site-packages to its name."""
    short = (re.sub(r"lib/[^/]+/site-packages/", "", path, count=1) for path in paths)
    return list(dict.fromkeys("/".join(path.split("/")[:2]) for path in short))


def _size_and_time(file: Path) -> list[int]:
    facts = file.lstat()
    return [facts.st_size, facts.st_mtime_ns]


def _is_same(one: Path, other: Path) -> bool:
    with suppress(OSError):
        if one.is_symlink() or other.is_symlink():
            return os.readlink(one) == os.readlink(other)
        return one.samefile(other) or filecmp.cmp(one, other, shallow=False)
    return False


def _is_text(file: Path) -> bool:
    with file.open("rb") as opened:
        return not any(b"\0" in block for block in iter(lambda: opened.read(1 << 20), b""))
