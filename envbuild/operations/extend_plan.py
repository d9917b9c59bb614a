"""What one `extend` is to install: from a base, an earlier layer and the user's options."""

import os
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from envbuild.errors import BadInput, Unsatisfiable
from envbuild.fetch.fetcher import Fetcher
from envbuild.layers import editables
from envbuild.layers.base import Base, is_same_stack, successor
from envbuild.layers.directory import Layer
from envbuild.layers.scripts import rebase_command
from envbuild.layers.solving import LayerSolver, note_base_distributions
from envbuild.layers.wishes import Editable, Wishes
from envbuild.lock.stored import StoredLock
from envbuild.prefix import Prefix
from envbuild.solve.conda.pool import Indexes


class ExtendOptions(NamedTuple):
    base: Prefix | None = None
    base_name: str | None = None
    conda: tuple[str, ...] = ()
    pip: tuple[str, ...] = ()
    editables: tuple[Editable, ...] = ()
    remove: tuple[str, ...] = ()
    kernel: str | None = None
    source: Path | None = None
    rebase: bool = False
    verify: bool = True


class Start(NamedTuple):
    """`origin` is the generation that is changed or copied. `wishes` are its own, over `base`."""

    base: Base
    wishes: Wishes
    origin: Prefix | None


class Plan(NamedTuple):
    """`wheels` has the directories of the editable projects that need no new build."""

    base: Base
    wishes: Wishes
    stored: StoredLock
    wheels: dict[str, Path]


def find_start(layer: Layer, options: ExtendOptions, channels_file: Path | None) -> Start:
    origin = _copied(options.source) if options.source else layer.current
    wishes = Wishes.read(origin) if origin else Wishes(base="")
    if options.base and (origin is None or options.rebase or options.source):
        base, wishes = Base(options.base), replace(wishes, base_name=options.base_name)
    elif origin is None:
        raise not_a_layer(layer)
    elif options.rebase:
        label = origin.stored_lock.stack.target.label
        base = Base(successor(Path(wishes.base), wishes.base_name, label))
    else:
        base = _own_base(layer, wishes, options)
    file = channels_file or wishes.channels_file
    wishes = replace(
        wishes,
        base=str(base.path),
        base_sha256=base.stored.sha256,
        channels_file=str(file) if file and (channels_file or os.access(file, os.R_OK)) else None,
    )
    return Start(base, wishes, origin)


def not_a_layer(layer: Layer) -> BadInput:
    return BadInput(f"{layer.path} is not a layer", hint="make one: `envbuild extend BASE DIR`")


def _copied(source: Path) -> Prefix:
    if (current := Layer(source).current) is None:
        raise BadInput(f"{source} is not a layer, or you may not read it")
    return current


def _own_base(layer: Layer, wishes: Wishes, options: ExtendOptions) -> Base:
    """Only --rebase moves a layer, whatever is published now."""
    own = Prefix(Path(wishes.base))
    if options.base and not is_same_stack(own.path, options.base.path):
        raise BadInput(
            f"{layer.path} is built on {own.path}, not on {options.base.path}",
            hint="add --rebase to move it there",
        )
    if not own.record_file.exists() or own.stored_lock.sha256 != wishes.base_sha256:
        raise Unsatisfiable(
            f"the layer's base, {own.path}, is gone or was replaced",
            hint="add --rebase" if options.source else f"run `{rebase_command(layer.path)}`",
        )
    return Base(own)


def make_plan(fetcher: Fetcher, start: Start, options: ExtendOptions) -> Plan:
    base, origin = start.base, start.origin
    wishes = start.wishes.without(options.remove).adding(options.conda, options.pip)
    if options.kernel and options.kernel not in wishes.kernels:
        wishes = replace(wishes, kernels=(*wishes.kernels, options.kernel))
    if wishes.editables or options.editables:
        note_base_distributions(fetcher, base)
    named = [editables.described(fetcher, each, base) for each in options.editables]
    wishes = _without_lost_projects(fetcher, wishes.with_editables(named))
    unnamed = [each for each in wishes.editables if each not in named]
    earlier = Wishes.read(origin) if origin else None
    wheels = {}
    if origin and earlier and earlier.has_base_of(wishes):
        wheels = {each.name: editables.wheel_directory(origin, each) for each in unnamed}
    else:  # What a project needs may differ on the new base's Python.
        wishes = wishes.with_editables(editables.described(fetcher, e, base) for e in unnamed)
    if origin and earlier and earlier.covers(wishes) and not options.remove:
        return Plan(base, wishes, origin.stored_lock, wheels)
    with closing(Indexes(fetcher)) as indexes:
        lock = LayerSolver(indexes, base).solve(wishes, origin.stored_lock.lock if origin else None)
    return Plan(base, wishes, StoredLock.of(lock), wheels)


def _without_lost_projects(fetcher: Fetcher, wishes: Wishes) -> Wishes:
    kept = tuple(each for each in wishes.editables if os.path.isdir(each.path))
    for each in wishes.editables:
        if each not in kept:
            fetcher.reporter.warning(
                f"{each.name} is left out, since you cannot read {each.path}; name a copy with -e"
            )
    return replace(wishes, editables=kept)
