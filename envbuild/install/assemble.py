"""Filling a prefix with exactly what a lock names."""

from envbuild.activation.scripts import write_activation
from envbuild.errors import InstallFailed, abridge
from envbuild.fetch.fetcher import Fetcher
from envbuild.fetch.locations import with_channel_urls
from envbuild.install.bytecode import KeptBytecode, bytecode_step
from envbuild.install.licenses import consent
from envbuild.install.link import link
from envbuild.install.post_link import has_post_link, post_link_steps, run_post_link
from envbuild.install.settings import Settings
from envbuild.install.steps import Step, run_step
from envbuild.install.store import Unpacked, unpack_all
from envbuild.install.usage import note_usage
from envbuild.lock.model import Lock, Package
from envbuild.lock.stored import StoredLock
from envbuild.prefix import InstallRecord, Prefix
from envbuild.util.files import write_file


def assemble(
    fetcher: Fetcher, stored: StoredLock, prefix: Prefix, settings: Settings
) -> list[Step]:
    """Returns the steps that are left for the target, which only a foreign install has."""
    lock = stored.lock
    accepted = consent(lock, settings.accept_license)
    if lock.pip and "python" not in lock.conda:
        raise InstallFailed("the lock has pip packages, and no Python to install them for")
    for name, text in stored.files.items():
        write_file(prefix.state / name, text)
    prefix.stored_lock = stored
    prefix.record = InstallRecord(runtime_prefix=settings.runtime_prefix, foreign=settings.foreign)
    note_usage(fetcher.cache, prefix.path, lock)
    unpacked = unpack_all(fetcher, lock)
    # A script could edit any file in place, and through a hard link the published generation.
    settings = settings._replace(copy=settings.copy or has_post_link(unpacked))
    link(fetcher.reporter, with_channel_urls(fetcher, lock), unpacked, prefix, settings)
    scripts = post_link_steps(lock, prefix, accepted)
    pending = list(scripts.values()) if settings.foreign else []
    if not settings.foreign:
        run_post_link(fetcher.reporter, scripts, prefix)
    builds: dict[str, Step] = {}
    if lock.pip:
        from envbuild.install.pip_packages import install_wheels

        builds = install_wheels(fetcher, lock, prefix)
    write_activation(prefix, fetcher.reporter)
    if settings.foreign:
        pending += builds.values()
    elif builds:
        from envbuild.install.pip_packages import build_packages

        build_packages(fetcher, lock, prefix, builds)
        write_activation(prefix, fetcher.reporter)
    if settings.pyc and (python := lock.conda.get("python")):
        if settings.foreign:
            pending.append(bytecode_step(settings.runtime_prefix, python))
        elif prefix.python.exists():
            _compile(fetcher, python, [] if settings.copy else list(unpacked.values()), prefix)
    prefix.record.skipped = [step.description for step in pending]
    _warn_of_leftovers(fetcher, lock, prefix)
    prefix.save(prefix.record)
    return pending


def _compile(fetcher: Fetcher, python: Package, shared: list[Unpacked], prefix: Prefix) -> None:
    with fetcher.reporter.progress("Compiling .pyc files", 1) as advance:
        kept = (KeptBytecode(unpacked, python, prefix.path) for unpacked in shared)
        lacking = [bytecode for bytecode in kept if not bytecode.restore()]
        try:
            run_step(bytecode_step(str(prefix.path), python), prefix.path)
        except InstallFailed as error:  # The checks judge whether Python works at all.
            fetcher.reporter.warning(error.message)
        else:
            for bytecode in lacking:
                bytecode.keep()
        advance(1)


def _warn_of_leftovers(fetcher: Fetcher, lock: Lock, prefix: Prefix) -> None:
    if early := [
        name for name in lock.conda if (prefix.path / f"bin/.{name}-pre-link.sh").exists()
    ]:
        fetcher.reporter.warning(f"pre-link scripts are never run: {abridge(early)}")
    if clashes := [f"{path} ({name})" for path, name in prefix.record.pip_clashes.items()]:
        fetcher.reporter.warning(
            f"wheels would overwrite conda's files, which were kept: {abridge(clashes)}"
        )
