"""The `mpi` check: two ranks on this host must form one job of size two."""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from envbuild.knowledge.mpi import MPI_PACKAGES
from envbuild.verify.check import Check, Inspection
from envbuild.verify.child import PROBES, Runner
from envbuild.verify.results import Result, Status
from envbuild.verify.subject import Subject

# Each launcher is kept to this host. Open MPI insists on finding an ssh that it will not use.
_LOCAL_ONLY = {
    "OMPI_MCA_plm_rsh_agent": "false",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "HYDRA_LAUNCHER": "fork",
    "I_MPI_HYDRA_BOOTSTRAP": "fork",
    "I_MPI_FABRICS": "shm",
}
_OPEN_MPI_OPTIONS = ["--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]
_REMEDY = "keep one MPI in the recipe, and choose the builds that were made for it"


def has_mpi(subject: Subject) -> bool:
    return (
        any(name in subject.packages for name in MPI_PACKAGES)
        or "mpi" in subject.record.oneapi
        or "horovod" in subject.framework_modules
    )


def check_mpi(inspection: Inspection) -> Iterator[Result]:
    subject, runner = inspection.subject, inspection.runner
    roots = [runner.prefix]
    if "mpi" in subject.record.oneapi:
        roots.insert(0, Path(subject.record.oneapi["mpi"]))
    launcher = _first(roots, "bin/mpirun", "bin/mpiexec")
    if launcher is None:
        remedy = "with the site's own MPI, try two ranks through `envbuild job`"
        yield Result("mpi", Status.SKIPPED, "the environment has no mpirun", remedy)
        return
    bindings = subject.horovod_bindings[:1]
    bindings += ["mpi4py"] if subject.in_site_packages("mpi4py") else []
    library = _first(roots, "lib/libmpi.so*", "lib/release/libmpi.so*")
    if not bindings and library is None:
        yield Result("mpi", Status.SKIPPED, "there is no Python binding and no libmpi to run")
        return
    is_open_mpi = re.search("Open MPI|OpenRTE", runner.run([str(launcher), "--version"]).output)
    launch = [str(launcher), *(_OPEN_MPI_OPTIONS if is_open_mpi else []), "-n", "2"]
    for binding in bindings or [str(library)]:
        yield _run_two_ranks(runner, launch, binding)


def _first(roots: list[Path], *patterns: str) -> Path | None:
    found = (path for root in roots for pattern in patterns for path in sorted(root.glob(pattern)))
    return next((path for path in found if path.exists()), None)


def _run_two_ranks(runner: Runner, launch: list[str], binding: str) -> Result:
    name = os.path.basename(binding)
    python = runner.python if runner.has_python else sys.executable
    outcome = runner.run([*launch, python, str(PROBES / "report_rank.py"), binding], _LOCAL_ONLY)
    if "<nothing to probe>" in outcome.output:
        return Result("mpi", Status.SKIPPED, f"{name} was built without MPI", path=name)
    if outcome.status != 0:
        return outcome.failure("mpi", f"a run of two ranks through {name}", _REMEDY, name)
    ranks = sorted(re.findall(r"<(rank \d+ of \d+)>", outcome.output))
    if ranks == ["rank 0 of 2", "rank 1 of 2"]:
        return Result(
            "mpi", Status.PASSED, f"two ranks form one job of size 2 through {name}", path=name
        )
    seen = " and ".join(ranks) or "nothing"
    message = f"two ranks through {name} did not form one job of size 2: they reported {seen}"
    return Result("mpi", Status.FAILED, message, _REMEDY, name)


CHECK = Check(check_mpi, has_mpi, is_runtime=True, rank=150)
