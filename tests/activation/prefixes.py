"""Locks and prefixes made by hand, and imitations of oneAPI with its scripts' habits."""

from envbuild.activation.scripts import lock_scripts, write_activation
from envbuild.knowledge.oneapi import ONEAPI_COMPONENTS
from envbuild.lock.model import Lock, Package
from envbuild.lock.stored import StoredLock
from envbuild.model.activation import ActivationSettings
from envbuild.model.stack import Stack
from envbuild.model.target import Target
from envbuild.prefix import InstallRecord, Prefix
from envbuild.report import Reporter
from envbuild.util.files import digest_of, write_file

X86 = Target(arch="x86_64")
HOOK = "etc/conda/activate.d/alpha.sh"


class Listener(Reporter):
    def __init__(self):
        self.warnings = []

    def warning(self, text):
        self.warnings.append(text)


def _package(manager, text):
    name, _, version = text.partition("=")
    url = f"file:///channel/linux-64/{name}-{version or 1}-0.conda"
    digest = digest_of(url)
    return Package(name, version or "1", manager, url, {}, digest, digest[:32], "0")


def make_lock(*, conda=("python=3.11.0",), pip=(), env=None, oneapi=None, **stack):
    settings = ActivationSettings(env=tuple((env or {}).items()), oneapi=oneapi)
    packages = [_package("conda", text) for text in conda] + [_package("pip", t) for t in pip]
    stack = Stack(**{"name": "demo", "target": X86} | stack, activation=settings)
    return StoredLock.of(Lock(stack=stack, packages=tuple(packages)))


def write_files(folder, files):
    for name, text in files.items():
        write_file(folder / name, text)
    return folder


def make_prefix(path, files=None, *, reporter=None, record=None, **lock):
    write_files(path, files or {})
    write_files(path / ".envbuild", make_lock(**lock).files)
    (path / "bin").mkdir(exist_ok=True)
    prefix = Prefix(path)
    prefix.record = InstallRecord(**{"runtime_prefix": str(path)} | (record or {}))
    write_activation(prefix, reporter or Reporter())
    prefix.save(prefix.record)
    return path


def make_lock_directory(path, **lock):
    return write_files(path, lock_scripts(make_lock(**lock)))


_HABITS = """
prepend_path() { echo "$1:$2"; }
if [ -n "$1" ]; then export ARGUMENT_TAKEN="$1"; fi
set -- x
if [ "$NEVER_SET" = yes ]; then return 1; fi
echo ":: initializing"
export VARIABLE="$top"
export PATH=$(prepend_path "$top/bin" "$PATH")
export LD_LIBRARY_PATH="$top/lib:$top/lib:$LD_LIBRARY_PATH:"
export CPATH=$(prepend_path "$top/include" "$CPATH")
export MANPATH="$top/man:$(manpath 2>/dev/null)"
"""
_WHOLE = """
if [ -n "$SETVARS_COMPLETED" ]; then return 3; fi
export SETVARS_COMPLETED=1 SETVARS_CALL=1
export ONEAPI_ROOT=$(dirname "${BASH_SOURCE[0]}")
for script in "$ONEAPI_ROOT"/etc/*/vars.sh; do set --; . "$script"; done
export PATH="$ONEAPI_ROOT/intelpython/bin:$PATH" CONDA_DEFAULT_ENV=intelpython
"""


def _vars(component, top):
    return f"top={top}" + _HABITS.replace("VARIABLE", ONEAPI_COMPONENTS[component].variable)


def component_layout(root, components, version="2023.1"):
    write_file(root / "setvars.sh", _WHOLE + "export SOURCED_WHOLE=1\n")
    for name in components:
        top = '$(dirname "$(dirname "${BASH_SOURCE[0]}")")'
        write_file(root / name / version / "env/vars.sh", _vars(name, top))
        (root / name / "latest").unlink(missing_ok=True)
        (root / name / "latest").symlink_to(version)
    return {name: root / name / version for name in components}


def unified_layout(root, components, version="2024.10"):
    write_file(root / "2024.2/oneapi-vars.sh", _WHOLE)
    write_file(root / version / "oneapi-vars.sh", _WHOLE)
    for name in components:
        text = '[ -n "$SETVARS_CALL" ] || return 255\n' + _vars(name, "$ONEAPI_ROOT")
        for folder in ("2024.2", version):
            write_file(root / folder / "etc" / name / "vars.sh", text)
    return dict.fromkeys(components, root / version)
