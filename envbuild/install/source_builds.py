"""Building pip packages from source.

Each build has a work directory in the prefix, with its source, its tools and a `build.sh` that
needs no envbuild. That script is run here, and its wheel is cached; or `finish.sh` runs it on the
target.
"""

import os
import shlex
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from importlib.metadata import distributions
from itertools import chain
from pathlib import Path

from envbuild.errors import InstallFailed, last_lines
from envbuild.fetch.fetcher import Fetcher
from envbuild.fetch.metadata import readable_requirements
from envbuild.fetch.packages import fetch_package
from envbuild.fetch.sources import build_system, unpack_source
from envbuild.install.build_inputs import BuildInputs
from envbuild.install.build_reads import BuildReads, ReadsRecorder
from envbuild.install.commands import TargetCommand, exit_reason
from envbuild.install.gpu_builds import GUARD
from envbuild.install.plan import InstallPlan
from envbuild.install.sharing.guard import ScriptGuard
from envbuild.install.stores import Stores
from envbuild.install.wheel_archive import unpack_build_tool, unpack_wheel
from envbuild.install.wheel_cache import BuildPlace, BuiltWheel, CachedBuild, Dependence
from envbuild.install.wheels import PlacedWheel, WheelInstaller
from envbuild.model.build import (
    without_values,
)
from envbuild.model.requirements import canonical_name
from envbuild.prefix import BUILD_DIRECTORY, Prefix
from envbuild.util.directory_lock import directory_lock
from envbuild.util.files import remove, write_file
from envbuild.util.gpu_code_guard import AFTER, BEFORE
from envbuild.util.pep517 import TOOLS, Backend, BackendHook, carrier_of
from envbuild.util.processes import run_program

# Links to the environment's packages that an isolated build may import.
BORROWED = "packages-of-the-environment"
_SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"
# How activation finds an external's module. No other variable of the admin's is passed on.
_MODULE_VARIABLES = ("MODULEPATH", "MODULESHOME", "MODULES_CMD", "LMOD_CMD")


def build_sources(
    fetcher: Fetcher,
    plan: InstallPlan,
    prefix: Prefix,
    stores: Stores,
    wheels: WheelInstaller,
    guard: ScriptGuard,
) -> None:
    """Build and install the plan's sources. The prefix must have its activation scripts."""
    digests: dict[str, str] = {}
    for package in plan.sources:
        inputs = BuildInputs(plan.lock, package, prefix)
        reuse = plan.options.reuse_wheels
        with _wheel_of(fetcher, inputs, digests, guard, reuse=reuse) as (wheel, digest):
            difference, is_refused = inputs.expected.judge(wheel.file)
            if is_refused:
                raise InstallFailed(difference, hint=inputs.expected.hint)
            for warning in filter(None, (difference, wheel.warning)):
                fetcher.reporter.warning(warning)
            unpack = partial(unpack_wheel, wheel.file, with_holes=wheel.holes.files)
            entry = stores.unpack_built(wheel.sha256, unpack)
        fill = partial(wheel.holes.fill, prefix.record.runtime_prefix)
        wheels.install([PlacedWheel(package.name, entry, inputs.layout, fill_holes=fill)])
        digests[package.name] = digest
    remove(prefix.path / BUILD_DIRECTORY)


def prepare_builds(fetcher: Fetcher, plan: InstallPlan, prefix: Prefix) -> list[TargetCommand]:
    """Lay out the plan's sources, and return the commands that build and install them."""
    commands = []
    for package in plan.sources:
        inputs = BuildInputs(plan.lock, package, prefix)
        _prepare(fetcher, inputs).prepare_install(inputs.expected)
        commands.append(inputs.command)
    return commands


@contextmanager
def _wheel_of(
    fetcher: Fetcher, inputs: BuildInputs, built: dict[str, str], guard: ScriptGuard, *, reuse: bool
) -> Iterator[tuple[BuiltWheel, str]]:
    """Yield a source's wheel, from the cache or newly built, and the digest of its build.

    Of several commands that need one wheel, one builds it and the others wait.
    """
    package, reporter = inputs.package, fetcher.reporter
    prefix, digest = inputs.prefix.record.runtime_prefix, inputs.digest(built)
    cached = CachedBuild(fetcher.cache.builds(package) / digest[:32])

    def reused(build: CachedBuild) -> BuiltWheel | None:
        wheel = build.wheel_for(prefix) if reuse else None
        if wheel:
            reporter.detail(f"{package} was built before: {build.directory}")
        return wheel

    alike = _builds_that_read_the_same(cached.directory.parent, inputs, built)
    for build, its_digest in chain([(cached, digest)], alike):
        if wheel := reused(build):
            yield wheel, its_digest
            return
    is_kept = fetcher.cache.is_writable(cached.directory)
    if not is_kept:  # A failure leaves this directory behind, for its log.
        cached = CachedBuild(Path(tempfile.mkdtemp(prefix="envbuild-build-")))
    waiting = f"waiting for another command that is building {package}"
    with directory_lock(cached.directory / ".claim", lambda owner: reporter.notice(waiting)):
        if (wheel := reused(cached)) is None:
            with reporter.progress(f"Building {package}", 1) as advance:
                guard.use_copies()
                if reads := _build(fetcher, inputs, cached):
                    cached.note_dependence(Dependence(reads, digest, inputs.digest(built, reads)))
                advance(1)
            wheel = cached.wheel_for(prefix)
        if wheel is None:
            raise InstallFailed(f"the wheel of {package} has vanished from {cached.directory}")
        yield wheel, digest
    if not is_kept:
        remove(cached.directory)


def _builds_that_read_the_same(
    folder: Path, inputs: BuildInputs, built: dict[str, str]
) -> Iterator[tuple[CachedBuild, str]]:
    """Yield each cached build that differs only in packages that it never read, and its digest."""
    for directory in [] if inputs.is_isolated else sorted(folder.glob("*")):
        build = CachedBuild(directory)
        found = build.dependence()
        if found and inputs.digest(built, found.reads) == found.of_read:
            yield build, found.of_all


def _build(fetcher: Fetcher, inputs: BuildInputs, cached: CachedBuild) -> BuildReads | None:
    """Run one build now, keep its wheel and its log in `cached`, and return what it read.

    That is not recorded for an isolated build, nor for one whose commands may hold secrets.
    """
    backend, recorder = _prepare(fetcher, inputs), None
    if not (inputs.is_isolated or inputs.variables):
        packages = inputs.pure_packages.values()
        # A Python that the build starts may ignore PYTHONPATH, or be another than the prefix's.
        libraries = [inputs.prefix.path / inputs.layout.library, backend.work / BORROWED]
        recorder = ReadsRecorder(packages, backend.source, backend.work, libraries)
    try:
        status = _run(inputs, backend.work, cached.log)
    finally:
        reads = recorder.stop() if recorder else None
    output = cached.log.read_text(errors="replace")
    fetcher.reporter.detail(output)
    wheel = backend.wheel()
    if status or not wheel:
        reason = exit_reason(status) if status else "it made no wheel"
        lines = [f"failed to build {inputs.package} ({reason})", last_lines(output)]
        raise InstallFailed(
            "\n".join(filter(None, [*lines, f"the whole log is {cached.log}"])),
            hint=_hint(inputs, backend, output),
            details=output,
        )
    prefix, work = inputs.prefix.record.runtime_prefix, inputs.work
    place = BuildPlace(prefix, inputs.layout.library, work, f"{work}/{BORROWED}")
    cached.keep(wheel, place, inputs.gpu.warning(output) if inputs.gpu else "")
    return reads


def _run(inputs: BuildInputs, work: Path, log: Path) -> int | None:
    """Run `build.sh`, write its output to `log`, and return its status."""
    argv = inputs.command.argv
    write_file(log, "")
    if values := inputs.values:
        status, said, _ = run_program(argv, cwd=work, umask=0o022, merge_output=True)
        write_file(log, without_values(said, values))
        return status
    # The log is written as the build goes, so that an admin can follow a long one.
    logged = ["/bin/sh", "-c", 'exec "$@" >>"$0" 2>&1', str(log), *argv]
    return run_program(logged, cwd=work, umask=0o022).returncode


def _hint(inputs: BuildInputs, backend: Backend, output: str) -> str:
    """Suggest the key of the recipe that would mend a failed build."""
    key = f"build.{inputs.package.name}"
    if lacking := _unmet_late_requirements(inputs, backend):
        return f"its backend also asks for {', '.join(lacking)}: add that to `{key}.requires`"
    if inputs.is_isolated and "No module named" in output:
        return (
            f"the build is isolated: name what it imports in `{key}.requires`, or set "
            f"`{key}.isolation: false` to let it see the environment's packages"
        )
    return inputs.gpu.hint(output) if inputs.gpu else ""


def _unmet_late_requirements(inputs: BuildInputs, backend: Backend) -> list[str]:
    """Return what the backend asked for in this build, and could not import."""
    work = backend.work
    visible = work / BORROWED if inputs.is_isolated else inputs.prefix.path / inputs.layout.library
    versions = {
        canonical_name(found.metadata["Name"] or ""): found.version
        for found in distributions(path=[str(visible), str(work / TOOLS / "lib")])
    }
    unmet = []
    for requirement in readable_requirements(backend.requirements()):
        version = versions.get(canonical_name(requirement.name))
        if version is None or not requirement.specifier.contains(version, prereleases=True):
            unmet.append(str(requirement))
    return unmet


def _prepare(fetcher: Fetcher, inputs: BuildInputs) -> Backend:
    """Fill a build's work directory, so that `inputs.command` can run."""
    package, prefix, layout = inputs.package, inputs.prefix, inputs.layout
    work = prefix.path / inputs.work
    for folder in ("home", BORROWED):
        (work / folder).mkdir(parents=True)
    tree = unpack_source(package, fetch_package(fetcher, inputs.lock, package), work / "source")
    for tool in inputs.tools:
        unpack_build_tool(
            fetch_package(fetcher, inputs.lock, tool), work / TOOLS, layout.interpreter
        )
    hidden = []
    if inputs.is_isolated:
        for name in inputs.borrowed_entries:
            target = os.path.relpath(prefix.path / layout.library / name, work / BORROWED)
            (work / BORROWED / name).symlink_to(target)
        home = prefix.record.runtime_prefix
        hidden = [f"{root}/{layout.library}" for root in (home, os.path.realpath(home))]
    system = build_system(package, tree)
    backend = Backend(
        work=work,
        source=tree,
        name=system.backend,
        backend_path=system.backend_path,
        config_settings=inputs.settings.backend_settings,
        secrets=tuple(inputs.variables),
        env=inputs.env,
        libraries=(f"{TOOLS}/lib", BORROWED),
        hidden=tuple(hidden),
    )
    backend.prepare()
    if inputs.gpu:
        inputs.gpu.prepare(work, tree, is_deferred=prefix.record.foreign)
    (work / "build.sh").write_text(_script(inputs, backend))
    return backend


def _script(inputs: BuildInputs, backend: Backend) -> str:
    """Return `build.sh`, which clears its variables, activates the prefix and calls the backend.

    In a foreign install it runs with no envbuild, so it also installs the wheel.
    """
    record, work, python = inputs.prefix.record, inputs.runtime_work, inputs.layout.interpreter
    hooks = (BackendHook.WHEEL_REQUIREMENTS, BackendHook.BUILD_WHEEL)
    commands = [backend.command(python, hook, moved_to=work) for hook in hooks]
    if inputs.gpu:
        guard = backend.script_command(python, work, GUARD)
        commands = [[*guard, BEFORE], *commands, [*guard, AFTER]]
    if record.foreign:
        waived = (w.path for w in inputs.lock.stack.checks.waive if w.check == "files")
        library = inputs.layout.library
        commands += [
            backend.overlap_command(python, work, record.runtime_prefix, library, *waived),
            backend.install_command(python, moved_to=work),
            ["rm", "-rf", work],
        ]
    # The environment's activation hooks do not get the values of the settings' variables.
    carriers = list(map(carrier_of, inputs.variables))
    lines = [
        f'[ "${{1-}}" = clean ] || exec env -i {_clean_variables(inputs)} /bin/sh "$0" clean',
        *(f'held{name}="${name}"; unset {name}' for name in carriers),
        f". {shlex.quote(f'{record.runtime_prefix}/activate.sh')} || exit",
        *(f'export {name}="$held{name}"' for name in carriers),
        " &&\n".join(map(shlex.join, commands)),
    ]
    return "\n".join([*lines, ""])


def _clean_variables(inputs: BuildInputs) -> str:
    """Return the shell words that assign all the variables that a build starts with."""
    fixed = {
        "PATH": _SYSTEM_PATH,
        "HOME": f"{inputs.runtime_work}/home",
        "LANG": "C.UTF-8",
        "PIP_NO_INDEX": "1",
        "_ENVBUILD_UNRECORDED": "1",  # A build is no use of the stack.
        "PYTHONDONTWRITEBYTECODE": "1",
    }
    words = [shlex.quote(f"{name}={value}") for name, value in fixed.items()]
    if any(external.module for external in inputs.lock.stack.target.externals):
        words += [f'${{{name}+"{name}=${name}"}}' for name in _MODULE_VARIABLES]
    for name in inputs.variables:
        words.append(f'"{carrier_of(name)}=${{{name}:?the build settings need it}}"')
    return " ".join(words)
