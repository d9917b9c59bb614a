"""Solving a layer's packages with every package of its base held fixed."""

import os
import tempfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from envbuild.errors import Unsatisfiable, abridge
from envbuild.fetch.fetcher import Fetcher
from envbuild.fetch.listing import note_distributions
from envbuild.fetch.metadata import ReleaseMetadata
from envbuild.fetch.packages import with_channel_urls
from envbuild.fetch.routing import NameClash
from envbuild.fetch.uv_messages import UvRefusal
from envbuild.knowledge.gpu_wheels import wheel_framework
from envbuild.layers.base import LayerBase
from envbuild.layers.requested import Editable, LayerRequest, pip_name
from envbuild.lock.model import Lock, Package
from envbuild.model.requirements import LOCATION_OPTIONS, PipLine, PipRequirements
from envbuild.model.specs import CondaSpec
from envbuild.model.stack import Stack
from envbuild.model.target import InstallSettings
from envbuild.solve import closure
from envbuild.solve.conda.pool import Indexes
from envbuild.solve.conda.records import to_record
from envbuild.solve.conda.solver import CondaRequest, solve_conda, stack_pool
from envbuild.solve.locking import with_all_hashes
from envbuild.solve.pip.advice import note_pips_settings, report_pip_solution
from envbuild.solve.pip.build_tools import with_build_tools
from envbuild.solve.pip.provided import as_version, conda_distributions
from envbuild.solve.pip.resolver import PipResolver

_CLASH_HINT = (
    "a layer cannot replace a package of its base: ask for a release that fits it, "
    "or build on another stack"
)


class LayerSolver:
    def __init__(self, indexes: Indexes, base: LayerBase) -> None:
        self._indexes, self._fetcher, self._base = indexes, indexes.fetcher, base
        self._held = with_channel_urls(self._fetcher, base.stored.lock)

    def solve(self, request: LayerRequest, previous: Lock | None) -> Lock:
        """Return a lock of the base's packages and the layer's, as near to `previous` as can be."""
        request = self._with_tools(request)
        lines = request.pip_lines
        lock = replace(self._held, stack=self._layer_stack(request.conda, lines))
        if request.conda or (lines and "python" not in lock.conda):
            lock = self._add_conda(lock, previous)
        if lines or request.editables:
            lock = self._add_pip(lock, request.editables, previous)
        if faults := list(closure.missing_dependencies(lock)):
            raise Unsatisfiable(f"the solution is not closed: {abridge(faults, 3)}")
        base = self._base.stored.stack
        whole = replace(
            base,
            target=replace(base.target, install=InstallSettings()),
            dependencies=(*base.dependencies, *request.conda),
            pip=PipRequirements.of([*base.pip, *lines]),
        )
        return replace(lock, stack=whole, portable=False)

    def _layer_stack(self, conda: Sequence[CondaSpec], pip: Sequence[PipLine]) -> Stack:
        """Return a stack of the base's target and channels that asks for only these packages.

        The base's own requests are met already, and its `exclude_newer` is not the layer's.
        """
        stack = self._held.stack
        return replace(
            stack,
            opence=None,
            frameworks={},
            follows_wheels=not stack.accelerator.is_gpu and _leaves_gpus_open(self._held),
            exclude_newer=None,
            build={},
            channels=tuple(self._held.channels),
            dependencies=tuple(conda),
            pip=PipRequirements.of([*index_lines(stack), *pip] if pip else []),
        )

    def _with_tools(self, request: LayerRequest) -> LayerRequest:
        """Add ipykernel for a kernel, and pip, without which `pip` would be another Python's."""
        asked = {*(spec.name for spec in request.conda), *map(pip_name, request.pip)}
        present = asked | self._held.conda.keys() | self._held.pip.keys()
        if "python" in present and "pip" not in present and self._channels_have("pip"):
            request = request.adding(conda=[CondaSpec.of("pip")])
        if not request.kernels or "ipykernel" in present:
            return request
        if self._channels_have("ipykernel"):
            return request.adding(conda=[CondaSpec.of("ipykernel")])
        return request.adding(pip=[PipLine("ipykernel")])

    def _channels_have(self, name: str) -> bool:
        return bool(stack_pool(self._indexes, self._layer_stack((), ())).records(name))

    def _add_conda(self, lock: Lock, previous: Lock | None) -> Lock:
        """Solve the layer's conda packages, so that none hides a pip package of the base."""
        self._refuse_replacements(lock.stack.dependencies)
        request = CondaRequest(
            lock.stack,
            previous=list(previous.conda.values()) if previous else (),
            held=list(lock.conda.values()),
        )
        solved = solve_conda(self._indexes, request)
        spare, hiding = _pip_overlap(self._fetcher, solved.lock, self._held)
        pins: list[CondaSpec] = []
        while hiding:  # conda may settle for the versions that the base has from pip.
            clash = Unsatisfiable(
                f"{hiding[0].conda} comes with {abridge(map(str, lock.stack.dependencies))}, "
                f"and would hide the base's {hiding[0].pip} from pip",
                hint=_CLASH_HINT,
            )
            if hiding[0].pin in pins:
                raise clash
            pins += [overlap.pin for overlap in hiding]
            try:
                solved = solve_conda(self._indexes, request._replace(updates=pins, quick=True))
            except Unsatisfiable:
                raise clash from None
            spare, hiding = _pip_overlap(self._fetcher, solved.lock, self._held)
        for notice in solved.notices:
            self._fetcher.reporter.notice(notice)
        added = with_all_hashes(self._indexes, _without_spare(solved.lock, spare, self._held))
        return replace(
            lock, packages=(*added.packages, *lock.pip.values()), channels=added.channels
        )

    def _refuse_replacements(self, specs: Sequence[CondaSpec]) -> None:
        for spec in specs:
            held = self._held.conda.get(spec.name)
            if held and not spec.match_spec.matches(to_record(held)):
                message = f"you asked for {spec}, and the base has {held}"
                raise Unsatisfiable(message, hint=_CLASH_HINT)

    def _add_pip(self, lock: Lock, editables: Sequence[Editable], previous: Lock | None) -> Lock:
        """Solve the layer's pip packages, with the base's and the editable projects as given."""
        fetcher = self._fetcher
        note_pips_settings(fetcher, lock)
        note_base_distributions(fetcher, self._base)
        with tempfile.TemporaryDirectory(prefix="envbuild-pip-") as scratch:
            folder = Path(scratch)
            resolution = PipResolver(fetcher, lock, folder, previous)
            resolution.stated |= self._base.requirements
            given = resolution.chooser.given
            for name in lock.pip:  # The lock does not say what their extras need.
                stated = self._base.requirements.get(name, ())
                given[name] = given[name]._replace(requires=tuple(filter(_is_extra, stated)))
            _refuse_hiding_projects(editables, given)
            given |= {each.name: ReleaseMetadata(each.name, each.version) for each in editables}
            if not lock.stack.pip:
                return lock
            try:
                resolved = resolution.solve()
            except Unsatisfiable as error:
                raise self._with_both_sides(error, editables) from None
            report_pip_solution(fetcher, resolved, lock, folder)
            lock = with_build_tools(fetcher, resolved, previous, folder)
        # An editable project is in no lock, so no entry may depend on it.
        return _without_needs_on(lock, "pip", {each.name for each in editables})

    def _with_both_sides(
        self, error: Unsatisfiable, editables: Sequence[Editable]
    ) -> Unsatisfiable:
        """Add to a failure of pip's solve what the projects need, and what the base has."""
        if isinstance(error, NameClash):
            error.hint += "; for the layer alone, name the file, as in --pip 'NAME @ URL'"
        refusal = UvRefusal(error.details)
        held = {name: package.version for name, package in self._held.pip.items()}
        held |= {n: at for n, (_, at) in conda_distributions(self._fetcher, self._held).items()}
        for project in editables:
            if lines := [
                line for line in project.requires if refusal.limits(pip_name(PipLine(line)))
            ]:
                error.message += f"\n  {project.path} needs {abridge(lines)}"
        if blocking := [f"{name} {at}" for name, at in held.items() if refusal.limits(name)]:
            error.message += f"\n  the base has {abridge(blocking)}"
            error.hint = _CLASH_HINT
        return error


def _leaves_gpus_open(base: Lock) -> bool:
    """Return whether a base that is named for CPUs lets a layer's wheels use the target's GPUs.

    It does if it has such wheels itself, or nothing that they would have to match.
    """
    has_framework = base.frameworks or any(map(wheel_framework, base.pip))
    return base.has_gpu_wheels or not (has_framework or base.stack.indexes)


def index_lines(stack: Stack) -> list[PipLine]:
    """Return the options that name a stack's Python indexes, less paths in its workspace."""
    return [
        line
        for line in stack.pip.options("--trusted-host", *LOCATION_OPTIONS)
        if line.option == "--trusted-host" or "://" in line.value or _is_there(line.value)
    ]


def note_base_distributions(fetcher: Fetcher, base: LayerBase) -> None:
    """Note in the cache which Python distributions each conda package of the base holds.

    The base's records tell that, and pip's solve would otherwise fetch each archive for it.
    """
    for name, package in base.stored.lock.conda.items():
        if not fetcher.cache.listing(package).exists() and name in base.conda_records:
            note_distributions(fetcher.cache, package, base.conda_records[name].get("files", ()))


def _is_there(path: str) -> bool:
    return os.path.isabs(path) and os.path.exists(path)


def _is_extra(requirement: str) -> bool:
    return "extra" in requirement.partition(";")[2]


def _refuse_hiding_projects(
    editables: Sequence[Editable], given: dict[str, ReleaseMetadata]
) -> None:
    for each in editables:
        if other := given.get(each.name):
            raise Unsatisfiable(
                f"{each.path} is {each.name} {each.version}, and would hide {other.name} "
                f"{other.version}, which the base or one of the layer's conda packages has",
                hint=_CLASH_HINT,
            )


def _without_needs_on(lock: Lock, manager: str, names: set[str]) -> Lock:
    """Return the lock with no package of this manager depending on these names."""
    packages = []
    for package in lock.packages:
        if package.manager == manager:
            needs = {name: at for name, at in package.dependencies.items() if name not in names}
            package = package._replace(dependencies=needs)
        packages.append(package)
    return replace(lock, packages=tuple(packages))


class _PipOverlap(NamedTuple):
    """A new conda package that the base already has from pip. conda's solve cannot know that."""

    conda: Package
    pip: Package

    @property
    def pin(self) -> CondaSpec:
        """The spec for conda's build of the version that the base has."""
        return CondaSpec.of(f"{self.conda.name} =={self.pip.version}")

    def pip_meets(self, needs: list[CondaSpec]) -> bool:
        """Whether the base's version would satisfy all that these specs ask of the package."""
        record = to_record(self.conda._replace(version=self.pip.version))
        ours = [spec for spec in needs if spec.name == self.conda.name]
        return all(spec.match_spec.matches(record) for spec in ours)


def _pip_overlap(fetcher: Fetcher, solved: Lock, base: Lock) -> tuple[set[str], list[_PipOverlap]]:
    """Compare a conda solution with the base's pip packages.

    Return the names of the new packages that pip's can stand for, and the others that would hide
    pip's with another version.
    """
    new = tuple(package for package in solved.packages if package.name not in base.conda)
    supplied = conda_distributions(fetcher, replace(solved, packages=new)) if base.pip else {}
    pure, differing = {}, []
    for name, (supplier, version) in supplied.items():
        if name in base.pip:
            overlap = _PipOverlap(solved.conda[supplier], base.pip[name])
            # Others may link to a compiled package's libraries, which a wheel keeps elsewhere.
            if overlap.conda.subdir == "noarch":
                pure[supplier] = overlap
            if as_version(version) != as_version(overlap.pip.version):
                differing.append(overlap)
    needs: list[CondaSpec] = []
    for package in new:
        if package.name not in pure:
            needs += [CondaSpec.of(f"{n} {at}".strip()) for n, at in package.dependencies.items()]
    asked = {spec.name for spec in solved.stack.dependencies}
    distributions = Counter(supplier for supplier, _ in supplied.values())
    spare = {
        name
        for name, overlap in pure.items()
        if name not in asked and distributions[name] == 1 and overlap.pip_meets(needs)
    }
    return spare, [overlap for overlap in differing if overlap.conda.name not in spare]


def _without_spare(solved: Lock, spare: set[str], base: Lock) -> Lock:
    """Return a conda solution without the `spare` packages, and what only they needed."""
    if not spare:
        return solved
    lock = _without_needs_on(solved, "conda", spare)
    roots = [*base.conda, *(spec.name for spec in lock.requested)]
    gone = set(closure.unneeded(lock, roots, []))
    return replace(lock, packages=tuple(p for p in lock.packages if p.name not in gone))
