"""Installing a stack of wheels, changing it a little, and putting a layer of wheels over it."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.bench import BIN, Bench, Row, pixi_table, verdict
from benchmarks.python_index import PYTHON, build_index
from benchmarks.server import SHARDED
from benchmarks.stacks import WHEELS
from benchmarks.timing import Command, removing, run
from envbuild.util.files import walk

_BARE = "--no-verify --no-pyc"
_SMALL = "toolz"
_LAYER = ["h5py", "networkx", "plotly"]
_PYTHON_SPEC = f"python {PYTHON}.*"


def _index(bench: Bench) -> str:
    build_index(bench.root / "channel", [*WHEELS, _SMALL, *_LAYER])
    return f"{bench.url}/{SHARDED}/simple"


def _lock(bench: Bench, name: str, wheels: Sequence[str]) -> None:
    bench.recipe(name, [_PYTHON_SPEC], pip=[f"--index-url {_index(bench)}", *wheels])
    run(bench.envbuild(f"lock {name}"))


def _install(bench: Bench, *, is_cold: bool) -> list[str]:
    _lock(bench, "wheels", WHEELS)
    tables = f'[pypi-options]\nindex-url = "{_index(bench)}"\n'
    tables += pixi_table("dependencies", [_PYTHON_SPEC, "pip"])
    project = bench.pixi_project("wheels", tables + pixi_table("pypi-dependencies", WHEELS))
    run(bench.pixi("lock", project))
    root, cache = bench.work / "envs", bench.work / "cold" if is_cold else None
    gone = [cache] if cache else []
    ours = bench.envbuild(f"create wheels {_BARE}", root, *gone, cache=cache)
    theirs = bench.pixi("install --frozen", project, project / ".pixi", *gone, cache=cache)
    cells = bench.contest(ours, "pixi", theirs, 1.0)
    removing(root, project / ".pixi", *gone)()
    return cells


def _bytes(prefix: Path) -> dict[int, int]:
    """Return the size of each file and directory, by its inode."""
    return {entry.inode(): entry.stat(follow_symlinks=False).st_size for _, entry in walk(prefix)}


def _one_more(bench: Bench) -> list[str]:
    """The first `create` starts from an empty cache, and the second follows it."""
    _lock(bench, "wheels", WHEELS)
    _lock(bench, "more", [*WHEELS, _SMALL])
    root, cache = bench.work / "envs", bench.work / "cold"
    first = bench.envbuild("create wheels", root, cache, cache=cache)
    second = bench.envbuild("create more", cache=cache)
    rounds = [
        [run(command, by_cpu=bench.by_cpu) for command in (first, second)]
        for _ in range(min(bench.rounds, 3))
    ]
    old, new = (_bytes(next(root.glob(f"{name}/*/current"))) for name in ("wheels", "more"))
    added, whole = sum(new[inode] for inode in new.keys() - old.keys()), sum(old.values())
    removing(root, cache)()
    ratios = median(then.seconds / before.seconds for before, then in rounds), added / whole
    before, then = (sorted(timings)[len(rounds) // 2] for timings in zip(*rounds, strict=True))
    return [
        f"{then}, {added / 1e6:.0f} MB",
        "our first `create`",
        f"{before}, {whole / 1e6:.0f} MB",
        f"{ratios[0]:.2f} of the time, {ratios[1]:.3f} of the bytes",
        "; ".join(map(verdict, ratios, (0.2, 0.05))),
    ]


def _layer(options: str, bench: Bench) -> list[str]:
    """Both start from an empty cache."""
    bench.recipe("base", [_PYTHON_SPEC, "numpy"])
    run(bench.envbuild("create base --no-verify"))
    python = next(bench.work.glob("envs/base/*/current")).resolve() / "bin/python"
    gone = layer, cache = bench.work / "layer", bench.work / "cold"
    index = {"UV_DEFAULT_INDEX": _index(bench), "PIP_INDEX_URL": _index(bench)}
    words = f"extend base {layer} --pip {' --pip '.join(_LAYER)} {options}"
    ours = bench.envbuild(words, *gone, cache=cache)
    script = '"$0" venv -q --system-site-packages -p "$1" "$2" && "$0" pip install -qp "${@:2}"'
    argv = ["bash", "-c", script, BIN / "uv", python, layer, *_LAYER]
    theirs = Command(argv, bench.work, bench.env(cache) | index, removing(*gone))
    cells = bench.contest(ours._replace(env=ours.env | index), "uv", theirs, 2.0)
    removing(*gone)()
    return cells


ROWS = [
    Row("wheels-warm", f"Install wheels, warm, `{_BARE}`", partial(_install, is_cold=False)),
    Row("wheels-cold", "The same, cold", partial(_install, is_cold=True)),
    Row("wheels-one-more", "One more small package, on default options", _one_more),
    Row("wheels-layer", "A layer of three wheels, cold", partial(_layer, "")),
    Row("wheels-layer-bare", "The same, `--no-verify`", partial(_layer, "--no-verify")),
]
