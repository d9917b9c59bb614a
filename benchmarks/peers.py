"""envbuild against pixi, conda-lock and conda, on the same specs and the same channel."""

import json
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks.timing import Command, run
from envbuild.util.files import remove, walk, write_file

TOOLS = Path(__file__).resolve().parent.parent / ".tools"
BIN = Path(sys.executable).parent
LIBRARIES = ["numpy", "scipy", "pandas", "scikit-learn", "h5py", "pillow", "tqdm", "requests"]
STACK = ["python 3.11.*", "pytorch-cpu 2.5.1.*", *LIBRARIES]
TWELVE = {
    f"s{number}": [f"python {python}.*", *frameworks, *LIBRARIES]
    for number, (python, frameworks) in enumerate(
        (python, frameworks)
        for python in ("3.9", "3.10", "3.11", "3.12")
        for frameworks in (
            ["pytorch-cpu"],
            ["pytorch-cpu", "mpi4py"],
            ["xarray", "matplotlib-base"],
        )
    )
}


class Contest(NamedTuple):
    work: str
    peer: str
    target: float
    ours: Command
    theirs: Command


def removing(*paths: Path) -> Callable[[], object]:
    return lambda: [remove(path) for path in paths]


def contests(work: Path, channel: str) -> Iterator[Contest]:
    env = {"PATH": os.environ["PATH"], "HOME": str(work / "home"), "LANG": "C.UTF-8"}
    env |= {"ENVBUILD_CACHE_DIR": str(work / "cache"), "PIXI_CACHE_DIR": str(work / "pixi-cache")}
    env |= {"MAMBA_ROOT_PREFIX": str(work / "mamba")}
    _write_inputs(work, channel)
    one, twelve, micromamba = work / "one", work / "twelve", TOOLS / "micromamba/bin/micromamba"

    def envbuild(words: str, *gone: Path, cache: str = "cache") -> Command:
        argv = [BIN / "envbuild", *words.split(), "--channels", work / "channels.yaml"]
        return Command(argv, work, env | {"ENVBUILD_CACHE_DIR": str(work / cache)}, removing(*gone))

    def pixi(words: str, folder: Path, *gone: Path) -> Command:
        return Command([TOOLS / "pixi/bin/pixi", *words.split()], folder, env, removing(*gone))

    locks, envs = work / "locks", work / "envs"
    pixi_lock = pixi("lock --no-install", one, one / "pixi.lock")
    yield Contest(
        "Lock one ML stack, warm index", "pixi", 1.0, envbuild("lock one", locks), pixi_lock
    )

    cold = work / "cold-mamba"
    options = [
        "--virtual-package-spec",
        "vp.yml",
        "--pypi_to_conda_lookup_file",
        (work / "empty.json").as_uri(),
    ]
    yield Contest(
        "Lock one, cold index",
        "conda-lock",
        0.3,
        envbuild("lock one", locks, work / "cold", cache="cold"),
        Command(
            [BIN / "conda-lock", "lock", "--conda", micromamba, *options],
            one,
            env | {"MAMBA_ROOT_PREFIX": str(cold), "HOME": str(cold)},
            removing(one / "conda-lock.yml", cold),
        ),
    )
    yield Contest(
        "Lock 12 stacks in one command, warm",
        "pixi",
        0.6,
        envbuild("lock " + " ".join(TWELVE), locks),
        pixi("lock --no-install", twelve, twelve / "pixi.lock"),
    )

    run(envbuild("lock one"))
    run(pixi_lock)
    count = len(json.loads(next(locks.glob("one/*/stack.json")).read_text())["packages"])
    yield Contest(
        f"Create {count} packages, warm cache, `--no-verify --no-pyc`",
        "pixi",
        0.8,
        envbuild("create one --no-verify --no-pyc", envs),
        pixi("install --frozen", one, one / ".pixi"),
    )
    lock_file = next(locks.glob("one/*/conda-lock.yml"))
    install = [
        BIN / "conda-lock",
        "install",
        "--conda",
        micromamba,
        "-p",
        work / "theirs",
        lock_file,
    ]
    yield Contest(
        "The same with `.pyc` files",
        "conda-lock",
        0.5,
        envbuild("create one --no-verify", envs),
        Command(install, work, env, removing(work / "theirs")),
    )

    run(envbuild("create one --no-verify"))
    for words in ("lock one --check", "lock one", "create one --no-verify"):
        name = f"`{words.replace(' one', '').replace(' --no-verify', '')}`"
        yield Contest(
            name + " with nothing to do" * ("check" not in words),
            "pixi's warm lock",
            0.3,
            envbuild(words),
            pixi_lock,
        )

    prefix = next(envs.glob("one/*/current"))
    by_conda = f'. {TOOLS}/conda/etc/profile.d/conda.sh && conda activate "$0"'
    yield Contest(
        "Activate",
        "conda",
        0.03,
        Command(["bash", "-c", '. "$0/activate.sh"', prefix], work, env),
        Command(["bash", "-c", by_conda, prefix], work, env),
    )


def static_checks(work: Path) -> tuple[int, Command]:
    """The bytes in the environment that the contests leave, and the command that checks it."""
    prefix = next(work.glob("envs/one/*/current"))
    size = sum(entry.stat(follow_symlinks=False).st_size for _, entry in walk(prefix))
    return size, Command([BIN / "envbuild", "verify", prefix, "--static"], work, dict(os.environ))


def _write_inputs(work: Path, channel: str) -> None:
    write_file(work / "channels.yaml", json.dumps({"channels": {"main": {"url": channel}}}))
    write_file(work / "empty.json", "{}")
    write_file(work / "home/.condarc", f"channels: [{channel}]\n")
    for name, specs in ({"one": STACK} | TWELVE).items():
        write_file(
            work / f"recipes/{name}.yaml", json.dumps({"channels": "main", "dependencies": specs})
        )
    head = f'[workspace]\nchannels = ["{channel}"]\nplatforms = ["linux-64"]\n'
    head += f'conda-pypi-map = {{"{channel}" = "{work}/empty.json"}}\n'

    def table(title: str, specs: list[str]) -> str:
        pairs = (spec.partition(" ") for spec in specs)
        return f"[{title}]\n" + "".join(
            f'{name} = "{version or "*"}"\n' for name, _, version in pairs
        )

    write_file(work / "one/pixi.toml", head + table("dependencies", STACK))
    features = "".join(
        table(f"feature.{name}.dependencies", specs) for name, specs in TWELVE.items()
    )
    environments = "".join(f'{name} = ["{name}"]\n' for name in TWELVE)
    write_file(work / "twelve/pixi.toml", f"{head}{features}[environments]\n{environments}")
    environment = {
        "channels": [channel, "nodefaults"],
        "dependencies": STACK,
        "platforms": ["linux-64"],
    }
    write_file(work / "one/environment.yml", json.dumps(environment))
    virtual = {
        "subdirs": {"linux-64": {"packages": {"__glibc": "2.28", "__unix": "0", "__linux": "4.18"}}}
    }
    write_file(work / "one/vp.yml", json.dumps(virtual))
