"""What a container is to hold, whichever builder makes it."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from envbuild.errors import BadInput
from envbuild.image.base import Base
from envbuild.image.sif import PREFIX_LABEL
from envbuild.image.tree import SBOM_FILE
from envbuild.lock.stored import StoredLock
from envbuild.model.image import LABEL_NAME, PLACE
from envbuild.model.stack import Stack
from envbuild.prefix import CHECK_SCRIPT
from envbuild.version import VERSION


class ExtraFile(NamedTuple):
    """A file or directory of `image.files`. The build context holds it as `name`."""

    source: Path
    name: str
    place: str


def extra_files(stack: Stack, workspace: Path) -> list[ExtraFile]:
    files = []
    for number, (stated, place) in enumerate(stack.image.files, 1):
        source = Path(os.path.abspath(workspace / os.path.expanduser(stated)))
        if not (source.is_file() or source.is_dir()):
            raise BadInput(
                f"image.files names {source}, which does not exist",
                hint="a lock records its path from the workspace; run there, or give -C",
            )
        _check_stored(PLACE.fullmatch, place)
        files.append(ExtraFile(source, f"files/{number}", place))
    return files


def _check_stored(is_sound: Callable[[str], object], text: str) -> None:
    """A recipe's values were checked when it was read, but a lock may have been edited since."""
    if not is_sound(text):
        raise BadInput(f"the lock's `image` holds {text!r}", hint="lock its recipe again")


@dataclass(frozen=True, kw_only=True)
class Contents:
    """`archives` are the context's tar files, which put the environment's files at `place`.

    `finishes` says whether the build runs the steps that need the target's architecture.
    `replaces` says whether the base has files at `place` that must go first.
    """

    stored: StoredLock
    base: Base
    runtime_prefix: str
    place: str
    files: list[ExtraFile]
    archives: list[str]
    finishes: bool
    replaces: bool

    @property
    def labels(self) -> dict[str, str]:
        stack = self.stored.stack
        for name, text in stack.image.labels:
            _check_stored(LABEL_NAME.fullmatch, name)
            _check_stored(lambda text: "\n" not in text and "\r" not in text, text)
        return {
            "org.opencontainers.image.title": stack.name,
            "org.opencontainers.image.base.name": self.base.name,
            **dict(stack.image.labels),
            "org.envbuild.variant": self.stored.variant,
            "org.envbuild.lock.sha256": self.stored.sha256,
            PREFIX_LABEL: self.runtime_prefix,
            "org.envbuild.sbom": f"{self.runtime_prefix}/{SBOM_FILE}",
            "org.envbuild.checks": f"{self.runtime_prefix}/{CHECK_SCRIPT}",
            "org.envbuild.version": VERSION,
        }
