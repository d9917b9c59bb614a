"""Building sdists and git checkouts inside the activated environment, from locked tools alone."""

import shutil
import tarfile
import zipfile
from pathlib import Path

from envbuild.errors import InstallFailed
from envbuild.fetch.git import check_out
from envbuild.fetch.pypi import parse_toml
from envbuild.install.steps import Step
from envbuild.install.wheels import unpack_wheel
from envbuild.lock.model import Lock, Package
from envbuild.prefix import BUILD_DIRECTORY, Prefix
from envbuild.util.files import stays_inside

# Runs on the environment's own Python, which may be 3.6.
_DRIVER = """\
import functools, importlib, os, shutil, site, subprocess, sys
work, source, backend, then = sys.argv[1:5]
os.chdir(os.path.join(work, source))
tools = os.path.join(work, "tools")
library = os.path.join(tools, "lib")
sys.path[:1] = [os.path.abspath(path) for path in sys.argv[5:]] + [library]
site.addsitedir(library)
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [library, os.getenv("PYTHONPATH")]))
os.environ["PATH"] = os.path.join(tools, "bin") + os.pathsep + os.environ["PATH"]
module, _, names = backend.partition(":")
hooks = functools.reduce(getattr, filter(None, names.split(".")), importlib.import_module(module))
wheel = os.path.join(work, "wheel", hooks.build_wheel(os.path.join(work, "wheel")))
if then == "install":
    pip = [sys.executable, "-m", "pip", "--isolated", "install", "--no-index", "--no-deps"]
    subprocess.check_call(pip + ["--prefix", os.environ["CONDA_PREFIX"], wheel], cwd="/")
    shutil.rmtree(work)
"""


def work_directory(package: Package) -> str:
    return f"{BUILD_DIRECTORY}/{package.name}"


def prepare_build(lock: Lock, package: Package, files: dict[str, Path], prefix: Prefix) -> Step:
    """Lay out the source and its tools. On a foreign host, the step also installs the wheel."""
    work = prefix.path / work_directory(package)
    (work / "wheel").mkdir(parents=True)
    source = _unpack_source(package, files[package.key], work / "source")
    python = f"{prefix.record.runtime_prefix}/bin/python"
    for tool in lock.build_tools.get(package.name, ()):
        unpack_wheel(files[tool.key], work / "tools", "lib", python, lambda path, content: True)
    project = source / "pyproject.toml"
    try:
        system = (
            parse_toml(project.read_text()).get("build-system", {}) if project.is_file() else {}
        )
    except ValueError as error:
        raise InstallFailed(f"the pyproject.toml of {package} is not valid: {error}") from None
    arguments = [
        f"{prefix.record.runtime_prefix}/{work_directory(package)}",
        str(source.relative_to(work)),
        system.get("build-backend", "setuptools.build_meta:__legacy__"),
        "install" if prefix.record.foreign else "keep",
        *system.get("backend-path", []),
    ]
    env = {"PIP_NO_INDEX": "1", "PYTHONDONTWRITEBYTECODE": "1"}
    return Step(f"build {package}", [python, "-c", _DRIVER, *arguments], env, activated=True)


def _unpack_source(package: Package, file: Path, folder: Path) -> Path:
    if package.commit:
        check_out(file, package, folder)
        if not stays_inside(package.subdirectory or "."):
            raise InstallFailed(f"the subdirectory of {package.name} leads outside its repository")
        return folder / package.subdirectory
    try:
        if zipfile.is_zipfile(file):
            shutil.unpack_archive(file, folder, "zip")
        else:
            with tarfile.open(file) as archive:
                _extract(archive, folder)
    except (tarfile.TarError, zipfile.BadZipFile, EOFError) as error:
        raise InstallFailed(f"cannot unpack {package.filename}: {error}") from None
    top = list(folder.iterdir())
    return top[0] if len(top) == 1 and top[0].is_dir() else folder


def _extract(archive: tarfile.TarFile, folder: Path) -> None:
    if hasattr(tarfile, "data_filter"):
        return archive.extractall(folder, filter="data")
    # Early 3.10 and 3.11 releases have no filter. Without links, a checked name is enough.
    if not all(stays_inside(member.name) for member in archive):
        raise tarfile.TarError("a member leads outside the archive")
    return archive.extractall(folder, [m for m in archive if m.isfile() or m.isdir()])
