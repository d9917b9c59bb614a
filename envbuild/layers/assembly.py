"""Filling one generation of a layer with what its lock has and its base lacks."""

import shutil
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from envbuild.errors import abridge
from envbuild.fetch.fetcher import Fetcher
from envbuild.install.conda_meta import CondaMeta, freeze
from envbuild.install.isolation.guard import Guard
from envbuild.install.layout import Layout, lay_out, site_packages_of
from envbuild.install.link import link
from envbuild.install.pip_packages import build_packages, install_wheels
from envbuild.install.post_link import post_link_steps, run_post_link
from envbuild.install.settings import Settings
from envbuild.install.store import unpack_all
from envbuild.install.usage import note_usage
from envbuild.layers import editables
from envbuild.layers.base import Base
from envbuild.layers.carrying import Carrier
from envbuild.layers.links import Links
from envbuild.layers.scripts import R_LIBRARY, write_activation
from envbuild.layers.wishes import Wishes
from envbuild.lock.model import Lock, Package
from envbuild.lock.stored import StoredLock
from envbuild.prefix import InstallRecord, Prefix
from envbuild.util.files import remove, write_file

_FROZEN_MESSAGE = "This is a layer. Add conda packages with `envbuild extend DIR --conda SPEC`."


def additions(lock: Lock, base: Base) -> list[Package]:
    held = base.stored.lock
    return [
        p for p in lock.packages if p.name not in (held.pip if p.manager == "pip" else held.conda)
    ]


class Assembly:
    """Installers write through links, so the base's directories are linked last of all."""

    def __init__(self, fetcher: Fetcher, base: Base, stored: StoredLock, prefix: Prefix) -> None:
        self._fetcher, self._base, self._stored, self._prefix = fetcher, base, stored, prefix
        self._lock, self._reporter = stored.lock, fetcher.reporter
        self._own = additions(self._lock, base)
        self._links = Links(base, prefix.path)
        self._carrier: Carrier | None = None

    def run(self, wishes: Wishes, wheels: Mapping[str, Path], old: Prefix | None) -> None:
        """`wheels` has the directories of the editable projects that need no new build."""
        fetcher, prefix = self._fetcher, self._prefix
        self._write_records(wishes)
        layout = self._link_conda()
        pip_lock = self._pip_lock()
        builds = install_wheels(fetcher, pip_lock, prefix) if pip_lock.pip else {}
        if rivals := self._links.drop_rival_libraries():
            self._reporter.warning(f"the base's {abridge(rivals)} serve in place of the layer's")
        self._links.add_programs()
        self._carrier = Carrier(self._reporter, old, prefix, self._base) if old else None
        self._run_scripts(layout)
        if builds:  # An earlier wheel may name another generation of the base.
            is_same_base = old is not None and old.record.base == str(self._base.path)
            build_packages(fetcher, pip_lock, prefix, builds, reuse=is_same_base)
        for project in wishes.editables:
            if project.name in wheels:
                shutil.copytree(wheels[project.name], editables.wheel_directory(prefix, project))
            else:
                editables.build_wheel(fetcher, project, prefix, self._lock)
            editables.install(fetcher, project, prefix, self._lock)
        if self._carrier:
            self._carrier.carry_packages(self._links)
        self._links.add_the_rest()
        freeze(prefix.path, _FROZEN_MESSAGE)
        prefix.record.base_files = sorted(self._links.made)
        prefix.save(prefix.record)

    def add_owners_files(self) -> None:
        """Call it once the generation is checked and sealed."""
        if self._carrier:
            self._carrier.carry_the_rest()

    def _write_records(self, wishes: Wishes) -> None:
        prefix, base = self._prefix, self._base
        for name, text in self._stored.files.items():
            write_file(prefix.state / name, text)
        wishes.save(prefix)
        prefix.stored_lock = self._stored
        prefix.record = InstallRecord(runtime_prefix=str(prefix.path), base=str(base.path))
        note_usage(self._fetcher.cache, prefix.path, replace(self._lock, packages=tuple(self._own)))

    def _link_conda(self) -> Layout:
        prefix, base, lock = self._prefix, self._base, self._lock
        packages = lock.in_dependency_order(p for p in self._own if p.manager == "conda")
        scratch = prefix.state / ".unpacked"
        unpacked = unpack_all(self._fetcher, lock, packages, scratch=scratch)
        python = lock.conda.get("python")
        layout = lay_out(
            unpacked, base.site_packages or (python and site_packages_of(python, unpacked))
        )
        # Its owner may edit a layer or change its modes, which must reach nothing else.
        link(self._reporter, layout, prefix.path, Settings(str(prefix.path), copy=True))
        CondaMeta(prefix.path, lock, is_copy=True).write(layout)
        remove(scratch)
        if (base.path / R_LIBRARY).is_dir():  # Else R would install through a link, in the base.
            (prefix.path / R_LIBRARY).mkdir(parents=True, exist_ok=True)
        if base.site_packages and python:
            (prefix.path / base.site_packages).mkdir(parents=True, exist_ok=True)
            settings = {"home": base.path / "bin", "include-system-site-packages": "true"}
            lines = (f"{k} = {v}\n" for k, v in (settings | {"version": python.version}).items())
            write_file(prefix.path / "pyvenv.cfg", "".join(lines))
            self._links.made.append("pyvenv.cfg")
        return layout

    def _pip_lock(self) -> Lock:
        """Builds see the whole environment, since what they would borrow lies in the base."""
        lock, own = self._lock, [package for package in self._own if package.manager == "pip"]
        tools = {p.name: lock.build_tools[p.name] for p in own if p.name in lock.build_tools}
        packages = (*lock.conda.values(), *own)
        return replace(lock, packages=packages, build_tools=tools, isolated_builds={})

    def _run_scripts(self, layout: Layout) -> None:
        prefix, guard = self._prefix, Guard(self._reporter, self._prefix, layout)
        if scripts := post_link_steps(layout, prefix, {}):
            run_post_link(self._reporter, scripts, prefix.path, guard)
        if self._carrier:
            self._carrier.make_room()
        with guard.recording():
            write_activation(prefix, self._base, self._reporter, guard)
        guard.release()
