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
from envbuild.install.steps import Step, run_step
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
    done = run_program([_unshare(), *_NAMESPACE, "true"])
    if not done.succeeded:
        raise Unsatisfiable(
            f"--finish needs user namespaces, which this host refuses:\n{last_lines(done.stderr)}",
            hint=_HINT,
        )


def finish(tree: Tree, env: Mapping[str, str]) -> str:
    """Take the steps that are left. Returns what they printed."""
    done = run_at_final_path(
        tree, [f"{tree.runtime_prefix}/{FINISH_SCRIPT}"], {**env, **_REPRODUCIBLE}
    )
    if not done.succeeded:
        raise InstallFailed(
            f"a step that finishes the environment failed:\n{last_lines(done.stdout)}",
            details=done.stdout,
        )
    return done.stdout


def compile_bytecode(step: Step, directory: Path) -> None:
    """Python can do this much from where the tree lies now."""
    run_step(step._replace(env=step.env | _REPRODUCIBLE), directory)


def settle_times(tree: Tree) -> None:
    """Date files as they will be packed, so that a .pyc file that packing would outdate is redone.

    The tree must share no file with the cache.
    """
    for _, entry in walk(tree.path):
        if entry.is_file(follow_symlinks=False) and entry.stat().st_mtime > tree.newest:
            os.utime(entry.path, (tree.newest, tree.newest))


def run_at_final_path(
    tree: Tree, argv: Sequence[str], env: Mapping[str, str], *, read_only: bool = False
) -> Finished:
    with tempfile.TemporaryDirectory(prefix="root-", dir=tree.path.parent) as root:
        lines = [
            *_mounts(Path(root), tree),
            *[shlex.join([*_READ_ONLY, root + tree.runtime_prefix])] * read_only,
            shlex.join(["exec", _chroot(), root, *argv]) + " < /dev/null",
        ]
        script = "\n".join(lines) + "\n"
        command = [_unshare(), *_NAMESPACE, "/bin/sh", "-es"]
        return run_program(command, env=env, stdin=script, merge_output=True, own_session=True)


def _mounts(root: Path, tree: Tree) -> Iterator[str]:
    """Lay out mount points under `root`, and give the commands that fill them."""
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
            (point / entry.name).mkdir() if entry.is_dir() else (point / entry.name).touch()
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
