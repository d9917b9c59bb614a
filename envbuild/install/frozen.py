"""The markers by which conda, pip and uv refuse to change an environment.

pip and uv ignore theirs in a virtual environment, which a layer is.
"""

from pathlib import Path

from envbuild.install.layout import versioned_name
from envbuild.prefix import Prefix
from envbuild.util.files import hash_file, json_text, write_file
from envbuild.util.versions import numbers

FROZEN = "conda-meta/frozen"
_FROZEN_GENERATION = (
    "envbuild made this environment from a lock, and other people's jobs may be using it. "
    "Change its recipe, and run `envbuild create`."
)
_FROZEN_LAYER = "This is a layer. Add conda packages with `envbuild extend DIR --conda SPEC`."
# For packages' scripts, which may run pip, and which finish.sh runs after the marker is there.
OVERRIDES = {
    "PIP_BREAK_SYSTEM_PACKAGES": "1",
    "UV_BREAK_SYSTEM_PACKAGES": "1",
    "PIP_REQUIRE_VIRTUALENV": "0",
}
_MARKER = """\
[externally-managed]
Error=This is a published stack, and other people's jobs may be using it.
 To add your own packages, make a layer over it:

   envbuild extend "$ENVBUILD_PREFIX" DIR --pip PACKAGE
   source DIR/activate.sh

 To change the stack for everyone, edit its recipe and run `envbuild create`.
"""
_FIRST_PIP_TO_READ_IT = (23,)
_OLD_PIP_SETTINGS = """\
# This is a published stack. Add your own packages with `envbuild extend`.
[install]
require-virtualenv = true
[uninstall]
require-virtualenv = true
"""


def freeze(prefix: Prefix) -> None:
    """Make conda refuse to change the environment (CEP 22)."""
    message = _FROZEN_LAYER if prefix.record.base else _FROZEN_GENERATION
    write_file(prefix.path / FROZEN, json_text({"message": message}))


def mark_externally_managed(prefix: Prefix) -> None:
    """Make pip and uv refuse to change the environment (PEP 668).

    A pip that is too old to read the marker is stopped by its own settings.
    """
    lock = prefix.stored_lock.lock
    if "python" not in lock.conda:
        return
    found = [file.parent for file in prefix.path.glob("lib/py*/os.py")]
    for folder in found or [prefix.path / "lib" / versioned_name(lock.conda["python"])]:
        if not (folder.is_symlink() or folder.parent.is_symlink()):
            _add(prefix, folder / "EXTERNALLY-MANAGED", _MARKER)
    pip = lock.pip.get("pip") or lock.conda.get("pip")
    is_old = pip and numbers(pip.version) < _FIRST_PIP_TO_READ_IT
    # finish.sh installs its builds with that pip.
    is_needed = prefix.record.foreign and any(each.needs_build for each in lock.pip.values())
    if is_old and not is_needed and not (prefix.path / "pip.conf").exists():
        _add(prefix, prefix.path / "pip.conf", _OLD_PIP_SETTINGS)


def _add(prefix: Prefix, file: Path, text: str) -> None:
    """Write a file, and record it as a script's change, so that `verify` expects it."""
    write_file(file, text)
    prefix.record.post_link_changes[str(file.relative_to(prefix.path))] = hash_file(file)
