"""The records that a solve can reach from its specs, with their shards fetched side by side."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from concurrent.futures import Future
from queue import SimpleQueue

from envbuild.model.specs import spec_name
from envbuild.solve.conda.directory import Directory, Records
from envbuild.solve.conda.records import matcher


def reachable(
    directories: Sequence[Directory], specs: Iterable[str], more: Iterable[str] = ()
) -> dict[str, list[Records]]:
    """Each name's records in each directory. Those that a spec rules out lead nowhere.

    `more` are further names to start from.
    """
    limits: dict[str, tuple[str, ...]] = defaultdict(tuple)
    found: dict[str, list[Records]] = {}
    arrivals: SimpleQueue[tuple[str, int]] = SimpleQueue()

    def ask(names: set[str]) -> int:
        new = sorted(names.difference(found))
        for name in new:
            found[name] = [[] for _ in directories]
            for position, directory in enumerate(directories):
                announce(name, position, directory.start_fetching(name))
        return len(new) * len(directories)

    def announce(name: str, position: int, fetching: Future[Records] | None) -> None:
        if fetching:
            fetching.add_done_callback(lambda _: arrivals.put((name, position)))
        else:
            arrivals.put((name, position))

    for spec in specs:
        limits[spec_name(spec)] += () if matcher(spec).condition else (spec,)
    awaited = ask({*limits, *more})
    while awaited:
        name, position = arrivals.get()
        found[name][position], needs = directories[position].selection(name, limits.get(name, ()))
        # The solver adds pip to what Python needs.
        awaited += ask({*needs, "pip"} if name == "python" else needs) - 1
    return found
