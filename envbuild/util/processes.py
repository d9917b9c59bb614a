"""Finding and running the site's own programs: Slurm's, container builders and mksquashfs."""

import shutil
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from envbuild.errors import Unsatisfiable


def find_program(names: Sequence[str], purpose: str, hint: str) -> str:
    """The path of the first of `names` that is installed."""
    for name in names:
        if found := shutil.which(name):
            return str(Path(found).absolute())
    raise Unsatisfiable(f"{purpose} needs {' or '.join(names)} on PATH", hint=hint)


def run_program(
    argv: Sequence[str],
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    stdin: str = "",
) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        argv, cwd=cwd, env=env, input=stdin, capture_output=True, text=True, errors="replace"
    )
