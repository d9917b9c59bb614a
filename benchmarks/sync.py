"""How long `sync` takes with nothing to do, for twenty stacks and for one."""

import json
import os
from collections.abc import Iterator
from pathlib import Path

from benchmarks.peers import BIN
from benchmarks.timing import Command, run
from envbuild.util.files import write_file

STACKS = 20
TARGET = 3


def idle_syncs(work: Path, channel: str) -> Iterator[tuple[str, Command, Command]]:
    """Sites of twenty real stacks and of one. `sync` looks at every file of each."""
    env = {"PATH": os.environ["PATH"], "ENVBUILD_CACHE_DIR": str(work / "cache")}
    for label, packages in (("jq", ["jq"]), ("Python and NumPy", ["python 3.12.*", "numpy"])):
        commands = []
        for count in (STACKS, 1):
            site, names = work / f"{packages[-1]}-{count}", [f"stack{n}" for n in range(count)]
            for number, name in enumerate(names):
                module = {"name": f"stack/{number}", "default": number == 0}
                recipe = {"channels": [channel], "dependencies": packages, "module": module}
                write_file(site / f"recipes/{name}.yaml", json.dumps(recipe))
            run(Command([BIN / "envbuild", "lock", *names], site, env))
            run(Command([BIN / "envbuild", "sync", "--no-verify"], site, env))
            commands.append(Command([BIN / "envbuild", "sync", "--no-verify"], site, env))
        yield label, commands[0], commands[1]
