"""Install steps that only the target can run, and how to run one here and now."""

import os
import signal
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from envbuild.activation.environment import without_stack
from envbuild.activation.run import activated
from envbuild.errors import InstallFailed, last_lines
from envbuild.install.licenses import WMLCE_VARIABLE
from envbuild.util.processes import Finished, run_program

# The caller's own Python and conda settings must not steer a package's script.
_NOT_INHERITED = ("PYTHON", "CONDA_", "BASH_ENV", WMLCE_VARIABLE)


class Step(NamedTuple):
    """`env` adds variables. An `activated` step runs inside the activated environment."""

    description: str
    argv: list[str]
    env: dict[str, str]
    activated: bool = False
    # It starts from an empty environment, and takes only what its settings name, a secret too.
    picks_its_variables: bool = False


def run_step(step: Step, prefix: Path, run: Callable[..., Finished] = run_program) -> str:
    env = {k: v for k, v in without_stack().items() if not k.startswith(_NOT_INHERITED)} | step.env
    env["PATH"] = os.pathsep.join([str(prefix / "bin"), env.get("PATH", os.defpath)])
    argv = activated(prefix, step.argv) if step.activated else step.argv
    try:
        status, output, _ = run(argv, cwd=prefix, env=env, merge_output=True, umask=0o022)
    except OSError as error:
        raise InstallFailed(f"cannot {step.description}: {error.strerror}") from None
    if status:
        ending = f"exit status {status}" if status > 0 else signal.Signals(-status).name
        message = f"failed to {step.description} ({ending})\n{last_lines(output)}"
        raise InstallFailed(message.rstrip(), details=output)
    return output
