"""Building pip packages from source.

Each build has a work directory in the prefix, with its source, its tools and a `build.sh` that
needs no envbuild. That script is run here, and its wheel is cached; or `finish.sh` runs it on the
target.
"""

import json
import os
import re
import shlex
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from importlib.metadata import distributions
from pathlib import Path
from urllib.parse import unquote

from envbuild.errors import InstallFailed, last_lines
from envbuild.fetch.fetcher import Fetcher
from envbuild.fetch.metadata import readable_requirements
from envbuild.fetch.packages import fetch_package
from envbuild.fetch.sources import build_system, unpack_source
from envbuild.install.commands import TargetCommand, exit_reason
from envbuild.install.layout import python_layout
from envbuild.install.plan import InstallPlan, borrowed_packages
from envbuild.install.sharing.guard import ScriptGuard
from envbuild.install.stores import Stores
from envbuild.install.wheel_archive import unpack_build_tool, unpack_wheel
from envbuild.install.wheel_cache import BuildPlace, BuiltWheel, CachedBuild
from envbuild.install.wheels import PlacedWheel, WheelInstaller
from envbuild.lock.model import Lock, Package
from envbuild.lock.schema import stored_form
from envbuild.model.build import (
    BuildSettings,
    all_build_settings,
    variable_values,
    variables_of,
    without_values,
)
from envbuild.model.requirements import canonical_name
from envbuild.prefix import BUILD_DIRECTORY, Prefix
from envbuild.util import host
from envbuild.util.directory_lock import directory_lock
from envbuild.util.files import digest_of, remove, write_file
from envbuild.util.pep517 import TOOLS, Backend, BackendHook, ExpectedWheel, carrier_of
from envbuild.util.pep517_runner import version_parts
from envbuild.util.processes import run_program

# Raise this when the same inputs would give another wheel.
_BUILD_FORMAT = 1
# Besides its modules and scripts, a pure-Python package may ship these, which no build reads.
_INERT = re.compile(r"share/(?!.*(cmake|pkgconfig|aclocal))|etc/(?!conda/)|man/")
_COMPILED = re.compile(r"\.(so|a)(\.\d+)*$")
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
        digest = inputs.digest(digests)
        with _wheel_of(fetcher, inputs, digest, guard, reuse=plan.options.reuse_wheels) as wheel:
            difference, is_refused = inputs.expected.judge(wheel.file)
            if is_refused:
                raise InstallFailed(difference, hint=inputs.expected.hint)
            if difference:
                fetcher.reporter.warning(difference)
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


class BuildInputs:
    """One source with its settings, its tools, and what it can see of the environment.

    The prefix must hold all that is installed before this source.
    """

    def __init__(self, lock: Lock, package: Package, prefix: Prefix) -> None:
        self.lock, self.package, self.prefix = lock, package, prefix
        self.layout = python_layout(lock, prefix)
        stated = all_build_settings(lock.stack.build, lock.stack.pip)
        self.settings = stated.get(package.name, BuildSettings())
        self.variables = variables_of(package.name, lock.stack.pip)
        self.tools = lock.build_tools.get(package.name, ())
        self.borrowed = borrowed_packages(lock, package)
        # finish.sh builds later, so the files of what it has yet to build are not known.
        awaits_build = prefix.record.foreign and any(p.needs_build for p in self.borrowed)
        self.is_isolated = package.name in lock.isolated_builds and not awaits_build
        # The work directory, from the prefix and at its final path.
        self.work = f"{BUILD_DIRECTORY}/{package.name}"
        self.runtime_work = f"{prefix.record.runtime_prefix}/{self.work}"

    @property
    def command(self) -> TargetCommand:
        argv = ["/bin/sh", f"{self.runtime_work}/build.sh"]
        return TargetCommand(f"build {self.package}", argv, {}, picks_its_variables=True)

    @property
    def expected(self) -> ExpectedWheel:
        """The release that the build must give.

        As under pip, an index's sdist must give its very version, and a checkout may give any.
        An archive that a pip line names is held only to a public version in its file name.
        """
        package = self.package
        lines = (unquote(line.text) for line in self.lock.stack.pip.requirements)
        is_direct = bool(package.commit) or any(package.filename in line for line in lines)
        stated = re.sub(r"(\.tar)?\.\w+$", "", package.filename)[len(package.name) + 1 :]
        states_version = version_parts(stated) == version_parts(package.version)
        hint = (
            f"take another release, or give the build its version in `build.{package.name}.env`, "
            "as with SETUPTOOLS_SCM_PRETEND_VERSION"
        )
        if not is_direct:
            hint += f"; to allow a `+local` version, name the sdist as `{package.name} @ URL`"
        return ExpectedWheel(
            package.name,
            package.version,
            fixes_public=states_version,
            fixes_local=states_version and not is_direct,
            hint=hint,
        )

    @property
    def values(self) -> dict[str, str]:
        """The values of the variables in the settings.

        They may be secrets, so no file gets them.
        """
        return variable_values(self.package.name, self.lock.stack.pip)

    @property
    def borrowed_entries(self) -> set[str]:
        """The entries of site-packages that an isolated build may import."""
        start = f"{self.layout.library}/"
        tops = set()
        for package in self.borrowed:
            for path in self._files_of(package):
                if path.startswith(start):
                    tops.add(path.removeprefix(start).split("/")[0])
        return tops - {"__pycache__"}

    def digest(self, built: dict[str, str]) -> str:
        """Return a digest of all that could shape the wheel, which names it in the cache.

        `built` maps the sources that are installed already to their digests.
        """
        stack, target = self.lock.stack, self.lock.stack.target
        present = (p for p in self.lock.packages if not p.needs_build or p.name in built)
        shaping = [
            built[each.name] if each.needs_build else each.key
            for each in present
            if not self.is_isolated or each in self.borrowed or not self._is_pure_python(each)
        ]
        # Release 0.2 took an unset variable as empty, so its wheel may lack a setting.
        names_variables = any("${" in value for _, value in self.settings.env)
        return digest_of(
            (_BUILD_FORMAT, "strict") if names_variables else _BUILD_FORMAT,
            (self.package.key, self.package.subdirectory, self.lock.conda["python"].key),
            stored_form(self.settings.filled(self.values)._replace(isolation=self.is_isolated)),
            (target.arch, target.cpu, target.glibc, target.gpus, target.oneapi_root, stack.cuda),
            stored_form(target.externals),
            stored_form(stack.activation),
            host.glibc(),  # The host's compiler links against it.
            sorted(tool.key for tool in self.tools),
            sorted(shaping),
        )

    def _is_pure_python(self, package: Package) -> bool:
        """Whether a package has nothing that a compiler or a build tool could pick up."""
        if package.filename.endswith(".whl") and not package.filename.endswith("-any.whl"):
            return False
        paths = self._files_of(package)
        others = [path for path in paths if not path.startswith(f"{self.layout.library}/")]
        return (
            (len(others) < len(paths) or not paths or package.manager == "pip")
            and not any(map(_COMPILED.search, paths))
            and all(_INERT.match(path) or self._is_script(path) for path in others)
        )

    def _is_script(self, path: str) -> bool:
        file = self.prefix.path / path
        if not (path.startswith("bin/") and file.is_file()):
            return False
        with file.open("rb") as opened:
            start = opened.read(4096)
        return start.startswith(b"#!") and b"python" in start

    def _files_of(self, package: Package) -> list[str]:
        if package.manager == "pip":
            return self._pip_files.get(package.name, [])
        name = f"conda-meta/{package.name}-{package.version}-{package.build}.json"
        return list(json.loads((self.prefix.path / name).read_bytes())["files"])

    @cached_property
    def _pip_files(self) -> dict[str, list[str]]:
        files: dict[str, list[str]] = {}
        for path, (name, _) in self.prefix.record.pip_files.items():
            files.setdefault(name, []).append(path)
        return files


@contextmanager
def _wheel_of(
    fetcher: Fetcher, inputs: BuildInputs, digest: str, guard: ScriptGuard, *, reuse: bool
) -> Iterator[BuiltWheel]:
    """Yield a source's wheel, from the cache or newly built.

    Of several commands that need one wheel, one builds it and the others wait.
    """
    package, reporter = inputs.package, fetcher.reporter
    prefix = inputs.prefix.record.runtime_prefix
    cached = CachedBuild(fetcher.cache.builds(package) / digest[:32])

    def reused() -> BuiltWheel | None:
        wheel = cached.wheel_for(prefix) if reuse else None
        if wheel:
            reporter.detail(f"{package} was built before: {cached.directory}")
        return wheel

    if wheel := reused():
        yield wheel
        return
    is_kept = fetcher.cache.is_writable(cached.directory)
    if not is_kept:  # A failure leaves this directory behind, for its log.
        cached = CachedBuild(Path(tempfile.mkdtemp(prefix="envbuild-build-")))
    waiting = f"waiting for another command that is building {package}"
    with directory_lock(cached.directory / ".claim", lambda owner: reporter.notice(waiting)):
        if (wheel := reused()) is None:
            with reporter.progress(f"Building {package}", 1) as advance:
                guard.use_copies()
                _build(fetcher, inputs, cached)
                advance(1)
            wheel = cached.wheel_for(prefix)
        if wheel is None:
            raise InstallFailed(f"the wheel of {package} has vanished from {cached.directory}")
        yield wheel
    if not is_kept:
        remove(cached.directory)


def _build(fetcher: Fetcher, inputs: BuildInputs, cached: CachedBuild) -> None:
    """Run one build now, and keep its wheel and its log in `cached`."""
    backend, argv = _prepare(fetcher, inputs), inputs.command.argv
    write_file(cached.log, "")
    if values := inputs.values:
        status, said, _ = run_program(argv, cwd=backend.work, umask=0o022, merge_output=True)
        write_file(cached.log, without_values(said, values))
    else:  # The log is written as the build goes, so that an admin can follow a long one.
        logged = ["/bin/sh", "-c", 'exec "$@" >>"$0" 2>&1', str(cached.log), *argv]
        status = run_program(logged, cwd=backend.work, umask=0o022).returncode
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
    cached.keep(wheel, BuildPlace(prefix, inputs.layout.library, work, f"{work}/{BORROWED}"))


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
    return ""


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
        env=inputs.settings.env,
        libraries=(f"{TOOLS}/lib", BORROWED),
        hidden=tuple(hidden),
    )
    backend.prepare()
    (work / "build.sh").write_text(_script(inputs, backend))
    return backend


def _script(inputs: BuildInputs, backend: Backend) -> str:
    """Return `build.sh`, which clears its variables, activates the prefix and calls the backend.

    In a foreign install it runs with no envbuild, so it also installs the wheel.
    """
    record, work, python = inputs.prefix.record, inputs.runtime_work, inputs.layout.interpreter
    hooks = (BackendHook.WHEEL_REQUIREMENTS, BackendHook.BUILD_WHEEL)
    commands = [backend.command(python, hook, moved_to=work) for hook in hooks]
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
