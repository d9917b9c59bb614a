"""`lock` against pixi and conda-lock, on the same specs and the same channel."""

import json
import os
from functools import partial
from itertools import product
from pathlib import Path

from benchmarks.bench import BIN, TOOLS, Bench, Row, pixi_table
from benchmarks.server import SHARDED, WHOLE
from benchmarks.stacks import LIBRARIES, NOTEBOOK
from benchmarks.timing import Command, removing
from envbuild.fetch import trust
from envbuild.util.files import write_file

_PYTHONS = ("3.9", "3.10", "3.11", "3.12")
_FRAMEWORKS = (["pytorch-cpu"], ["pytorch-cpu", "mpi4py"], ["xarray", "matplotlib-base"])
TWELVE = {
    f"s{number}": [f"python {python}.*", *frameworks, *LIBRARIES]
    for number, (python, frameworks) in enumerate(product(_PYTHONS, _FRAMEWORKS))
}
WHEELS = [
    *("scikit-learn", "pandas", "matplotlib", "pyarrow"),
    *("transformers", "jupyterlab", "numba", "sympy"),
]


def _pair(bench: Bench, channel: str, is_cold: bool) -> tuple[Command, Command]:
    name = f"notebook-{channel}"
    return _locking(bench, name, bench.stack(name, NOTEBOOK, channel), is_cold)


def _locking(bench: Bench, name: str, project: Path, is_cold: bool) -> tuple[Command, Command]:
    """Return the commands that lock the recipe `name` and pixi's `project`, each from no lock."""
    cache = bench.work / "cold" if is_cold else None
    gone = [cache] if cache else []
    return (
        bench.envbuild(f"lock {name}", bench.work / "locks" / name, *gone, cache=cache),
        bench.pixi("lock --no-install", project, project / "pixi.lock", *gone, cache=cache),
    )


def _one(channel: str, target: float, bench: Bench, *, is_cold: bool = False) -> list[str]:
    ours, theirs = _pair(bench, channel, is_cold)
    return bench.contest(ours, "pixi", theirs, target)


def _twelve(bench: Bench) -> list[str]:
    tables = "[environments]\n" + "".join(f'{name} = ["{name}"]\n' for name in TWELVE)
    for name, specs in TWELVE.items():
        bench.recipe(name, specs)
        tables += pixi_table(f"feature.{name}.dependencies", specs)
    project = bench.pixi_project("twelve", tables)
    ours = bench.envbuild(f"lock {' '.join(TWELVE)}", *(bench.work / "locks" / n for n in TWELVE))
    theirs = bench.pixi("lock --no-install", project, project / "pixi.lock")
    return bench.contest(ours, "pixi", theirs, 0.5)


def _wheels(target: float, bench: Bench, *, is_cold: bool = False) -> list[str]:
    """Lock WHEELS from PyPI."""
    bench.recipe("wheels", [], python="3.11", pip=WHEELS)
    tables = pixi_table("dependencies", ["python 3.11.*"]) + pixi_table("pypi-dependencies", WHEELS)
    pair = _locking(bench, "wheels", bench.pixi_project("wheels", tables), is_cold)
    return bench.contest(_online(pair[0]), "pixi", _online(pair[1]), target)


def _gpu_wheels(bench: Bench) -> list[str]:
    """Find PyPI's newest torch for a P100. pixi cannot, so it is told the answer."""
    bench.recipe("torch", [], python="3.11", cuda="12.6", pip=["torch"])
    tables = (
        pixi_table("dependencies", ["python 3.11.*"]) + '[pypi-dependencies]\ntorch = "==2.7.1"\n'
    )
    ours, theirs = _locking(bench, "torch", bench.pixi_project("torch", tables), False)
    ours = ours._replace(argv=[*ours.argv, "--target", "x86-p100"])
    return bench.contest(_online(ours), "pixi", _online(theirs), 0.8)


def _online(command: Command) -> Command:
    """Give a command the caller's certificates and proxies, which PyPI may take."""
    network = {
        name: value
        for name, value in os.environ.items()
        if name in trust.VARIABLES or name.lower().endswith("_proxy")
    }
    return command._replace(env=command.env | network)


def _against_conda_lock(bench: Bench) -> list[str]:
    ours, by_pixi = _pair(bench, SHARDED, is_cold=True)
    project, cold = by_pixi.cwd, bench.work / "cold"
    virtual = {"__glibc": "2.28", "__unix": "0", "__linux": "4.18"}
    write_file(project / "vp.yml", json.dumps({"subdirs": {"linux-64": {"packages": virtual}}}))
    argv = [
        *(BIN / "conda-lock", "lock", "--conda", TOOLS / "micromamba/bin/micromamba"),
        *("--virtual-package-spec", "vp.yml"),
        *("--pypi_to_conda_lookup_file", (bench.work / "empty.json").as_uri()),
    ]
    env = bench.env(cold) | {"HOME": str(cold)}
    theirs = Command(argv, project, env, removing(project / "conda-lock.yml", cold))
    return bench.contest(ours, "conda-lock", theirs, 0.3)


ROWS = [
    Row("lock-cold", "Lock one stack, cold cache", partial(_one, SHARDED, 1.0, is_cold=True)),
    Row("lock-warm", "Lock one stack, warm", partial(_one, SHARDED, 0.8)),
    Row("lock-twelve", "Lock 12 stacks in one command, warm", _twelve),
    Row("lock-whole", "Lock one stack, warm, with no shards", partial(_one, WHOLE, 0.5)),
    Row(
        "lock-whole-cold",
        "Lock one stack, cold, with no shards",
        partial(_one, WHOLE, 1.0, is_cold=True),
    ),
    Row("lock-wheels", "Lock a stack of wheels from PyPI, warm", partial(_wheels, 0.8)),
    Row(
        "lock-wheels-cold",
        "Lock a stack of wheels from PyPI, cold cache",
        partial(_wheels, 1.0, is_cold=True),
    ),
    Row("lock-gpu-wheels", "Find and lock PyPI's torch for a P100, warm", _gpu_wheels),
    Row("lock-conda-lock", "Lock one stack, cold cache, beside conda-lock", _against_conda_lock),
]
