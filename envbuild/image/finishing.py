"""Running a tree's own programs before it is packed, with the tree at its final path.

The path need not exist on this host, and no root is needed: a mount namespace shows the host's
directories around the tree.
"""

import os
import shlex
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath

from envbuild.errors import InstallFailed, Unsatisfiable, last_lines
from envbuild.image.pack import UNDATED, Tree
from envbuild.install.commands import TargetCommand, run_command
from envbuild.prefix import FINISH_SCRIPT
from envbuild.util.files import walk
from envbuild.util.processes import Finished, find_program, run_program

_HINT = "leave out --finish, and let the container's build or finish.sh take the steps"
_NAMESPACE = ["--map-root-user", "--mount"]
_READ_ONLY = ["mount", "--no-mtab", "-o", "remount,bind,ro"]
# Packing changes files' times, so .pyc files must record their sources' hashes instead.
_REPRODUCIBLE = {
    "SOURCE_DATE_EPOCH": str(UNDATED),
    "PYTHONHASHSEED": "0",
    "PYTHONDONTWRITEBYTECODE": "1",
}


def check_namespaces() -> None:
    """Raise `Unsatisfiable` unless this host allows the namespace that `--finish` needs."""
    done = run_program([_unshare(), *_NAMESPACE, "true"])
    if not done.succeeded:
        raise Unsatisfiable(
            f"--finish needs user namespaces, which this host refuses:\n{last_lines(done.stderr)}",
            hint=_HINT,
        )


def finish(tree: Tree, env: Mapping[str, str]) -> str:
    """Run the tree's finish.sh, and return what it printed."""
    done = run_at_final_path(
        tree, [f"{tree.runtime_prefix}/{FINISH_SCRIPT}"], {**env, **_REPRODUCIBLE}
    )
    if not done.succeeded:
        raise InstallFailed(
            f"a step that finishes the environment failed:\n{last_lines(done.stdout)}",
            details=done.stdout,
        )
    return done.stdout


def run_reproducibly(command: TargetCommand, directory: Path) -> None:
    """Run a command where the tree lies now, so that it writes the same bytes each time."""
    run_command(command._replace(env=command.env | _REPRODUCIBLE), directory)


def settle_times(tree: Tree) -> None:
    """Give files the times that they will be packed with. The tree must share none with the cache.

    A .pyc file that packing would outdate is then compiled again.
    """
    for _, entry in walk(tree.path):
        if entry.is_file(follow_symlinks=False) and entry.stat().st_mtime > tree.newest:
            os.utime(entry.path, (tree.newest, tree.newest))


def run_at_final_path(
    tree: Tree, argv: Sequence[str], env: Mapping[str, str], *, read_only: bool = False
) -> Finished:
    """Run a program in a private view of this host, in which the tree is at its final path."""
    with tempfile.TemporaryDirectory(prefix="root-", dir=tree.path.parent) as root:
        lines = list(_mounts(Path(root), tree))
        if read_only:
            lines.append(shlex.join([*_READ_ONLY, root + tree.runtime_prefix]))
        lines.append(shlex.join(["exec", _chroot(), root, *argv]) + " < /dev/null")
        script = "\n".join(lines) + "\n"
        command = [_unshare(), *_NAMESPACE, "/bin/sh", "-es"]
        return run_program(command, env=env, stdin=script, merge_output=True, own_session=True)


def _mounts(root: Path, tree: Tree) -> Iterator[str]:
    """Make mount points under `root`, and yield the commands that fill them."""
    final = PurePosixPath(tree.runtime_prefix)
    (root / final.relative_to("/")).mkdir(parents=True)
    for folder in final.parents:
        point = root / folder.relative_to("/")
        for entry in _host_entries(folder):
            if final.is_relative_to(entry.path):
                continue
            if entry.is_symlink():
                (point / entry.name).symlink_to(os.readlink(entry.path))
                continue
            if entry.is_dir():
                (point / entry.name).mkdir()
            else:
                (point / entry.name).touch()
            # Another user's directory may refuse this, and no step can need it then.
            yield _bind(entry.path, point / entry.name) + " 2> /dev/null || :"
    yield _bind(str(tree.path), root / final.relative_to("/"))


def _host_entries(folder: PurePosixPath) -> list[os.DirEntry[str]]:
    try:
        return list(os.scandir(folder))
    except OSError:
        return []


def _bind(source: str, point: Path) -> str:
    return shlex.join(["mount", "--no-mtab", "--rbind", source, str(point)])


def _unshare() -> str:
    return find_program(["unshare"], "--finish", _HINT)


def _chroot() -> str:
    return find_program(["chroot", "/usr/sbin/chroot"], "--finish", _HINT)
