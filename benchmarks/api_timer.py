"""A program that times one call of a `Workspace` method, and writes the seconds to a file.

    api_timer.py FILE CLOCK CALL            evaluates CALL, such as `why("demo", "numpy")`
    api_timer.py FILE CLOCK CALL WORD...    runs that command line, which calls the same method

The second form gives both figures for work that is too slow to do twice. CLOCK is `cpu` or `wall`.
"""

import os
import sys
import time
from pathlib import Path
from typing import Any

from envbuild import EnvbuildError, Workspace


def _cpu_seconds() -> float:
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


def main(file: str, clock: str, call: str, *words: str) -> None:
    name, now = call.partition("(")[0], _cpu_seconds if clock == "cpu" else time.perf_counter
    method = getattr(Workspace, name)

    def timed(*arguments: Any, **options: Any) -> Any:
        start = now()
        try:
            return method(*arguments, **options)
        finally:
            Path(file).write_text(str(now() - start))

    setattr(Workspace, name, timed)
    if words:
        from envbuild.cli.main import entry_point

        sys.argv[1:] = words
        entry_point()
    try:
        eval(f"workspace.{call}", {"workspace": Workspace(channels="channels.yaml")})
    except EnvbuildError as error:
        print(error, file=sys.stderr)
        sys.exit(error.exit_code)


if __name__ == "__main__":
    main(*sys.argv[1:])
