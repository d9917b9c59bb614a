"""The script that takes, on the target, the install steps that had to wait for it."""

import shlex
from collections.abc import Sequence

from envbuild.install.permissions import Modes
from envbuild.install.steps import Step
from envbuild.model.target import InstallSettings
from envbuild.prefix import CHECK_SCRIPT, FINISH_MARKS, PROGRAM_LIST, PROOF_MARK, STATE_DIRECTORY
from envbuild.util.credentials import unsetting_credentials

_STARTED, _ENDED = (f"{STATE_DIRECTORY}/{name}" for name in FINISH_MARKS)


def finish_script(steps: Sequence[Step], runtime_prefix: str) -> str:
    """Return an image's script. It sets no modes: a chmod would copy each file into a new layer."""
    start = _start(runtime_prefix, until=_ENDED)
    return "\n".join([*start, *_taking(steps, runtime_prefix), f": > {_ENDED}", ""])


def finish_and_prove_script(
    steps: Sequence[Step], prefix: str, install: InstallSettings, *, must_pass: bool
) -> str:
    """Return a generation's script, which also runs the checks and records that they passed."""
    # The steps may have added programs, or disabled some on purpose.
    ending = [f"find . -type f -perm -u+x -print0 > {PROGRAM_LIST}", f": > {_ENDED}"]
    taking = [f"  {line}" for line in (*_taking(steps, prefix), *ending)]
    lines = [
        *_start(prefix, until=PROOF_MARK),
        "export _ENVBUILD_UNRECORDED=1",  # Finishing is no use that `gc` should wait for.
        *_keeping_modes(install, "." if steps else STATE_DIRECTORY),
        *([f"if [ ! -e {_ENDED} ]; then", *taking, "fi"] if steps else ()),
        f"(drop_credentials; bash {CHECK_SCRIPT} --prove) || exit {'$?' if must_pass else 0}",
        f": > {PROOF_MARK}",
        "echo 'envbuild: it is proven'",
    ]
    return "\n".join([*lines, ""])


def _start(prefix: str, *, until: str) -> list[str]:
    return [
        "#!/bin/sh",
        "# The install steps that had to wait for the target. Run this there; a rerun resumes.",
        "set -eu",
        "umask 022",
        f"cd {shlex.quote(prefix)}",
        f"if [ -e {until} ]; then echo 'envbuild: no step is left'; exit 0; fi",
        f"drop_credentials() {{ {unsetting_credentials()}; }}",
    ]


def _taking(steps: Sequence[Step], prefix: str) -> list[str]:
    lines = [f'PATH={shlex.quote(f"{prefix}/bin")}:"$PATH"', f"[ -e {_STARTED} ] || : > {_STARTED}"]
    for number, step in enumerate(steps, 1):
        command = shlex.join(["env", *(f"{k}={v}" for k, v in step.env.items()), *step.argv])
        done = f"{STATE_DIRECTORY}/finish-step-{number}"
        before = [] if step.picks_its_variables else ["drop_credentials"]
        before += [". ./activate.sh"] if step.activated else []
        lines += [
            f"if [ ! -e {done} ]; then",
            f"  echo {shlex.quote(f'envbuild: {step.description}')}",
            f"  ({'; '.join([*before, command])})",
            f"  : > {done}",
            "fi",
        ]
    return lines


def _keeping_modes(install: InstallSettings, tree: str) -> list[str]:
    """Failures pass: another admin owns only the new files, and the rest are right already."""
    allowed = Modes(install).executable
    mode = ",".join(
        f"{who}="
        + "".join(
            right for bit, right in zip((4, 2, 1), "rwX", strict=True) if allowed >> shift & bit
        )
        for who, shift in (("u", 6), ("g", 3), ("o", 0))
    ).replace("u=rwX", "u+rX")  # Code that is shared with the cache must not get a write bit.
    return [
        "set_modes() {",
        *([f"  chgrp -Rfh -- {shlex.quote(install.group)} {tree} || :"] if install.group else []),
        f"  chmod -Rf {mode} {tree} || :",
        "}",
        "trap set_modes EXIT",
        "trap 'exit 130' HUP INT TERM",
        *([f"chmod -R u+w {tree}"] if install.read_only else []),
    ]
