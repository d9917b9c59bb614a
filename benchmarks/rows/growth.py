"""How time and memory grow when an index, a lock or a matrix is ten times the usual size."""

import json
from functools import partial
from pathlib import Path

from benchmarks.bench import Bench, Row
from envbuild.util.files import write_file

USUAL_RECORDS, USUAL_PACKAGES, USUAL_VARIANTS = 50_000, 130, 9
_VERSIONS = 10
_COLUMNS = ("Input", "Usual size", "Ten times that", "Time grows", "Memory grows")


def _growth(verb: str, subject: str, bench: Bench) -> list[str]:
    """The subject at its usual size, and at ten times that. No cache is warm."""
    commands = []
    for times in (10, 1):
        scale = dict.fromkeys(("index", "lock", "matrix"), 1) | {subject: times}
        index, name = bench.work / f"index{scale['index']}", f"{subject}{times}"
        if not index.exists():
            _write_channel(index, USUAL_RECORDS * scale["index"])
        chains = [f"p{number}" for number in range(0, USUAL_PACKAGES * scale["lock"], 10)]
        pythons = [f"3.{minor}" for minor in range(USUAL_VARIANTS * times)]
        bench.recipe(name, chains, str(index), **{"python": pythons} if verb == "matrix" else {})
        cache, locks = bench.work / "cold", bench.work / "locks" / name
        commands.append(bench.envbuild(f"{verb} {name}", locks, cache, cache=cache))
    large, usual, ratio = bench.compare(*commands)
    return [str(usual), str(large), f"{ratio:.1f}x", f"{large.mebibytes / usual.mebibytes:.1f}x"]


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


ROWS = [
    Row(f"growth-{subject}", label, partial(_growth, verb, subject), _COLUMNS)
    for subject, verb, label in (
        ("index", "lock", f"Index of {USUAL_RECORDS:,} records"),
        ("lock", "lock", f"Lock of {USUAL_PACKAGES} packages"),
        ("matrix", "matrix", f"Matrix of {USUAL_VARIANTS} variants"),
    )
]
