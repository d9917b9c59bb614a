"""Which variables hold the caller's credentials. Packages' code runs without them.

A variable holds one if a URL of a channel, an index or a lock names it, if its name or its value
looks like a secret's, or if it repeats the value of such a variable.
"""

import os
import re
import shlex
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from envbuild.util.urls import VARIABLE

# Python and bash read these alike, and ignore case in the first two.
_SECRET_NAME = (
    "(PASSW(OR)?D|PASSPHRASE|SECRET|TOKEN|CREDENTIAL|API_?KEY|ACCESS_KEY)S?(_|$)"
    "|(^|_|SSH|ASK)PASS$|_(KEY|PAT|PWD?|AUTH|JWT|CREDS)$|_AUTH_(SOCK|CONFIG)$"
)
_SECRET_VALUE = (
    "://[^/ ]*@|://[^/ ]+/t/[^/ ]+/|PRIVATE KEY-----"
    "|://[^ ]*[?&][a-z_-]*(token|key|sig|signature|password|secret)="
)
# No program runs well without these, and a URL may name one, as in `https://${USER}:...`.
_NEEDED = "^(HOME|USER|LOGNAME|HOSTNAME|PWD|TMPDIR|PATH|LD_LIBRARY_PATH|MODULEPATH)$"
# A shorter value could be any word.
_SHORTEST_REPEATED = 8
_BASH = f"""\
needed=$1 name_rule=$2 value_rule=$3 named=" $4 " secrets=() others=()
shopt -s nocasematch
for each in $(compgen -e); do
  if [[ $each =~ $needed ]]; then continue; fi
  if [[ $named = *" $each "* || $each =~ $name_rule || ${{!each}} =~ $value_rule ]]
  then echo "$each"; secrets+=("${{!each}}"); else others+=("$each"); fi
done
for secret in "${{secrets[@]}}"; do
  [[ ${{#secret}} -ge {_SHORTEST_REPEATED} && $secret != /* ]] || continue
  for each in "${{others[@]}}"; do [[ ${{!each}} != *"$secret"* ]] || echo "$each"; done
done"""

# The URLs under these keys of a recipe are no channel's or index's.
_FOR_USERS = re.compile(r"^(activation|checks):.*(\n([ #].*)?(?=\n|$))*", re.M)

# It only grows: once a URL has named a variable, no command of this process passes it on.
_named: set[str] = set()


def note_urls(text: str) -> None:
    """Take each variable that a remote URL in `text` names for a credential."""
    for word in re.findall(r"""[^\s"']+""", text) if "${" in text else ():
        if names := VARIABLE.findall(word):
            filled = VARIABLE.sub(lambda found: os.environ.get(found[1], ""), word)
            if "://" in filled.replace("file://", ""):
                _named.update(names)


def note_files(files: Iterable[Path]) -> None:
    """As `note_urls`, for channels files and recipes. Their own readers report their faults."""
    for file in filter(os.path.isfile, files):
        with suppress(OSError):
            note_urls(_FOR_USERS.sub("", file.read_text(errors="replace")))


def credentials_in(environment: Mapping[str, str]) -> dict[str, str]:
    candidates = {k: v for k, v in environment.items() if not re.match(_NEEDED, k)}
    found = {
        name: value
        for name, value in candidates.items()
        if name in _named
        or re.search(_SECRET_NAME, name, re.I)
        or re.search(_SECRET_VALUE, value, re.I)
    }
    secrets = [v for v in found.values() if len(v) >= _SHORTEST_REPEATED and v[0] != "/"]
    return found | {k: v for k, v in candidates.items() if any(each in v for each in secrets)}


def without_credentials(environment: Mapping[str, str] = os.environ) -> dict[str, str]:
    withheld = credentials_in(environment)
    return {name: value for name, value in environment.items() if name not in withheld}


def unsetting_credentials(*, with_named: bool = True) -> str:
    """The same as a command for sh, for a script that runs later and without envbuild.

    It needs bash, as packages' scripts and the checks do. The names that URLs gave depend on the
    workspace, so a script that must be reproducible goes without.
    """
    named = " ".join(sorted(_named)) if with_named else ""
    argv = ["bash", "-p", "-c", _BASH, "bash", _NEEDED, _SECRET_NAME, _SECRET_VALUE, named]
    return f'for _eb_name in $({shlex.join(argv)} 2> /dev/null); do unset "$_eb_name"; done'
