"""The environments in which envbuild starts programs: with a stack active, or with none."""

import os
import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path

from envbuild.activation.capture import find_bash
from envbuild.activation.hooks import HOOK_VARIABLES
from envbuild.activation.render import bash_library, engine
from envbuild.activation.stored import STEPS_FILE
from envbuild.prefix import STATE_DIRECTORY
from envbuild.util.credentials import credentials_in, without_credentials
from envbuild.util.files import read_cached_json

# With conda set aside, the command gets the stack's CONDA_PREFIX. The first release's scripts
# do not notice that their prefix is gone.
_LAUNCHER = """\
[ -z "${CONDA_SHLVL-}" ] || CONDA_SHLVL=0
. "$1" || exit
[ -d "$ENVBUILD_PREFIX" ] || { echo "envbuild: $ENVBUILD_PREFIX is not there" >&2; exit 1; }
shift; exec "$@"\
"""
_MODULE_SIGNS = ("_ENVBUILD_MODULE", "LMOD_FAMILY_ENVBUILD")
_STACK_SIGNS = ("_ENVBUILD_CHANGED", "CONDA_PREFIX", *_MODULE_SIGNS)
_STATE = re.compile(
    r"_ENVBUILD_.*|ENVBUILD_PREFIX|CONDA_(PREFIX|STACKED|BACKUP)(_.*)?"
    r"|CONDA_(SHLVL|DEFAULT_ENV|PROMPT_MODIFIER)"
)
_BASHS_OWN = ("_", "PWD", "OLDPWD", "SHLVL")
_LEAVE = """
_envbuild undo
unload_stack
if [ "${CONDA_SHLVL:-0}" != 0 ]; then
  for _eb_hook in "$CONDA_PREFIX"/etc/conda/deactivate.d/*.sh; do . "$_eb_hook"; done >&2
fi
exec /usr/bin/env -0
"""
_FOR_APPTAINER = re.compile(r"(APPTAINER|SINGULARITY)_|(?i:\w+_proxy$)")
_SECONDS = 60


def activated(prefix_path: Path, argv: Sequence[str]) -> list[str]:
    """Return a command line that activates the prefix and then becomes `argv`.

    It exits 127 if there is no such program.
    """
    path = prefix_path.absolute()
    command = ["/bin/sh", "-c", _LAUNCHER, "envbuild", f"{path}/activate.sh", *argv]
    has_module = any(map(os.environ.get, _MODULE_SIGNS))
    if has_module and not (path / STEPS_FILE).exists() and (bash := find_bash()):
        # The first release's scripts do not unload another stack's module.
        unload = f'{bash_library()}unload_stack; exec "$@"'
        command = [bash, "--norc", "-p", "-c", unload, "envbuild", *command]
    # A packed environment has a program that mounts it, and then becomes its arguments.
    enter = path / STATE_DIRECTORY / "enter"
    return [str(enter), *command] if enter.exists() else command


def without_stack(environment: Mapping[str, str] = os.environ) -> dict[str, str]:
    """Return the caller's environment without its credentials, its stack and its conda's.

    Packages' scripts, checks and builds run in it. Activation in it leaves no usage record.
    """
    left = without_credentials(environment)
    if any(environment.get(name) for name in _STACK_SIGNS):  # Leaving may restore a saved variable.
        left = without_credentials(_deactivated(tuple(left.items())))
    prefixes = _prefixes(environment)
    # conda removes what packages declare by itself, and not in their scripts.
    declared: list[tuple[str, object]] = []
    for prefix in prefixes:
        for file in Path(prefix).glob(f"{HOOK_VARIABLES}/*.json"):
            declared += read_cached_json(file).items()
    kept = {"_ENVBUILD_UNRECORDED": "1"}
    for name, value in left.items():
        if not _STATE.fullmatch(name) and (name, value) not in declared:
            rest = _without_paths(name, value, prefixes)
            kept |= {name: rest} if rest or not value else {}
    return kept


def for_container_builder(*, passes_variables_on: bool) -> dict[str, str]:
    """Return `without_stack()`, with the credentials that pull a base image.

    A builder that passes its variables on to the image's steps gets only its own and the proxy's.
    """
    held = credentials_in(os.environ).items()
    return without_stack() | {
        name: value for name, value in held if not passes_variables_on or _FOR_APPTAINER.match(name)
    }


@lru_cache(maxsize=1)
def _deactivated(variables: tuple[tuple[str, str], ...]) -> dict[str, str]:
    """Return the environment after the engine's undo and conda's deactivate.d scripts."""
    from envbuild.util.processes import run_program

    before, bash = dict(variables), find_bash()
    if bash is None:
        return before
    script = bash_library() + engine() + _LEAVE
    argv = [bash, "--norc", "-p", "-c", script]
    done = run_program(argv, env=before, cwd="/", timeout=_SECONDS, errors="surrogateescape")
    if not done.succeeded or not done.stdout:
        return before
    pairs = (entry.partition("=") for entry in done.stdout.split("\0") if entry)
    after = {name: value for name, _, value in pairs if name not in _BASHS_OWN}
    return after | {name: before[name] for name in _BASHS_OWN if name in before}


def _prefixes(environment: Mapping[str, str]) -> set[str]:
    """Return the active prefixes, but for /usr and the home, which cannot be taken out."""
    names = r"_ENVBUILD_STACK|ENVBUILD_PREFIX|CONDA_PREFIX(_\d+)?"
    found = {text.rstrip("/") for name, text in environment.items() if re.fullmatch(names, name)}
    return {path for path in found if path.startswith("/")} - {"/usr", environment.get("HOME")}


def _without_paths(name: str, value: str, prefixes: set[str]) -> str:
    """Return a value without the entries or flags that lead into one of the prefixes."""
    if not prefixes or name in _BASHS_OWN or name.startswith(("ENVBUILD_", "LMOD_", "MODULE")):
        return value
    inside = re.compile(rf"(?<![\w.])({'|'.join(map(re.escape, prefixes))})(?![\w.-])")
    if name.endswith("FLAGS"):
        words = re.findall(r"(?:-(?:isystem|include|I|L) +)?\S+", value)
        kept = [word for word in words if not any(prefix in word for prefix in prefixes)]
        return value if kept == words else " ".join(kept)
    if re.search(r"(PATH|_DIRS)$", name):
        return ":".join(entry for entry in value.split(":") if not inside.search(entry))
    return "" if inside.search(value) else value
