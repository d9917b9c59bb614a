"""Solving a layer's packages with every package of its base held fixed."""

import os
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from envbuild.errors import Unsatisfiable, abridge
from envbuild.fetch.fetcher import Fetcher
from envbuild.fetch.listing import note_distributions
from envbuild.fetch.locations import with_channel_urls
from envbuild.fetch.metadata import Metadata
from envbuild.fetch.routing import NameClash
from envbuild.fetch.uv_messages import Refusal
from envbuild.layers.base import Base
from envbuild.layers.doubles import find_doubles, without_spare
from envbuild.layers.wishes import Editable, Wishes, pip_name
from envbuild.lock.model import Lock
from envbuild.model.requirements import LOCATION_OPTIONS
from envbuild.model.specs import spec_name
from envbuild.model.stack import Stack
from envbuild.model.target import InstallSettings
from envbuild.solve import closure
from envbuild.solve.conda.pool import Indexes
from envbuild.solve.conda.records import matcher, to_record
from envbuild.solve.conda.solver import Request, solve_conda, stack_pool
from envbuild.solve.locking import with_all_hashes
from envbuild.solve.pip.advice import note_pips_settings, review
from envbuild.solve.pip.build_tools import with_build_tools
from envbuild.solve.pip.provided import conda_distributions
from envbuild.solve.pip.resolver import Resolution

_CLASH_HINT = (
    "a layer cannot replace a package of its base: ask for a release that fits it, "
    "or build on another stack"
)


class LayerSolver:
    def __init__(self, indexes: Indexes, base: Base) -> None:
        self._indexes, self._fetcher, self._base = indexes, indexes.fetcher, base
        self._held = with_channel_urls(self._fetcher, base.stored.lock)

    def solve(self, wishes: Wishes, previous: Lock | None) -> Lock:
        """The lock holds the base's packages too. What `previous` has stays, if it can."""
        wishes = self._with_tools(wishes)
        lines = _pip_lines(wishes)
        stack = self._open_stack(wishes.conda, lines)
        lock = replace(self._held, stack=stack)
        if wishes.conda or (lines and "python" not in lock.conda):
            lock = self._add_conda(lock, previous)
        if lines or wishes.editables:
            lock = self._add_pip(lock, wishes.editables, previous)
        if faults := list(closure.missing_dependencies(lock)):
            raise Unsatisfiable(f"the solution is not closed: {abridge(faults, 3)}")
        own = self._base.stored.stack
        whole = replace(
            own,
            target=replace(own.target, install=InstallSettings()),
            dependencies=(*own.dependencies, *wishes.conda),
            pip=tuple(dict.fromkeys((*own.pip, *lines))),
        )
        return replace(lock, stack=whole, portable=False)

    def _open_stack(self, conda: Sequence[str], pip: Sequence[str]) -> Stack:
        """The base's target and channels. Its own wishes are met, and its date is its own."""
        stack = self._held.stack
        return replace(
            stack,
            opence=None,
            frameworks={},
            exclude_newer=None,
            build={},
            channels=tuple(self._held.channels),
            dependencies=tuple(conda),
            pip=(*index_lines(stack), *pip) if pip else (),
        )

    def _with_tools(self, wishes: Wishes) -> Wishes:
        """A kernel needs ipykernel, and without its own pip, `pip` would be some other Python's."""
        asked = {*map(spec_name, wishes.conda), *map(pip_name, wishes.pip)}
        present = asked | self._held.conda.keys() | self._held.pip.keys()
        if "python" in present and "pip" not in present and self._channels_have("pip"):
            wishes = wishes.adding(["pip"], [])
        if wishes.kernels and "ipykernel" not in present:
            tool = ["ipykernel"]
            return wishes.adding(*((tool, []) if self._channels_have(tool[0]) else ([], tool)))
        return wishes

    def _channels_have(self, name: str) -> bool:
        return bool(stack_pool(self._indexes, self._open_stack((), ()), None).records(name))

    def _add_conda(self, lock: Lock, previous: Lock | None) -> Lock:
        self._refuse_replacements(lock.stack.dependencies)
        request = Request(
            lock.stack,
            previous=list(previous.conda.values()) if previous else (),
            held=list(lock.conda.values()),
        )
        solved = solve_conda(self._indexes, request)
        doubles = find_doubles(self._fetcher, solved.lock, self._held)
        pins: list[str] = []
        while doubles.hiding:  # conda may settle for the versions that the base has from pip.
            new, old = doubles.hiding[0]
            clash = Unsatisfiable(
                f"{new} comes with {abridge(lock.stack.dependencies)}, "
                f"and would hide the base's {old} from pip",
                hint=_CLASH_HINT,
            )
            if f"{new.name} =={old.version}" in pins:
                raise clash
            pins += [f"{each.conda.name} =={each.pip.version}" for each in doubles.hiding]
            try:
                solved = solve_conda(self._indexes, request._replace(updates=pins, quick=True))
            except Unsatisfiable:
                raise clash from None
            doubles = find_doubles(self._fetcher, solved.lock, self._held)
        for notice in solved.notices:
            self._fetcher.reporter.notice(notice)
        needed = without_spare(solved.lock, doubles.spare, self._held)
        added = with_all_hashes(self._indexes, needed)
        return replace(
            lock, packages=(*added.packages, *lock.pip.values()), channels=added.channels
        )

    def _refuse_replacements(self, specs: Sequence[str]) -> None:
        for spec in specs:
            held = self._held.conda.get(spec_name(spec))
            if held and not matcher(spec).matches(to_record(held)):
                message = f"you asked for {spec}, and the base has {held}"
                raise Unsatisfiable(message, hint=_CLASH_HINT)

    def _add_pip(self, lock: Lock, editables: Sequence[Editable], previous: Lock | None) -> Lock:
        fetcher = self._fetcher
        note_pips_settings(fetcher, lock)
        note_base_distributions(fetcher, self._base)
        with tempfile.TemporaryDirectory(prefix="envbuild-pip-") as scratch:
            folder = Path(scratch)
            resolution = Resolution(fetcher, lock, folder, previous)
            given = resolution.chooser.given
            for name in lock.pip:  # The lock does not say what their extras need.
                stated = self._base.requirements.get(name, ())
                given[name] = given[name]._replace(requires=tuple(filter(_is_extra, stated)))
            _refuse_doubles(editables, given)
            given |= {each.name: Metadata(each.name, each.version) for each in editables}
            if not lock.stack.pip:
                return lock
            try:
                resolved = resolution.solve()
            except Unsatisfiable as error:
                raise self._naming_both(error, editables) from None
            review(fetcher, resolved, lock, folder)
            lock = with_build_tools(fetcher, resolved, previous, folder)
        return _without_needs_on(lock, {each.name for each in editables})

    def _naming_both(self, error: Unsatisfiable, editables: Sequence[Editable]) -> Unsatisfiable:
        if isinstance(error, NameClash):
            error.hint += "; for the layer alone, name the file, as in --pip 'NAME @ URL'"
        refusal = Refusal(error.details)
        held = {name: package.version for name, package in self._held.pip.items()}
        held |= {n: at for n, (_, at) in conda_distributions(self._fetcher, self._held).items()}
        for project in editables:
            if lines := [line for line in project.requires if refusal.limits(pip_name(line))]:
                error.message += f"\n  {project.path} needs {abridge(lines)}"
        if blocking := [f"{name} {at}" for name, at in held.items() if refusal.limits(name)]:
            error.message += f"\n  the base has {abridge(blocking)}"
            error.hint = _CLASH_HINT
        return error


def index_lines(stack: Stack) -> list[str]:
    """The options that name the stack's Python indexes, but for paths in its owner's workspace."""
    options = (line.partition(" ") for line in stack.pip)
    return [
        f"{option} {value}"
        for option, _, value in options
        if option == "--trusted-host"
        or (option in LOCATION_OPTIONS and ("://" in value or _is_there(value)))
    ]


def note_base_distributions(fetcher: Fetcher, base: Base) -> None:
    """The base's records tell what pip's solve would else fetch each of its archives for."""
    for name, package in base.stored.lock.conda.items():
        if not fetcher.cache.listing(package).exists() and name in base.conda_records:
            note_distributions(fetcher.cache, package, base.conda_records[name].get("files", ()))


def _is_there(path: str) -> bool:
    return os.path.isabs(path) and os.path.exists(path)


def _is_extra(requirement: str) -> bool:
    return "extra" in requirement.partition(";")[2]


def _pip_lines(wishes: Wishes) -> list[str]:
    return [*wishes.pip, *(line for each in wishes.editables for line in each.requires)]


def _refuse_doubles(editables: Sequence[Editable], given: dict[str, Metadata]) -> None:
    for each in editables:
        if other := given.get(each.name):
            raise Unsatisfiable(
                f"{each.path} is {each.name} {each.version}, and would hide {other.name} "
                f"{other.version}, which the base or one of the layer's conda packages has",
                hint=_CLASH_HINT,
            )


def _without_needs_on(lock: Lock, names: set[str]) -> Lock:
    """An editable project is in no lock, so no entry may depend on it."""
    packages = (
        p._replace(dependencies={n: at for n, at in p.dependencies.items() if n not in names})
        if p.manager == "pip"
        else p
        for p in lock.packages
    )
    return replace(lock, packages=tuple(packages))
