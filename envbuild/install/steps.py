"""Install steps that only the target can run, and how to run one here and now."""

import os
import signal
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from envbuild.activation.run import activated
from envbuild.errors import InstallFailed, last_lines
from envbuild.install.licenses import WMLCE_VARIABLE

# The caller's own Python and conda settings must not steer a package's script.
_NOT_INHERITED = ("PYTHON", "CONDA_", "BASH_ENV", WMLCE_VARIABLE)


class Step(NamedTuple):
    """`env` adds variables. An `activated` step runs inside the activated environment."""

    description: str
    argv: list[str]
    env: dict[str, str]
    activated: bool = False


def run_step(step: Step, prefix: Path) -> str:
    env = {k: v for k, v in os.environ.items() if not k.startswith(_NOT_INHERITED)} | step.env
    env["PATH"] = os.pathsep.join([str(prefix / "bin"), env.get("PATH", os.defpath)])
    # A file, since a daemon that the step leaves behind would hold a pipe open for ever.
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        try:
            process = subprocess.Popen(
                activated(prefix, step.argv) if step.activated else step.argv,
                cwd=prefix,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
                umask=0o022,
            )
        except OSError as error:
            raise InstallFailed(f"cannot {step.description}: {error.strerror}") from None
        try:
            status = process.wait()
        finally:
            if process.poll() is None:
                _end_tree(process.pid)
                process.wait()
        log.seek(0)
        output = log.read()
    if status:
        ending = f"exit status {status}" if status > 0 else signal.Signals(-status).name
        message = f"failed to {step.description} ({ending})\n{last_lines(output)}"
        raise InstallFailed(message.rstrip(), details=output)
    return output


def _end_tree(pid: int) -> None:
    """Steps share envbuild's process group, so that killing the group ends them too."""
    children = []
    with suppress(OSError):
        os.kill(pid, signal.SIGSTOP)
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    for child in children:
        _end_tree(int(child))
    with suppress(OSError):
        os.kill(pid, signal.SIGKILL)
