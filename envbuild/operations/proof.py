"""Checking an installed environment, and recording what that leaves unproven."""

from contextlib import suppress
from typing import NamedTuple

from envbuild.activation.oneapi import missing_oneapi, required_oneapi
from envbuild.install.seal import Doubt, Seal
from envbuild.install.settings import can_run
from envbuild.prefix import Prefix
from envbuild.report import Reporter
from envbuild.verify.results import Result, Status


class Proof(NamedTuple):
    results: list[Result]
    doubts: list[Doubt]


def prove(reporter: Reporter, prefix: Prefix, hint: str) -> Proof:
    """Run the checks that this host can run. Raises `CheckFailed`, with `hint`, if one fails."""
    from envbuild.operations.verify import check

    results = check(reporter, prefix, hint=hint)
    doubts = [*_lacks(prefix), *_of_results(results)]
    if prefix.is_proven_by_finishing:
        doubts = [doubt for doubt in doubts if not doubt.is_for_a_node]
    return Proof(results, doubts)


def needs_checks(prefix: Prefix) -> bool:
    """Whether a sealed environment was never checked, or could now be proven further."""
    seal = Seal(prefix)
    if not seal.is_verified:
        return True
    if not any(doubt.is_for_a_node for doubt in seal.recorded_doubts) or prefix.steps_left:
        return False
    return prefix.is_proven_by_finishing or can_run(prefix.stored_lock.stack.target)


def prove_late(reporter: Reporter, prefix: Prefix) -> Proof:
    """Check a sealed environment, and record the outcome if this user may."""
    seal = Seal(prefix)
    came = "it was unproven" if seal.is_verified else "it came with --no-verify"
    proof = prove(reporter, prefix, f"{came}, and stays as it is until you roll back or replace it")
    if not seal.is_verified or proof.doubts != seal.recorded_doubts:
        with suppress(PermissionError):  # Another admin's is just checked again next time.
            install = prefix.stored_lock.stack.target.install
            seal.record_checks(install, verified=True, doubts=proof.doubts)
    return proof


def _lacks(prefix: Prefix) -> list[Doubt]:
    stack = prefix.stored_lock.stack
    remedy = "add it to the file, or make a recipe of the file with `envbuild import`"
    doubts = [Doubt(line, remedy, False) for line in prefix.record.lacks]
    if not prefix.record.oneapi:
        is_here = can_run(stack.target)
        if missing := missing_oneapi(stack) if is_here else required_oneapi(stack):
            remedy = "install oneAPI, or give its place as the target's `oneapi_root`"
            what = f"oneAPI's {', '.join(missing)} was not found"
            doubts.append(Doubt(what, remedy if is_here else "", True))
    return doubts


def _of_results(results: list[Result]) -> list[Doubt]:
    """Checks that one cause held up share a line."""
    from envbuild.verify.child import ON_A_NODE, WHERE_IT_IS

    alike: dict[str, list[Result]] = {}
    for result in results:
        if result.unproven:
            alike.setdefault(result.message, []).append(result)
    doubts = []
    for message, (first, *others) in alike.items():
        checks = ", ".join(result.check for result in (first, *others))
        remedy = "" if first.remedy in (ON_A_NODE, WHERE_IT_IS) else first.remedy
        doubts.append(Doubt(f"{checks}: {message}", remedy, first.status is Status.SKIPPED))
    return doubts
