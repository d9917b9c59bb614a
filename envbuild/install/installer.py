"""Carrying out an install plan: filling a prefix with exactly what a lock names."""

from collections.abc import Callable
from contextlib import closing

from envbuild.activation.scripts import write_activation
from envbuild.errors import abridge
from envbuild.fetch.fetcher import Fetcher
from envbuild.fetch.packages import fetch_packages, with_channel_urls
from envbuild.fetch.python_indexes import private_index
from envbuild.fetch.target_python import target_markers
from envbuild.install.bytecode import Sources, added_bytecode, bytecode_command, compile_bytecode
from envbuild.install.commands import TargetCommand
from envbuild.install.conda_archive import UnpackedPackage, read_package
from envbuild.install.conda_meta import CondaMeta
from envbuild.install.frozen import freeze, mark_externally_managed
from envbuild.install.layout import Layout, lay_out, python_layout, site_packages_of
from envbuild.install.link import Linker, link_packages
from envbuild.install.plan import InstallPlan, InstallStep
from envbuild.install.post_link import has_scripts, post_link_commands, run_post_link
from envbuild.install.sharing.guard import ScriptGuard
from envbuild.install.store import StoreEntry
from envbuild.install.stores import Stores
from envbuild.install.wheels import PlacedWheel, WheelInstaller
from envbuild.lock.adopted import unmet_by_archives, unmet_needs
from envbuild.lock.model import Package
from envbuild.prefix import SITE_INDEX, InstallRecord, Prefix
from envbuild.util.files import write_file


class Installer:
    """Takes the steps of a plan in a new prefix, with one method for each step.

    The modules that build or compare wheels are slow to import, so only their steps import them.
    """

    # These are set as the install begins, or by its first step.
    stores: Stores
    wheels: WheelInstaller
    _entries: dict[str, StoreEntry]
    _linker: Linker
    layout: Layout
    guard: ScriptGuard
    _conda_meta: CondaMeta

    def __init__(self, fetcher: Fetcher, plan: InstallPlan, prefix: Prefix) -> None:
        self.fetcher, self.reporter = fetcher, fetcher.reporter
        self.plan, self.prefix = plan, prefix

    def run(self) -> list[TargetCommand]:
        """Install, and return the commands of the deferred steps, for `finish.sh`."""
        self._begin()
        actions, deferrals = self.actions(), self._deferrals()
        deferred: list[TargetCommand] = []
        with closing(self.stores):
            for step in self.plan.steps:
                if step in self.plan.deferred:
                    deferred += deferrals[step]()
                else:
                    actions[step]()
        self._end(deferred)
        return deferred

    def actions(self) -> dict[InstallStep, Callable[[], None]]:
        """Return the method that takes each step. A layer's installer adds its own."""
        return {
            InstallStep.LINK_CONDA: self._link_conda,
            InstallStep.RUN_POST_LINK: self._run_post_link,
            InstallStep.INSTALL_WHEELS: self._install_wheels,
            InstallStep.WRITE_ACTIVATION: self._write_activation,
            InstallStep.BUILD_SOURCES: self._build_sources,
            InstallStep.REFRESH_ACTIVATION: self._write_activation,
            InstallStep.SETTLE_SHARED_FILES: self._settle_shared_files,
            InstallStep.COMPILE_BYTECODE: self._compile_bytecode,
            InstallStep.NOTE_SITE_INDEX: self._note_site_index,
            InstallStep.FREEZE: self._freeze,
        }

    def _deferrals(self) -> dict[InstallStep, Callable[[], list[TargetCommand]]]:
        """Return the method that prepares each step for the target, and gives its commands."""
        return {
            InstallStep.RUN_POST_LINK: self._defer_post_link,
            InstallStep.BUILD_SOURCES: self._defer_builds,
            InstallStep.COMPILE_BYTECODE: self._defer_bytecode,
        }

    def _begin(self) -> None:
        """Give the prefix its lock and its record, and keep `gc` from the packages."""
        plan, prefix = self.plan, self.prefix
        for name, text in plan.stored.files.items():
            write_file(prefix.state / name, text)
        prefix.stored_lock = plan.stored
        prefix.record = InstallRecord(
            runtime_prefix=plan.options.runtime_prefix,
            foreign=plan.options.foreign,
            base=str(plan.base.path) if plan.base else None,
        )
        self.stores = Stores(self.fetcher, plan, prefix)

    def _link_conda(self) -> None:
        plan, options = self.plan, self.plan.options
        self._entries = self.stores.unpack_all([*plan.conda, *plan.wheels])
        located = with_channel_urls(self.fetcher, plan.lock).conda
        unpacked = [read_package(located[p.name], self._entries[p.key]) for p in plan.conda]
        self.layout = lay_out(unpacked, self._site_packages(unpacked))
        # Deferred scripts run with no guard, so they must find no hard link to the store.
        wheels = (self._entries[wheel.key] for wheel in plan.wheels)
        copy = options.copy or (options.foreign and has_scripts(self.layout, wheels))
        self._linker = Linker(self.prefix.path, copy=copy)
        link_packages(self.reporter, self._linker, self.layout, options.runtime_prefix)
        self._conda_meta = CondaMeta(self.prefix.path, plan.lock, is_copy=copy)
        self._conda_meta.write(self.layout)
        self.guard = ScriptGuard(self.reporter, self.prefix, self._linker)
        self.wheels = WheelInstaller(self.reporter, self._linker, self.prefix.record)
        if not (plan.lock.stack.is_from_recipe or plan.base):
            self._note_unmet_needs()

    def _site_packages(self, unpacked: list[UnpackedPackage]) -> str | None:
        base, python = self.plan.base, self.plan.lock.conda.get("python")
        if base and "python" in base.stored_lock.lock.conda:
            return python_layout(base.stored_lock.lock, base).library
        return site_packages_of(python, unpacked) if python else None

    def _note_unmet_needs(self) -> None:
        """Record what another tool's lock lacks. Only the archives' part is news to the user."""
        lock, depends, paths = self.plan.lock, {}, []
        for placed in self.layout.packages:
            unpacked = placed.unpacked
            depends[unpacked.package.name] = unpacked.contents.record.get("depends") or []
            paths += list(placed.declared)
        if unmet := list(unmet_by_archives(lock, depends, paths)):
            self.reporter.warning(
                f"by its packages' archives, the lock is not complete: {abridge(unmet)}"
            )
        self.prefix.record.lacks = [*unmet_needs(lock.packages), *unmet]

    def _run_post_link(self) -> None:
        if commands := self._post_link_commands():
            run_post_link(self.reporter, commands, self.prefix.path, self.guard)

    def _defer_post_link(self) -> list[TargetCommand]:
        return list(self._post_link_commands().values())

    def _post_link_commands(self) -> dict[str, TargetCommand]:
        return post_link_commands(self.layout, self.prefix, self.plan.license_variables)

    def _install_wheels(self) -> None:
        plan = self.plan
        self._warn_of_broken_limits()
        # A file that the builds need and that cannot be had should stop the install early.
        tools = [
            tool for source in plan.sources for tool in plan.lock.build_tools.get(source.name, ())
        ]
        fetch_packages(self.fetcher, plan.lock, [*plan.sources, *tools])
        layout = python_layout(plan.lock, self.prefix)
        if plan.wheels:
            self.wheels.install(
                [PlacedWheel(p.name, self._entries[p.key], layout) for p in plan.wheels]
            )
        if not self.plan.sources or InstallStep.BUILD_SOURCES in self.plan.deferred:
            self._settle_overlaps()

    def _warn_of_broken_limits(self) -> None:
        """Name each pip package that conda's metadata rules out. `lock` may not have read it."""
        from envbuild.fetch.listing import requirements_under
        from envbuild.fetch.metadata import broken_limits

        lock = self.plan.stored.lock
        stated: dict[str, list[str]] = {}
        for placed in self.layout.packages:
            stated |= requirements_under(placed.unpacked.entry.directory)
        versions = {name: package.version for name, package in lock.pip.items()}
        markers = target_markers(lock.conda["python"].version, lock.stack.target.arch)
        for limit in broken_limits(stated, versions, markers):
            self.reporter.warning(f"{limit}: to mend that, ask pip for `{limit.constraint}`")

    def _settle_overlaps(self) -> None:
        from envbuild.install.rival_wheels import settle_overlaps

        settle_overlaps(self.reporter, self.plan, self.prefix, self.wheels)

    def _write_activation(self) -> None:
        with self.guard.recording():
            write_activation(self.prefix, self.reporter, self.guard.run, self.guard.count_writes)

    def _build_sources(self) -> None:
        from envbuild.install.source_builds import build_sources

        build_sources(self.fetcher, self.plan, self.prefix, self.stores, self.wheels, self.guard)
        self._settle_overlaps()

    def _defer_builds(self) -> list[TargetCommand]:
        from envbuild.install.source_builds import prepare_builds

        return prepare_builds(self.fetcher, self.plan, self.prefix)

    def _settle_shared_files(self) -> None:
        """Link to the store again what no script changed."""
        self.guard.release()

    def _compile_bytecode(self) -> None:
        python, edited = self.plan.lock.conda["python"], self.guard.changed
        if self.prefix.python.exists():
            sources = self._unchanged_sources()
            compile_bytecode(
                self.reporter, self.stores, self._linker, python, self.layout, sources, edited
            )
        self._list_bytecode(planned_by=None)

    def _unchanged_sources(self) -> list[Sources]:
        """Return each package's files that are as the store has them."""
        conda, wheels = self.layout.packages, self.wheels.installed.values()
        return [
            *(Sources(placed.unpacked.entry, placed.verbatim) for placed in conda),
            *(Sources(wheel.entry, self.wheels.kept_by(wheel)) for wheel in wheels),
        ]

    def _defer_bytecode(self) -> list[TargetCommand]:
        python = self.plan.lock.conda["python"]
        self._list_bytecode(planned_by=python)
        return [bytecode_command(python, self.layout)]

    def _list_bytecode(self, planned_by: Package | None) -> None:
        """Add each package's `.pyc` files to its record in `conda-meta`."""
        for placed in self.layout.packages:
            if compiled := added_bytecode(placed, self.prefix.path, planned_by):
                self._conda_meta.write_record(placed, compiled)

    def _note_site_index(self) -> None:
        """Keep the address of the site's Python index for layers, unless this is an image.

        A researcher has no `channels.yaml`, and PyPI may have a stranger's project under the name
        of one of the site's.
        """
        is_in_place = self.plan.options.runtime_prefix == str(self.prefix.path)
        if is_in_place and (index := private_index(self.fetcher.channels)):
            write_file(self.prefix.path / SITE_INDEX, f"{index.recorded}\n")

    def _freeze(self) -> None:
        freeze(self.prefix)
        if not self.plan.base:  # A layer is there for pip to add to.
            mark_externally_managed(self.prefix)

    def _end(self, deferred: list[TargetCommand]) -> None:
        """Warn of what was not done, and save the record."""
        record, with_pre_link = self.prefix.record, []
        for placed in self.layout.packages:
            name = placed.unpacked.package.name
            if f"bin/.{name}-pre-link.sh" in placed.declared:
                with_pre_link.append(name)
        if with_pre_link:
            self.reporter.warning(f"pre-link scripts are never run: {abridge(with_pre_link)}")
        if clashes := [f"{path} ({name})" for path, name in record.pip_clashes.items()]:
            self.reporter.warning(
                f"wheels would overwrite conda's files, which were kept: {abridge(clashes)}"
            )
        record.skipped = [command.description for command in deferred]
        self.prefix.save(record)
