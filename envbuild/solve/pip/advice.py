"""What the admin should know of a pip solve that succeeded, or is about to start."""

import configparser
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from packaging.version import Version

from envbuild.errors import DownloadFailed, Unsatisfiable, abridge
from envbuild.fetch.fetcher import Fetcher
from envbuild.fetch.pypi import unseen_wheels
from envbuild.fetch.target_python import is_free_threaded
from envbuild.fetch.uv_messages import Refusal
from envbuild.lock.model import Lock, Package
from envbuild.lock.why import limits
from envbuild.model.stack import Stack
from envbuild.solve.pip import driver
from envbuild.solve.pip.request import PipRequest, is_barred_from_wheels
from envbuild.solve.pip.resolver import Resolved

_INDEX_KEYS = ("index-url", "extra-index-url")


def note_unused_index(fetcher: Fetcher, stack: Stack) -> None:
    """A lock must not depend on whose shell made it, so pip's own settings are not followed."""
    is_chosen = any(line.startswith(("--index-url", "--no-index")) for line in stack.pip)
    if not (is_chosen or fetcher.channels.pypi_index) and (source := next(_pip_indexes(), None)):
        fetcher.reporter.notice(
            f"the index in {source} is not used: name it as `pypi: {{index: URL}}` in channels.yaml"
        )


def _pip_indexes() -> Iterator[str]:
    """The variables and files that give pip an index. Its URL may hold a secret."""
    variables = (f"PIP_{key.upper().replace('-', '_')}" for key in _INDEX_KEYS)
    yield from filter(os.environ.get, variables)
    stated = os.environ.get("PIP_CONFIG_FILE", "")
    shared = (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":")
    folders = [os.environ.get("XDG_CONFIG_HOME") or "~/.config", *shared]
    files = [stated, "~/.pip/pip.conf", *(f"{x}/pip/pip.conf" for x in folders), "/etc/pip.conf"]
    for file in map(os.path.expanduser, [] if stated == os.devnull else files):
        parser = configparser.RawConfigParser(strict=False)
        with suppress(configparser.Error, ValueError):
            parser.read(file)
        if any(key.replace("_", "-") in _INDEX_KEYS for part in parser.values() for key in part):
            yield file


def review(fetcher: Fetcher, resolved: Resolved, unsteered: Lock, folder: Path) -> None:
    """`unsteered` is the conda half as it was before pip had a say."""
    lock, reporter = resolved.lock, fetcher.reporter
    if fault := driver.driver_fault(lock):
        if driver.is_enforced(lock.stack):
            raise Unsatisfiable(fault)
        reporter.warning(f"{fault}: these wheels cannot use a GPU")
    elif too_new := resolved.chooser.beyond_driver:
        reporter.notice(f"passed over newer wheels: {driver.describe(lock.stack, too_new)}")
    for package in lock.pip.values():
        reason = resolved.chooser.files.yanked.get(f"{package.name}=={package.version}")
        if reason is not None:
            reporter.warning(f"{package} was yanked from its index: {reason or 'no reason given'}")
    for name, extra in resolved.choice.absent_extras:
        if name in lock.provided:
            reporter.warning(
                f"conda's {name} does not declare it, so the extra '{extra}' adds nothing: "
                "list what you need of it"
            )
    if idle := [n for n in lock.stack.build if not (n in lock.pip and lock.pip[n].needs_build)]:
        reporter.warning(
            f"`build` has no effect on {abridge(idle)}, which this lock does not build from "
            f"source: a pip package needs a line such as `--no-binary {idle[0]}` for that"
        )
    for text in (*_steered(lock, unsteered), *_passed_over(fetcher, resolved, folder)):
        reporter.notice(text)
    reasons: dict[str, list[str]] = {}
    for package in (package for package in lock.pip.values() if package.needs_build):
        reasons.setdefault(_why_built(package, lock), []).append(str(package))
    for why, packages in reasons.items():
        reporter.notice(f"{abridge(packages, 12)} will be built at create time: {why}")


def _steered(lock: Lock, unsteered: Lock) -> Iterator[str]:
    moved = [
        f"{package.name} {package.version}, not {old.version}"
        + "".join(f" ({limit})" for limit in limits(lock, package)[:1])
        for name in sorted({supplier for supplier, _ in lock.provided.values()})
        if (old := unsteered.conda.get(name))
        and old.version != (package := lock.conda[name]).version
    ]
    if moved:
        yield f"to suit the pip packages, conda supplies {'; '.join(moved)}"


def _passed_over(fetcher: Fetcher, resolved: Resolved, folder: Path) -> Iterator[str]:
    """pip takes the newest version on any index, which lets a stranger replace a site's package."""
    lock, uv = resolved.lock, resolved.chooser.uv
    if not any(option == "--extra-index-url" for option, _ in uv.locations):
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
    try:
        first, best = (
            {entry["name"]: entry["version"] for entry in uv.files(folder, lines, *options)}
            for options in ((), ("--index-strategy=unsafe-best-match",))
        )
    except (Refusal, DownloadFailed) as error:
        return fetcher.reporter.detail(str(error))
    if newer := [f"{n} {best[n]}" for n in names if Version(best[n]) > Version(first[n])]:
        yield (
            f"passed over the newer {abridge(newer)} on a later index: the first index with a "
            "fitting version wins, so ask for that version to get it"
        )


def _why_built(package: Package, lock: Lock) -> str:
    if package.commit or is_barred_from_wheels(package.name, lock.stack.pip):
        return "the recipe asks for its source"
    target, python = lock.stack.target, lock.conda["python"].version
    python += " (free-threaded)" if is_free_threaded(lock) else ""
    text = f"there is no wheel for {target.arch}, glibc {target.glibc} and Python {python}"
    return f"{text}, or none in reach: {unseen}" if (unseen := unseen_wheels(lock)) else text
