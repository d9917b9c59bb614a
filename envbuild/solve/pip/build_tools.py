"""Locking what each source build needs, so that it works with no index."""

import os
import site
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from packaging.requirements import Requirement

from envbuild.errors import DownloadFailed, Unsatisfiable
from envbuild.fetch.fetcher import Fetcher
from envbuild.fetch.metadata import readable_requirements
from envbuild.fetch.packages import fetch_package
from envbuild.fetch.sources import BuildSystem, build_system, unpack_source
from envbuild.fetch.uv import Uv, UvOutput
from envbuild.fetch.uv_messages import UvRefusal, parse_pins
from envbuild.lock.model import Lock, Package
from envbuild.model.build import BuildSettings, all_build_settings, variable_values, without_values
from envbuild.model.requirements import canonical_name
from envbuild.solve.pip.explain import index_hints, refuse_undated
from envbuild.solve.pip.files import KeptPackages
from envbuild.solve.pip.request import PipRequest
from envbuild.solve.pip.resolver import PipSolution
from envbuild.solve.pip.versions import MAX_ROUNDS, VersionChooser
from envbuild.util.pep517 import TOOLS, Backend, BackendHook
from envbuild.util.processes import run_program

# Code must be compiled against the very copies of these that it will run with.
ABI_PACKAGES = frozenset({"numpy", "torch", "tensorflow"})
_ALIASES = {"oldest-supported-numpy": "numpy"}
_BACKEND_SECONDS = 600


def with_build_tools(
    fetcher: Fetcher, resolved: PipSolution, previous: Lock | None, folder: Path
) -> Lock:
    """Return the lock with the wheels that each source build needs and the environment lacks."""
    lock, chooser = resolved.lock, resolved.chooser
    settings = all_build_settings(lock.stack.build, lock.stack.pip)
    tools, isolated = dict(lock.build_tools), dict(lock.isolated_builds)
    for name, source in lock.pip.items():
        if not source.needs_build or name in chooser.given:
            continue
        own = settings.get(name, BuildSettings())
        requirements = _requirements(fetcher, resolved, source, own, folder)
        borrowed = {
            found for each in requirements if (found := _met_by_environment(each, resolved, name))
        }
        lacking = [
            str(each) for each in requirements if not _met_by_environment(each, resolved, name)
        ]
        old = previous.build_tools.get(name, ()) if previous else ()
        kept = KeptPackages({p.name: p for p in old}, previous.stack if previous else None)
        try:
            pins = _choose(chooser, lacking, kept, folder) if lacking else {}
        except UvRefusal as refusal:
            hints = index_hints(refusal, lock, chooser)
            hints.append(f"take {name}, or these tools, from conda under `dependencies`")
            raise Unsatisfiable(
                f"{name} must be built, which needs wheels of {', '.join(lacking)}: "
                + " ".join(str(refusal).split()),
                hint="; ".join(hints),
            ) from None
        shared = ABI_PACKAGES & pins.keys() & (chooser.provided.keys() | lock.pip.keys())
        tools[name] = tuple(pins[tool] for tool in sorted(pins.keys() - shared))
        if own.isolation:
            isolated[name] = tuple(sorted((borrowed | shared) - {name}))
    lock = replace(
        lock, build_tools=tools, isolated_builds=isolated, provided=_provided(resolved, isolated)
    )
    refuse_undated(lock, chooser)
    return lock


def _provided(
    resolved: PipSolution, isolated: dict[str, tuple[str, ...]]
) -> dict[str, tuple[str, str]]:
    """Return the lock's `provided`, with what conda supplies to the isolated builds."""
    supplied = resolved.chooser.provided
    lent = {
        name: supplied[name] for names in isolated.values() for name in names if name in supplied
    }
    return dict(sorted((resolved.lock.provided | lent).items()))


def _requirements(
    fetcher: Fetcher, resolved: PipSolution, source: Package, settings: BuildSettings, folder: Path
) -> list[Requirement]:
    """Return what building `source` requires: what it states, and what its backend adds."""
    lock, request = resolved.lock, PipRequest(resolved.lock)

    def applicable(lines: list[str]) -> list[Requirement]:
        found = [each for each in readable_requirements(lines) if request.applies(each)]
        for each in found:
            each.marker = None
        return found

    with tempfile.TemporaryDirectory(dir=folder) as work:
        tree = unpack_source(source, fetch_package(fetcher, lock, source), Path(work, "source"))
        system = build_system(source, tree)
        early = applicable([*system.requires, *settings.requires])
        needs = [(source.name, canonical_name(each.name)) for each in early]
        resolved.chooser.uv.router.note_needs(needs)
        # A framework is too large to install for one question.
        light = [str(r) for r in early if canonical_name(r.name) not in ABI_PACKAGES - {"numpy"}]
        late = _late_requirements(
            fetcher,
            resolved.chooser.uv,
            tree,
            system._replace(requires=tuple(light)),
            settings,
            variable_values(source.name, lock.stack.pip),
            Path(work),
        )
    # A backend asks for the wheel of a program, such as cmake, where it does not find the program.
    programs = lock.conda.keys() - resolved.chooser.provided.keys()
    return [*early, *(r for r in applicable(late) if canonical_name(r.name) not in programs)]


def _late_requirements(
    fetcher: Fetcher,
    uv: Uv,
    tree: Path,
    system: BuildSystem,
    settings: BuildSettings,
    values: dict[str, str],
    work: Path,
) -> list[str]:
    """Return what a source's backend asks for, besides the requirements that it states.

    The list is empty if the backend cannot run here. The real build asks again, and names what
    lacks.
    """
    try:
        if system.requires:
            uv.install_here(work, system.requires, work / TOOLS)
    except (UvRefusal, DownloadFailed) as error:
        if isinstance(error, DownloadFailed) and not fetcher.offline:
            raise
        fetcher.reporter.detail(str(error))
    backend = Backend(
        work=work,
        source=tree,
        name=system.backend,
        backend_path=system.backend_path,
        config_settings=settings.filled(values).backend_settings,
        env=settings.env,
        allows_unset=True,  # The environment that would set them does not exist yet.
        libraries=(TOOLS,),
        hidden=tuple(site.getsitepackages()),
    )
    backend.prepare()
    # This host's programs come second: a backend that finds ninja here would not ask for it.
    for path in (str(work / TOOLS / "bin"), os.defpath):
        done = run_program(
            backend.command(sys.executable, BackendHook.WHEEL_REQUIREMENTS),
            env={"PATH": path, "HOME": str(work), "LANG": "C.UTF-8"} | _loader_path(),
            merge_output=True,
            timeout=_BACKEND_SECONDS,
        )
        if done.succeeded:
            return backend.requirements()
    fetcher.reporter.detail(without_values(done.stdout, values))
    return []


def _loader_path() -> dict[str, str]:
    """Return LD_LIBRARY_PATH, without which a Python from a site's module may not start."""
    return {name: os.environ[name] for name in os.environ.keys() & {"LD_LIBRARY_PATH"}}


def _met_by_environment(
    requirement: Requirement, resolved: PipSolution, building: str
) -> str | None:
    """Return the name of the environment's distribution that meets a build requirement."""
    stated = canonical_name(requirement.name)
    name, lock = _ALIASES.get(stated, stated), resolved.lock
    version = lock.pip[name].version if name in lock.pip else None
    version = version or resolved.chooser.provided.get(name, ("", ""))[1]
    if not version or name == building:
        return None
    is_met = requirement.specifier.contains(version, prereleases=True) and not requirement.extras
    return name if is_met or name in ABI_PACKAGES else None


def _choose(
    chooser: VersionChooser, lines: list[str], kept: KeptPackages, folder: Path
) -> dict[str, Package]:
    """Choose the wheels of some build tools and their dependencies."""
    preferred = [f"{p.name}=={p.version}" for p in kept.packages.values()]
    options = ("-c", "constraints.txt")

    def run() -> UvOutput:
        return chooser.uv.compile(folder, lines, *options, wheels_only=True, preferred=preferred)

    for _ in range(MAX_ROUNDS):
        unfit = [pin.replace("==", "!=") for pin in chooser.files.unfit]
        (folder / "constraints.txt").write_text("\n".join(unfit))
        pins = parse_pins(chooser.wheel_reader.resolve(run, lines, kept).output)[0]
        found = chooser.files.choose(list(pins.values()), kept, wheels_only=True)
        if found is not None:
            return {name: item.package for name, item in found.items()}
    raise UvRefusal("none of their releases fits the target")
