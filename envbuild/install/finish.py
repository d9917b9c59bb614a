"""The script that takes, on the target, the install steps that had to wait for it."""

import shlex
from collections.abc import Sequence

from envbuild.install.permissions import Modes
from envbuild.install.steps import Step
from envbuild.model.install import InstallSettings
from envbuild.prefix import FINISH_MARKS, PROGRAM_LIST, STATE_DIRECTORY


def finish_script(
    steps: Sequence[Step], runtime_prefix: str, install: InstallSettings | None = None
) -> str:
    """An image gives no `install`: a chmod there would copy every file into a new layer."""
    started, ended = (f"{STATE_DIRECTORY}/{name}" for name in FINISH_MARKS)
    lines = [
        "#!/bin/sh",
        "# The install steps that had to wait for the target. Run this there; a rerun resumes.",
        "set -eu",
        "umask 022",
        f"cd {shlex.quote(runtime_prefix)}",
        f"if [ -e {ended} ]; then echo 'envbuild: no step is left'; exit 0; fi",
        *(_keeping_modes(install) if install else ()),
        f'PATH={shlex.quote(f"{runtime_prefix}/bin")}:"$PATH"',
        f"[ -e {started} ] || : > {started}",
    ]
    for number, step in enumerate(steps, 1):
        command = shlex.join(["env", *(f"{k}={v}" for k, v in step.env.items()), *step.argv])
        done = f"{STATE_DIRECTORY}/finish-step-{number}"
        lines += [
            f"if [ ! -e {done} ]; then",
            f"  echo {shlex.quote(f'envbuild: {step.description}')}",
            f"  (. ./activate.sh; {command})" if step.activated else f"  {command}",
            f"  : > {done}",
            "fi",
        ]
    if install:  # The steps may have added programs, or disabled some on purpose.
        lines.append(f"find . -type f -perm -u+x -print0 > {PROGRAM_LIST}")
    return "\n".join([*lines, f": > {ended}", ""])


def _keeping_modes(install: InstallSettings) -> list[str]:
    """Failures pass: another admin owns only the new files, and the rest are right already."""
    allowed = Modes(install).executable
    mode = ",".join(
        f"{who}="
        + "".join(
            right for bit, right in zip((4, 2, 1), "rwX", strict=True) if allowed >> shift & bit
        )
        for who, shift in (("u", 6), ("g", 3), ("o", 0))
    )
    return [
        "set_modes() {",
        *([f"  chgrp -Rfh -- {shlex.quote(install.group)} . || :"] if install.group else []),
        f"  chmod -Rf {mode} . || :",
        "}",
        "trap set_modes EXIT",
        "trap 'exit 130' HUP INT TERM",
        *(["chmod -R u+w ."] if install.read_only else []),
    ]
