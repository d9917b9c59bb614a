"""Timing whole commands, in turn, so that a busy moment hits every tool alike."""

import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import median
from typing import NamedTuple

from envbuild.util.files import remove

# A child's peak memory starts from its parent's, so a small process does the starting.
_STOPWATCH = """\
import os, sys, time
to_stderr = [(os.POSIX_SPAWN_DUP2, 2, 1)]
start = time.perf_counter()
pid = os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ, file_actions=to_stderr)
_, status, usage = os.wait4(pid, 0)
print(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
sys.exit(os.waitstatus_to_exitcode(status))
"""


class CommandFailed(Exception):
    pass


class Command(NamedTuple):
    """`before` runs untimed, ahead of each round. Any exit but `status` is a failure."""

    argv: Sequence[str | Path]
    cwd: Path
    env: dict[str, str]
    before: Callable[[], object] = lambda: None
    status: int = 0


class Timing(NamedTuple):
    seconds: float
    mebibytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.3f} s, {self.mebibytes:.0f} MiB"


def removing(*paths: Path) -> Callable[[], object]:
    return lambda: [remove(path) for path in paths]


def run(command: Command, *, by_cpu: bool = False) -> Timing:
    command.before()
    argv = [sys.executable, "-S", "-c", _STOPWATCH, *map(str, command.argv)]
    done = subprocess.run(argv, cwd=command.cwd, env=command.env, capture_output=True, text=True)
    if done.returncode != command.status:
        raise CommandFailed(f"{command.argv} failed:\n{done.stderr}")
    wall, cpu, kibibytes = done.stdout.split()
    return Timing(float(cpu if by_cpu else wall), int(kibibytes) / 1024)


def compare(
    first: Command, second: Command, rounds: int, *, by_cpu: bool = False
) -> tuple[Timing, Timing, float]:
    """Each one's median time and peak memory, and the median of the rounds' ratios."""
    warm_up_and_pairs = (
        (run(first, by_cpu=by_cpu), run(second, by_cpu=by_cpu)) for _ in range(rounds + 1)
    )
    pairs = list(warm_up_and_pairs)[1:]
    ours, theirs = (
        Timing(median(t.seconds for t in timings), max(t.mebibytes for t in timings))
        for timings in zip(*pairs, strict=True)
    )
    return ours, theirs, median(one.seconds / other.seconds for one, other in pairs)
