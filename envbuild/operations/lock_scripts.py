"""The scripts beside a lock, and telling a damaged one from one that another release wrote.

Each ends in a checksum of its name, its text and the settings that it serves. The first release
wrote none, so its scripts are known by their fixed text, which is what remains without the steps.
"""

import hashlib
import re
from contextlib import suppress
from pathlib import Path

from envbuild.lock.schema import stored_form
from envbuild.lock.stored import ENGINE_FILES, SCRIPT_FILES, StoredLock
from envbuild.util.files import digest_of, read_bytes

_CHECKSUM = "# checksum: "
_SH_WORD = r"""(?:'[^']*'|"'"|"\$\{\w+-\}")+"""
_FISH_WORD = r"""(?:'(?:[^'\\]|\\.)*'|"\$\w+")+"""
_CALL = r"^ *_envbuild_(?:change \w+ \w+|capture) "
_FIRST_RELEASE_STEPS = {
    "sh": rf"^if \[ -e {_SH_WORD} \](?: \|\| \[ -e {_SH_WORD} \])*; then\n"
    rf"|{_CALL}{_SH_WORD}\n(?:fi\n)?",
    "fish": rf"^if test -e {_FISH_WORD}(?:; or test -e {_FISH_WORD})*\n"
    rf"|{_CALL}{_FISH_WORD}\n(?:end\n)?",
    "csh": r"(?<=^set _envbuild_words = \( \\\n)(?: (?: (?:'[^']*'|\\.)+)+ \\\n)+",
}
# Where there are two, the locks that were bundled with that release have the other text.
_FIRST_RELEASE_DIGESTS = {
    "activate.csh": ("230af5dd540eecaa", "066b505bb90bd763"),
    "activate.fish": ("4ea1eb340bb17d9f", "581d837b440ac990"),
    "activate.sh": ("6e8f15a5a332eb9c", "40a850cbfd2b8b71"),
    "deactivate.csh": ("7a7eb1d905cba558",),
    "deactivate.fish": ("58574d61fc17c5c9",),
    "deactivate.sh": ("f3c5a09e72f3a60b", "ed146fb74389038c"),
}


def scripts_of(stored: StoredLock) -> dict[str, str]:
    """Return the text of each script that goes beside a lock, by its name."""
    from envbuild.activation.scripts import lock_scripts

    return {name: _with_checksum(name, text, stored) for name, text in lock_scripts(stored).items()}


def script_names(directory: Path) -> tuple[str, ...]:
    """Return the scripts that a lock's directory must hold. Earlier releases' need no engine."""
    for name in SCRIPT_FILES:
        with suppress(OSError):
            if b'here/engine.sh"' in read_bytes(directory / name):
                return (*SCRIPT_FILES, *ENGINE_FILES)
    return SCRIPT_FILES


def is_intact_script(name: str, text: str, stored: StoredLock) -> bool:
    """Tell whether a script is as some release of envbuild wrote it for this lock."""
    body, found, _ = text.rpartition(_CHECKSUM)
    if found and text == _with_checksum(name, body, stored):
        return True
    if name not in _FIRST_RELEASE_DIGESTS:
        return False
    fixed = re.sub(_FIRST_RELEASE_STEPS[name.rpartition(".")[2]], "", text, flags=re.M | re.S)
    return hashlib.sha256(fixed.encode()).hexdigest().startswith(_FIRST_RELEASE_DIGESTS[name])


def _with_checksum(name: str, body: str, stored: StoredLock) -> str:
    """Return a script with its checksum. No package's version enters it, so updates merge."""
    stack = stored.stack
    settings = stored_form([stack.name, stack.target.arch, stack.cuda, stack.activation])
    return f"{body}{_CHECKSUM}{digest_of(name, body, settings)[:32]}\n"
