"""Changes to a root's small files, as data, so that they can be reported before they are made."""

import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from envbuild.install.permissions import Modes
from envbuild.util.files import replacing, write_symlink


class Edit(NamedTuple):
    """`path` is to hold `text`, or be a link to `link`. With neither, it is to go.

    `owner` is the deployment on whose behalf that is.
    """

    path: Path
    owner: Path
    modes: Modes
    text: str | None = None
    link: str | None = None

    @property
    def removes(self) -> bool:
        return self.text is None and self.link is None

    def is_made(self) -> bool:
        if self.removes:
            return not os.path.lexists(self.path)
        if self.link is not None:
            return read_link(self.path) == self.link
        return read_text(self.path) == self.text

    def make(self) -> None:
        if self.removes:
            self.path.unlink(missing_ok=True)
            return
        self.modes.make_directories(self.path.parent)
        if self.link is not None:
            write_symlink(self.path, self.link)
            return
        with replacing(self.path) as scratch:  # Users must never meet it with the umask's mode.
            scratch.write_text(self.text or "", "utf-8", "surrogateescape")
            self.modes.share(scratch)


def read_link(path: Path) -> str | None:
    with suppress(OSError):
        return os.readlink(path)
    return None


def read_text(path: Path) -> str | None:
    with suppress(OSError):
        return path.read_text("utf-8", "surrogateescape")
    return None
