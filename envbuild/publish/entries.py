"""What a deployment is to offer, and the files in it that the module trees link to."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from envbuild.install.permissions import Modes
from envbuild.model.names import module_name
from envbuild.model.stack import Stack
from envbuild.publish.deployment import Deployment, Slot
from envbuild.publish.descriptions import description_file, description_text
from envbuild.publish.edits import Edit

# Each module system's directory in a tree, and the suffix of its modulefiles.
SYSTEMS = {"lmod": ".lua", "tcl": ""}
# The root's tree of all variants, and the directories of each target's tree of named modules.
MODULE_TREE = "modulefiles"
TREES = {Slot.CURRENT: "modules", Slot.STAGED: "modules-staged"}


class Entry(NamedTuple):
    """`generation` is to be in `slot`, described by `stack`. With None, the slot is to be empty.

    An entry may leave another deployment's default in `modulefiles`, or its module name, alone.
    """

    deployment: Deployment
    slot: Slot
    generation: Path | None
    stack: Stack
    yields_default: bool = False
    yields_name: bool = False

    @property
    def module(self) -> str:
        return module_name(self.stack.module, self.deployment.recipe, self.deployment.variant)

    @property
    def modes(self) -> Modes:
        return Modes(self.stack.target.install)

    @property
    def moves_link(self) -> bool:
        return self.generation != self.deployment.generation_in(self.slot)

    def tree_edit(self, path: Path, *, text: str | None = None, to: Path | None = None) -> Edit:
        link = os.path.relpath(to, path.parent) if to else None
        return Edit(path, self.deployment.path, self.modes.for_all_targets(), text, link)


def modulefile(deployment: Deployment, slot: Slot, system: str) -> Path:
    return deployment.path / f".{slot}.{system}"


def own_edits(entry: Entry) -> Iterator[Edit]:
    from envbuild.activation.modulefiles import render_named

    deployment, slot, modes = entry.deployment, entry.slot, entry.modes
    texts: dict[str, str] = {}
    description = None
    if entry.generation:
        link = str(deployment.path / slot)
        texts = render_named(entry.stack, deployment.variant, entry.module, link)
        description = description_text(entry.stack)
    yield Edit(description_file(deployment, slot), deployment.path, modes, description)
    for system in SYSTEMS:
        yield Edit(modulefile(deployment, slot, system), deployment.path, modes, texts.get(system))
