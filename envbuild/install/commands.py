"""The commands of the install steps that need the target: run now, or written into `finish.sh`."""

import os
import shlex
import signal
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from envbuild.activation.environment import without_stack
from envbuild.errors import InstallFailed, last_lines
from envbuild.install.options import WMLCE_VARIABLE
from envbuild.install.permissions import Modes
from envbuild.model.target import InstallSettings
from envbuild.prefix import (
    CHECK_SCRIPT,
    FINISH_MARKS,
    FINISH_SCRIPT,
    PROGRAM_LIST,
    PROOF_MARK,
    STATE_DIRECTORY,
    Prefix,
)
from envbuild.util.credentials import unsetting_credentials
from envbuild.util.files import write_file
from envbuild.util.processes import Finished, run_program

# The caller's own Python and conda settings must not steer a package's script.
_NOT_INHERITED = ("PYTHON", "CONDA_", "BASH_ENV", WMLCE_VARIABLE)
_STARTED, _ENDED = (f"{STATE_DIRECTORY}/{name}" for name in FINISH_MARKS)


class TargetCommand(NamedTuple):
    """A command that runs the environment's own programs. It starts in the prefix."""

    # Follows "failed to", as in "compile .pyc files".
    description: str
    argv: list[str]
    # Added to the caller's variables.
    env: dict[str, str]
    # The command clears its own environment, except for what its settings name, a secret too.
    picks_its_variables: bool = False


def run_command(
    command: TargetCommand, prefix: Path, run: Callable[..., Finished] = run_program
) -> str:
    """Run a command now, and return its output. Raises `InstallFailed` if it fails."""
    inherited = without_stack().items()
    env = {name: value for name, value in inherited if not name.startswith(_NOT_INHERITED)}
    env |= command.env
    env["PATH"] = os.pathsep.join([str(prefix / "bin"), env.get("PATH", os.defpath)])
    try:
        status, output, _ = run(command.argv, cwd=prefix, env=env, merge_output=True, umask=0o022)
    except OSError as error:
        raise InstallFailed(f"cannot {command.description}: {error.strerror}") from None
    if status:
        message = f"failed to {command.description} ({exit_reason(status)})\n{last_lines(output)}"
        raise InstallFailed(message.rstrip(), details=output)
    return output


def exit_reason(status: int) -> str:
    """Describe how a program failed, as "exit status 2" or "SIGKILL"."""
    return f"exit status {status}" if status > 0 else signal.Signals(-status).name


def write_finish_script(
    prefix: Prefix, commands: Sequence[TargetCommand], *, prove: bool, must_pass: bool = True
) -> None:
    """Write `finish.sh`, which runs the deferred commands on the target, with no envbuild.

    With `prove`, it also keeps the target's modes, runs `check.sh` and records the proof. An
    image's script does not: a chmod would copy each file into a new layer of the container.
    """
    home, install = prefix.record.runtime_prefix, prefix.stored_lock.stack.target.install
    last_mark = PROOF_MARK if prove else _ENDED
    lines = [
        "#!/bin/sh",
        "# The install steps that had to wait for the target. Run this there; a rerun resumes.",
        "set -eu",
        "umask 022",
        f"cd {shlex.quote(home)}",
        f"if [ -e {last_mark} ]; then echo 'envbuild: no step is left'; exit 0; fi",
        f"drop_credentials() {{ {unsetting_credentials()}; }}",
    ]
    if prove:
        lines.append("export _ENVBUILD_UNRECORDED=1")  # Finishing is no use for `gc` to wait for.
        lines += _keeping_modes(install, "." if commands else STATE_DIRECTORY)
    if commands:
        body = _running(commands, home)
        if prove:  # The commands may have added programs, or disabled some on purpose.
            body.append(f"find . -type f -perm -u+x -print0 > {PROGRAM_LIST}")
        body.append(f": > {_ENDED}")
        lines += [f"if [ ! -e {_ENDED} ]; then", *(f"  {line}" for line in body), "fi"]
    if prove:
        lines += [
            f"(drop_credentials; bash {CHECK_SCRIPT} --prove) || exit {'$?' if must_pass else 0}",
            f": > {PROOF_MARK}",
            "echo 'envbuild: it is proven'",
        ]
    write_file(prefix.path / FINISH_SCRIPT, "\n".join([*lines, ""]), 0o755)


def _running(commands: Sequence[TargetCommand], home: str) -> list[str]:
    """Return shell lines that run each command once. Each leaves a mark, so a rerun resumes."""
    lines = [f'PATH={shlex.quote(f"{home}/bin")}:"$PATH"', f"[ -e {_STARTED} ] || : > {_STARTED}"]
    for number, command in enumerate(commands, 1):
        assignments = [f"{name}={value}" for name, value in command.env.items()]
        line = shlex.join(["env", *assignments, *command.argv])
        if not command.picks_its_variables:
            line = f"drop_credentials; {line}"
        mark = f"{STATE_DIRECTORY}/finish-step-{number}"
        lines += [
            f"if [ ! -e {mark} ]; then",
            f"  echo {shlex.quote(f'envbuild: {command.description}')}",
            f"  ({line})",
            f"  : > {mark}",
            "fi",
        ]
    return lines


def _keeping_modes(install: InstallSettings, tree: str) -> list[str]:
    """Return shell lines that give `tree` the target's group and modes when the script ends.

    Failures are ignored: another admin owns only the new files, and the rest are right already.
    """
    # What is shared with the store must not gain a write bit.
    own = f"find {tree} ! -type l \\( -type d -o -links 1 \\) -exec chmod"
    lines = ["set_modes() {"]
    if install.group:
        lines.append(f"  chgrp -Rfh -- {shlex.quote(install.group)} {tree} || :")
    lines += [
        f"  {own} -f {_symbolic(Modes(install).executable)} {{}} + || :",
        "}",
        "trap set_modes EXIT",
        "trap 'exit 130' HUP INT TERM",
    ]
    if install.read_only:
        lines.append(f"{own} u+w {{}} +")
    return lines


def _symbolic(mode: int) -> str:
    """Return a directory's mode as chmod's `u=rX,g=rX,o=`, which suits files too."""
    clauses = []
    for who, bits in (("u", mode >> 6), ("g", mode >> 3), ("o", mode)):
        rights = [right for bit, right in ((4, "r"), (2, "w"), (1, "X")) if bits & bit]
        clauses.append(f"{who}={''.join(rights)}")
    return ",".join(clauses)
