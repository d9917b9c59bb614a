"""Running every check that applies to an environment."""

import os
from collections import Counter
from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase

from envbuild.model.checks import Waiver
from envbuild.model.target import Target
from envbuild.prefix import Prefix
from envbuild.report import Reporter
from envbuild.util import host
from envbuild.verify import libaio, mpi, smoke
from envbuild.verify.binaries import Binaries
from envbuild.verify.child import Runner
from envbuild.verify.integrity import check_files
from envbuild.verify.inventory import Inventory
from envbuild.verify.paths import check_paths
from envbuild.verify.results import Result
from envbuild.verify.subject import Subject

RuntimeCheck = Callable[[Subject, Runner], Iterable[Result]]

_MOST_ALIKE = {"failed": 20, "warning": 5, "passed": 2, "skipped": 5}


def run_checks(
    prefix: Prefix,
    reporter: Reporter,
    *,
    static: bool = True,
    runtime: bool = True,
    can_run: bool = True,
    target: Target | None = None,
) -> list[Result]:
    """`can_run` says whether this host can run the environment. `target` overrides the lock's."""
    subject = Subject(prefix, target)
    waivers, results = subject.checks.waive, []
    if static:
        results += _abridged([_waived(r, waivers) for r in _static(subject, reporter)], reporter)
    if runtime:
        results += [_waived(result, waivers) for result in _runtime(subject, reporter, can_run)]
    return results


def _static(subject: Subject, reporter: Reporter) -> list[Result]:
    inventory = Inventory(subject)
    results = check_files(subject, inventory, reporter)
    binaries = Binaries(subject, inventory)
    return results + binaries.check() + check_paths(subject, inventory, binaries.native)


def _runtime_checks(subject: Subject) -> dict[str, RuntimeCheck]:
    checks: list[tuple[str, RuntimeCheck, object]] = [
        ("imports", smoke.check_imports, smoke.modules_to_import(subject)),
        ("commands", smoke.check_commands, subject.checks.commands),
        ("libaio", libaio.check_libaio, "libaio" in subject.packages),
        ("gpus", smoke.check_gpus, smoke.gpu_frameworks(subject)),
        ("mpi", mpi.check_mpi, mpi.has_mpi(subject)),
        ("jit", smoke.check_jit, {"torch", "deepspeed"} & {*smoke.modules_to_import(subject)}),
    ]
    return {name: check for name, check, applies in checks if applies}


def _runtime(subject: Subject, reporter: Reporter, can_run: bool) -> list[Result]:
    checks, home = _runtime_checks(subject), subject.record.runtime_prefix
    if not can_run or subject.target.arch != host.arch():
        reason = f"this host cannot run an environment for {subject.target.label}"
        return [Result(name, "skipped", reason, smoke.ON_A_NODE) for name in checks]
    if os.path.realpath(home) != os.path.realpath(subject.path):
        reason = f"the environment was built to run at {home}, and lies at {subject.path}"
        remedy = f"mount or move it to {home}, or create it again in its new place"
        skipped = [Result(name, "skipped", reason, remedy) for name in checks]
        return [Result("paths", "failed", reason, remedy, home), *skipped]
    results: list[Result] = []
    runner = Runner(subject)
    with reporter.progress("Running checks", len(checks)) as advance:
        for name, check in checks.items():
            reporter.detail(f"checking {name}")
            results += check(subject, runner)
            advance(1)
    if finish := subject.how_to_finish:  # Until then, a failure says nothing about the recipe.
        return [r._replace(remedy=finish) if r.status == "failed" else r for r in results]
    return results


def _waived(result: Result, waivers: tuple[Waiver, ...]) -> Result:
    if result.status in ("failed", "warning"):
        for check, pattern, reason in waivers:
            # A command may hold brackets, so it also matches as it is typed.
            if check == result.check and (
                pattern == result.path or fnmatchcase(result.path, pattern)
            ):
                return result._replace(status="warning", waived=reason)
    return result


def _abridged(results: list[Result], reporter: Reporter) -> list[Result]:
    """One fault in a package can touch thousands of its files. Count those after the first few."""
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
            prefix = "note: " if result.status == "passed" else ""
            kept.append(result._replace(message=prefix + message, path=""))
    return kept


def _kind(result: Result) -> object:
    return result.check, result.status, result.owner, result.waived
