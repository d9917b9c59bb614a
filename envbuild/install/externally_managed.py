"""The marker by which pip and uv refuse to change a generation (PEP 668).

They ignore it in a virtual environment, which a layer is.
"""

from pathlib import Path

from envbuild.install.python_layout import versioned_name
from envbuild.prefix import Prefix
from envbuild.util.files import hash_file, write_file
from envbuild.util.versions import numbers

# For packages' scripts, which may run pip, and which finish.sh runs after the marker is there.
OVERRIDES = {"PIP_BREAK_SYSTEM_PACKAGES": "1", "UV_BREAK_SYSTEM_PACKAGES": "1"}
OVERRIDES["PIP_REQUIRE_VIRTUALENV"] = "0"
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


def mark_externally_managed(prefix: Prefix) -> None:
    """The marker lies in the standard library. An older pip is stopped by its own settings."""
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
    """`verify` expects it as it does what a script wrote."""
    write_file(file, text)
    prefix.record.post_link_changes[str(file.relative_to(prefix.path))] = hash_file(file)
