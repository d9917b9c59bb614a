"""Filling a prefix with exactly what a lock names."""

from envbuild.activation.scripts import write_activation
from envbuild.errors import InstallFailed, abridge
from envbuild.fetch.fetcher import Fetcher
from envbuild.fetch.locations import with_channel_urls
from envbuild.install.bytecode import added_bytecode, bytecode_step, compile_bytecode
from envbuild.install.conda_meta import CondaMeta, freeze
from envbuild.install.externally_managed import mark_externally_managed
from envbuild.install.isolation.guard import Guard
from envbuild.install.layout import Layout, lay_out, site_packages_of
from envbuild.install.licenses import consent
from envbuild.install.link import link
from envbuild.install.post_link import has_scripts, post_link_steps, run_post_link
from envbuild.install.settings import Settings
from envbuild.install.shared_files import date_by_content
from envbuild.install.site_index import record_site_index
from envbuild.install.steps import Step
from envbuild.install.store import unpack_all
from envbuild.install.usage import note_usage
from envbuild.lock.adopted import unmet_by_archives, unmet_needs
from envbuild.lock.model import Lock
from envbuild.lock.stored import StoredLock
from envbuild.prefix import InstallRecord, Prefix
from envbuild.report import Reporter
from envbuild.util.files import remove, write_file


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
    pending = _Assembly(fetcher, lock, prefix, settings).run(accepted)
    if settings.runtime_prefix == str(prefix.path):  # An image leaves the site.
        record_site_index(prefix, fetcher.channels)
    if settings.frozen:
        freeze(prefix.path)
        mark_externally_managed(prefix)
    prefix.record.skipped = [step.description for step in pending]
    prefix.save(prefix.record)
    return pending


class _Assembly:
    def __init__(self, fetcher: Fetcher, lock: Lock, prefix: Prefix, settings: Settings) -> None:
        self._fetcher, self._lock, self._prefix, self._settings = fetcher, lock, prefix, settings
        self._reporter = fetcher.reporter
        self._python = lock.conda.get("python")
        # Holds the packages that a read-only cache has only as archives.
        self._own_store = prefix.state / ".unpacked"
        self._pending: list[Step] = []

    def run(self, accepted: dict[str, str]) -> list[Step]:
        layout = self._link()
        self._prefix.record.lacks = _unmet_needs(self._reporter, layout, self._lock)
        guard = Guard(self._reporter, self._prefix, layout)
        if scripts := post_link_steps(layout, self._prefix, accepted):
            if self._settings.foreign:
                self._pending += scripts.values()
            else:
                run_post_link(self._reporter, scripts, self._prefix.path, guard)
        builds = self._install_wheels()
        self._write_activation(guard)
        if self._settings.foreign:
            self._pending += builds.values()
        elif builds:
            self._build(builds)
            self._write_activation(guard)
        guard.release()
        if self._lock.stack.target.install.read_only:
            date_by_content(self._prefix)
        self._compile(layout, guard.changed)
        remove(self._own_store)
        _warn_of_leftovers(self._reporter, layout, self._prefix)
        return self._pending

    def _link(self) -> Layout:
        settings, lock = self._settings, self._lock
        # Of two unrelated packages with one path, the newer should win: an old build that still
        # holds a library that was later split off would break all that needs the new library.
        oldest_first = sorted(lock.conda.values(), key=lambda package: package.timestamp or 0)
        packages = lock.in_dependency_order(oldest_first)
        unpacked = unpack_all(
            self._fetcher, lock, packages, scratch=self._own_store, again=settings.rebuild
        )
        located = with_channel_urls(self._fetcher, lock).conda
        unpacked = [each._replace(package=located[each.package.name]) for each in unpacked]
        layout = lay_out(unpacked, self._python and site_packages_of(self._python, unpacked))
        if settings.foreign and has_scripts(layout):  # They will run later, with no guard.
            settings = settings._replace(copy=True)
        link(self._reporter, layout, self._prefix.path, settings)
        self._conda_meta = CondaMeta(self._prefix.path, lock, is_copy=settings.copy)
        self._conda_meta.write(layout)
        return layout

    def _install_wheels(self) -> dict[str, Step]:
        if not self._lock.pip:
            return {}
        from envbuild.install.pip_packages import install_wheels

        return install_wheels(self._fetcher, self._lock, self._prefix)

    def _build(self, builds: dict[str, Step]) -> None:
        from envbuild.install.pip_packages import build_packages

        reuse = not self._settings.rebuild
        build_packages(self._fetcher, self._lock, self._prefix, builds, reuse=reuse)

    def _write_activation(self, guard: Guard) -> None:
        with guard.recording():
            write_activation(self._prefix, self._reporter, guard.run, guard.count_writes)

    def _compile(self, layout: Layout, edited: set[str]) -> None:
        if not (self._settings.pyc and self._python and layout.site_packages):
            return
        step = bytecode_step(self._settings.runtime_prefix, self._python, layout.site_packages)
        if self._settings.foreign:
            self._pending.append(step)
        elif self._prefix.python.exists():
            compile_bytecode(self._reporter, step, self._python, layout, self._prefix.path, edited)
        planned_by = self._python if self._settings.foreign else None
        for placed in layout.packages:
            if compiled := added_bytecode(placed, self._prefix.path, planned_by):
                self._conda_meta.write_record(placed, compiled)


def _unmet_needs(reporter: Reporter, layout: Layout, lock: Lock) -> list[str]:
    """Return what another tool's lock lacks. Only the archives' part is news to the user."""
    if lock.stack.is_solved:
        return []
    archives = (placed.unpacked for placed in layout.packages)
    depends = {each.package.name: each.contents.record.get("depends") or [] for each in archives}
    paths = (path for placed in layout.packages for path in placed.declared)
    if unmet := list(unmet_by_archives(lock, depends, paths)):
        reporter.warning(f"by its packages' archives, the lock is not complete: {abridge(unmet)}")
    return [*unmet_needs(lock.packages), *unmet]


def _warn_of_leftovers(reporter: Reporter, layout: Layout, prefix: Prefix) -> None:
    packages = {placed.unpacked.package.name: placed.declared for placed in layout.packages}
    if early := [name for name, paths in packages.items() if f"bin/.{name}-pre-link.sh" in paths]:
        reporter.warning(f"pre-link scripts are never run: {abridge(early)}")
    if clashes := [f"{path} ({name})" for path, name in prefix.record.pip_clashes.items()]:
        reporter.warning(
            f"wheels would overwrite conda's files, which were kept: {abridge(clashes)}"
        )
