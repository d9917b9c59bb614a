"""The errors that say why a stack's pip packages cannot be locked."""

from collections.abc import Iterable

from envbuild.errors import NoFittingBuild, Unsatisfiable, abridge, last_lines, nearest
from envbuild.fetch.fetcher import Fetcher
from envbuild.fetch.uv import unseen_wheels
from envbuild.fetch.uv_messages import UvRefusal
from envbuild.lock.model import Lock
from envbuild.model.requirements import DEAD_NAMES, canonical_name
from envbuild.solve.pip.files import InspectedFile
from envbuild.solve.pip.gpu_review import explain_ruled_out, what_would_fit
from envbuild.solve.pip.request import PipRequest, TargetRequirement
from envbuild.solve.pip.versions import VersionChooser


def refuse_hopeless(request: PipRequest) -> None:
    """Refuse a Python other than CPython, and names that no longer install from PyPI."""
    if other := request.other_implementation:
        raise Unsatisfiable(
            f"pip packages can be locked for CPython only, and this Python is {other}",
            hint="take them from conda under `dependencies`, or use CPython",
        )
    for wanted in request.wanted:
        if wanted.name in DEAD_NAMES and "@" not in wanted.text:
            raise Unsatisfiable(
                f"'{wanted.name}' is a dead name on PyPI: it no longer installs",
                place=wanted.line.place,
                hint=f"write {DEAD_NAMES[str(wanted.name)]} in its place",
            )


def unknown_extra(wanted: TargetRequirement, item: InspectedFile, extra: str) -> Unsatisfiable:
    """Return the error for an extra that a wheel does not have. pip only warns of one."""
    known = sorted(item.extras)
    meant = nearest(canonical_name(extra), known)
    listed = f"its extras are: {', '.join(known)}" if known else "remove it"
    return Unsatisfiable(
        f"{item.package} has no extra '{extra}'",
        place=wanted.line.place,
        hint=f"did you mean '{meant}'? {listed}" if meant else listed,
    )


def refuse_undated(lock: Lock, chooser: VersionChooser) -> None:
    """Refuse files with no upload date, for which `exclude_newer` cannot keep its promise."""
    pip = (package for package in lock.downloads if package.manager == "pip")
    if undated := list(filter(chooser.uv.router.is_undated, pip)):
        raise Unsatisfiable(
            f"exclude_newer cannot be applied to {abridge(map(str, undated))}: "
            "the index gives no upload dates",
            hint="use an index that has dates, or exempt by name or pattern, as in "
            + _exemption(lock, (package.name for package in undated)),
        )


def _exemption(lock: Lock, names: Iterable[str]) -> str:
    """Return the `exclude_newer` setting that would exempt these names too."""
    exempt = (*lock.stack.exclude_newer_except, *sorted(set(names)))
    listed = ", ".join(f'"{name}"' if "*" in name or "?" in name else name for name in exempt)
    date = str(lock.stack.exclude_newer).removesuffix("T00:00:00+00:00")
    return f"`exclude_newer: {{date: {date}, except: [{listed}]}}`"


def index_hints(refusal: UvRefusal, lock: Lock, chooser: VersionChooser) -> list[str]:
    """Return hints about the files that uv was not offered, and so cannot mention."""
    router, names = chooser.uv.router, refusal.names
    hints = [
        f"PyPI's {name} is another project than the one of that name elsewhere: {clash.hint}"
        for name, clash in sorted(router.refused_on_pypi.items())
        if name in names
    ]
    hints += [
        f"`indexes` takes {name} from {index} alone"
        for name in sorted(names & router.routed)
        if (index := router.indexes.pinned(name))
    ]
    if hidden := router.too_new & names:
        hints.append(f"exclude_newer hides files, which {_exemption(lock, hidden)} would allow")
    return hints


def explain_refusal(
    fetcher: Fetcher, refusal: UvRefusal, lock: Lock, chooser: VersionChooser
) -> Unsatisfiable:
    """Return uv's refusal as an error, with what envbuild ruled out and what conda fixed."""
    target, python, names = lock.stack.target, chooser.uv.python, refusal.names
    if exhausted := explain_ruled_out(chooser.builds, chooser.builds.without_builds(names)):
        name, reasons = next(iter(exhausted.items()))
        lines = [f"no build of {name} for Python {python} suits {lock.stack.variant}:"]
        lines += [f"  {name} {reason}" for reason in reasons]
        hints = [what_would_fit(fetcher, lock, name), *index_hints(refusal, lock, chooser)]
        return _no_fitting_build(name, lines, hints, refusal, chooser)
    abi = " and a free-threaded Python" if chooser.uv.is_free_threaded else ""
    lines = [
        f"{pin} has Requires-Python {required}, and the lock has Python {python}"
        if required
        else f"{pin} has no file for {target.arch} with glibc {target.glibc}{abi}"
        for pin, required in chooser.files.unfit.items()
        if pin.partition("==")[0] in names
    ][:3]
    hints = index_hints(refusal, lock, chooser)
    if sources := sorted(chooser.uv.from_source & names):
        hints.append(
            f"the build settings of {abridge(sources)} apply only to a build from source, "
            "so a wheel will not do"
        )
    if ruled_out := explain_ruled_out(chooser.builds, names):
        lines += [f"{name} {reason}" for name in ruled_out for reason in ruled_out[name]]
        hints.append(what_would_fit(fetcher, lock, next(iter(ruled_out))))
    lines.append(
        f"the pip packages cannot be resolved for Python {python} on "
        f"{target.arch} with glibc {target.glibc}:"
    )
    said = str(refusal).strip().splitlines()
    lines.append(last_lines("\n".join(said if len(said) < 13 else [*said[:5], *said[-7:]]), 12))
    in_the_way = {name: by for name, by in chooser.provided.items() if refusal.limits(name)}
    lines += [
        f"  conda supplies {name} {version} (its package {by}), which pip may not replace"
        for name, (by, version) in in_the_way.items()
    ]
    if in_the_way:
        suppliers = ", ".join(by for by, _ in in_the_way.values())
        hints.append(
            f"the channels and the recipe's pins allow no version of {suppliers} that you need"
        )
    if "platform" in names and (unseen := unseen_wheels(lock)):
        hints.append(f"{unseen}: take another release, or build it with `--no-binary`")
    unbuilt = (refusal.unbuilt or "").replace("=", " ").partition(" ")[0]
    if unbuilt in DEAD_NAMES:
        hints.append(f"{unbuilt} is a dead name: use {DEAD_NAMES[unbuilt]}")
    elif unbuilt:
        hints.append(
            "if its build imports the environment's packages, add "
            f"`build: {{{unbuilt}: {{isolation: false}}}}`"
        )
    if ruled_out:
        return _no_fitting_build(next(iter(ruled_out)), lines, hints, refusal, chooser)
    return Unsatisfiable("\n".join(lines), hint="; ".join(hints), details=str(refusal))


def _no_fitting_build(
    name: str, lines: list[str], hints: list[str], refusal: UvRefusal, chooser: VersionChooser
) -> NoFittingBuild:
    error = NoFittingBuild("\n".join(lines), hint="; ".join(hints), details=str(refusal))
    error.too_new = name if chooser.builds.may_fit_if_older(name) else None
    return error
