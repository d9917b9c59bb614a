"""Running a command in an activated environment."""

import os
from collections.abc import Sequence
from pathlib import Path

from envbuild.prefix import STATE_DIRECTORY

# With conda set aside, the command gets the stack's CONDA_PREFIX. The scripts of the first
# release do not notice that their prefix is gone.
_LAUNCHER = """\
[ -z "${CONDA_SHLVL-}" ] || CONDA_SHLVL=0
. "$1" || exit
[ -d "$ENVBUILD_PREFIX" ] || { echo "envbuild: $ENVBUILD_PREFIX is not there" >&2; exit 1; }
shift; exec "$@"\
"""


def activated(prefix_path: Path, argv: Sequence[str]) -> list[str]:
    """A command line that activates the prefix and becomes `argv`. It exits 127 if it cannot."""
    script = f"{prefix_path.absolute()}/activate.sh"
    command = ["/bin/sh", "-c", _leaving_module(prefix_path) + _LAUNCHER, "envbuild", script, *argv]
    # A packed environment has a program that mounts it, and then becomes its arguments.
    enter = prefix_path.absolute() / STATE_DIRECTORY / "enter"
    return [str(enter), *command] if enter.exists() else command


def _leaving_module(prefix_path: Path) -> str:
    """Nor do those scripts unload another stack's module."""
    if not (os.environ.get("_ENVBUILD_MODULE") or os.environ.get("LMOD_FAMILY_ENVBUILD")):
        return ""
    from envbuild.activation.render import sh
    from envbuild.activation.render.program import Program
    from envbuild.activation.stored import STEPS_FILE
    from envbuild.activation.templates import bash_library

    is_released = not (prefix_path / STEPS_FILE).exists()
    return sh.render(Program([], bash_library()).for_a_shell()) if is_released else ""
