"""The site's group and modes, whatever the caller's umask, and never through to the cache."""

import grp
import os
import shutil
import stat
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from envbuild.errors import InstallFailed
from envbuild.model.install import InstallSettings
from envbuild.util.files import replacing, walk


class Modes:
    def __init__(self, settings: InstallSettings) -> None:
        allowed = 0o775 & ~int(settings.umask, 8)
        self.gid = _group_id(settings.group) if settings.group else None
        self.are_default = settings == InstallSettings()
        self.shared_directory = allowed
        self.executable = allowed & ~0o222 if settings.read_only else allowed
        self.file = self.executable & 0o666
        self._settings = settings
        self._plain = (stat.S_IFREG | self.file, stat.S_IFREG | self.executable)

    def apply(self, path: Path | str) -> os.stat_result:
        facts = os.lstat(path)
        if facts.st_mode in self._plain and self.gid in (None, facts.st_gid):
            return facts
        mode = facts.st_mode
        wanted = self.executable if stat.S_ISDIR(mode) or mode & 0o111 else self.file
        wanted |= mode & stat.S_ISGID if stat.S_ISDIR(mode) else 0
        wrong_mode = not stat.S_ISLNK(mode) and stat.S_IMODE(mode) != wanted
        wrong_group = self.gid not in (None, facts.st_gid)
        if (wrong_mode or wrong_group) and facts.st_nlink > 1:
            _unshare(Path(path))
        if wrong_group:
            self._set_group(path)
        if wrong_mode:
            os.chmod(path, wanted)
        return os.lstat(path)

    def for_all_targets(self) -> "Modes":
        """For what other targets' environments share, which this one's umask must not hide."""
        umask = int(self._settings.umask, 8) & 0o022
        return Modes(replace(self._settings, umask=f"{umask:03o}"))

    def make_directories(self, path: Path) -> None:
        """Create what is missing of a directory that later installs must still write to."""
        if not path.is_dir():
            self.make_directories(path.parent)
            with suppress(FileExistsError):
                path.mkdir()
                self.share(path)

    def share(self, path: Path) -> None:
        """Set up something outside any generation. It stays writable."""
        self._set_group(path)
        inherited = path.stat().st_mode & stat.S_ISGID
        path.chmod(
            self.shared_directory | inherited if path.is_dir() else self.shared_directory & 0o666
        )

    def _set_group(self, path: Path | str) -> None:
        if self.gid is not None:
            os.chown(path, -1, self.gid, follow_symlinks=False)


def apply_permissions(path: Path, settings: InstallSettings) -> dict[str, os.stat_result]:
    """Set everything in a tree, its root last. Returns the files and links in it."""
    modes = Modes(settings)
    files, folders = {}, []
    for relative, entry in walk(path):
        if entry.is_dir(follow_symlinks=False):
            folders.append(entry.path)
        else:
            files[relative] = modes.apply(entry.path)
    for folder in (*reversed(folders), str(path)):
        modes.apply(folder)
    return files


def _unshare(path: Path) -> None:
    """Give a hard-linked file a copy of its own."""
    with suppress(FileNotFoundError):
        facts = path.lstat()
        if stat.S_ISREG(facts.st_mode) and facts.st_nlink > 1:
            with replacing(path) as scratch:
                shutil.copy2(path, scratch)


def _group_id(group: str) -> int:
    try:
        gid = int(group) if group.isdigit() else grp.getgrnam(group).gr_gid
    except KeyError:
        raise InstallFailed(
            f"this host has no group '{group}'", hint="see `install.group` of the target"
        ) from None
    if os.geteuid() and gid not in (os.getegid(), *os.getgroups()):
        raise InstallFailed(f"you are not in the group '{group}', which the target installs for")
    return gid
