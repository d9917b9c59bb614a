"""What one `extend` starts from: a base, and the wishes and lock of this or another layer."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from envbuild.errors import BadInput, Unsatisfiable
from envbuild.layers.base import Base, is_same_stack, successor
from envbuild.layers.directory import Layer
from envbuild.layers.editables import wheel_directory
from envbuild.layers.scripts import rebase_command
from envbuild.layers.wishes import Editable, Wishes
from envbuild.lock.stored import StoredLock
from envbuild.prefix import Prefix
from envbuild.report import Reporter


class Start(NamedTuple):
    """`stored` was solved for the wishes `solved`. `wheels` are the editables' that still serve."""

    base: Base
    wishes: Wishes
    stored: StoredLock | None = None
    solved: Wishes | None = None
    wheels: dict[str, Path] = {}  # noqa: RUF012

    def asking(
        self, named: Sequence[Editable], channels: Path | None, reporter: Reporter
    ) -> "Start":
        """Less the projects and the channels file that this user cannot read."""
        kept = tuple(each for each in self.wishes.editables if os.path.isdir(each.path))
        for each in self.wishes.editables:
            if each not in kept and not named:
                reporter.warning(f"{each.name} is left out, since you cannot read {each.path}")
        earlier = self.wishes.channels_file
        file = str(channels) if channels else earlier if os.access(earlier or "", os.R_OK) else None
        return self._replace(wishes=replace(self.wishes, editables=kept, channels_file=file))

    def is_solved_for(self, wishes: Wishes) -> bool:
        solved = self.solved
        return (
            solved is not None
            and (solved.base_sha256, solved.conda) == (wishes.base_sha256, wishes.conda)
            and solved.pip == wishes.pip
            and _needs(wishes) <= _needs(solved)
            and (bool(solved.kernels) or not wishes.kernels)
            and len(self.wishes.editables) <= len(wishes.editables)
        )


def _needs(wishes: Wishes) -> set[tuple[str, tuple[str, ...]]]:
    return {(each.name, each.requires) for each in wishes.editables}


def find_start(
    layer: Layer, given: Prefix | None, name: str | None, source: Path | None, *, rebase: bool
) -> Start:
    origin = _copied(source) if source else layer.current
    if origin is None:
        if given is None:
            raise BadInput(
                f"{layer.path} is not a layer", hint="make one: `envbuild extend BASE DIR`"
            )
        base = Base(given)
        return Start(base, _on(Wishes(base=""), base, name))
    solved = Wishes.read(origin)
    if given and (rebase or source):
        base = Base(given)
    elif rebase:
        label = origin.stored_lock.stack.target.label
        base = Base(successor(Path(solved.base), solved.base_name, label))
    else:
        base = _own_base(layer, solved, given)
    name = name if given and (rebase or source) else solved.base_name
    is_same = (solved.base, solved.base_sha256) == (str(base.path), base.stored.sha256)
    wheels = {each.name: wheel_directory(origin, each) for each in solved.editables if is_same}
    return Start(base, _on(solved, base, name), origin.stored_lock, solved, wheels)


def _on(wishes: Wishes, base: Base, name: str | None) -> Wishes:
    return replace(wishes, base=str(base.path), base_sha256=base.stored.sha256, base_name=name)


def _copied(source: Path) -> Prefix:
    if (current := Layer(source).current) is None:
        raise BadInput(f"{source} is not a layer, or you may not read it")
    return current


def _own_base(layer: Layer, wishes: Wishes, given: Prefix | None) -> Base:
    """Only --rebase moves a layer, whatever is published now."""
    own = Prefix(Path(wishes.base))
    if given and not is_same_stack(own.path, given.path):
        raise BadInput(
            f"{layer.path} is built on {own.path}, not on {given.path}",
            hint="add --rebase to move it there",
        )
    if not own.record_file.exists() or own.stored_lock.sha256 != wishes.base_sha256:
        raise Unsatisfiable(
            f"the layer's base, {own.path}, is gone or was replaced",
            hint="add --rebase" if layer.current is None else f"run `{rebase_command(layer.path)}`",
        )
    return Base(own)
