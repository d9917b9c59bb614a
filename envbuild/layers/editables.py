"""Projects that are used where they lie (PEP 660): what they need, and their wheels."""

import base64
import json
import os
import tempfile
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from importlib.metadata import PathDistribution
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from pyproject_hooks import BackendUnavailable, BuildBackendHookCaller, HookMissing

from envbuild.activation.environment import without_stack
from envbuild.activation.run import activated
from envbuild.errors import BadInput, InstallFailed, Place, Unsatisfiable, last_lines
from envbuild.fetch.fetcher import Fetcher
from envbuild.fetch.metadata import Metadata, readable_requirements
from envbuild.fetch.packages import fetch_packages
from envbuild.fetch.pypi import parse_toml
from envbuild.fetch.sources import build_system
from envbuild.install.python_layout import PythonLayout, python_layout
from envbuild.install.wheels import install_wheel, unpack_wheel
from envbuild.layers.base import Base
from envbuild.layers.solving import index_lines
from envbuild.layers.wishes import Editable
from envbuild.lock.model import Lock, Package
from envbuild.model.requirements import canonical_name
from envbuild.prefix import Prefix
from envbuild.solve.pip.build_tools import SHAPE_THE_ABI
from envbuild.solve.pip.provided import conda_distributions
from envbuild.solve.pip.request import PipRequest
from envbuild.solve.pip.resolver import Resolution
from envbuild.util.files import hash_file, write_file
from envbuild.util.processes import run_program
from envbuild.util.text import read_text

_FIRST_EDITABLE_SETUPTOOLS = "setuptools>=64"


def check_project(path: Path) -> None:
    if not any((path / name).is_file() for name in ("pyproject.toml", "setup.py")):
        lack = "has neither pyproject.toml nor setup.py" if path.is_dir() else "is no directory"
        raise BadInput(f"{path} {lack}", hint="-e takes the top directory of a Python project")


def described(fetcher: Fetcher, project: Editable, base: Base) -> Editable:
    """With its name and needs. Only if its files do not state them is its backend run."""
    check_project(Path(project.path))
    lock = base.stored.lock
    if "python" not in lock.conda:
        raise BadInput(f"the base has no Python for {project.path}")
    metadata, pythons = _stated(Path(project.path)) or _asked(fetcher, project, base)
    _check_python(project, pythons, lock.conda["python"].version)
    name, known = canonical_name(metadata.name), set(map(canonical_name, metadata.extras))
    for extra in set(map(canonical_name, project.extras)) - known:
        fetcher.reporter.warning(f"{name} has no extra '{extra}', or it is empty")
    requires = _needs(metadata, {"", *project.extras}, PipRequest(lock).markers)
    return project._replace(name=name, version=metadata.version, requires=requires)


def _check_python(project: Editable, wanted: str, version: str) -> None:
    try:
        fits = SpecifierSet(wanted).contains(version, prereleases=True)
    except InvalidSpecifier:
        raise BadInput(f"the requires-python of {project.path}, '{wanted}', is invalid") from None
    if not fits:
        raise Unsatisfiable(
            f"{project.path} needs Python {wanted}, and the base has {version}",
            hint="widen its `requires-python`, or build on another stack",
        )


def _asked(fetcher: Fetcher, project: Editable, base: Base) -> tuple[Metadata, str]:
    with _backend(fetcher, project, base.prefix, base.stored.lock) as (hooks, scratch):
        found = PathDistribution(scratch / hooks.prepare_metadata_for_build_editable(str(scratch)))
        pythons = ",".join(found.metadata.get_all("Requires-Python") or ())
        return Metadata(found.metadata["Name"], found.version, tuple(found.requires or ())), pythons


def _stated(path: Path) -> tuple[Metadata, str] | None:
    """The project, and the versions of Python that it runs on."""
    file = path / "pyproject.toml"
    try:
        table = parse_toml(read_text(file)).get("project", {}) if file.is_file() else {}
    except ValueError as error:
        raise BadInput(f"it is not valid TOML: {error}", place=Place(str(file))) from None
    if not {"name", "version"} <= table.keys() or "dependencies" in str(table.get("dynamic")):
        return None
    lines = list(table.get("dependencies", ()))
    for extra, needs in table.get("optional-dependencies", {}).items():
        for need, _, marker in (line.partition(";") for line in needs):
            lines.append(f'{need} ; {marker and f"({marker}) and "}extra == "{extra}"')
    pythons = str(table.get("requires-python", ""))
    return Metadata(table["name"], str(table["version"]), tuple(lines)), pythons


def _needs(metadata: Metadata, extras: set[str], markers: Mapping[str, str]) -> tuple[str, ...]:
    """An extra may ask for the project's other extras."""
    applying = [
        each
        for each in readable_requirements(metadata.requires)
        if not each.marker or any(each.marker.evaluate({**markers, "extra": x}) for x in extras)
    ]
    own = [each for each in applying if canonical_name(each.name) == canonical_name(metadata.name)]
    if more := {extra for each in own for extra in each.extras} - extras:
        return _needs(metadata, extras | more, markers)
    for each in applying:
        each.marker = None
    return tuple(dict.fromkeys(str(each) for each in applying if each not in own))


def wheel_directory(prefix: Prefix, project: Editable) -> Path:
    """The wheel is kept, so that a later change, or a colleague's copy, need not build again."""
    return prefix.state / "editable" / project.name


def build_wheel(fetcher: Fetcher, project: Editable, prefix: Prefix, lock: Lock) -> None:
    folder = wheel_directory(prefix, project)
    folder.mkdir(parents=True)
    with _backend(fetcher, project, prefix, lock) as (hooks, _):
        hooks.build_editable(str(folder))


def install(fetcher: Fetcher, project: Editable, prefix: Prefix, lock: Lock) -> None:
    (wheel,) = wheel_directory(prefix, project).glob("*.whl")
    install_wheel(fetcher.reporter, lock, prefix, project.name, wheel)
    files = prefix.record.pip_files
    ours = (path for path, (name, _) in files.items() if name == project.name)
    record = prefix.path / min((p for p in ours if p.endswith(".dist-info/RECORD")), key=len)
    # By this file, pip lists it as editable.
    origin = record.with_name("direct_url.json")
    write_file(
        origin, json.dumps({"url": Path(project.path).as_uri(), "dir_info": {"editable": True}})
    )
    digest = base64.urlsafe_b64encode(bytes.fromhex(hash_file(origin))).decode().rstrip("=")
    row = f"{origin.parent.name}/{origin.name},sha256={digest},{origin.stat().st_size}\n"
    write_file(record, record.read_bytes() + row.encode())
    for file in (origin, record):
        files[str(file.relative_to(prefix.path))] = (project.name, hash_file(file))


@contextmanager
def _backend(
    fetcher: Fetcher, project: Editable, prefix: Prefix, lock: Lock
) -> Iterator[tuple[BuildBackendHookCaller, Path]]:
    """It runs in the activated environment, plus any tool that this lacks."""
    tree = Path(project.path)
    system = build_system(Package(tree.name, "", "pip", "", {}), tree)
    requires = [*system.requires]
    requires += [_FIRST_EDITABLE_SETUPTOOLS] if system.backend.startswith("setuptools") else []
    with (
        tempfile.TemporaryDirectory(prefix="envbuild-editable-") as scratch,
        fetcher.reporter.progress(f"Preparing {tree}", 1),
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("ignore")  # The backend's own are raised again in this process.
        tools = _Tools(fetcher, prefix, lock, Path(scratch))

        def run(cmd: Sequence[str], cwd: str | None = None, extra_environ: Any = None) -> None:
            env = without_stack() | {"PYTHONDONTWRITEBYTECODE": "1"} | (extra_environ or {})
            env["PYTHONPATH"] = str(tools.folder / "lib")
            env["PATH"] = f"{tools.folder}/bin:{env.get('PATH', os.defpath)}"
            done = run_program(activated(prefix.path, cmd), cwd=cwd, env=env, merge_output=True)
            if not done.succeeded:
                message = f"failed to build {tree}\n{last_lines(done.stdout)}"
                raise InstallFailed(message, details=done.stdout)

        paths = list(system.backend_path) or None
        hooks = BuildBackendHookCaller(str(tree), system.backend, paths, run, str(prefix.python))
        try:
            tools.add(requires)
            tools.add(hooks.get_requires_for_build_editable())
            yield hooks, Path(scratch)
        except (BackendUnavailable, HookMissing) as error:
            raise InstallFailed(
                f"the backend of {tree}, {system.backend}, is no editable backend: {error}",
                hint="correct `build-system` in its pyproject.toml",
            ) from None


class _Tools:
    def __init__(self, fetcher: Fetcher, prefix: Prefix, lock: Lock, scratch: Path) -> None:
        self._fetcher, self._lock, self._scratch = fetcher, lock, scratch
        self._python = python_layout(lock, prefix).interpreter
        self.folder = scratch / "tools"
        self._versions = {name: at for name, (_, at) in conda_distributions(fetcher, lock).items()}
        self._versions |= {name: package.version for name, package in lock.pip.items()}
        self._fixed = SHAPE_THE_ABI & self._versions.keys()

    def add(self, lines: Sequence[str]) -> None:
        request = PipRequest(self._lock)
        wanted = [each for each in readable_requirements(lines) if request.applies(each)]
        if not (lacking := [str(each) for each in wanted if not self._has(each)]):
            return
        stack = self._lock.stack
        stack = replace(
            stack, pip=(*index_lines(stack), "--only-binary :all:", *lacking), exclude_newer=None
        )
        bare = Lock(stack=stack, packages=(self._lock.conda["python"],))
        folder = Path(tempfile.mkdtemp(dir=self._scratch))
        solved = Resolution(self._fetcher, bare, folder).solve().lock
        tools = [tool for name, tool in solved.pip.items() if name not in self._fixed]
        files, layout = (
            fetch_packages(self._fetcher, solved, tools),
            (self._python, "lib", "include"),
        )
        for tool in tools:
            unpack_wheel(files[tool.key], self.folder, PythonLayout(*layout), lambda *_: True)
            self._versions[tool.name] = tool.version

    def _has(self, requirement: Requirement) -> bool:
        name = canonical_name(requirement.name)
        version = self._versions.get(name)
        fits = version is not None and requirement.specifier.contains(version, prereleases=True)
        return name in self._fixed or (fits and not requirement.extras)
