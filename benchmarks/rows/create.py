"""`create` from a warm cache, and the commands that find nothing to do."""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.bench import BIN, TOOLS, Bench, Row
from benchmarks.stacks import TORCH, TORCH_AND_MPI
from benchmarks.timing import Command, removing, run
from envbuild.util.files import remove, walk

_BARE = "--no-verify --no-pyc"
_WITHOUT_LOADING = """
from envbuild.cli.main import entry_point
from envbuild.verify import linkage, runtime
del runtime.RUNTIME_CHECKS["imports"]
linkage.named_packages = lambda subject: []
runtime.HostRunner.memory_maps = lambda self: {}
entry_point()
"""


def _locked(bench: Bench, name: str, specs: Sequence[str]) -> Path:
    project = bench.stack(name, specs)
    run(bench.envbuild(f"lock {name}"))
    return project


def _against_pixi(name: str, specs: Sequence[str], target: float, bench: Bench) -> list[str]:
    project, root = _locked(bench, name, specs), bench.work / "envs"
    run(bench.pixi("lock --no-install", project))
    ours = bench.envbuild(f"create {name} {_BARE}", root)
    theirs = bench.pixi("install --frozen", project, project / ".pixi")
    cells = bench.contest(ours, "pixi", theirs, target)
    remove(root)
    return cells


def _against_conda_lock(bench: Bench) -> list[str]:
    _locked(bench, "torch", TORCH)
    prefix, lock = bench.work / "theirs", next(bench.work.glob("locks/torch/*/conda-lock.yml"))
    micromamba = TOOLS / "micromamba/bin/micromamba"
    argv = [BIN / "conda-lock", "install", "--conda", micromamba, "-p", prefix, lock]
    theirs = Command(argv, bench.work, bench.env(), removing(prefix))
    ours = bench.envbuild("create torch --no-verify", bench.work / "envs")
    return bench.contest(ours, "conda-lock", theirs, 0.5)


def _published(bench: Bench) -> Path:
    _locked(bench, "torch", TORCH)
    run(bench.envbuild("create torch --no-verify"))
    return next(bench.work.glob("envs/torch/*/current"))


def _idle(words: str, bench: Bench) -> list[str]:
    _published(bench)
    project = bench.work / "torch"
    theirs = bench.pixi("lock --no-install", project, project / "pixi.lock")
    return bench.contest(bench.envbuild(words), "pixi's warm lock", theirs, 0.3)


def _static_checks(bench: Bench) -> list[str]:
    prefix = _published(bench)
    size = sum(entry.stat(follow_symlinks=False).st_size for _, entry in walk(prefix))
    command = bench.envbuild(f"verify {prefix} --static")
    seconds = median(run(command, by_cpu=bench.by_cpu).seconds for _ in range(bench.rounds))
    return [f"{seconds:.1f} s for {size / 1e9:.1f} GB", "", "", "", "10 s for 2 GB"]


def _cost_of_loading(bench: Bench) -> list[str]:
    """`quickstart` needs conda-forge itself, which it reaches with the caller's settings."""
    cache, root = bench.work / "empty-cache", bench.work / "envs"
    words = ["create", "quickstart", "--root", root]
    env, start = os.environ | {"ENVBUILD_CACHE_DIR": str(cache)}, removing(cache, root)
    ours = Command([BIN / "envbuild", *words], TOOLS.parent, env, start)
    theirs = ours._replace(argv=[BIN / "python", "-c", _WITHOUT_LOADING, *words])
    cells = bench.contest(ours, "the same, loading nothing", theirs, 1.25)
    start()
    return cells


ROWS = [
    Row(
        "create-proof", "Create `quickstart` from an empty cache, with all checks", _cost_of_loading
    ),
    Row(
        "create-post-link",
        f"Create PyTorch, SciPy, pandas and Open MPI 4.1, `{_BARE}`",
        partial(_against_pixi, "mpi", TORCH_AND_MPI, 1.0),
    ),
    Row(
        "create-plain",
        f"Create the PyTorch stack, with no post-link script, `{_BARE}`",
        partial(_against_pixi, "torch", TORCH, 1.0),
    ),
    Row("create-pyc", "Create the PyTorch stack with `.pyc` files", _against_conda_lock),
    Row("idle-check", "`lock --check`", partial(_idle, "lock torch --check")),
    Row("idle-lock", "`lock` with nothing to do", partial(_idle, "lock torch")),
    Row("idle-create", "`create` with nothing to do", partial(_idle, "create torch --no-verify")),
    Row("static-checks", "`verify --static`", _static_checks),
]
