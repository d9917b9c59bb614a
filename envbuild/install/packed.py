"""Packed generations: an environment as one squashfs image.

Each program is a wrapper outside the image, which mounts it over the generation's own path.
"""

import os
import re
import shlex
import stat
from collections.abc import Iterable, Sequence
from pathlib import Path

from envbuild.activation.hooks import hooks_in_mount, runs_hooks
from envbuild.activation.scripts import activation_files
from envbuild.activation.stored import observed_steps, read_steps, search_path
from envbuild.errors import InstallFailed, Unsatisfiable, abridge, last_lines
from envbuild.install.commands import TargetCommand
from envbuild.install.frozen import FROZEN
from envbuild.install.hard_links import link_or_copy
from envbuild.install.permissions import Modes, apply_permissions
from envbuild.model.target import InstallSettings
from envbuild.prefix import ENTER, IMAGE, STATE_DIRECTORY, Prefix
from envbuild.report import Reporter
from envbuild.util.files import hash_file, remove, write_file
from envbuild.util.processes import find_program, run_program

# conda knows an environment by these, and activation reads nothing else outside `.envbuild`.
_STAYS_OUTSIDE = re.compile(rf"(de)?activate\.\w+|conda-meta/history|{FROZEN}")
# With -p, bash reads no BASH_ENV, and hands the caller's exported functions on untouched.
_START = "#!/bin/bash -p\n_eb_prefix={prefix}\n"
# Inside the mount, the wrapper's own path leads to the real program, through any link.
_WRAPPER = f"""\
if [[ ! -e $_eb_prefix/{ENTER} ]]; then
  echo "envbuild: $0 is a copy of a wrapper, or $_eb_prefix is not there" >&2
  exit 125
fi
exec "$_eb_prefix/{ENTER}" "$0" "$@"
"""


def pack(reporter: Reporter, prefix: Prefix, deferred: Sequence[TargetCommand]) -> None:
    """Replace an installed prefix's files by an image of them, and wrappers for its programs.

    An image cannot be changed, so an install that has `deferred` commands is refused.
    """
    if deferred:
        steps = abridge(command.description for command in deferred)
        raise Unsatisfiable(
            f"a squashfs generation cannot be changed later, and this host cannot {steps}",
            hint="create it on one of the target's nodes",
        )
    _activate_without_files(prefix)
    folders = [prefix.path / "bin", *map(Path, search_path(prefix, "PATH"))]
    programs = _programs_in(prefix.path, folders)
    with reporter.progress("Packing the image", 1) as advance:
        _make_image(prefix.path)
        _remove_packed_files(prefix.path)
        advance(1)
    modes = Modes(prefix.stored_lock.stack.target.install)
    _write_enter(prefix.path)
    _write_wrappers(prefix.path, programs, modes.executable, modes.gid)


def find_packer() -> str:
    return find_program(["mksquashfs"], "`install: {format: squashfs}`", "install squashfs-tools")


def _activate_without_files(prefix: Prefix) -> None:
    """Rewrite the activation scripts for a shell, which does not see the image's files."""
    record = prefix.record
    steps = []
    for step in read_steps(prefix):
        if runs_hooks(step):
            steps += hooks_in_mount(step, record.runtime_prefix, observed_steps(prefix))
        else:
            steps.append(step)
    for path, text in activation_files(steps, prefix.stored_lock, record.runtime_prefix).items():
        write_file(prefix.path / path, os.fsencode(text))
        record.activation_files[path] = hash_file(prefix.path / path)
    record.activation_paths = {
        path: name
        for path, name in record.activation_paths.items()
        if not Path(path).is_relative_to(prefix.path)
    }
    prefix.save(record)


def _make_image(prefix: Path) -> None:
    """Run mksquashfs.

    The image's own mode decides who may read it, so its files are open to all.
    """
    mode = stat.S_IMODE(prefix.stat().st_mode)
    apply_permissions(prefix, InstallSettings())
    argv = [find_packer(), str(prefix), str(prefix / IMAGE), "-noappend", "-no-progress"]
    argv += ["-all-root", "-no-xattrs", "-mem", "256M", "-exit-on-error"]
    done = run_program([*argv, "-comp", "zstd", "-Xcompression-level", "3"], merge_output=True)
    if not done.succeeded and "not supported" in done.stdout:  # Before squashfs-tools 4.4.
        done = run_program(argv, merge_output=True)
    prefix.chmod(mode)
    if not done.succeeded:
        message = f"mksquashfs failed:\n{last_lines(done.stdout)}"
        raise InstallFailed(message, details=done.stdout)


def _remove_packed_files(prefix: Path) -> None:
    for path in (*prefix.iterdir(), *(prefix / "conda-meta").iterdir()):
        name = str(path.relative_to(prefix))
        if name not in (STATE_DIRECTORY, "conda-meta") and not _STAYS_OUTSIDE.fullmatch(name):
            remove(path)


def _programs_in(prefix: Path, directories: Iterable[Path]) -> list[Path]:
    """Return the programs in those of the directories that lie inside the prefix."""
    programs = []
    for folder in dict.fromkeys(directories):
        if folder.is_relative_to(prefix) and folder.is_dir():
            programs += [p for p in folder.iterdir() if p.is_file() and os.access(p, os.X_OK)]
    return programs


def _write_enter(prefix: Path) -> None:
    """Write the program that mounts the image and then becomes its arguments."""
    text = Path(__file__).with_name("enter.bash").read_text()
    write_file(prefix / ENTER, _START.format(prefix=shlex.quote(str(prefix))) + text, 0o755)
    (prefix / STATE_DIRECTORY / "mount").mkdir()


def _write_wrappers(prefix: Path, programs: list[Path], mode: int, gid: int | None) -> None:
    """Put a wrapper at the path of each program.

    All are one inode, which gets its mode and group first: a later change would copy it.
    """
    for first in programs[:1]:
        write_file(first, _START.format(prefix=shlex.quote(str(prefix))) + _WRAPPER)
        os.chown(first, -1, -1 if gid is None else gid)
        first.chmod(mode)
        for program in programs[1:]:
            program.parent.mkdir(parents=True, exist_ok=True)
            link_or_copy(str(first), str(program))
