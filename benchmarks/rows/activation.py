"""Activation beside `conda activate` of the same prefix, with and without packages' hooks."""

from collections.abc import Sequence
from functools import partial

from benchmarks.bench import TOOLS, Bench, Row
from benchmarks.timing import Command, run
from envbuild.activation.hooks import runs_hooks
from envbuild.activation.stored import read_steps
from envbuild.prefix import Prefix

_PLAIN = ["python 3.11.*"]
_HOOKED = [*_PLAIN, "libglib", "libxml2 2.13.*", "openmpi"]
# These hooks start hundreds of processes, under conda too.
_COMPILERS = [*_HOOKED, "gcc_linux-64 11.*", "gxx_linux-64 11.*"]
_BY_HOOKS = (
    'export CONDA_PREFIX="$0" PATH="$0/bin:$PATH"; '
    'for hook in "$0"/etc/conda/activate.d/*.sh; do . "$hook"; done'
)


def _activate(
    name: str, specs: Sequence[str], target: float, bench: Bench, *, by_hooks: bool = False
) -> list[str]:
    bench.recipe(name, specs, "conda-forge")
    run(bench.envbuild(f"create {name} --no-verify --no-pyc"))
    prefix, env = next(bench.work.glob(f"envs/{name}/*/current")), bench.env()
    has_hooks = any(map(runs_hooks, read_steps(Prefix(prefix))))
    assert has_hooks == (specs is not _PLAIN), "the packages' hooks have changed"
    by_conda = f'. {TOOLS}/conda/etc/profile.d/conda.sh && conda activate "$0"'
    ours = Command(["bash", "-c", '. "$0/activate.sh"', prefix], bench.work, env)
    peer, script = ("the hooks alone", _BY_HOOKS) if by_hooks else ("conda", by_conda)
    theirs = Command(["bash", "-c", script, prefix], bench.work, env)
    return bench.contest(ours, peer, theirs, target)


ROWS = [
    Row(
        "activate-plain",
        "Activate Python, which has no hook",
        partial(_activate, "unhooked", _PLAIN, 0.03),
    ),
    Row(
        "activate-hooks",
        "Activate it with GLib, libxml2 and Open MPI, whose hooks run",
        partial(_activate, "hooked", _HOOKED, 0.15),
    ),
    Row(
        "activate-compilers",
        "Activate those with gcc and g++ too",
        partial(_activate, "compilers", _COMPILERS, 0.2),
    ),
    Row(
        "activate-overhead",
        "The same, beside a bash that only sources the hooks",
        partial(_activate, "compilers", _COMPILERS, 1.2, by_hooks=True),
    ),
]
