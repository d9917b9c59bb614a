"""What `image` needs from a kind of container: its definition, and the program that builds it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Protocol

from envbuild.errors import InstallFailed, last_lines
from envbuild.image.contents import ExtraFile
from envbuild.util.processes import Finished, run_program


class Builder(Protocol):
    program: str

    def unpack_base(self, directory: Path, files: list[ExtraFile], run: Sequence[str]) -> Path:
        """The root of the base, with `files` and after `run`. `directory` holds the files."""

    def build(self, directory: Path, check_script: str | None) -> str:
        """Build the context under a temporary name. Returns what the script printed in it."""

    def keep(self) -> None:
        """Give the built image its name."""

    def discard(self) -> None:
        """Remove whatever still has the temporary name."""


def run_builder(argv: Sequence[str], directory: Path | None, env: Mapping[str, str]) -> Finished:
    return run_program(argv, cwd=directory, env=env, merge_output=True)


def build_failure(program: str, what: str, done: Finished) -> InstallFailed:
    return InstallFailed(
        f"{Path(program).name} could not {what}:\n{last_lines(done.stdout)}", details=done.stdout
    )
