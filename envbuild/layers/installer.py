"""Filling one generation of a layer: the steps of the install plan that only a layer has."""

import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from envbuild.errors import abridge
from envbuild.fetch.fetcher import Fetcher
from envbuild.install.installer import Installer
from envbuild.install.options import InstallOptions
from envbuild.install.plan import InstallStep, make_plan
from envbuild.layers import editables
from envbuild.layers.base import LayerBase
from envbuild.layers.carry_over import CarryOver
from envbuild.layers.links import BaseLinks
from envbuild.layers.requested import LayerRequest
from envbuild.layers.scripts import R_LIBRARY, write_activation, write_library_list
from envbuild.lock.stored import StoredLock
from envbuild.prefix import Prefix
from envbuild.util.files import write_file


@dataclass(frozen=True)
class LayerContents:
    """What a generation of a layer is to hold. Its lock has the base's packages too."""

    base: LayerBase
    request: LayerRequest
    stored: StoredLock
    # The editable projects that need no new build, each to the directory of its wheel.
    editable_wheels: Mapping[str, Path]


class LayerInstaller(Installer):
    """Fills `prefix`, which is to replace the layer's generation `old`, if it has one."""

    def __init__(
        self,
        fetcher: Fetcher,
        contents: LayerContents,
        prefix: Prefix,
        old: Prefix | None,
        *,
        verify: bool,
    ) -> None:
        base = contents.base
        options = InstallOptions(
            runtime_prefix=str(prefix.path),
            pyc=False,
            # Its owner may edit a layer or change its modes, which must reach nothing else.
            copy=True,
            by_content=verify,
            # A cached wheel may name another generation of the base.
            reuse_wheels=old is not None and old.record.base == str(base.path),
            frozen=True,
        )
        super().__init__(fetcher, make_plan(contents.stored, options, base.prefix), prefix)
        self._contents, self._base, self._old = contents, base, old
        self._links = BaseLinks(base, prefix.path)

    def actions(self) -> dict[InstallStep, Callable[[], None]]:
        return super().actions() | {
            InstallStep.MAKE_VENV: self._make_venv,
            InstallStep.LINK_BASE_PROGRAMS: self._link_base_programs,
            InstallStep.MAKE_USERS_DIRECTORIES: self._make_users_directories,
            InstallStep.WRITE_ACTIVATION: self._write_layers_activation,
            InstallStep.INSTALL_EDITABLES: self._install_editables,
            InstallStep.CARRY_USERS_PACKAGES: self._carry_users_packages,
            InstallStep.LINK_REST_OF_BASE: self._link_rest_of_base,
        }

    def carry_users_files(self) -> None:
        """Carry over the owner's other files. Call it once the manifest is written."""
        if self._carry_over:
            self._carry_over.carry_the_rest()

    @cached_property
    def _carry_over(self) -> CarryOver | None:
        return CarryOver(self.reporter, self._old, self.prefix, self._base) if self._old else None

    def _make_venv(self) -> None:
        """Make the layer a virtual environment of the base's Python, and a library of its R."""
        base, path = self._base, self.prefix.path
        if (base.path / R_LIBRARY).is_dir():  # Else R would install through a link, in the base.
            (path / R_LIBRARY).mkdir(parents=True, exist_ok=True)
        if base.site_packages:
            (path / base.site_packages).mkdir(parents=True, exist_ok=True)
            lines = [
                f"home = {base.path / 'bin'}",
                "include-system-site-packages = true",
                f"version = {self.plan.lock.conda['python'].version}",
            ]
            write_file(path / "pyvenv.cfg", "\n".join([*lines, ""]))
            self._links.made.append("pyvenv.cfg")

    def _link_base_programs(self) -> None:
        if rivals := self._links.drop_rival_libraries():
            self.reporter.warning(f"the base's {abridge(rivals)} serve in place of the layer's")
        self._links.add_programs()

    def _make_users_directories(self) -> None:
        if self._carry_over:
            self._carry_over.make_directories()

    def _write_layers_activation(self) -> None:
        with self.guard.recording():
            write_activation(self.prefix, self._base, self.reporter, self.guard)

    def _install_editables(self) -> None:
        prefix, lock = self.prefix, self.plan.stored.lock
        for project in self._contents.request.editables:
            if kept := self._contents.editable_wheels.get(project.name):
                shutil.copytree(kept, editables.wheel_directory(prefix, project))
            else:
                editables.build_wheel(self.fetcher, project, prefix, lock)
            editables.install(self.wheels, project, prefix, lock)

    def _carry_users_packages(self) -> None:
        if self._carry_over:
            self._carry_over.carry_packages(self._links)

    def _link_rest_of_base(self) -> None:
        self._links.add_the_rest()
        self.prefix.record.base_files = sorted(self._links.made)
        write_library_list(self.prefix, self._base)  # Builds and links have added to it.
