"""`sync` with nothing to do, for twenty stacks and for one. It looks at every file of each."""

import json
from collections.abc import Sequence
from functools import partial

from benchmarks.bench import Bench, Row
from benchmarks.server import SHARDED
from benchmarks.timing import Command, run
from envbuild.util.files import remove, write_file

STACKS = 20


def _synced_site(bench: Bench, specs: Sequence[str], count: int) -> Command:
    site, names = bench.work / f"site{count}", [f"stack{number}" for number in range(count)]
    remove(site)
    for number, name in enumerate(names):
        module = {"name": f"stack/{number}", "default": number == 0}
        recipe = {"channels": SHARDED, "dependencies": list(specs), "module": module}
        write_file(site / f"recipes/{name}.yaml", json.dumps(recipe))
    run(bench.envbuild(f"lock {' '.join(names)} -C {site.name}"))
    run(sync := bench.envbuild(f"sync --no-verify --no-pyc -C {site.name}"))
    return sync


def _idle(specs: Sequence[str], bench: Bench) -> list[str]:
    many, one = (_synced_site(bench, specs, count) for count in (STACKS, 1))
    return bench.contest(many, "one such stack", one, 3)


ROWS = [
    Row(
        "idle-sync",
        f"`sync` of {STACKS} stacks of Python and NumPy, with nothing to do",
        partial(_idle, ["python 3.11.*", "numpy"]),
    )
]
