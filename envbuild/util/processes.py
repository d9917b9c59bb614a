"""Finding and running other programs. No other module starts a child process."""

import mmap
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import compress
from pathlib import Path
from typing import IO, NamedTuple, TypeVar, cast

from envbuild.errors import InstallFailed, Unsatisfiable

T = TypeVar("T")
# It ends when its input does, which is also when envbuild has been killed.
_WORKER = """\
import sys
sys.path[:] = sys.argv[1:]
import pickle
while True:
    work = pickle.load(sys.stdin.buffer)
    try:
        outcome = work(), None
    except Exception as error:
        outcome = None, error
    sys.stdout.buffer.write(pickle.dumps(outcome))
    sys.stdout.buffer.flush()
"""


class Finished(NamedTuple):
    """A program's status and output. `returncode` is None if it was ended at its time limit."""

    returncode: int | None
    stdout: str
    stderr: str

    @property
    def succeeded(self) -> bool:
        return self.returncode == 0


def find_program(names: Sequence[str], purpose: str, hint: str) -> str:
    """Return the path of the first of `names` that is installed, or raise `Unsatisfiable`."""
    for name in names:
        if found := shutil.which(name):
            return str(Path(found).absolute())
    raise Unsatisfiable(f"{purpose} needs {' or '.join(names)} on PATH", hint=hint)


def run_program(
    argv: Sequence[str],
    *,
    cwd: Path | str | None = None,
    env: Mapping[str, str] | None = None,
    stdin: str | Callable[[IO[bytes]], None] = "",
    timeout: float | None = None,
    merge_output: bool = False,
    own_session: bool = False,
    umask: int = -1,
    errors: str = "replace",
    last_bytes: int | None = None,
    watch: Callable[[int], None] | None = None,
    follow: Callable[[str], None] | None = None,
) -> Finished:
    """Run a program to its end, and keep its output. Nothing of it outlives an interruption.

    `stdin` is its input, or a function that writes it. With `own_session`, whatever the program
    leaves behind is ended too. `errors` is for decoding, as in `bytes.decode`. Every two
    seconds, `watch` gets the program's id, and may end it by raising. With `watch`, `follow` gets
    the lines on stderr as they come.
    """
    # Files, since a pipe stays open for as long as any daemon that the program starts.
    with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
        child = subprocess.Popen(
            argv,
            cwd=cwd,
            env=env,
            stdin=subprocess.PIPE if stdin else subprocess.DEVNULL,
            stdout=stdout,
            stderr=stdout if merge_output else stderr,
            start_new_session=own_session,
            umask=umask,
        )
        try:
            _feed(child, stdin)
            # A wait with a time limit would poll, and notice the end up to 50 ms late.
            waiter = threading.Thread(target=child.wait, daemon=True)
            waiter.start()
            if watch:
                _accompany(waiter, partial(watch, child.pid), stderr, follow)
            else:
                waiter.join(timeout)
            returncode = child.returncode
        finally:
            _end(child, own_session)
        out, err = (_tail(file, last_bytes).decode(errors=errors) for file in (stdout, stderr))
    return Finished(returncode, out, err)


def run_attached(argv: Sequence[str], *, keep_stdout: bool = False) -> tuple[int, str]:
    """Run a user's command on their own streams.

    Return its status as a shell would give it, and with `keep_stdout` its output.
    """
    stdout = subprocess.PIPE if keep_stdout else None
    done = subprocess.run(argv, stdout=stdout, text=True, errors="replace")
    return done.returncode if done.returncode >= 0 else 128 - done.returncode, done.stdout or ""


def filter_in_parallel(test: Callable[[T], bool], items: Sequence[T], copies: int) -> set[T]:
    """Return the items that pass `test`, which runs in forked copies of this process.

    It is for a test that only reads, and that threads would slow down. An item that no copy could
    test is left out.
    """
    # Another thread's lock would stay held in a copy.
    copies = min(copies, len(items)) if threading.active_count() == 1 else 0
    with mmap.mmap(-1, len(items) + 1) as passed:  # Shared memory, with a byte for each item.

        def take_share(first: int) -> None:
            for position in range(first, len(items), copies):
                passed[position] = test(items[position])

        pids = []
        try:
            for first in range(copies):
                with suppress(OSError):  # The user has reached a limit on processes.
                    pids.append(_fork(partial(take_share, first)))
        finally:
            for pid in pids:
                with suppress(ChildProcessError):  # The caller ignores SIGCHLD.
                    os.waitpid(pid, 0)
        return set(compress(items, passed[:]))


class Workers:
    """Python processes that work for this one's threads, which would contend for one interpreter.

    They start as they are needed, up to `most`. With none, each thread does its own work.
    """

    def __init__(self, most: int) -> None:
        self._most, self._turns = most, threading.Semaphore(most)
        self._started: list[subprocess.Popen[bytes]] = []
        self._idle: list[subprocess.Popen[bytes]] = []
        self._changing, self._is_closed = threading.Lock(), False

    def call(self, work: Callable[[], T]) -> T:
        """Return what `work` returns, or raise what it raises. pickle must be able to hold both."""
        import pickle

        if not self._most:
            return work()
        with self._turns:
            worker = self._take()
            assert worker.stdin and worker.stdout
            try:
                worker.stdin.write(pickle.dumps(work))
                worker.stdin.flush()
                result, error = pickle.load(worker.stdout)
            except (BrokenPipeError, EOFError, pickle.UnpicklingError):
                raise InstallFailed(f"a worker process ended with status {worker.wait()}") from None
            self._idle.append(worker)
        if error:
            raise error
        return cast(T, result)

    def close(self) -> None:
        """End the processes, whatever they are doing."""
        with self._changing:
            self._is_closed = True
        for worker in self._started:
            worker.kill()
            worker.wait()
        for worker in self._idle:
            worker.communicate()  # This closes its pipes.

    def _take(self) -> subprocess.Popen[bytes]:
        with self._changing:
            if self._is_closed:
                raise InstallFailed("the work was abandoned")
            if self._idle:
                return self._idle.pop()
            # multiprocessing would either fork a process with threads, or run the caller's script.
            argv = [sys.executable, "-c", _WORKER, *map(os.path.abspath, sys.path)]
            pipe, nowhere = subprocess.PIPE, subprocess.DEVNULL
            self._started.append(subprocess.Popen(argv, stdin=pipe, stdout=pipe, stderr=nowhere))
            return self._started[-1]


def _fork(work: Callable[[], None]) -> int:
    if pid := os.fork():
        return pid
    try:
        work()
    finally:
        os._exit(0)


def _accompany(
    waiter: threading.Thread,
    watch: Callable[[], None],
    stderr: IO[bytes],
    follow: Callable[[str], None] | None,
) -> None:
    """Until `waiter` ends, call `watch` every two seconds, and `follow` with stderr's new lines."""
    offset, watched, is_running = 0, time.monotonic(), True
    while is_running:
        waiter.join(0.02 if follow else 2)
        is_running = waiter.is_alive()
        if follow:
            size = os.fstat(stderr.fileno()).st_size
            data = os.pread(stderr.fileno(), size - offset, offset)
            if lines := data[: data.rfind(b"\n") + 1]:
                offset += len(lines)
                follow(lines.decode(errors="replace"))
        if is_running and time.monotonic() - watched >= 2:
            watch()
            watched = time.monotonic()


def _feed(child: subprocess.Popen[bytes], stdin: str | Callable[[IO[bytes]], None]) -> None:
    if child.stdin:
        with suppress(BrokenPipeError), child.stdin:  # Its own message says why it stopped reading.
            if isinstance(stdin, str):
                child.stdin.write(os.fsencode(stdin))
            else:
                stdin(child.stdin)


def _tail(file: IO[bytes], size: int | None) -> bytes:
    file.seek(max(0, file.seek(0, os.SEEK_END) - size) if size else 0)
    return file.read()


def _end(child: subprocess.Popen[bytes], own_session: bool) -> None:
    """End the program and its children, if they still run."""
    if own_session:
        # mpirun puts its ranks in groups of their own, and ends them only if it is asked first.
        with suppress(ProcessLookupError, subprocess.TimeoutExpired):
            os.killpg(child.pid, signal.SIGTERM)
            child.wait(3)
        with suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)
    elif child.poll() is None:
        _end_tree(child.pid)
    child.wait()


def _end_tree(pid: int) -> None:
    """Kill a process and its descendants, one by one.

    They have no group of their own, so that a signal to envbuild's group reaches them too.
    """
    children = []
    with suppress(OSError):
        os.kill(pid, signal.SIGSTOP)
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    for child in children:
        _end_tree(int(child))
    with suppress(OSError):
        os.kill(pid, signal.SIGKILL)
