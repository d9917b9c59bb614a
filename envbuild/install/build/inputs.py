"""What of an environment a build can see, and the digest of all that shapes its wheel."""

import json
import re
from functools import cached_property

from envbuild.install.python_layout import python_layout
from envbuild.lock.model import Lock, Package
from envbuild.lock.schema import stored_form
from envbuild.model.build import BuildSettings, all_build_settings, variable_values, variables_of
from envbuild.prefix import Prefix
from envbuild.util import host
from envbuild.util.files import digest_of

# Raise this when the same inputs would give another wheel.
_RECIPE_OF_BUILDS = 1
# Besides its modules and scripts, a pure-Python package may ship these, which no build reads.
_INERT = re.compile(r"share/(?!.*(cmake|pkgconfig|aclocal))|etc/(?!conda/)|man/")
_COMPILED = re.compile(r"\.(so|a)(\.\d+)*$")


class BuildInputs:
    """For one source, in a prefix that holds all that is installed before it."""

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

    @property
    def values(self) -> dict[str, str]:
        """Those of the `variables` in the settings. They may be secrets, so no file gets them."""
        return variable_values(self.package.name, self.lock.stack.pip)

    @property
    def borrowed_entries(self) -> set[str]:
        """The entries of site-packages that an isolated build may import."""
        start = f"{self.layout.library}/"
        paths = (path for each in self.borrowed for path in self._files_of(each))
        tops = {path.removeprefix(start).split("/")[0] for path in paths if path.startswith(start)}
        return tops - {"__pycache__"}

    def digest(self, built: dict[str, str]) -> str:
        """`built` has the digests of the sources that are installed already, by name."""
        stack, target = self.lock.stack, self.lock.stack.target
        present = (p for p in self.lock.packages if not p.needs_build or p.name in built)
        shaping = [
            built[each.name] if each.needs_build else each.key
            for each in present
            if not self.is_isolated or each in self.borrowed or not self._is_pure_python(each)
        ]
        return digest_of(
            _RECIPE_OF_BUILDS,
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


def borrowed_packages(lock: Lock, package: Package) -> list[Package]:
    """The environment's packages that meet a build's requirements, with all that they need."""
    lent = dict.fromkeys(lock.isolated_builds.get(package.name, ()), "*")
    pending = lock.requirements_of(package._replace(dependencies=lent))
    found: dict[str, Package] = {}
    while pending:
        each = pending.pop()
        if each.url not in found and each.name != "python" and each != package:
            found[each.url] = each
            pending += lock.requirements_of(each)
    return list(found.values())


def in_build_order(lock: Lock) -> list[Package]:
    """Each source after what it needs. One that sees the whole environment goes late."""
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
