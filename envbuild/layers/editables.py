"""Projects that are used where they lie (PEP 660): what they need, and their wheels."""

import json
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from importlib.metadata import PathDistribution
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet

from envbuild.activation.environment import activated, without_stack
from envbuild.errors import BadInput, InstallFailed, Place, Unsatisfiable, last_lines
from envbuild.fetch.fetcher import Fetcher
from envbuild.fetch.metadata import ReleaseMetadata, parse_toml, readable_requirements
from envbuild.fetch.packages import fetch_packages
from envbuild.fetch.sources import build_system
from envbuild.install.gpu_builds import GpuBuild
from envbuild.install.layout import python_layout
from envbuild.install.wheel_archive import install_unstored, unpack_build_tool
from envbuild.install.wheels import WheelInstaller
from envbuild.layers.base import LayerBase
from envbuild.layers.requested import Editable
from envbuild.layers.solving import index_lines
from envbuild.lock.model import Lock, Package
from envbuild.model.requirements import PipRequirements, canonical_name
from envbuild.prefix import Prefix
from envbuild.solve.pip.build_tools import ABI_PACKAGES
from envbuild.solve.pip.provided import conda_distributions
from envbuild.solve.pip.request import PipRequest
from envbuild.solve.pip.resolver import PipResolver
from envbuild.util.pep517 import TOOLS, Backend, BackendHook
from envbuild.util.processes import run_program
from envbuild.util.text import read_text

_FIRST_EDITABLE_SETUPTOOLS = "setuptools>=64"


def check_project(path: Path) -> None:
    """Raise `BadInput` unless the path is the top directory of a Python project."""
    if not any((path / name).is_file() for name in ("pyproject.toml", "setup.py")):
        lack = "has neither pyproject.toml nor setup.py" if path.is_dir() else "is no directory"
        raise BadInput(f"{path} {lack}", hint="-e takes the top directory of a Python project")


def with_metadata(fetcher: Fetcher, project: Editable, base: LayerBase) -> Editable:
    """Return a project with its name, version and requirements filled in.

    Its backend is run only if its files do not state them.
    """
    check_project(Path(project.path))
    lock = base.stored.lock
    if "python" not in lock.conda:
        raise BadInput(f"the base has no Python for {project.path}")
    stated = _stated_metadata(Path(project.path))
    metadata, pythons = stated or _metadata_from_backend(fetcher, project, base)
    _check_python(project, pythons, lock.conda["python"].version)
    name, known = canonical_name(metadata.name), set(map(canonical_name, metadata.extras))
    for extra in set(map(canonical_name, project.extras)) - known:
        fetcher.reporter.warning(f"{name} has no extra '{extra}', or it is empty")
    requires = _requirements(metadata, {"", *project.extras}, PipRequest(lock).markers)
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


def _metadata_from_backend(
    fetcher: Fetcher, project: Editable, base: LayerBase
) -> tuple[ReleaseMetadata, str]:
    """Return a project's metadata and its `requires-python`, by asking its backend."""
    hook = BackendHook.EDITABLE_METADATA
    with _calling(hook, fetcher, project, base.prefix, base.stored.lock) as dist_info:
        found = PathDistribution(dist_info)
        pythons = ",".join(found.metadata.get_all("Requires-Python") or ())
        return ReleaseMetadata(
            found.metadata["Name"], found.version, tuple(found.requires or ())
        ), pythons


def _stated_metadata(path: Path) -> tuple[ReleaseMetadata, str] | None:
    """Return a project's metadata and its `requires-python`, if pyproject.toml has them all."""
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
    return ReleaseMetadata(table["name"], str(table["version"]), tuple(lines)), pythons


def _requirements(
    metadata: ReleaseMetadata, extras: set[str], markers: Mapping[str, str]
) -> tuple[str, ...]:
    """Return the requirements that apply with these extras. An extra may ask for other extras."""
    applying = [
        each
        for each in readable_requirements(metadata.requires)
        if not each.marker or any(each.marker.evaluate({**markers, "extra": x}) for x in extras)
    ]
    own = [each for each in applying if canonical_name(each.name) == canonical_name(metadata.name)]
    if more := set[str]().union(*(each.extras for each in own)) - extras:
        return _requirements(metadata, extras | more, markers)
    for each in applying:
        each.marker = None
    return tuple(dict.fromkeys(str(each) for each in applying if each not in own))


def wheel_directory(prefix: Prefix, project: Editable) -> Path:
    """Return where a project's wheel is kept, so that a later change need not build it again."""
    return prefix.state / "editable" / project.name


def build_wheel(fetcher: Fetcher, project: Editable, prefix: Prefix, lock: Lock) -> None:
    """Build a project's editable wheel, and keep it in its `wheel_directory`."""
    folder = wheel_directory(prefix, project)
    folder.mkdir(parents=True)
    with _calling(BackendHook.BUILD_EDITABLE, fetcher, project, prefix, lock) as wheel:
        shutil.copyfile(wheel, folder / wheel.name)


def install(wheels: WheelInstaller, project: Editable, prefix: Prefix, lock: Lock) -> None:
    """Install a project's kept wheel, with the file by which pip lists it as editable."""
    (wheel,) = wheel_directory(prefix, project).glob("*.whl")
    origin = {"url": Path(project.path).as_uri(), "dir_info": {"editable": True}}
    metadata = {"direct_url.json": json.dumps(origin).encode()}
    install_unstored(wheels, wheel, python_layout(lock, prefix), project.name, metadata)


@contextmanager
def _calling(
    hook: BackendHook, fetcher: Fetcher, project: Editable, prefix: Prefix, lock: Lock
) -> Iterator[Path]:
    """Call a hook of a project's backend, and yield the wheel or the metadata that it made.

    The backend runs in the activated environment, plus any tool that this lacks.
    """
    tree = Path(project.path)
    system = build_system(Package(tree.name, "", "pip", "", {}), tree)
    requires = list(system.requires)
    if system.backend.startswith("setuptools"):
        requires.append(_FIRST_EDITABLE_SETUPTOOLS)
    with (
        tempfile.TemporaryDirectory(prefix="envbuild-editable-") as work,
        fetcher.reporter.progress(f"Preparing {tree}", 1),
    ):
        backend = Backend(
            work=Path(work), source=tree, name=system.backend, backend_path=system.backend_path
        )
        backend.prepare()
        tools = _BuildTools(fetcher, prefix, lock, backend.work)
        tools.add(requires)
        is_for_gpus = lock.stack.accelerator.is_gpu
        gpu = GpuBuild(lock.stack, tree.name, in_layer=True) if is_for_gpus else None
        _run(backend, BackendHook.EDITABLE_REQUIREMENTS, prefix, gpu)
        tools.add(backend.requirements())
        _run(backend, hook, prefix, gpu)
        made = backend.wheel() if hook is BackendHook.BUILD_EDITABLE else backend.dist_info()
        if made is None:
            raise InstallFailed(f"failed to build {tree}: its backend's {hook} made nothing")
        yield made


def _run(backend: Backend, hook: BackendHook, prefix: Prefix, gpu: GpuBuild | None) -> None:
    env = without_stack() | {"PYTHONDONTWRITEBYTECODE": "1"}
    env.pop("PYTHONPATH", None)
    if gpu:
        env = gpu.variables | env
    argv = activated(prefix.path, backend.command(str(prefix.python), hook))
    done = run_program(argv, env=env, merge_output=True)
    if reason := backend.why_unusable():
        raise InstallFailed(
            f"the backend of {backend.source}, {backend.name}, is no editable backend: {reason}",
            hint="correct `build-system` in its pyproject.toml",
            details=done.stdout,
        )
    if not done.succeeded:
        message = f"failed to build {backend.source}\n{last_lines(done.stdout)}"
        hint = gpu.hint(done.stdout) if gpu else ""
        raise InstallFailed(message, hint=hint, details=done.stdout)


class _BuildTools:
    """The requirements of an editable build that the environment does not meet."""

    def __init__(self, fetcher: Fetcher, prefix: Prefix, lock: Lock, work: Path) -> None:
        self._fetcher, self._lock, self._work = fetcher, lock, work
        self._python = python_layout(lock, prefix).interpreter
        self._versions = {name: at for name, (_, at) in conda_distributions(fetcher, lock).items()}
        self._versions |= {name: package.version for name, package in lock.pip.items()}
        self._fixed = ABI_PACKAGES & self._versions.keys()

    def add(self, lines: Sequence[str]) -> None:
        """Solve and unpack those of these requirements that are not met yet."""
        request = PipRequest(self._lock)
        wanted = [each for each in readable_requirements(lines) if request.applies(each)]
        if not (lacking := [str(each) for each in wanted if not self._has(each)]):
            return
        stack = self._lock.stack
        pip = PipRequirements.of([*index_lines(stack), "--only-binary :all:", *lacking])
        stack = replace(stack, pip=pip, exclude_newer=None)
        bare = Lock(stack=stack, packages=(self._lock.conda["python"],))
        folder = Path(tempfile.mkdtemp(dir=self._work))
        solved = PipResolver(self._fetcher, bare, folder).solve().lock
        tools = [tool for name, tool in solved.pip.items() if name not in self._fixed]
        files = fetch_packages(self._fetcher, solved, tools)
        for tool in tools:
            unpack_build_tool(files[tool.key], self._work / TOOLS, self._python)
            self._versions[tool.name] = tool.version

    def _has(self, requirement: Requirement) -> bool:
        name = canonical_name(requirement.name)
        version = self._versions.get(name)
        fits = version is not None and requirement.specifier.contains(version, prereleases=True)
        return name in self._fixed or (fits and not requirement.extras)
