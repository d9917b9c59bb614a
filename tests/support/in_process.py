"""Running envbuild's command line in the test's own process, which saves starting Python."""

import os
import subprocess
import sys
import tempfile
import threading
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from unittest import mock

from envbuild.cli.main import main
from envbuild.util import credentials

# These are read when a process starts, and later changes go unseen.
_READ_AT_START = ("PYTHON", "LD_", "LANG", "LC_", "TZ")


def can_run(arguments, env):
    """Whether the command does here what it would do in a process of its own."""
    replaces_its_process = arguments[0] == "run"
    needs_new_start = any(
        name.startswith(_READ_AT_START) and value != os.environ.get(name)
        for name, value in env.items()
    )
    is_main_thread = threading.current_thread() is threading.main_thread()
    return is_main_thread and not replaces_its_process and not needs_new_start


def run(arguments, *, cwd, env):
    """Run a command as `subprocess.run` would, with its output captured as text."""
    with ExitStack() as stack:
        stdout, stderr = (stack.enter_context(tempfile.TemporaryFile("a+")) for _ in range(2))
        with (
            _directory(cwd),
            mock.patch.dict(os.environ, {k: str(v) for k, v in env.items()}, clear=True),
            mock.patch.object(tempfile, "tempdir", None),
            mock.patch.object(credentials, "_named", set()),
            _stream(1, stdout) as out,
            _stream(2, stderr) as err,
            redirect_stdout(out),
            redirect_stderr(err),
        ):
            code = main(list(arguments))
        stdout.seek(0)
        stderr.seek(0)
        return subprocess.CompletedProcess(arguments, code, stdout.read(), stderr.read())


@contextmanager
def _directory(path):
    before = os.open(".", os.O_RDONLY)
    os.chdir(path)
    try:
        yield
    finally:
        os.fchdir(before)
        os.close(before)


@contextmanager
def _stream(descriptor, file):
    """Point a descriptor at `file`, for child processes too, and yield it as a text stream."""
    sys.stdout.flush()
    saved = os.dup(descriptor)
    os.dup2(file.fileno(), descriptor)
    try:
        with open(descriptor, "w", errors="backslashreplace", closefd=False) as stream:
            yield stream
    finally:
        os.dup2(saved, descriptor)
        os.close(saved)
