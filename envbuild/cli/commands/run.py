"""`envbuild run`."""

import os
import signal
from typing import NamedTuple

from envbuild.cli.command import Command, Request
from envbuild.cli.shared_arguments import ENV, VARIANT


class _Finished(NamedTuple):
    exit_code: int
    stdout: str


def _call(request: Request) -> _Finished:
    """Returns only with --json: otherwise the program replaces this process."""
    argv = request.workspace.command(**request.options)
    if not request.as_json:
        for ignored in (signal.SIGPIPE, signal.SIGXFSZ):  # Python's choice must not be inherited.
            signal.signal(ignored, signal.SIG_DFL)
        os.execvp(argv[0], argv)
    from envbuild.util.processes import run_attached

    return _Finished(*run_attached(argv, keep_stdout=True))


COMMAND = Command(
    summary="run a command in an environment",
    example="run quickstart -- python train.py",
    arguments=[ENV, *VARIANT],
    call=_call,
    view=lambda finished: print(finished.stdout, end=""),
    exit_code=lambda finished: finished.exit_code,
    takes_command=True,
    rank=30,
)
