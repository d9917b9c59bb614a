"""The `mpi` check: two ranks on this host must form one job of size two."""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from envbuild.model.externals import External, external_mpi
from envbuild.verify.check import Check, Inspection
from envbuild.verify.child import PROBES, WHERE_IT_IS, Runner
from envbuild.verify.results import Result, Status, could_not_run
from envbuild.verify.subject import Subject
from envbuild.verify.suppliers import external_supplier

# Each launcher is kept to this host. Open MPI insists on finding an ssh that it will not use.
_LOCAL_ONLY = {
    "OMPI_MCA_plm_rsh_agent": "false",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "HYDRA_LAUNCHER": "fork",
    "I_MPI_HYDRA_BOOTSTRAP": "fork",
    "I_MPI_FABRICS": "shm",
}
_OPEN_MPI_OPTIONS = ["--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]
_LIBRARIES = ("lib/libmpi.so*", "lib64/libmpi.so*", "lib/release/libmpi.so*")
_REMEDY = "keep one MPI in the recipe, and choose the builds that were made for it"


def has_mpi(subject: Subject) -> bool:
    return subject.has_mpi


def check_mpi(inspection: Inspection) -> Iterator[Result]:
    subject, runner = inspection.subject, inspection.runner
    external, roots = external_mpi(subject.externals), [runner.prefix]
    if "mpi" in subject.record.oneapi:
        roots.insert(0, Path(subject.record.oneapi["mpi"]))
    if external:
        launcher, library = _of_external(external, subject, runner)
    else:
        launcher = _first(roots, "bin/mpirun", "bin/mpiexec")
        library = _first(roots, *_LIBRARIES)
    if launcher is None:
        yield _without_launcher(external, subject, runner)
        return
    bindings = subject.horovod_bindings[:1]
    bindings += ["mpi4py"] if subject.in_site_packages("mpi4py") else []
    if not bindings and library is None:
        yield Result("mpi", Status.SKIPPED, "there is no Python binding and no libmpi to run")
        return
    is_open_mpi = re.search("Open MPI|OpenRTE", runner.run([str(launcher), "--version"]).output)
    stated = external and external.mpi_implementation
    if external and is_open_mpi and stated not in (None, "openmpi"):
        message = (
            f"the external {external.name} is declared as {stated}, and {launcher} is Open MPI's"
        )
        yield Result("mpi", Status.FAILED, message, "correct the external's `kind` or `prefix`")
        return
    launch = [str(launcher), *(_OPEN_MPI_OPTIONS if is_open_mpi else []), "-n", "2"]
    for binding in bindings or [str(library)]:
        yield _run_two_ranks(runner, launch, binding)


def _of_external(
    external: External, subject: Subject, runner: Runner
) -> tuple[Path | None, Path | None]:
    """Its launcher and its library. Another MPI that this host happens to have is never taken."""
    supplier = external_supplier(external, subject)
    if external.prefix is None:
        return _of_module(external, runner)
    if not supplier.is_visible:
        return None, None
    # Debian installs MPIs side by side, and `mpiexec` is whichever the admin prefers.
    name = external.mpi_implementation or ""
    launcher = _first([Path(external.prefix)], f"bin/mpiexec.{name}", "bin/mpirun", "bin/mpiexec")
    folders = [Path(folder) for folder in supplier.directories]
    return launcher, _first(folders, f"lib{name}.so*", "libmpi.so*", "release/libmpi.so*")


def _of_module(external: External, runner: Runner) -> tuple[Path | None, Path | None]:
    ask = 'printf "\\0%s" "$(command -v mpirun || command -v mpiexec)"'
    launcher = runner.run(["sh", "-c", ask]).output.rpartition("\0")[2]
    if not launcher or not runner.sees(external):
        return None, None
    return Path(launcher), _first([Path(launcher).parent.parent], *_LIBRARIES)


def _without_launcher(external: External | None, subject: Subject, runner: Runner) -> Result:
    remedy = "with the site's own MPI, try two ranks through `envbuild job`"
    if external is None:
        return Result("mpi", Status.SKIPPED, "the environment has no mpirun", remedy)
    supplier = external_supplier(external, subject)
    if runner.sees(external):  # Some sites start ranks with srun alone.
        return Result("mpi", Status.SKIPPED, f"{supplier.label} has no mpirun", remedy)
    return could_not_run("mpi", f"this host cannot see {supplier.label}", WHERE_IT_IS)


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
