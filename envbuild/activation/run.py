"""Running a command in an activated environment."""

from collections.abc import Sequence
from pathlib import Path

_LAUNCHER = '. "$1" || exit; shift; exec "$@"'


def activated(prefix_path: Path, argv: Sequence[str]) -> list[str]:
    """A command line that activates the prefix and becomes `argv`. It exits 127 if it cannot."""
    return ["/bin/sh", "-c", _LAUNCHER, "envbuild", f"{prefix_path.absolute()}/activate.sh", *argv]
