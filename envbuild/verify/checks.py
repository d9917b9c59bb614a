"""Running every check that applies to an environment: the static ones, then the runtime ones."""

import os
from collections import Counter
from collections.abc import Callable

from envbuild.activation.capture import RunProgram
from envbuild.model.target import Target
from envbuild.prefix import Prefix
from envbuild.report import Reporter
from envbuild.util import host
from envbuild.util.processes import run_program
from envbuild.verify.binary_checks import check_libraries, check_machine, check_symbols
from envbuild.verify.dependency_checks import check_built, check_nvcc
from envbuild.verify.facts import NOTHING_KNOWN, Known
from envbuild.verify.files_check import check_files
from envbuild.verify.gpu_checks import check_cuda, check_rocm
from envbuild.verify.inspection import Inspection
from envbuild.verify.named import named_packages
from envbuild.verify.paths_check import check_paths
from envbuild.verify.python_imports import PythonImports
from envbuild.verify.results import ON_A_NODE, Result, Status, could_not_run, with_waiver
from envbuild.verify.runtime import HostRunner, applicable_checks
from envbuild.verify.subject import Subject

# In the order in which they run. One that does not apply returns no result.
STATIC_CHECKS: dict[str, Callable[[Inspection], list[Result]]] = {
    "files": check_files,
    "machine": check_machine,
    "libraries": check_libraries,
    "symbols": check_symbols,
    "cuda": check_cuda,
    "rocm": check_rocm,
    "nvcc": check_nvcc,
    "built": check_built,
    "paths": check_paths,
}

_MOST_ALIKE = {Status.FAILED: 20, Status.WARNING: 5, Status.PASSED: 2, Status.SKIPPED: 5}


def run_checks(
    prefix: Prefix,
    reporter: Reporter,
    *,
    static: bool = True,
    runtime: bool = True,
    can_run: bool = True,
    target: Target | None = None,
    is_new: bool = False,
    known: Known = NOTHING_KNOWN,
    run: RunProgram = run_program,
) -> list[Result]:
    """Run the checks, and return their results with the recipe's waivers applied.

    `can_run` says whether this host can run the environment. `target` and `is_new` are as for
    `Subject`, and `run` as for `HostRunner`.
    """
    subject = Subject(prefix, target, is_new=is_new)
    can_run = can_run and subject.target.arch == host.arch()
    runner = HostRunner(subject, run) if runtime and can_run and subject.is_in_place else None
    inspection = Inspection(subject, reporter, runner, known)
    results = _run_static(inspection) if static else []
    if runner:
        results += _run_runtime(inspection, runner)
    elif runtime:
        skipped = _skip_moved(subject) if can_run else _skip_foreign(subject)
        results += [with_waiver(result, subject.checks.waive) for result in skipped]
    return results


def _run_static(inspection: Inspection) -> list[Result]:
    results, waivers = [], inspection.subject.checks.waive
    inspection.analyse_while_importing()
    for check in STATIC_CHECKS.values():
        results += [with_waiver(result, waivers) for result in check(inspection)]
    inspection.facts.save()
    return _abridged(results, inspection.reporter)


def _run_runtime(inspection: Inspection, runner: HostRunner) -> list[Result]:
    names, reporter = applicable_checks(inspection.subject), inspection.reporter
    results = []
    with reporter.progress("Running checks", len(names)) as advance:
        for name in names:
            reporter.detail(f"checking {name}")
            results += [_with_owner(result, inspection) for result in runner.run(name)]
            advance(1)
    return results


def _with_owner(result: Result, inspection: Inspection) -> Result:
    """Name the package whose module failed to import."""
    if result.check != "imports" or result.status not in (Status.FAILED, Status.WARNING):
        return result
    name = result.path.rpartition(",")[2]  # Of a clash, the one that came last.
    for package in named_packages(inspection.subject):
        if package.name and any(each.name == name for each in package.loadables):
            return result._replace(owner=package.name)
    imports = PythonImports(inspection.subject, inspection.facts)
    file = imports.find(name) or imports.find(name.partition(".")[0])
    path = os.path.relpath(file, inspection.subject.path) if file else ""
    return result._replace(owner=inspection.inventory.owner(path))


def _skip_foreign(subject: Subject) -> list[Result]:
    reason = f"this host cannot run an environment for {subject.target.label}"
    return [could_not_run(name, reason, ON_A_NODE) for name in applicable_checks(subject)]


def _skip_moved(subject: Subject) -> list[Result]:
    home = subject.record.runtime_prefix
    reason = f"the environment was built to run at {home}, and lies at {subject.path}"
    remedy = f"mount or move it to {home}, or create it again in its new place"
    skipped = [Result(name, Status.SKIPPED, reason, remedy) for name in applicable_checks(subject)]
    return [Result("paths", Status.FAILED, reason, remedy, home), *skipped]


def _abridged(results: list[Result], reporter: Reporter) -> list[Result]:
    """Keep the first few results of each kind, and count the rest.

    One fault in a package can touch thousands of its files.
    """
    kept = []
    totals = Counter(map(_kind, results))
    seen: Counter[object] = Counter()
    for result in results:
        kind = _kind(result)
        seen[kind] += 1
        most = _MOST_ALIKE[result.status]
        if seen[kind] <= most or totals[kind] == most + 1:
            kept.append(result)
            continue
        reporter.detail(result.message)
        if seen[kind] == totals[kind]:
            where = f" in {result.owner}" if result.owner else ""
            message = f"and {totals[kind] - most} more{where}, which -v lists"
            prefix = "note: " if result.status == Status.PASSED else ""
            kept.append(result._replace(message=prefix + message, path=""))
    return kept


def _kind(result: Result) -> object:
    return result.check, result.status, result.owner, result.waived
