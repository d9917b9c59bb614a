"""A layer beside what researchers do without one: clone the stack, and install into the clone."""

from benchmarks.bench import TOOLS, Bench, Row
from benchmarks.server import SHARDED
from benchmarks.stacks import LIBRARIES, TORCH
from benchmarks.timing import Command, removing, run
from envbuild.util.files import walk, write_file

_ADDED = ["h5py", "tqdm"]
_CLONE = (
    '"$0" create -qy -p "$1" --clone "$2" && "$0" install -qy -p "$1" --freeze-installed "${@:3}"'
)


def _extend(bench: Bench) -> list[str]:
    assert set(_ADDED) <= set(LIBRARIES), "the channel must have their real files"
    bench.recipe("under", [spec for spec in TORCH if spec not in _ADDED])
    run(bench.envbuild("create under --no-verify"))
    base = next(bench.work.glob("envs/under/*/current")).resolve()
    layer, clone = bench.work / "layer", bench.work / "clone"
    ours = bench.envbuild(f"extend under {layer} --conda {' --conda '.join(_ADDED)}", layer)
    settings = bench.work / "clone.condarc"
    write_file(settings, f"channels: [{bench.url}/{SHARDED}]\nnotify_outdated_conda: false\n")
    env = bench.env() | {"CONDARC": str(settings), "CONDA_PKGS_DIRS": f"{bench.root}/caches/conda"}
    argv = ["bash", "-c", _CLONE, TOOLS / "conda/bin/conda", clone, base, *_ADDED]
    cells = bench.contest(ours, "conda", Command(argv, bench.work, env, removing(clone)), 0.2)
    own, under = (len({entry.inode() for _, entry in walk(path)}) for path in (layer, base))
    return [*cells, f"{own:,} over {under:,}"]


_COLUMNS = ("Work", "envbuild", "Peer", "Its figures", "Ratio", "Target", "The layer's inodes")
ROWS = [Row("extend", "Add h5py and tqdm to a PyTorch stack", _extend, _COLUMNS)]
