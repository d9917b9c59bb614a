"""The root's module trees, and the edits that bring them up to date.

`modules/<target>` holds a target's modules under the names that recipes choose, and
`modules-staged/<target>` the same for testers. `modulefiles` holds those of all targets as
`<recipe>/<variant>`. Each file is a link into a deployment, so a tree tells whose each name is.
"""

import os
import posixpath
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import combinations
from pathlib import Path

from envbuild.errors import BadInput
from envbuild.model.names import VariantName, module_names_collide
from envbuild.prefix import STATE_DIRECTORY, Prefix
from envbuild.publish.default_markers import claims_default, markers
from envbuild.publish.deployment import Deployment, Slot
from envbuild.publish.descriptions import recorded_stack
from envbuild.publish.edits import (
    ALL_VARIANTS_TREE,
    NAMED_TREES,
    SYSTEMS,
    Edit,
    Placement,
    modulefile,
    read_link,
)
from envbuild.publish.tombstones import is_tombstone
from envbuild.util.files import walk

_IN_GENERATION = {"lmod": "module.lua", "tcl": "module.tcl"}


class ModuleTree:
    """One target's tree of named modules, as it is on disk.

    `owners` maps each name to its deployment's directory, or to None if it is the site's own file.
    """

    def __init__(self, root: Path, target: str, slot: Slot = Slot.CURRENT) -> None:
        self.path = root / NAMED_TREES[slot] / target
        self.target, self._slot = target, slot
        self.owners: dict[str, Path | None] = {}
        self._files: dict[Path, tuple[str, Path | None]] = {}
        for system in SYSTEMS:
            with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
                self._read(system)

    def _read(self, system: str) -> None:
        for relative, found in walk(self.path / system):
            if found.is_dir(follow_symlinks=False) or found.name.startswith("."):
                continue
            file, name = self.path / system / relative, relative.removesuffix(SYSTEMS[system])
            if not found.is_symlink() and is_tombstone(file):
                continue
            source = Path(os.path.normpath(file.parent / (read_link(file) or ".")))
            is_ours = source == modulefile(Deployment(source.parent), self._slot, system)
            owner = source.parent if is_ours else None
            self._files[file] = name, owner
            self.owners[name] = owner if self.owners.get(name, owner) else None

    def name_of(self, deployment: Deployment) -> str | None:
        """Return the name that a deployment has here, if any."""
        return next((n for n, owner in self.owners.items() if owner == deployment.path), None)

    def default_of(self, folder: str) -> str:
        """Return the name in a folder that is marked as the default, else the only one, else ""."""
        names = [name for name in self.owners if posixpath.dirname(name) == folder]
        if len(names) < 2:
            return next(iter(names), "")
        marked = {marker.version for marker in markers(self.path, folder)}
        return next((name for name in names if posixpath.basename(name) in marked), "")

    def refuse_clashes(
        self, placements: Sequence[Placement], superseded: Sequence[Path] = ()
    ) -> None:
        """Raise `BadInput` if a placement wants a name or a default that another has here.

        The deployments in `superseded` may lose their names.
        """
        changing = {placement.deployment.path for placement in placements}
        claims = {each.module: each.deployment.name for each in placements if each.generation}
        faults = []
        for theirs, owner in self.owners.items():
            if owner in changing or (owner in superseded and theirs in claims):
                continue
            holder = self._describe(owner)
            for name, claimant in claims.items():
                if module_names_collide(theirs, name):
                    faults.append(_clash(self.target, (theirs, holder), (name, claimant)))
        _refuse(faults)
        for placement in placements:
            folder = posixpath.dirname(placement.module)
            if placement.generation and placement.stack.module.default and folder:
                self._refuse_a_second_default(placement, folder)

    def _refuse_a_second_default(self, placement: Placement, folder: str) -> None:
        for marker in markers(self.path, folder):
            if marker.contradicts(posixpath.basename(placement.module)):
                raise BadInput(
                    f"{placement.deployment.name} claims `module.default` for {folder}, "
                    f"and so does the site's own {marker.sites_file}",
                    hint="take the default out of that file, or out of the recipe",
                )

    def _describe(self, owner: Path | None) -> str:
        state = "published" if self._slot is Slot.CURRENT else "staged"
        return f"the {state} {Deployment(owner).name}" if owner else f"a file in {self.path}"

    def edits(self, placements: Sequence[Placement]) -> Iterator[Edit]:
        """Yield the edits for these placements: new names, then defaults, then the names that go.

        In that order, every step leaves modules that load.
        """
        by_path = {placement.deployment.path: placement for placement in placements}
        # The owners as they will be, and a placement that touches each folder.
        owners = {name: owner for name, owner in self.owners.items() if owner not in by_path}
        folders: dict[str, Placement] = {}
        for placement in placements:
            name = placement.module
            if not placement.generation:
                continue
            if placement.leaves_name and any(module_names_collide(name, n) for n in owners):
                continue
            owners[name] = placement.deployment.path
            folders[posixpath.dirname(name)] = placement
            for system, suffix in SYSTEMS.items():
                source = modulefile(placement.deployment, self._slot, system)
                yield placement.tree_edit(self.path / system / (name + suffix), to=source)
        leaving = []
        for file, (name, owner) in self._files.items():
            if owner and owner in by_path and name not in owners:
                leaving.append(by_path[owner].tree_edit(file))
                folders.setdefault(posixpath.dirname(name), by_path[owner])
        for folder, placement in folders.items():
            if folder:
                yield from self._default_edits(folder, placement, owners, by_path)
        yield from leaving

    def _default_edits(
        self,
        folder: str,
        cause: Placement,
        owners: dict[str, Path | None],
        placements: dict[Path, Placement],
    ) -> Iterator[Edit]:
        """Choose a folder's default among the names that `owners` will have, and mark it.

        The edits are made for the chosen stack if it is among `placements`, or else for `cause`.
        """
        ranked = []
        for name, owner in owners.items():
            if owner is None or posixpath.dirname(name) != folder:
                continue
            placement = placements.get(owner)
            stack = placement.stack if placement else recorded_stack(Deployment(owner), self._slot)
            if stack and claims_default(stack):
                # Where two recipes claim it, the one that is being published takes it over.
                is_new = any(owner.parent == path.parent for path in placements)
                ranked.append((stack.module.default, is_new, stack.is_default, name, owner))
        version = None
        if ranked:
            *_, name, owner = max(ranked)
            version, cause = posixpath.basename(name), placements.get(owner, cause)
        for marker in markers(self.path, folder):
            yield from marker.edits(cause, version)


def trees_for(
    root: Path, placements: Iterable[Placement]
) -> list[tuple[ModuleTree, list[Placement]]]:
    """Group placements by the tree of named modules that they go to."""
    groups: dict[tuple[str, Slot], list[Placement]] = {}
    for placement in placements:
        groups.setdefault((placement.stack.target.label, placement.slot), []).append(placement)
    return [(ModuleTree(root, *key), group) for key, group in groups.items()]


def refuse_clashes_among(placements: Sequence[Placement]) -> None:
    """Raise `BadInput` if two of these placements want one name, or two recipes one default."""
    claims = [(p.stack.target.label, p.module, p) for p in placements if p.generation]
    faults = []
    for (target, name, one), (other_target, theirs, other) in combinations(claims, 2):
        if target != other_target:
            continue
        owners, folder = (one.deployment.name, other.deployment.name), posixpath.dirname(name)
        if module_names_collide(name, theirs):
            faults.append(_clash(target, (name, owners[0]), (theirs, owners[1])))
        elif (
            one.stack.module.default
            and other.stack.module.default
            and one.deployment.recipe != other.deployment.recipe
            and folder == posixpath.dirname(theirs) != ""
        ):
            faults.append(f"{' and '.join(owners)} both claim `module.default` for {folder}")
    _refuse(faults)


def _clash(target: str, *claims: tuple[str, str]) -> str:
    """Describe a clash. Each claim is a module's name and who wants it."""
    names = sorted({name for name, _ in claims})
    text = f"{' and '.join(owner for _, owner in claims)} both claim the module {names[0]}"
    nesting = f", which is the directory of {names[-1]}" if len(names) > 1 else ""
    return f"{text} for {target}{nesting}"


def _refuse(faults: list[str]) -> None:
    if faults:
        raise BadInput(
            "\n".join(faults),
            hint="change `module` in one recipe ({python} and {accelerator} tell variants apart) "
            "and run "
            "`envbuild sync`, or `envbuild retire` the one that should go",
        )


def deployments_named(root: Path, name: str, slot: Slot) -> dict[str, Deployment]:
    """Map each target to the deployment that `module load NAME` gives there."""
    found = {}
    for folder in sorted((root / NAMED_TREES[slot]).glob("*")):
        tree = ModuleTree(root, folder.name, slot)
        if owner := tree.owners.get(name) or tree.owners.get(tree.default_of(name)):
            found[tree.target] = Deployment(owner)
    return found


def variant_links(root: Path, placement: Placement) -> Iterator[Edit]:
    """Yield the edits to a placement's links in `modulefiles`.

    They lead through `current`, so that moving that link publishes the modulefiles too.
    """
    deployment = placement.deployment
    is_reworded = _is_reworded(placement)
    for system, suffix in SYSTEMS.items():
        source = deployment.link / STATE_DIRECTORY / _IN_GENERATION[system]
        if is_reworded:
            source = modulefile(deployment, placement.slot, system)
        path = root / ALL_VARIANTS_TREE / system / f"{deployment.name}{suffix}"
        if placement.generation or path.is_symlink():
            yield placement.tree_edit(path, to=source if placement.generation else None)


def variant_defaults(root: Path, placement: Placement) -> Iterator[Edit]:
    """Yield the edits to the default of a placement's recipe in `modulefiles`.

    All targets share that tree. With `leaves_default`, another target's default is left alone.
    """
    variant, label = placement.deployment.variant, placement.stack.target.label
    for marker in markers(root / ALL_VARIANTS_TREE, placement.deployment.recipe):
        old = marker.version
        if placement.generation is None:
            if old == variant:
                yield from marker.edits(placement, None)
        elif placement.stack.is_default and (
            old is None or not placement.leaves_default or VariantName.parse(old, label)
        ):
            yield from marker.edits(placement, variant)


def _is_reworded(placement: Placement) -> bool:
    """Whether the generation's own modulefile lacks the description, or an end of life."""
    with suppress(BadInput):  # A generation that is yet to be built has the words of its lock.
        if placement.generation:
            built, stack = Prefix(placement.generation).stored_lock.stack, placement.stack
            is_ending = bool(built.end_of_life or stack.end_of_life)
            return is_ending or built.description != stack.description
    return False
