"""The `built` check: a package that was built from source has what it says it needs.

`lock` asks the source on another Python, or cannot ask it at all, so only the build knows.
"""

from collections.abc import Iterator
from importlib.metadata import distributions

from envbuild.model.requirements import canonical_name
from envbuild.verify.check import Check, Inspection
from envbuild.verify.results import Result, Status, or_passed
from envbuild.verify.subject import Subject


def _run(inspection: Inspection) -> list[Result]:
    findings = list(_lacks(inspection.subject))
    return or_passed("built", findings, "what was built from source has its dependencies")


def _lacks(subject: Subject) -> Iterator[Result]:
    from envbuild.fetch.metadata import readable_requirements
    from envbuild.fetch.target_python import target_markers

    lock = subject.lock
    assert lock is not None
    folders = [*subject.site_packages]
    folders += subject.base.glob("lib/python*/site-packages") if subject.base else ()
    found = distributions(path=list(map(str, folders)))
    installed = {canonical_name(each.metadata["Name"] or ""): each for each in found}
    present = {*installed, *lock.pip, *lock.provided, *map(canonical_name, lock.conda)}
    markers = target_markers(lock.conda["python"].version, subject.target.arch) | {"extra": ""}
    for name in (name for name in installed if name in lock.pip and lock.pip[name].needs_build):
        for need in readable_requirements(installed[name].requires or []):
            applies = need.marker is None or need.marker.evaluate(markers)
            if applies and canonical_name(need.name) not in present:
                message = f"{name} needs {need.name}, which the environment lacks"
                remedy = f"list {need.name} under `pip`"
                yield Result(
                    "built", Status.WARNING, message, remedy, need.name, name, unproven=True
                )


def _applies(subject: Subject) -> bool:
    """Until an environment is finished, its sources are not built."""
    lock = subject.lock
    has_sources = lock is not None and any(each.needs_build for each in lock.pip.values())
    return has_sources and not subject.how_to_finish


CHECK = Check(_run, _applies, rank=56)
