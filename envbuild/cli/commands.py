"""Each command's arguments and help. An option's `dest` is its keyword in the Python API."""

from typing import Any, NamedTuple


class Argument(NamedTuple):
    flags: tuple[str, ...]
    settings: dict[str, Any]


class Command(NamedTuple):
    summary: str
    example: str
    arguments: list[Argument]
    takes_command: bool = False


def _value(flags: str, metavar: str, help: str, **settings: Any) -> Argument:
    return Argument(tuple(flags.split()), {"metavar": metavar, "help": help, **settings})


def _choice(flag: str, choices: str, help: str, **settings: Any) -> Argument:
    return Argument(
        (flag,), {"choices": choices.split(), "type": str.lower, "help": help, **settings}
    )


def _switch(flags: str, help: str, **settings: Any) -> Argument:
    return Argument(tuple(flags.split()), {"action": "store_true", "help": help, **settings})


SHARED = [
    _value("-C", "DIR", "the workspace (default: the current directory)", dest="directory"),
    _value("--channels", "FILE", "a channels.yaml whose entries replace the workspace's"),
    _value("--root", "DIR", "where environments live (default: $ENVBUILD_ROOT, else envs/)"),
    _switch("--offline", "use only the cache and local mirrors"),
    _switch("--json", "print one JSON document on stdout, for errors too"),
    _switch("-q --quiet", "print no progress and no notices"),
    _switch("-v --verbose", "print details, such as the solver's whole tree"),
]
_VARIANT = [
    _value("--arch", "ARCH", "ppc64le, x86_64 or aarch64 (default: this host's)", action="append"),
    _value("--target", "NAME", "an entry of targets.yaml", action="append"),
    _value("--python", "VERSION", "default: the recipe's first", action="append"),
    _value("--cuda", "VERSION", "`none` for CPU (default: the first that fits)", action="append"),
]
_LOCK_HELP = "a recipe, a lock directory or a lock file"
_LOCK = _value("lock", "LOCK", _LOCK_HELP)
_ENV = _value("env", "ENV", "a recipe or a prefix")
_SOURCE = _choice("--source", "osu mit", "take Open-CE from this supplier only")
_INSTALL = [
    _switch("--no-verify", "skip the checks", action="store_false", dest="verify"),
    _switch("--no-pyc", "compile no .pyc files", action="store_false", dest="pyc"),
    _value("--accept-license", "NAME", "accept a licence that a package asks for", action="append"),
]

COMMANDS = {
    "lock": Command(
        "solve recipes and write their locks",
        "lock opence-1.2.2 --arch ppc64le",
        [
            _value("recipes", "RECIPE", "the recipes to lock", nargs="+"),
            *_VARIANT,
            _SOURCE,
            _switch("--all", "lock every variant", dest="all_variants"),
            _value("--update", "PKG", "move these packages, or all", nargs="*", action="extend"),
            _switch("--check", "only prove, offline, that the lock is fresh"),
            _switch("--portable", "name no host in the lock"),
        ],
    ),
    "create": Command(
        "install a lock, check it and publish it",
        "create opence-1.2.2 --target power9-v100",
        [
            _value("lock", "LOCK", f"{_LOCK_HELP} (default: the last one written)", nargs="?"),
            *_VARIANT,
            _value("--prefix", "DIR", "fill a new or empty directory, in place of a generation"),
            _switch("--foreign", "allow a lock for another architecture or a newer glibc"),
            _switch("--rebuild", "build a new generation from freshly unpacked packages"),
            *_INSTALL,
        ],
    ),
    "run": Command(
        "run a command in an environment",
        "run quickstart -- python train.py",
        [_ENV, *_VARIANT],
        True,
    ),
    "list": Command("show recipes, locks and generations", "list --json", []),
    "matrix": Command(
        "show which variants each source can solve",
        "matrix opence-1.2.2 --arch ppc64le",
        [_value("recipe", "RECIPE", "the recipe to try"), *_VARIANT, _SOURCE],
    ),
    "why": Command(
        "show what pulls a package into a lock",
        "why quickstart numpy",
        [_LOCK, _value("package", "PKG", "a conda or pip package"), *_VARIANT],
    ),
    "diff": Command(
        "show what changed between two locks",
        "diff envs/quickstart/linux-64-py3.9-cpu/current quickstart --markdown",
        [
            _value("old", "LOCK", "the earlier lock, or an environment"),
            _value("new", "LOCK", "the later one"),
            *_VARIANT,
            _switch("--markdown", "write it for a merge request"),
        ],
    ),
    "import": Command(
        "make a recipe from another tool's file",
        "import environment.yml --name ours --port-to ppc64le",
        [
            _value("file", "FILE", "an environment.yml, a conda list, requirements or a lock"),
            _value("--name", "NAME", "the recipe's name"),
            _value("--port-to", "ARCH", "rewrite it for another architecture"),
            _switch("--force", "replace a recipe of that name"),
        ],
    ),
    "probe": Command(
        "print this node as a targets.yaml entry",
        "probe --name gpu-nodes > targets.yaml",
        [_value("--name", "NAME", "the target's name (default: the host's)")],
    ),
    "verify": Command(
        "check an environment against its lock and target",
        "verify opence-1.2.2 --target power9-v100 --slurm gpu",
        [
            _ENV,
            *_VARIANT,
            _switch("--static", "only the checks that run nothing"),
            _switch("--runtime", "only the checks that run the environment"),
            _value("--slurm", "PARTITION", "run the runtime checks on each of its nodes"),
        ],
    ),
    "rollback": Command(
        "publish the previous generation",
        "rollback opence-1.2.2 --target power9-v100",
        [_ENV, *_VARIANT],
    ),
    "gc": Command(
        "remove old generations and unused cache entries",
        "gc --keep 2 --dry-run",
        [
            _value("--keep", "N", "default: 3, and any published within 14 days", type=int),
            _switch("--dry-run", "only say what would go"),
        ],
    ),
    "mirror": Command(
        "write locks' packages as offline channels",
        "mirror locks/*/* -o /shared/mirror",
        [
            _value("locks", "LOCK", _LOCK_HELP, nargs="+"),
            *_VARIANT,
            _value("-o --output", "DIR", "the mirror to make or add to", required=True),
        ],
    ),
    "export": Command(
        "write a lock in another format",
        "export quickstart --format cyclonedx -o sbom.json",
        [
            _LOCK,
            *_VARIANT,
            _choice(
                "--format",
                "explicit environment conda-lock cyclonedx",
                "what to write",
                required=True,
            ),
            _value("-o --output", "FILE", "default: stdout"),
        ],
    ),
    "image": Command(
        "pack a lock as an image or its build context",
        "image opence-1.2.2 --arch ppc64le --format squashfs -o opence.sqfs",
        [
            _LOCK,
            *_VARIANT,
            _choice(
                "--format", "apptainer containerfile squashfs tar", "what to write", required=True
            ),
            _value("-o --output", "PATH", "the file, or the context's directory", required=True),
            _value("--base", "IMAGE", "the base image"),
            _value("--runtime-prefix", "DIR", "default: /opt/envbuild/<recipe>"),
            _switch("--build", "also build it, with apptainer, buildah, podman or docker"),
            _value("--tag", "NAME", "the name of the built image"),
            *_INSTALL,
        ],
    ),
    "job": Command(
        "write or submit a Slurm batch script",
        "job opence-1.2.2 --nodes 2 --gpus-per-node 4 --submit -- python train.py",
        [
            _ENV,
            *_VARIANT,
            _value("--nodes", "N", "default: 1", type=int),
            _value("--gpus-per-node", "N", "the GPUs to ask for", type=int),
            _value(
                "--tasks-per-node", "N", "default: one for each GPU under MPI, else 1", type=int
            ),
            _value("--partition", "P", "Slurm's partition"),
            _value("--time", "LIMIT", "Slurm's time limit"),
            _value("--array", "RANGE", "make it an array job"),
            _value("--mpi", "PLUGIN", "srun's --mpi (default: what the locked MPI needs)"),
            _value("--stage", "DIR", "copy this to each node's scratch", action="append"),
            _value("-o --output", "FILE", "default: stdout"),
            _switch("--submit", "hand it to sbatch"),
        ],
        True,
    ),
    "completion": Command(
        "print a shell's completion script",
        "completion bash > ~/.local/share/bash-completion/completions/envbuild",
        [_choice("shell", "bash zsh fish tcsh", "the shell to complete in")],
    ),
}
