"""Running a program in the activated environment, where a crash or a hang cannot reach us."""

import os
import re
import signal
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from envbuild.activation.environment import activated, without_stack
from envbuild.activation.render import bash_library
from envbuild.errors import last_lines
from envbuild.model.externals import External
from envbuild.util import host
from envbuild.util.processes import run_program
from envbuild.verify.results import Result, Status, could_not_run
from envbuild.verify.subject import Subject
from envbuild.verify.suppliers import external_supplier

DEFAULT_TIME_LIMIT = 300
PROBES = Path(__file__).with_name("probes")
# A probe's exit status when it finds nothing to probe with.
NOTHING_TO_PROBE = 77
ON_A_NODE = "run `envbuild verify --slurm PARTITION`, or `envbuild verify` on a compute node"
WHERE_IT_IS = "check the environment on a node that has it"

# With a scheduler's variables, an MPI library would join the caller's job.
_DROPPED = re.compile(r"PYTHON(PATH|HOME)$|(SLURM|PMI|PMIX|PBS|LSB|OMPI_COMM_WORLD)_")
_NO_DRIVER = re.compile(
    r"(libcuda|libnvidia-ml|libze_loader)\.so[.\d]*: cannot open shared object file"
    r"|no NVIDIA driver|[Nn]o CUDA GPUs are available|no CUDA-capable device"
)
_NO_LIBRARY = re.compile(r"([^\s:'\"]+): cannot open shared object file")
_IMPORT = """
import importlib, sys
module, report = sys.argv[1], sys.argv.pop()
importlib.import_module(module)
with open("/proc/self/maps", "rb") as maps, open(report, "wb") as copy:
    copy.write(maps.read())
"""
_KEPT_OUTPUT = 1 << 16
# The least of `conda activate`, for a prefix that has no activation script of ours.
_ACTIVATE_PLAIN = """
export CONDA_PREFIX=$0 PATH=$0/bin:$PATH
run_hooks() { for hook in "$CONDA_PREFIX"/etc/conda/activate.d/*.sh; do . "$hook"; done; }
run_hooks > /dev/null 2>&1
exec "$@"
"""


class Outcome(NamedTuple):
    """`status` is None for a program that was killed at its time limit."""

    status: int | None
    output: str
    time_limit: int

    @property
    def signal(self) -> signal.Signals | None:
        """A shell or a launcher reports its child's signal as 128 plus the number."""
        status = self.status or 0
        with suppress(ValueError):
            return signal.Signals(-status if status < 0 else status - 128)
        return None

    def failure(self, check: str, what: str, remedy: str, path: str = "") -> Result:
        if self.status is None:
            ending = f"did not finish within {self.time_limit} s"
            remedy = "if it is only slow, raise `checks.timeout` in the recipe"
        elif self.signal is signal.SIGILL:
            ending = "died of SIGILL (illegal instruction), most likely a CPU mismatch"
            remedy = "choose builds for this CPU, or run on the nodes that they were built for"
        elif self.signal:
            ending = f"died of {self.signal.name}"
        else:
            ending = f"exited with status {self.status}"
        message = f"{what} {ending}\n{last_lines(self.output, 8)}".rstrip()
        return Result(check, Status.FAILED, message, remedy, path)

    @property
    def lacks_a_program(self) -> bool:
        """The loader exits 127 as a shell does, but names a library."""
        return self.status == 127 and not _NO_LIBRARY.search(self.output)

    @property
    def wants_a_gpu(self) -> bool:
        """Whether its last words, and not some earlier warning, were about a missing driver."""
        return self.status is not None and bool(_NO_DRIVER.search(last_lines(self.output, 3)))


class Runner:
    def __init__(self, subject: Subject) -> None:
        self.prefix = subject.path.absolute()
        self.python = str(self.prefix / "bin" / "python")
        self.has_python = os.path.exists(self.python)
        self.time_limit = subject.checks.timeout or DEFAULT_TIME_LIMIT
        self._is_plain = subject.lock is None
        self._imports: dict[str, Outcome] = {}
        self._loaded: dict[str, set[str]] = {}
        self._modules: dict[str, bool] = {}
        self._suppliers = {each: external_supplier(each, subject) for each in subject.externals}

    def sees(self, external: External) -> bool:
        """Whether programs that run here get the external: its prefix, or else its module."""
        if external.prefix:
            return self._suppliers[external].is_visible
        if (module := str(external.module)) not in self._modules:
            command = ["bash", "-c", f'{bash_library()}\nmodule_loads "$0"', module]
            self._modules[module] = self.run(command).status == 0
        return self._modules[module]

    def import_module(self, module: str) -> Outcome:
        if module not in self._imports:
            with tempfile.NamedTemporaryFile(prefix="envbuild-") as maps:
                self._imports[module] = self.run([self.python, "-c", _IMPORT, module, maps.name])
                self._loaded[module] = set(re.findall(r" (/.*)", os.fsdecode(maps.read())))
        return self._imports[module]

    def loaded_by(self, module: str) -> set[str]:
        """The real paths of the files that were in memory after a successful import."""
        self.import_module(module)
        return self._loaded[module]

    def judge(self, outcome: Outcome, check: str, what: str, remedy: str, path: str) -> Result:
        """A failure for want of what only the nodes have proves nothing."""
        if outcome.status == 0:
            return Result(check, Status.PASSED, what, path=path)
        if outcome.wants_a_gpu and not host.gpus():
            message = f"{what} needs a GPU driver, and this host has none"
            return Result(check, Status.SKIPPED, message, ON_A_NODE, path)
        libraries = _NO_LIBRARY.findall(last_lines(outcome.output, 8))
        for external, supplier in self._suppliers.items():
            is_suspect = outcome.lacks_a_program or any(map(supplier.may_supply, libraries))
            if is_suspect and not self.sees(external):
                message = f"{what} failed without {supplier.label}, which this host cannot see"
                return could_not_run(check, message, WHERE_IT_IS, path)
        return outcome.failure(check, what, remedy, path)

    def run(self, argv: Sequence[str], variables: dict[str, str] | None = None) -> Outcome:
        if self._is_plain:
            command = ["bash", "-c", _ACTIVATE_PLAIN, str(self.prefix), *argv]
        else:
            command = activated(self.prefix, list(argv))
        kept = {name: value for name, value in without_stack().items() if not _DROPPED.match(name)}
        with tempfile.TemporaryDirectory(prefix="envbuild-", ignore_cleanup_errors=True) as scratch:
            done = run_program(
                ["sh", "-c", 'ulimit -c 0; exec "$@"', "sh", *command],
                cwd=scratch,
                env=kept | {"PYTHONDONTWRITEBYTECODE": "1"} | (variables or {}),
                timeout=self.time_limit,
                merge_output=True,
                own_session=True,
                last_bytes=_KEPT_OUTPUT,
            )
        return Outcome(done.returncode, done.stdout, self.time_limit)
