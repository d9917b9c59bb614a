"""The plan of an install: its steps in order, and the packages that each step takes.

One plan serves generations, `--prefix` directories, layers and images. It is made from the lock
alone, before anything is downloaded. `installer.py` carries it out.
"""

from dataclasses import dataclass, replace
from enum import Enum, auto

from envbuild.errors import InstallFailed
from envbuild.install.options import InstallOptions, license_variables
from envbuild.lock.model import Lock, Package
from envbuild.lock.stored import StoredLock
from envbuild.prefix import Prefix


class InstallStep(Enum):
    LINK_CONDA = auto()
    RUN_POST_LINK = auto()
    INSTALL_WHEELS = auto()
    WRITE_ACTIVATION = auto()
    BUILD_SOURCES = auto()
    REFRESH_ACTIVATION = auto()
    SETTLE_SHARED_FILES = auto()
    COMPILE_BYTECODE = auto()
    NOTE_SITE_INDEX = auto()
    FREEZE = auto()
    # Only a layer has these.
    MAKE_VENV = auto()
    LINK_BASE_PROGRAMS = auto()
    MAKE_USERS_DIRECTORIES = auto()
    INSTALL_EDITABLES = auto()
    CARRY_USERS_PACKAGES = auto()
    LINK_REST_OF_BASE = auto()


_ENVIRONMENT_STEPS = (
    InstallStep.LINK_CONDA,
    InstallStep.RUN_POST_LINK,
    InstallStep.INSTALL_WHEELS,
    InstallStep.WRITE_ACTIVATION,
    InstallStep.BUILD_SOURCES,  # A build runs in the activated environment,
    InstallStep.REFRESH_ACTIVATION,  # and may add to what activation sets.
    InstallStep.SETTLE_SHARED_FILES,
    InstallStep.COMPILE_BYTECODE,
    InstallStep.NOTE_SITE_INDEX,
    InstallStep.FREEZE,
)
# A link to the base stands only where the layer has no file, so wheels come before the programs
# that scripts need. Installers write through links to directories, so those come last.
_LAYER_STEPS = (
    InstallStep.LINK_CONDA,
    InstallStep.MAKE_VENV,
    InstallStep.INSTALL_WHEELS,
    InstallStep.LINK_BASE_PROGRAMS,
    InstallStep.RUN_POST_LINK,
    InstallStep.MAKE_USERS_DIRECTORIES,
    InstallStep.WRITE_ACTIVATION,
    InstallStep.BUILD_SOURCES,
    InstallStep.INSTALL_EDITABLES,
    InstallStep.CARRY_USERS_PACKAGES,
    InstallStep.LINK_REST_OF_BASE,
    InstallStep.FREEZE,
)
# These run the environment's own programs, so a foreign install leaves them to `finish.sh`.
_NEED_THE_TARGET = (
    InstallStep.RUN_POST_LINK,
    InstallStep.BUILD_SOURCES,
    InstallStep.COMPILE_BYTECODE,
)


@dataclass(frozen=True, kw_only=True)
class InstallPlan:
    stored: StoredLock
    options: InstallOptions
    steps: list[InstallStep]
    # Those of `steps` that are left to `finish.sh`.
    deferred: list[InstallStep]
    # The packages to install, each after those that it needs.
    conda: list[Package]
    wheels: list[Package]
    sources: list[Package]
    # The lock as the steps see it. A layer's lacks the pip packages of its base.
    lock: Lock
    # What tells post-link scripts that a licence was accepted.
    license_variables: dict[str, str]
    # The environment under a layer.
    base: Prefix | None

    @property
    def downloads(self) -> list[Package]:
        """Its packages, and the tools that build them."""
        return list(
            replace(self.lock, packages=(*self.conda, *self.wheels, *self.sources)).downloads
        )


def make_plan(
    stored: StoredLock, options: InstallOptions, base: Prefix | None = None
) -> InstallPlan:
    """Plan the install of a lock. With a `base`, plan a layer of the packages that it lacks."""
    lock = stored.lock
    accepted = {} if base else license_variables(lock, options.accept_license)
    if lock.pip and "python" not in lock.conda:
        raise InstallFailed("the lock has pip packages, and no Python to install them for")
    own = added_packages(lock, base.stored_lock.lock) if base else list(lock.packages)
    if base:
        lock = _as_a_layer_sees_it(lock, own)
    # Of two unrelated packages with one path, the newer should win: an old build that still
    # holds a library that was later split off would break all that needs the new library.
    conda = [package for package in own if package.manager == "conda"]
    conda.sort(key=lambda package: package.timestamp or 0)
    pip = lock.in_dependency_order(lock.pip.values())
    sources = _in_build_order(lock)
    is_needed = {
        InstallStep.INSTALL_WHEELS: bool(pip),
        InstallStep.BUILD_SOURCES: bool(sources),
        InstallStep.REFRESH_ACTIVATION: bool(sources) and not options.foreign,
        InstallStep.COMPILE_BYTECODE: options.pyc and "python" in lock.conda,
        InstallStep.FREEZE: options.frozen,
    }
    order = _LAYER_STEPS if base else _ENVIRONMENT_STEPS
    steps = [step for step in order if is_needed.get(step, True)]
    return InstallPlan(
        stored=stored,
        options=options,
        steps=steps,
        deferred=[step for step in steps if options.foreign and step in _NEED_THE_TARGET],
        conda=lock.in_dependency_order(conda),
        wheels=[package for package in pip if not package.needs_build],
        sources=sources,
        lock=lock,
        license_variables=accepted,
        base=base,
    )


def added_packages(lock: Lock, base: Lock) -> list[Package]:
    """Return the packages of a layer's lock that its base does not have."""
    held = {"conda": base.conda, "pip": base.pip}
    return [package for package in lock.packages if package.name not in held[package.manager]]


def _as_a_layer_sees_it(lock: Lock, own: list[Package]) -> Lock:
    """Drop the base's pip packages. No build is isolated, since it would borrow from the base."""
    pip = {package.name: package for package in own if package.manager == "pip"}
    tools = {name: group for name, group in lock.build_tools.items() if name in pip}
    packages = (*lock.conda.values(), *pip.values())
    return replace(lock, packages=packages, build_tools=tools, isolated_builds={})


def _in_build_order(lock: Lock) -> list[Package]:
    """Return the sources, each after those that it needs. One that is not isolated goes late."""
    ordered: list[Package] = []

    def visit(package: Package, open_names: frozenset[str]) -> None:
        if package.needs_build and package not in ordered and package.name not in open_names:
            for need in borrowed_packages(lock, package):
                visit(need, open_names | {package.name})
            ordered.append(package)

    sources = lock.in_dependency_order(p for p in lock.pip.values() if p.needs_build)
    for source in sorted(sources, key=lambda each: each.name not in lock.isolated_builds):
        visit(source, frozenset())
    return ordered


def borrowed_packages(lock: Lock, package: Package) -> list[Package]:
    """Return the environment's packages that meet a build's requirements, and all they need."""
    lent = dict.fromkeys(lock.isolated_builds.get(package.name, ()), "*")
    pending = lock.requirements_of(package._replace(dependencies=lent))
    found: dict[str, Package] = {}
    while pending:
        each = pending.pop()
        if each.url not in found and each.name != "python" and each != package:
            found[each.url] = each
            pending += lock.requirements_of(each)
    return list(found.values())
