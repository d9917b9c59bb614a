"""The notices and warnings around a pip solve that succeeds."""

import re
from collections.abc import Iterator
from pathlib import Path

from packaging.version import Version

from envbuild.config.pip_settings import pip_setting
from envbuild.errors import DownloadFailed, abridge, nearest
from envbuild.fetch.fetcher import Fetcher
from envbuild.fetch.python_indexes import PythonIndex, StackIndexes
from envbuild.fetch.target_python import is_free_threaded
from envbuild.fetch.uv import unseen_wheels
from envbuild.fetch.uv_messages import UvRefusal
from envbuild.lock.model import Lock, Package
from envbuild.lock.why import limits
from envbuild.model.indexes import pinned_index
from envbuild.solve.pip.request import PipRequest, is_barred_from_wheels
from envbuild.solve.pip.resolver import PipSolution


def note_pips_settings(fetcher: Fetcher, lock: Lock) -> None:
    """Say where pip's own settings make the lock depend on whose shell made it."""
    if fetcher.channels.stated_python_index or not StackIndexes(fetcher, lock).follows_default:
        return
    if (own := fetcher.channels.pips_index) and not PythonIndex(own.location).is_pypi:
        fetcher.reporter.notice(
            f"the Python index is the one in {own.source}: name it as `pypi: {{index: URL}}` in "
            "channels.yaml, and everyone locks from it"
        )
    if extra := pip_setting("extra-index-url"):
        fetcher.reporter.notice(
            f"the extra-index-url in {extra.source} is not used: for a package that must come "
            "from there, name that index under the recipe's `indexes`"
        )


def report_pip_solution(
    fetcher: Fetcher, resolved: PipSolution, unconstrained: Lock, folder: Path
) -> None:
    """Report what the admin should know of a solution, and refuse one that belies its name.

    `unconstrained` is the conda half as it was before pip had a say.
    """
    lock, chooser, reporter = resolved.lock, resolved.chooser, fetcher.reporter
    resolved.gpus.report()
    for package in lock.pip.values():
        reason = chooser.files.yanked.get(f"{package.name}=={package.version}")
        if reason is not None:
            reporter.warning(f"{package} was yanked from its index: {reason or 'no reason given'}")
    for limit in resolved.heeded:
        reporter.notice(f"kept to {limit.constraint}, as the metadata of conda's {limit.user} asks")
    for limit in resolved.broken:
        reporter.warning(f"{limit}, as the pip packages cannot be solved within that")
    for name, extra in resolved.choice.absent_extras:
        if name in lock.provided:
            reporter.warning(
                f"conda's {name} does not declare it, so the extra '{extra}' adds nothing: "
                "list what you need of it"
            )
    for name in sorted(lock.stack.indexes.keys() - lock.pip.keys() - chooser.given.keys()):
        unpinned = [n for n in lock.pip if not pinned_index(lock.stack.indexes, n)]
        if not re.search(r"[*?]", name) and (meant := nearest(name, unpinned)):
            reporter.warning(f"`indexes` names {name}, which is not locked: is {meant} meant?")
    for text in (*_conda_moves(lock, unconstrained), *_passed_over(fetcher, resolved, folder)):
        reporter.notice(text)
    reasons: dict[str, list[str]] = {}
    for package in (package for package in lock.pip.values() if package.needs_build):
        reasons.setdefault(_why_built(package, lock), []).append(str(package))
    for why, packages in reasons.items():
        reporter.notice(f"{abridge(packages, 12)} will be built at create time: {why}")


def _conda_moves(lock: Lock, unconstrained: Lock) -> Iterator[str]:
    """Say which conda packages changed version to suit pip's."""
    moved = [
        f"{package.name} {package.version}, not {old.version}"
        + "".join(f" ({limit})" for limit in limits(lock, package)[:1])
        for name in sorted({supplier for supplier, _ in lock.provided.values()})
        if (old := unconstrained.conda.get(name))
        and old.version != (package := lock.conda[name]).version
    ]
    if moved:
        yield f"to suit the pip packages, conda supplies {'; '.join(moved)}"


def _passed_over(fetcher: Fetcher, resolved: PipSolution, folder: Path) -> Iterator[str]:
    """Say which packages have a newer version on a later index, which pip would take.

    PyPI is not asked only to say so.
    """
    lock, uv = resolved.lock, resolved.chooser.uv
    if not uv.router.has_choices:
        return
    names = [name for name in lock.pip if resolved.choice.version(name)]
    request = PipRequest(lock)
    lines = [
        *(f"{name}>={Version(lock.pip[name].version).public}" for name in names),
        *(w.text for w in request.wanted if w.name in names),
        *(
            f"{name}{specifier}"
            for package in lock.pip.values()
            for name, specifier in package.dependencies.items()
            if name in names and specifier != "*"
        ),
    ]

    def versions() -> dict[str, str]:
        return {release.name: release.version for release in uv.releases(folder, lines)}

    try:
        first = versions()
        uv.router.merges_all = True
        best = versions()
    except (UvRefusal, DownloadFailed) as error:
        return fetcher.reporter.detail(str(error))
    finally:
        uv.router.merges_all = False
    if newer := [f"{n} {best[n]}" for n in names if Version(best[n]) > Version(first[n])]:
        yield (
            f"passed over the newer {abridge(newer)} on a later index: the first index with a "
            "fitting version wins, so ask for that version to get it"
        )


def _why_built(package: Package, lock: Lock) -> str:
    if package.commit or is_barred_from_wheels(package.name, lock.stack):
        return "the recipe asks for its source"
    target, python = lock.stack.target, lock.conda["python"].version
    python += " (free-threaded)" if is_free_threaded(lock) else ""
    text = f"there is no wheel for {target.arch}, glibc {target.glibc} and Python {python}"
    return f"{text}, or none in reach: {unseen}" if (unseen := unseen_wheels(lock)) else text
