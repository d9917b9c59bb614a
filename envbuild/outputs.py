"""Guards for the paths that users give to `-o`, where writing could destroy something."""

import os
import re
import shlex
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from envbuild.config.workspace import WorkspaceFiles, bundled_directory
from envbuild.errors import NO_SPACE, BadInput, InstallFailed, abridge
from envbuild.lock.stored import LOCK_FILES, STACK_FILE, StoredLock
from envbuild.model.conditions import split_entry
from envbuild.model.requirements import logical_lines
from envbuild.util import nodes
from envbuild.util.files import SCRATCH_PREFIX
from envbuild.util.text import read_text

_MAX_LINK_HOPS = 40
_INCLUSION = re.compile(r"(?:^|\s)(?:-[rc]|--requirement|--constraint)[=\s]*(?=(.+))")
_ELSEWHERE = "give -o another path"
# Every environment that envbuild has installed holds this.
_INSTALL_RECORD = ".envbuild/install.json"


def output_file(
    path: Path,
    stored: StoredLock,
    files: WorkspaceFiles | None = None,
    inputs: Iterable[Path] = (),
) -> Path:
    """Return the file to write for an output path, or raise `BadInput` if that is not safe.

    A link stays, and the file that it leads to is written. That may be no part of a lock, an
    environment or the workspace of `files`, and none of `inputs`.
    """
    if path.is_dir():
        raise BadInput(f"{path} is a directory", hint="give -o the name of a file")
    if (path.exists() and not path.is_file()) or _names_a_stream(path):
        # Outputs are renamed into place, which would replace a device or a pipe.
        raise BadInput(f"{path} is not a regular file", hint="give -o the name of a file")
    file = path.resolve()
    if stored.directory and file in [(stored.directory / name).resolve() for name in stored.files]:
        raise BadInput(f"{path} is part of the lock itself", hint=_ELSEWHERE)
    check_outside_environments(path)
    if file.name in LOCK_FILES and file.with_name(STACK_FILE).exists():
        raise BadInput(f"{path} is part of the lock in {file.parent}", hint=_ELSEWHERE)
    if files and _is_workspace_input(file, files):
        raise BadInput(
            f"{path} is where the workspace keeps a recipe, its channels or its targets",
            hint=_ELSEWHERE,
        )
    if files and file.exists() and file in _requirements_files(files):
        raise BadInput(f"{path} is included by a recipe's `pip` lines", hint=_ELSEWHERE)
    if file in [each.resolve() for each in inputs]:
        raise BadInput(f"{path} is an input of this command", hint=_ELSEWHERE)
    return file


def _is_workspace_input(file: Path, files: WorkspaceFiles) -> bool:
    """Whether a file is a recipe, the channels or the targets.

    One that does not exist yet counts too, since it would hide the bundled one of its name.
    """
    folders = [files.directory, bundled_directory()]
    inputs = [folder / name for folder in folders for name in ("channels.yaml", "targets.yaml")]
    inputs += [files.channels_file] if files.channels_file else []
    for recipes in (folder / "recipes" for folder in folders):
        if file.suffix in (".yaml", ".yml") and file.is_relative_to(recipes.resolve()):
            return True
        inputs += recipes.glob("*.y*ml")  # A recipe may be a link to another directory.
    return file in [each.resolve() for each in inputs]


def _requirements_files(files: WorkspaceFiles) -> set[Path]:
    """Return every file that the recipes' `pip` lines include with -r or -c.

    It reads the YAML itself, since loading the recipes would miss those of one with a fault.
    """
    found: set[Path] = set()

    def follow(lines: Iterable[str], folder: Path) -> None:
        for rest in _inclusions(lines):
            with suppress(BadInput, OSError, ValueError):
                path = (folder / next(iter(shlex.split(rest.partition(" #")[0])), "")).resolve()
                if path not in found and path.is_file():
                    found.add(path)
                    follow((line.text for line in logical_lines(read_text(path), "")), path.parent)

    for recipe in files.directory.glob("recipes/*.y*ml"):
        with suppress(BadInput, OSError, KeyError):
            items = nodes.load(recipe).mapping()["pip"].items()
            follow((split_entry(item, "")[0].text() for item in items), recipe.parent)
    return found


def _inclusions(lines: Iterable[str]) -> Iterator[str]:
    """Yield the rest of the line after each -r or -c."""
    for line in lines:
        if line.lstrip().startswith("-"):
            yield from _INCLUSION.findall(os.path.expandvars(line))


def _names_a_stream(path: Path) -> bool:
    """Whether a path leads into /proc, as /dev/stdout does even while it stands for a file."""
    for _ in range(_MAX_LINK_HOPS):
        folder = Path(os.path.realpath(path.parent))
        if folder.is_relative_to("/proc"):
            return True
        if not path.is_symlink():
            return False
        path = folder / os.readlink(path)
    return True


def check_outside_environments(path: Path) -> None:
    """Raise `BadInput` if a path lies inside an environment that envbuild installed."""
    real = Path(os.path.realpath(path))
    for folder in (real, *real.parents):
        if os.path.exists(folder / _INSTALL_RECORD):
            raise BadInput(
                f"{path} lies inside the environment {folder}, which must not change",
                hint=_ELSEWHERE,
            )


def check_unused_directory(path: Path, what: str) -> None:
    """Raise `BadInput` unless a directory is missing or empty. `what` names the expected output."""
    check_outside_environments(path)
    if not os.path.lexists(path):
        return
    hint = "give -o a new or empty directory"
    if not path.is_dir():
        raise BadInput(f"{path} is not a directory", hint=hint)
    names = [n for n in os.listdir(path) if n != "lost+found" and not n.startswith(SCRATCH_PREFIX)]
    if names:
        raise BadInput(
            f"{path} is not {what} that envbuild wrote: it holds {abridge(sorted(names), 3)}",
            hint=hint,
        )


@contextmanager
def writing_to(output: Path) -> Iterator[None]:
    """Blame the disk of `output` if the block runs out of space. It must write nowhere else.

    A failed copy would otherwise name its source.
    """
    try:
        yield
    except OSError as error:
        if error.errno not in NO_SPACE:
            raise
        raise InstallFailed(
            f"out of disk space on the disk that holds {output}: {error.strerror}",
            hint="free some space there, or give -o a path on another disk",
        ) from None
