"""Running every check that applies to an environment. Each module here is one check."""

from collections import Counter

from envbuild.model.checks import Waiver
from envbuild.model.target import Target
from envbuild.prefix import Prefix
from envbuild.report import Reporter
from envbuild.util import host
from envbuild.util.discovery import declarations, module_names
from envbuild.verify.check import Check, Inspection
from envbuild.verify.child import ON_A_NODE
from envbuild.verify.results import Result, Status, could_not_run, waiver_for
from envbuild.verify.subject import Subject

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
) -> list[Result]:
    """`can_run` says whether this host can run the environment. `target` overrides the lock's.

    `is_new` says that it has just been installed, so that installing it again is no remedy.
    """
    subject = Subject(prefix, target)
    can_run = can_run and subject.target.arch == host.arch()
    may_run = runtime and can_run and subject.is_in_place
    inspection = Inspection(subject, reporter, may_run=may_run, is_new=is_new)
    waivers, results = subject.checks.waive, []
    if static:
        checks = _applicable(subject, is_runtime=False).values()
        found = [_waived(result, waivers) for check in checks for result in check.run(inspection)]
        results += _abridged(found, reporter)
    if runtime:
        results += [_waived(result, waivers) for result in _runtime(inspection, can_run)]
    return results


def _applicable(subject: Subject, *, is_runtime: bool) -> dict[str, Check]:
    declared = zip(module_names(__name__), declarations(__name__, "CHECK"), strict=True)
    return {
        name: check
        for name, check in sorted(declared, key=lambda named: named[1].rank)
        if check.is_runtime == is_runtime and check.applies(subject)
    }


def _runtime(inspection: Inspection, can_run: bool) -> list[Result]:
    subject, reporter = inspection.subject, inspection.reporter
    checks, home = _applicable(subject, is_runtime=True), subject.record.runtime_prefix
    proofs = [name for name, check in checks.items() if not check.is_advice]
    if not can_run:
        reason = f"this host cannot run an environment for {subject.target.label}"
        return [could_not_run(name, reason, ON_A_NODE) for name in proofs]
    if not subject.is_in_place:
        reason = f"the environment was built to run at {home}, and lies at {subject.path}"
        remedy = f"mount or move it to {home}, or create it again in its new place"
        skipped = [Result(name, Status.SKIPPED, reason, remedy) for name in proofs]
        return [Result("paths", Status.FAILED, reason, remedy, home), *skipped]
    results: list[Result] = []
    with reporter.progress("Running checks", len(checks)) as advance:
        for name, check in checks.items():
            reporter.detail(f"checking {name}")
            results += check.run(inspection)
            advance(1)
    if finish := subject.how_to_finish:  # Until then, a failure says nothing about the recipe.
        return [r._replace(remedy=finish) if r.status == Status.FAILED else r for r in results]
    return results


def _waived(result: Result, waivers: tuple[Waiver, ...]) -> Result:
    is_fault = result.status in (Status.FAILED, Status.WARNING)
    if (is_fault or result.unproven) and (waiver := waiver_for(result.check, result.path, waivers)):
        status = Status.WARNING if is_fault else result.status
        return result._replace(status=status, waived=waiver.reason, unproven=False)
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
            prefix = "note: " if result.status == Status.PASSED else ""
            kept.append(result._replace(message=prefix + message, path=""))
    return kept


def _kind(result: Result) -> object:
    return result.check, result.status, result.owner, result.waived
