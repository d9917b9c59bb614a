"""The files that turn an installed prefix into the content of an image."""

import json
import posixpath
import re
from pathlib import Path

from envbuild.errors import BadInput, InstallFailed, Place, last_lines
from envbuild.export.sbom import ImageFacts
from envbuild.image.pack import UNDATED, Tree
from envbuild.lock.model import Lock
from envbuild.prefix import BUILD_DIRECTORY, STATE_DIRECTORY, Prefix
from envbuild.util.files import json_text, read_versioned_json, remove, write_file
from envbuild.util.processes import run_program
from envbuild.util.records import decode, reading
from envbuild.verify.runtime import write_check_script

SBOM_FILE = f"{STATE_DIRECTORY}/sbom.cdx.json"
ENTRY_SCRIPT = f"{STATE_DIRECTORY}/entrypoint.sh"
FACTS_FILE = f"{STATE_DIRECTORY}/image.json"
FACTS_FORMAT = 1

_BASE_FOLDERS = ("/", "/bin", "/dev", "/etc", "/lib", "/lib64", "/proc", "/sbin", "/sys", "/usr")
# Packages' activation hooks are often written for bash, which a small base may lack.
_ENTRY = """\
#!/bin/sh
# Runs its arguments in the activated environment.
if [ -z "${{BASH_VERSION-}}" ] && command -v bash >/dev/null; then exec bash "$0" "$@"; fi
export ENVBUILD_PREFIX={prefix}
. {prefix}/activate.sh || exit
[ $# -gt 0 ] || set -- "${{BASH:-/bin/sh}}"
exec "$@"
"""


def checked_runtime_prefix(text: str) -> str:
    """Return an image's prefix in normal form, or raise `BadInput` if it cannot be one.

    It goes into `#!` lines, PATH and container definitions, none of which can quote it.
    """
    if not re.fullmatch(r"/[A-Za-z0-9_./+@-]*", text) or ".." in text.split("/"):
        raise BadInput(
            f"{text!r} cannot be the runtime prefix",
            hint="give an absolute path of letters, digits and . _ + @ -, with no '..'",
        )
    path = posixpath.normpath("/" + text.lstrip("/"))
    if path in _BASE_FOLDERS:
        raise BadInput(
            f"an environment at {path} would overwrite the system's own files",
            hint="give it a directory of its own, as in /opt/envbuild/NAME",
        )
    return path


def complete_tree(prefix: Prefix, facts: ImageFacts) -> Tree:
    """Add the SBOM, the entry script and the checks, and remove what tells of this site."""
    from envbuild.export.sbom import sbom_text  # Its library takes a while to import.

    stored, runtime_prefix = prefix.stored_lock, prefix.record.runtime_prefix
    for record in (prefix.path / "conda-meta").glob("*.json"):
        _forget_download(record, stored.lock)
    for repository in prefix.path.glob(f"{BUILD_DIRECTORY}/*/source/.git"):
        _forget_clone(repository)
    write_file(prefix.path / SBOM_FILE, sbom_text(stored, stored.lock, facts))
    write_file(prefix.path / FACTS_FILE, json_text(facts._asdict() | {"format": FACTS_FORMAT}))
    write_file(prefix.path / ENTRY_SCRIPT, _ENTRY.format(prefix=runtime_prefix), 0o755)
    write_check_script(prefix)
    newest = max([UNDATED, *(package.built_at for package in stored.lock.packages)])
    return Tree(path=prefix.path, runtime_prefix=runtime_prefix, newest=newest)


def read_facts(tree: Path) -> ImageFacts | None:
    """Return what `complete_tree` recorded of an image, or None for a tree that has no record."""
    if not (file := tree / FACTS_FILE).exists():
        return None
    stored = read_versioned_json(file, FACTS_FORMAT)
    with reading(Place(str(file))):
        return decode(ImageFacts, {key: stored[key] for key in stored.keys() - {"format"}})


def _forget_download(file: Path, lock: Lock) -> None:
    """Remove from a `conda-meta` record the address that this site gave a portable lock."""
    record = json.loads(file.read_bytes())
    if lock.portable:
        record["channel"] = f"https://channel.invalid/{lock.conda[record['name']].channel}"
        record["url"] = f"{record['channel']}/{record['subdir']}/{record['fn']}"
    write_file(file, json_text(record))


def _forget_clone(repository: Path) -> None:
    """Remove the time and origin of a clone. Its history stays: builds take versions from it."""
    for name in ("logs", "hooks", "index"):
        remove(repository / name)
    git = ["git", f"--git-dir={repository}"]
    for arguments in (["config", "--remove-section", "remote.origin"], ["read-tree", "HEAD"]):
        if (done := run_program([*git, *arguments])).returncode:
            raise InstallFailed(f"git could not tidy {repository}:\n{last_lines(done.stderr)}")
