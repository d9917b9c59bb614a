"""Laying out a source, its tools and the script that builds it, inside the prefix."""

import os
import shlex
from pathlib import Path

from envbuild.fetch.sources import build_system, unpack_source
from envbuild.install.build.inputs import BuildInputs
from envbuild.install.python_layout import PythonLayout
from envbuild.install.steps import Step
from envbuild.install.wheels import unpack_wheel
from envbuild.lock.model import Package
from envbuild.prefix import BUILD_DIRECTORY, Prefix
from envbuild.util.backend import VALUE, BackendCall

# Links to the environment's packages that an isolated build may import.
BORROWED = "packages-of-the-environment"
_SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"
# How activation finds an external's module. No other variable of the admin's is passed on.
_MODULE_VARIABLES = ("MODULEPATH", "MODULESHOME", "MODULES_CMD", "LMOD_CMD")


def work_directory(package: Package) -> str:
    return f"{BUILD_DIRECTORY}/{package.name}"


def build_step(package: Package, prefix: Prefix) -> Step:
    script = f"{prefix.record.runtime_prefix}/{work_directory(package)}/build.sh"
    return Step(f"build {package}", ["/bin/sh", script], {}, picks_its_variables=True)


def lay_out(inputs: BuildInputs, files: dict[str, Path]) -> Path:
    """Prepare what `build_step` runs, and return the work directory."""
    package, prefix, layout = inputs.package, inputs.prefix, inputs.layout
    work = prefix.path / work_directory(package)
    for folder in ("home", BORROWED):
        (work / folder).mkdir(parents=True)
    tree = unpack_source(package, files[package.key], work / "source")
    for tool in inputs.tools:
        tools = PythonLayout(layout.interpreter, "lib", "include")
        unpack_wheel(files[tool.key], work / "tools", tools, lambda path, content: True)
    for name in inputs.borrowed_entries if inputs.is_isolated else ():
        target = os.path.relpath(prefix.path / layout.library / name, work / BORROWED)
        (work / BORROWED / name).symlink_to(target)
    system, runtime = build_system(package, tree), prefix.record.runtime_prefix
    hidden = (f"{root}/{layout.library}" for root in (runtime, os.path.realpath(runtime)))
    script = BackendCall(
        source=str(tree.relative_to(work)),
        backend=system.backend,
        backend_path=system.backend_path,
        config_settings=inputs.settings.backend_settings,
        env=inputs.settings.env,
        libraries=("tools/lib", BORROWED),
        programs="tools/bin",
        hidden=tuple(hidden) if inputs.is_isolated else (),
        variables=tuple(inputs.variables),
    ).write(work)
    (work / "build.sh").write_text(_script(inputs, script))
    return work


def _script(inputs: BuildInputs, hook: str) -> str:
    """On a foreign host it runs without envbuild, so it also installs the wheel."""
    record = inputs.prefix.record
    work = f"{record.runtime_prefix}/{work_directory(inputs.package)}"
    clean = {
        "PATH": _SYSTEM_PATH,
        "HOME": f"{work}/home",
        "LANG": "C.UTF-8",
        "PIP_NO_INDEX": "1",
        "_ENVBUILD_UNRECORDED": "1",  # A build is no use of the stack.
        "PYTHONDONTWRITEBYTECODE": "1",
    }
    uses_module = any(external.module for external in inputs.lock.stack.target.externals)
    words = [
        *(shlex.quote(f"{name}={value}") for name, value in clean.items()),
        *(f'${{{name}+"{name}=${name}"}}' for name in _MODULE_VARIABLES if uses_module),
        *(f'"{VALUE}{name}=${{{name}:?the build settings need it}}"' for name in inputs.variables),
    ]
    python = [inputs.layout.interpreter, *(["-S"] if inputs.is_isolated else []), f"{work}/{hook}"]
    commands = [[*python, "requires"], [*python, "build"]]
    if record.foreign:
        commands += [[python[0], python[-1], "install"], ["rm", "-rf", work]]
    # The environment's activation hooks do not get the values of the settings' variables.
    carried = [f"{VALUE}{name}" for name in inputs.variables]
    lines = [
        f'[ "${{1-}}" = clean ] || exec env -i {" ".join(words)} /bin/sh "$0" clean',
        *(f'held{name}="${name}"; unset {name}' for name in carried),
        f". {shlex.quote(f'{record.runtime_prefix}/activate.sh')} || exit",
        *(f'export {name}="$held{name}"' for name in carried),
        " &&\n".join(map(shlex.join, commands)),
    ]
    return "\n".join([*lines, ""])
