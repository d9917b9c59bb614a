"""Checking that each package with build settings in a recipe is one that they can apply to."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from envbuild.config.workspace import WorkspaceFiles
from envbuild.errors import BadInput, nearest
from envbuild.lock.model import Lock
from envbuild.model.build import all_build_settings, built_from_source
from envbuild.model.recipe import Recipe
from envbuild.operations.lock_directories import readable_locks
from envbuild.report import Reporter


def other_locks(files: WorkspaceFiles, recipe: str, but: Collection[Path | None]) -> Iterator[Lock]:
    """Yield the recipe's readable locks, except those in the directories `but`."""
    for stored in readable_locks(files, recipe):
        with suppress(BadInput):  # Its packages are parsed only now.
            if stored.directory not in but:
                yield stored.lock


def check_build_names(
    recipe: Recipe, lock: Lock, variants: Iterable[Lock], reporter: Reporter
) -> None:
    """Refuse build settings for a package that no lock holds, or that conda supplies.

    `variants` are the recipe's locks. They are read only for a name that `lock` lacks.
    """
    stack = lock.stack
    shaped = built_from_source(stack.build, stack.pip)
    absent = sorted(all_build_settings(stack.build, stack.pip).keys() - lock.pip.keys())
    elsewhere = {name for other in variants for name in other.pip} if absent else set()
    for name in absent:
        supplier = name if name in lock.conda else lock.provided.get(name, ("", ""))[0]
        if not supplier and not (name in elsewhere or _is_conditional(recipe, name)):
            meant = nearest(name, {*lock.pip, *elsewhere})
            raise BadInput(
                f"{recipe.name} has build settings for {name}, which no variant's lock holds",
                hint=f"did you mean '{meant}'?"
                if meant
                else "list it under `pip`; if only another variant needs it, lock that one too",
            )
        if supplier and name in shaped:
            text = f"{name} comes from conda ({supplier}), so its build settings cannot apply"
            if name not in elsewhere and not recipe.conditions:
                raise BadInput(text, hint="remove them, or remove what brings that conda package")
            reporter.warning(f"in {stack.variant}, {text}")


def _is_conditional(recipe: Recipe, name: str) -> bool:
    """Return whether a pip line asks for it under a condition, perhaps for an unlocked variant."""
    return any(
        line.name == name and (when or ";" in line.text)
        for lines, when in recipe.pip_entries
        for line in lines
    )
