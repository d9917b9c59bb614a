"""What goes into the build of one source, and the digest that names its wheel in the cache."""

import json
import re
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote

from envbuild.install.build_reads import BuildReads, PurePackage
from envbuild.install.commands import TargetCommand
from envbuild.install.gpu_builds import GpuBuild
from envbuild.install.layout import python_layout
from envbuild.install.plan import borrowed_packages
from envbuild.lock.model import Lock, Package
from envbuild.lock.schema import stored_form
from envbuild.model.build import (
    BuildSettings,
    all_build_settings,
    variable_values,
    variables_of,
)
from envbuild.prefix import BUILD_DIRECTORY, Prefix
from envbuild.util import host
from envbuild.util.files import digest_of
from envbuild.util.pep517 import ExpectedWheel
from envbuild.util.pep517_runner import version_parts

# Raise this when the same inputs would give another wheel.
_BUILD_FORMAT = 1
# Besides its modules and scripts, a pure-Python package may ship these, which no build reads.
_INERT = re.compile(r"share/(?!.*(cmake|pkgconfig|aclocal))|etc/(?!conda/)|man/")
_COMPILED = re.compile(r"\.(so|a)(\.\d+)*$")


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
        self.gpu: GpuBuild | None = None
        if lock.stack.accelerator.is_gpu:
            self.gpu = GpuBuild(lock.stack, package.name, in_layer=bool(prefix.record.base))

    @property
    def env(self) -> tuple[tuple[str, str], ...]:
        """The build's own variables. Those for GPUs yield to activation's, and to the settings."""
        defaults = self.gpu.variables if self.gpu else {}
        texts = {name: f"${{{name}:-{value}}}" for name, value in defaults.items()}
        return tuple((texts | dict(self.settings.env)).items())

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

    def digest(self, built: dict[str, str], reads: BuildReads | None = None) -> str:
        """Return a digest of all that could shape the wheel, which names it in the cache.

        `built` maps the sources that are installed already to their digests. With `reads`, a
        pure-Python package counts only if those include it.
        """
        stack, target = self.lock.stack, self.lock.stack.target
        shaping = [
            built[each.name] if each.needs_build else each.key
            for each in self.lock.packages
            if (not each.needs_build or each.name in built) and self._could_shape(each, reads)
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
            *([stack.accelerator.name, self.gpu.variables] if self.gpu else []),
            *(
                [base] if (base := self.prefix.record.base) else []
            ),  # A layer's lock lacks its wheels.
        )

    def _could_shape(self, package: Package, reads: BuildReads | None) -> bool:
        if not (self.is_isolated or reads) or package in self.borrowed:
            return True
        pure = self.pure_packages.get(package.url)
        return pure is None or bool(reads and reads.include(pure))

    @cached_property
    def pure_packages(self) -> dict[str, PurePackage]:
        """The prefix's own pure-Python packages, by URL."""
        pure = {}
        for package in self.lock.packages:
            is_own = package.manager == "pip" or self._record_of(package).exists()
            if is_own and self._is_pure_python(package):
                files = self._files_of(package)
                pure[package.url] = PurePackage(
                    package.name, self.prefix.path, self.layout.library, files
                )
        return pure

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
        return list(json.loads(self._record_of(package).read_bytes())["files"])

    def _record_of(self, package: Package) -> Path:
        name = f"{package.name}-{package.version}-{package.build}.json"
        return self.prefix.path / "conda-meta" / name

    @cached_property
    def _pip_files(self) -> dict[str, list[str]]:
        files: dict[str, list[str]] = {}
        for path, (name, _) in self.prefix.record.pip_files.items():
            files.setdefault(name, []).append(path)
        return files
