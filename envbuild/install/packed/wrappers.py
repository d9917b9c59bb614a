"""What stands outside the image: the program that mounts it, and a wrapper for each program."""

import os
import shlex
from collections.abc import Iterable
from pathlib import Path

from envbuild.install.placing import link_or_copy
from envbuild.prefix import ENTER, STATE_DIRECTORY
from envbuild.util.files import write_file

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


def programs_in(prefix: Path, directories: Iterable[Path]) -> list[Path]:
    inside = [folder for folder in directories if folder.is_relative_to(prefix) and folder.is_dir()]
    files = (path for folder in dict.fromkeys(inside) for path in folder.iterdir())
    return [path for path in files if path.is_file() and os.access(path, os.X_OK)]


def write_enter(prefix: Path) -> None:
    text = Path(__file__).with_name("enter.bash").read_text()
    write_file(prefix / ENTER, _START.format(prefix=shlex.quote(str(prefix))) + text, 0o755)
    (prefix / STATE_DIRECTORY / "mount").mkdir()


def write_wrappers(prefix: Path, programs: list[Path], mode: int, gid: int | None) -> None:
    """They are one inode, which gets its mode and group first: a later change would copy it."""
    for first in programs[:1]:
        write_file(first, _START.format(prefix=shlex.quote(str(prefix))) + _WRAPPER)
        os.chown(first, -1, -1 if gid is None else gid)
        first.chmod(mode)
        for program in programs[1:]:
            program.parent.mkdir(parents=True, exist_ok=True)
            link_or_copy(str(first), str(program))
