"""Turning an installed prefix into its image and wrappers."""

import os
import re
import stat
from collections.abc import Sequence
from pathlib import Path

from envbuild.activation.scripts import activation_files
from envbuild.activation.stored import read_steps, search_path
from envbuild.errors import InstallFailed, Unsatisfiable, abridge, last_lines
from envbuild.install.conda_meta import FROZEN
from envbuild.install.packed.wrappers import programs_in, write_enter, write_wrappers
from envbuild.install.permissions import Modes, apply_permissions
from envbuild.install.steps import Step
from envbuild.model.target import InstallSettings
from envbuild.prefix import IMAGE, STATE_DIRECTORY, Prefix
from envbuild.report import Reporter
from envbuild.util.files import hash_file, remove, write_file
from envbuild.util.processes import find_program, run_program

# conda knows an environment by these, and activation reads nothing else outside `.envbuild`.
_STAYS_OUTSIDE = re.compile(rf"(de)?activate\.\w+|conda-meta/history|{FROZEN}")


def find_packer() -> str:
    return find_program(["mksquashfs"], "`install: {format: squashfs}`", "install squashfs-tools")


def pack(reporter: Reporter, prefix: Prefix, pending: Sequence[Step]) -> None:
    """`pending` are the steps that a foreign install has left, which no image could take later."""
    if pending:
        steps = abridge(step.description for step in pending)
        raise Unsatisfiable(
            f"a squashfs generation cannot be changed later, and this host cannot {steps}",
            hint="create it on one of the target's nodes",
        )
    _activate_without_files(prefix)
    folders = [prefix.path / "bin", *map(Path, search_path(prefix, "PATH"))]
    programs = programs_in(prefix.path, folders)
    with reporter.progress("Packing the image", 1) as advance:
        _make_image(prefix.path)
        _remove_packed_files(prefix.path)
        advance(1)
    modes = Modes(prefix.stored_lock.stack.target.install)
    write_enter(prefix.path)
    write_wrappers(prefix.path, programs, modes.executable, modes.gid)


def _activate_without_files(prefix: Prefix) -> None:
    """A shell does not see the image, so packages' hooks give way to what they were seen to do."""
    record = prefix.record
    steps = read_steps(prefix, as_observed=True)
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
    """The image's own mode decides who may read it, so the files in it are open to all."""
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
