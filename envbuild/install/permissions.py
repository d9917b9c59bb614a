"""Giving files the target's group and modes, whatever the caller's umask.

No change reaches the store through a hard link.
"""

import grp
import os
import pwd
import shlex
import shutil
import stat
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from envbuild.errors import InstallFailed
from envbuild.model.target import InstallSettings
from envbuild.util.files import is_shared, replacing


class Modes:
    """The group and modes that a target's `install` key asks for."""

    def __init__(self, settings: InstallSettings) -> None:
        allowed = 0o775 & ~int(settings.umask, 8)
        self.gid = _group_id(settings.group) if settings.group else None
        self.are_default = replace(settings, usage=None) == InstallSettings()
        self.shared_directory = allowed
        self.executable = allowed & ~0o222 if settings.read_only else allowed
        self.file = self.executable & 0o666
        self.is_read_only = settings.read_only
        self._settings = settings
        self._serves_all_targets = False
        self._plain = (stat.S_IFREG | self.file, stat.S_IFREG | self.executable)
        self._protected = tuple(mode & ~0o222 for mode in self._plain)

    def are_met_by(self, facts: os.stat_result) -> bool:
        """Whether a regular file has the group and mode. A shared one has no write bit."""
        mode = facts.st_mode
        is_right = (mode in self._protected and facts.st_nlink > 1) or mode in self._plain
        return is_right and (self.gid is None or self.gid == facts.st_gid)

    def apply(self, path: Path | str) -> os.stat_result:
        """Set the group and mode of one path in a generation, and return its new status.

        A hard-linked file that needs a change gets a copy of its own first.
        """
        facts = os.lstat(path)
        if self.are_met_by(facts):
            return facts
        mode = facts.st_mode
        wanted = self.executable if stat.S_ISDIR(mode) or mode & 0o111 else self.file
        wanted |= mode & stat.S_ISGID if stat.S_ISDIR(mode) else 0
        wrong_mode = not stat.S_ISLNK(mode) and stat.S_IMODE(mode) != wanted
        wrong_group = self.gid not in (None, facts.st_gid)
        if (wrong_mode or wrong_group) and facts.st_nlink > 1:
            _unshare(Path(path))
        if wrong_group:
            self.set_group(path)
        if wrong_mode:
            os.chmod(path, wanted)
        return os.lstat(path)

    def protect(self, file: str | int, *, is_executable: bool) -> None:
        """Give a file of a store the group, and the mode less its write bits."""
        if self.gid is not None:
            os.chown(file, -1, self.gid)
        os.chmod(file, (self.executable if is_executable else self.file) & ~0o222)

    def for_all_targets(self) -> "Modes":
        """Return the modes for what all targets share, which this one's umask must not hide."""
        umask = int(self._settings.umask, 8) & 0o022
        modes = Modes(replace(self._settings, umask=f"{umask:03o}"))
        modes._serves_all_targets = True
        return modes

    def make_directories(self, path: Path) -> None:
        """Create what is missing of a directory that later installs must still write to."""
        if not path.is_dir():
            self.make_directories(path.parent)
            with suppress(FileExistsError):
                path.mkdir()
                self.share(path)

    def share(self, path: Path) -> None:
        """Set the group and mode of a path outside any generation, which stays writable.

        A group that shares its parent could replace it anyway, so it may write to it too.
        """
        mode, parent_group = self.shared_directory, path.parent.stat().st_gid
        is_for_that_group = self._serves_all_targets or self.gid in (None, parent_group)
        if is_shared(path.parent) and is_for_that_group and mode & stat.S_IRGRP:
            mode |= stat.S_IWGRP
        else:
            self.set_group(path)
        inherited = path.stat().st_mode & stat.S_ISGID
        path.chmod(mode | inherited if path.is_dir() else mode & 0o666)

    def set_group(self, path: Path | str) -> None:
        if self.gid is not None:
            os.chown(path, -1, self.gid, follow_symlinks=False)


def require_writable(folder: Path) -> None:
    """Raise `InstallFailed` unless this user may write in `folder`, which need not exist yet."""
    existing = next(path for path in (folder, *folder.parents) if os.path.isdir(path))
    if os.access(existing, os.R_OK | os.W_OK | os.X_OK):
        return
    if os.statvfs(existing).f_flag & os.ST_RDONLY:
        raise InstallFailed(
            f"{existing} is on a read-only filesystem", hint="use a host that may write there"
        )
    raise InstallFailed(
        f"you may not write to {existing}, which belongs to {user_name(existing.stat().st_uid)}",
        hint=f"to share it, its owner runs `chmod g+rwxs {shlex.quote(str(existing))}` and sets "
        'install: {group: GROUP, umask: "002"} in the target',
    )


def user_name(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return f"uid {uid}"


def apply_permissions(path: Path, settings: InstallSettings) -> dict[str, os.stat_result]:
    """Set the group and modes of a tree, its root last.

    Return the status of its files and links.
    """
    modes = Modes(settings)
    files, folders = {}, [""]
    for folder in folders:
        # Looking from the directory itself spares the kernel a walk down each file's path.
        descriptor = os.open(f"{path}/{folder}", os.O_RDONLY | os.O_DIRECTORY)
        try:
            for entry in list(os.scandir(descriptor)):
                name = folder + entry.name
                if entry.is_dir(follow_symlinks=False):
                    folders.append(f"{name}/")
                elif modes.are_met_by(facts := entry.stat(follow_symlinks=False)):
                    files[name] = facts
                else:
                    files[name] = modes.apply(f"{path}/{name}")
        finally:
            os.close(descriptor)
    for folder in reversed(folders):
        modes.apply(f"{path}/{folder}")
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
