"""The trees of named modules: one for each target, and one more for what is staged.

A name is a link into its deployment, so the tree itself tells whose each name is.
"""

import os
import posixpath
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import combinations
from pathlib import Path

from envbuild.errors import BadInput
from envbuild.model.names import module_names_collide
from envbuild.publish.default_markers import claims_default, markers
from envbuild.publish.deployment import Deployment, Slot
from envbuild.publish.descriptions import recorded_stack
from envbuild.publish.edits import Edit, read_link
from envbuild.publish.entries import SYSTEMS, TREES, Entry, modulefile
from envbuild.publish.tombstones import is_tombstone
from envbuild.util.files import walk


class ModuleTree:
    """`owners` maps each name to its deployment's directory, or to None if it is the site's own."""

    def __init__(self, root: Path, target: str, slot: Slot = Slot.CURRENT) -> None:
        self.path = root / TREES[slot] / target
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
        return next((n for n, owner in self.owners.items() if owner == deployment.path), None)

    def default_of(self, folder: str) -> str:
        """The version that is marked as the default, or else the only one, or else ""."""
        names = [name for name in self.owners if posixpath.dirname(name) == folder]
        if len(names) < 2:
            return next(iter(names), "")
        marked = {marker.version for marker in markers(self.path, folder)}
        return next((name for name in names if posixpath.basename(name) in marked), "")

    def refuse_clashes(self, entries: Sequence[Entry], superseded: Sequence[Path] = ()) -> None:
        """Refuse a name that another has here. Deployments in `superseded` may lose theirs."""
        changing = {entry.deployment.path for entry in entries}
        claims = {entry.module: entry.deployment.name for entry in entries if entry.generation}
        _refuse(
            _clash(self.target, (theirs, self._describe(owner)), claim)
            for theirs, owner in self.owners.items()
            if owner not in changing and not (owner in superseded and theirs in claims)
            for claim in claims.items()
            if module_names_collide(theirs, claim[0])
        )
        for entry in entries:
            folder = posixpath.dirname(entry.module)
            if entry.generation and entry.stack.module.default and folder:
                self._refuse_a_second_default(entry, folder)

    def _refuse_a_second_default(self, entry: Entry, folder: str) -> None:
        for marker in markers(self.path, folder):
            if marker.contradicts(posixpath.basename(entry.module)):
                raise BadInput(
                    f"{entry.deployment.name} claims `module.default` for {folder}, "
                    f"and so does the site's own {marker.sites_file}",
                    hint="take the default out of that file, or out of the recipe",
                )

    def _describe(self, owner: Path | None) -> str:
        state = "published" if self._slot is Slot.CURRENT else "staged"
        return f"the {state} {Deployment(owner).name}" if owner else f"a file in {self.path}"

    def edits(self, entries: Sequence[Entry]) -> Iterator[Edit]:
        """New names, then defaults, then the names that go: every step leaves modules that load."""
        by_path = {entry.deployment.path: entry for entry in entries}
        owners = {name: owner for name, owner in self.owners.items() if owner not in by_path}
        folders: dict[str, Entry] = {}
        for entry in entries:
            if entry.generation and not (
                entry.yields_name
                and any(module_names_collide(entry.module, name) for name in owners)
            ):
                owners[entry.module] = entry.deployment.path
                folders[posixpath.dirname(entry.module)] = entry
                for system, suffix in SYSTEMS.items():
                    source = modulefile(entry.deployment, self._slot, system)
                    yield entry.tree_edit(self.path / system / (entry.module + suffix), to=source)
        leaving = []
        for file, (name, owner) in self._files.items():
            if owner and owner in by_path and name not in owners:
                leaving.append(by_path[owner].tree_edit(file))
                folders.setdefault(posixpath.dirname(name), by_path[owner])
        for folder, entry in folders.items():
            if folder:
                yield from self._default_edits(folder, entry, owners, by_path)
        yield from leaving

    def _default_edits(
        self, folder: str, cause: Entry, owners: dict[str, Path | None], entries: dict[Path, Entry]
    ) -> Iterator[Edit]:
        ranked = []
        for name, owner in owners.items():
            if owner and posixpath.dirname(name) == folder:
                stack = (
                    entries[owner].stack
                    if owner in entries
                    else recorded_stack(Deployment(owner), self._slot)
                )
                if stack and claims_default(stack):
                    # Where two recipes claim it, the one that is being published takes it over.
                    is_new = any(owner.parent == path.parent for path in entries)
                    ranked.append((stack.module.default, is_new, stack.is_default, name))
        default = max(ranked)[-1] if ranked else None
        cause = entries.get(owners[default] or self.path, cause) if default else cause
        for marker in markers(self.path, folder):
            yield from marker.edits(cause, default and posixpath.basename(default))


def trees_for(root: Path, entries: Iterable[Entry]) -> list[tuple[ModuleTree, list[Entry]]]:
    groups: dict[tuple[str, Slot], list[Entry]] = {}
    for entry in entries:
        groups.setdefault((entry.stack.target.label, entry.slot), []).append(entry)
    return [(ModuleTree(root, *key), group) for key, group in groups.items()]


def refuse_clashes_among(entries: Sequence[Entry]) -> None:
    """The variants of one recipe share its claim to be the default."""
    claims = [(e.stack.target.label, e.module, e) for e in entries if e.generation]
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
    names = sorted({name for name, _ in claims})
    text = f"{' and '.join(owner for _, owner in claims)} both claim the module {names[0]}"
    return f"{text} for {target}" + f", which is the directory of {names[-1]}" * (len(names) > 1)


def _refuse(faults: Iterable[str]) -> None:
    if lines := list(faults):
        raise BadInput(
            "\n".join(lines),
            hint="change `module` in one recipe ({python} and {cuda} tell variants apart) and run "
            "`envbuild sync`, or `envbuild retire` the one that should go",
        )


def deployments_named(root: Path, name: str, slot: Slot) -> dict[str, Deployment]:
    """For each target, the deployment that `module load NAME` gives, by full name or default."""
    found = {}
    for folder in sorted((root / TREES[slot]).glob("*")):
        tree = ModuleTree(root, folder.name, slot)
        if owner := tree.owners.get(name) or tree.owners.get(tree.default_of(name)):
            found[tree.target] = Deployment(owner)
    return found
