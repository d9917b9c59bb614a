"""How time and memory grow when an index, a lock or a matrix is ten times the usual size."""

import json
import os
from collections.abc import Iterator
from pathlib import Path

from benchmarks.peers import BIN, removing
from benchmarks.timing import Command
from envbuild.util.files import write_file

USUAL_RECORDS, USUAL_PACKAGES, USUAL_VARIANTS = 50_000, 130, 9
_VERSIONS = 10


def growths(work: Path) -> Iterator[tuple[str, Command, Command]]:
    """Each input at ten times its usual size, and at that size. No cache is warm."""
    for times in (1, 10):
        _write_channel(work / f"index{times}", USUAL_RECORDS * times)
        chain = [f"p{number}" for number in range(0, USUAL_PACKAGES * times, 10)]
        pythons = [f"3.{minor}" for minor in range(USUAL_VARIANTS * times)]
        recipes = {
            "index": {"channels": f"../index{times}", "dependencies": chain[:13]},
            "lock": {"channels": "../index1", "dependencies": chain},
            "matrix": {"channels": "../index1", "dependencies": chain[:13], "python": pythons},
        }
        for name, recipe in recipes.items():
            write_file(work / f"recipes/{name}{times}.yaml", json.dumps(recipe))
    env = {"PATH": os.environ["PATH"], "ENVBUILD_CACHE_DIR": str(work / "cache")}
    clear = removing(work / "locks", work / "cache")
    for label, verb, name in (
        (f"Index of {USUAL_RECORDS:,} records", "lock", "index"),
        (f"Lock of {USUAL_PACKAGES} packages", "lock", "lock"),
        (f"Matrix of {USUAL_VARIANTS} variants", "matrix", "matrix"),
    ):
        large, usual = (
            Command([BIN / "envbuild", verb, f"{name}{n}"], work, env, clear) for n in (10, 1)
        )
        yield label, large, usual


def _write_channel(folder: Path, count: int) -> None:
    """Packages in chains of ten, each in several versions."""
    entries = [("python", f"3.{minor}", []) for minor in range(USUAL_VARIANTS * 10)]
    entries += [
        (
            f"p{number}",
            f"1.{version}",
            [f"p{number + 1} >=1.{version}"] if (number + 1) % 10 else [],
        )
        for number in range(count // _VERSIONS)
        for version in range(_VERSIONS)
    ]
    fixed = {"build": "0", "build_number": 0, "md5": "0" * 32, "sha256": "0" * 64, "size": 1}
    packages = {
        f"{name}-{version}-0.conda": {"name": name, "version": version, "depends": depends} | fixed
        for name, version, depends in entries
    }
    write_file(folder / "linux-64/repodata.json", json.dumps({"packages.conda": packages}))
