"""Publishing as data, so that it can be checked and reported before anything is changed.

A `Placement` says which generation a slot is to hold. An `Edit` is the new state of one of the
small files that follow from that: a modulefile, a link to one, a default marker or a record.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from envbuild.install.permissions import Modes
from envbuild.model.stack import Stack
from envbuild.publish.deployment import Deployment, Slot
from envbuild.publish.descriptions import description_file, description_text
from envbuild.util.files import replacing, write_symlink

# Each module system's directory in a tree, and the suffix of its modulefiles.
SYSTEMS = {"lmod": ".lua", "tcl": ""}
# The root's tree of all variants, and the directories of each target's tree of named modules.
ALL_VARIANTS_TREE = "modulefiles"
NAMED_TREES = {Slot.CURRENT: "modules", Slot.STAGED: "modules-staged"}


class Placement(NamedTuple):
    """What one slot of a deployment is to hold: a generation described by `stack`, or None.

    With `leaves_default` it does not take another target's default in `modulefiles`, and with
    `leaves_name` it does not take a module name that another deployment has.
    """

    deployment: Deployment
    slot: Slot
    generation: Path | None
    stack: Stack
    leaves_default: bool = False
    leaves_name: bool = False

    @property
    def module(self) -> str:
        return self.deployment.module_name(self.stack)

    @property
    def modes(self) -> Modes:
        return Modes(self.stack.target.install)

    @property
    def moves_link(self) -> bool:
        """Whether the slot holds something else now."""
        return self.generation != self.deployment.generation_in(self.slot)

    def tree_edit(self, path: Path, *, text: str | None = None, to: Path | None = None) -> Edit:
        """Return an edit outside the deployment, with modes that suit the users of all targets."""
        link = os.path.relpath(to, path.parent) if to else None
        return Edit(path, self.deployment.path, self.modes.for_all_targets(), text, link)


class Edit(NamedTuple):
    """One file's new state: it holds `text`, or is a link to `link`, or with neither is removed.

    `owner` is the directory of the deployment for which the edit is made.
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
        """Whether the file is in that state already."""
        if self.removes:
            return not os.path.lexists(self.path)
        if self.link is not None:
            return read_link(self.path) == self.link
        return read_text(self.path) == self.text

    def make(self) -> None:
        """Bring the file into that state, in one step."""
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


def modulefile(deployment: Deployment, slot: Slot, system: str) -> Path:
    """Return the path of a slot's modulefile, which the trees of named modules link to."""
    return deployment.path / f".{slot}.{system}"


def own_edits(placement: Placement) -> Iterator[Edit]:
    """Yield the edits inside the deployment: the slot's description and its modulefiles."""
    from envbuild.activation.modulefiles import render_named

    deployment, slot, modes = placement.deployment, placement.slot, placement.modes
    texts: dict[str, str] = {}
    description = None
    if placement.generation:
        link = str(deployment.path / slot)
        texts = render_named(placement.stack, deployment.variant, placement.module, link)
        description = description_text(placement.stack)
    yield Edit(description_file(deployment, slot), deployment.path, modes, description)
    for system in SYSTEMS:
        yield Edit(modulefile(deployment, slot, system), deployment.path, modes, texts.get(system))


def read_link(path: Path) -> str | None:
    """Return a link's target, or None if the path is no link."""
    with suppress(OSError):
        return os.readlink(path)
    return None


def read_text(path: Path) -> str | None:
    """Return a file's text, whatever its bytes are, or None if it cannot be read."""
    with suppress(OSError):
        return path.read_text("utf-8", "surrogateescape")
    return None
