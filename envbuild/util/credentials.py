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

# Python and bash read these alike, and ignore case in all but _NEEDED.
# A word of a name. It may have a lead, as in PGPASSWORD and SSHPASS.
_SECRET_WORD = (
    "(PASSW(OR)?D|PASSPHRASE|PASSCODE|SECRET|TOKEN|CREDENTIAL|APIKEY|WEBHOOK)S?$"
    "|(PASS|PWD?|KEY|AUTH)$|^(PSW|PSWD|PAT|PSK|JWT|CREDS|COOKIE|BEARER)$"
)
# A PKEY is the number of an InfiniBand partition.
_PLAIN_WORD = "(BY|COM|SUR)PASS$|^PKEY$"
# TOKEN_LIMIT=512 and TIKTOKEN_CACHE_DIR=/x are settings. A password may be any text, though, so
# with such a value the name's last word still counts, unless it is as in MAX_TOKENS.
_SETTING = "^[^=]*(=([0-9]{1,5}|true|false|yes|no|on|off)$|DIR=/)"
_AMOUNT = "TOKENS$"
_SECRET_VALUE = (
    "://[^/ ]*@|://[^/ ]+/t/[^/ ]+/|PRIVATE KEY-----"
    "|://[^ ]*[?&][a-z_-]*(token|key|sig|signature|password|secret)="
)
# No program runs well without these, and a URL may name one, as in `https://${USER}:...`.
_NEEDED = "^(HOME|USER|LOGNAME|HOSTNAME|(OLD)?PWD|TMPDIR|PATH|LD_LIBRARY_PATH|MODULEPATH)$"
# A shorter value could be any word. Paths neither count as one nor repeat one, since many hold the
# user's name, which a URL may take from a variable too.
_SHORTEST_REPEATED = 8
_BASH = f"""\
needed=$1 secret_word=$2 plain_word=$3 setting=$4 amount=$5 value_rule=$6 named=" $7 "
secrets=() others=()
shopt -s nocasematch
names_secret() {{
  words=(${{1//[^[:alpha:]]/ }})
  if [[ $1=$2 =~ $setting ]]; then
    words=("${{words[@]: -1}}")
    if [[ $words =~ $amount ]]; then return 1; fi
  fi
  for word in "${{words[@]}}"; do
    if [[ $word =~ $secret_word && ! $word =~ $plain_word ]]; then return 0; fi
  done
  return 1
}}
for each in $(compgen -e); do
  if [[ $each =~ $needed ]]; then continue; fi
  if [[ $named = *" $each "* || ${{!each}} =~ $value_rule ]] || names_secret "$each" "${{!each}}"
  then echo "$each"; secrets+=("${{!each}}")
  elif [[ ${{!each}} != /* ]]; then others+=("$each"); fi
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
    """Count each variable that a remote URL in `text` names as a credential from now on."""
    for word in re.findall(r"""[^\s"']+""", text) if "${" in text else ():
        if names := VARIABLE.findall(word):
            filled = VARIABLE.sub(lambda found: os.environ.get(found[1], ""), word)
            if "://" in filled.replace("file://", ""):
                _named.update(names)


def note_files(files: Iterable[Path]) -> None:
    """Apply `note_urls` to channels files and recipes. Their own readers report their faults."""
    for file in filter(os.path.isfile, files):
        with suppress(OSError):
            note_urls(_FOR_USERS.sub("", file.read_text(errors="replace")))


def names_secret(name: str, value: str) -> bool:
    """Return whether a variable's name says that it holds, or leads to, a password or key."""
    words = re.findall("[A-Z]+", name.upper())
    if re.search(_SETTING, f"{name}={value}", re.I):
        words = [word for word in words[-1:] if not re.search(_AMOUNT, word)]
    return any(re.search(_SECRET_WORD, w) and not re.search(_PLAIN_WORD, w) for w in words)


def credentials_in(environment: Mapping[str, str]) -> dict[str, str]:
    """Return the variables that hold a credential."""
    candidates = {k: v for k, v in environment.items() if not re.match(_NEEDED, k)}
    found = {
        name: value
        for name, value in candidates.items()
        if name in _named or names_secret(name, value) or re.search(_SECRET_VALUE, value, re.I)
    }
    secrets = [v for v in found.values() if len(v) >= _SHORTEST_REPEATED and v[0] != "/"]
    texts = ((name, value) for name, value in candidates.items() if not value.startswith("/"))
    return found | {name: value for name, value in texts if any(s in value for s in secrets)}


def without_credentials(environment: Mapping[str, str] = os.environ) -> dict[str, str]:
    """Return the variables that hold no credential."""
    withheld = credentials_in(environment)
    return {name: value for name, value in environment.items() if name not in withheld}


def unsetting_credentials() -> str:
    """Return an sh command that unsets the credentials, for a script that runs without envbuild.

    It applies the rules of `credentials_in`. It needs bash, as packages' scripts and checks do.
    """
    named = " ".join(sorted(_named))
    rules = (_NEEDED, _SECRET_WORD, _PLAIN_WORD, _SETTING, _AMOUNT, _SECRET_VALUE)
    argv = ["bash", "-p", "-c", _BASH, "bash", *rules, named]
    return f'for _eb_name in $({shlex.join(argv)} 2> /dev/null); do unset "$_eb_name"; done'
