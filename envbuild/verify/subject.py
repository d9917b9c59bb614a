"""The environment under test, whether envbuild or another installer made it."""

import os
from functools import cached_property
from pathlib import Path
from typing import Any

from envbuild.errors import BadInput, Place
from envbuild.knowledge.accelerators import Accelerator
from envbuild.knowledge.frameworks import CUDA_VERSION_PACKAGES, FRAMEWORKS, framework_of
from envbuild.knowledge.gpu_wheels import WHEEL_FRAMEWORKS, WheelFramework, wheel_framework
from envbuild.knowledge.gpus import CPU
from envbuild.knowledge.mpi import MPI_PACKAGES
from envbuild.knowledge.platforms import known_arch
from envbuild.lock.cpu_builds import may_be_for_cpus
from envbuild.lock.model import Lock
from envbuild.model.checks import Checks
from envbuild.model.externals import External, external_mpi
from envbuild.model.target import Target
from envbuild.prefix import FINISH_SCRIPT, InstallRecord, Prefix
from envbuild.util import host
from envbuild.util.files import stays_inside
from envbuild.util.versions import minor_version


class Subject:
    """An installed environment, with the facts about it that the checks ask for.

    `lock` is None for another tool's prefix. `target` overrides the lock's. `is_new` says that it
    has just been installed, so that installing it again is no remedy.
    """

    def __init__(
        self, prefix: Prefix, target: Target | None = None, *, is_new: bool = False
    ) -> None:
        self.prefix = prefix
        self.is_new = is_new
        self.path = prefix.path
        self.lock: Lock | None = None
        self.record_faults: dict[str, str] = {}  # Of `conda-meta`, once `packages` has been read.
        if prefix.state.is_dir():
            self.lock = prefix.stored_lock.lock
            self.record = prefix.record
        elif (self.path / "conda-meta").is_dir():
            self.record = InstallRecord(runtime_prefix=str(self.path.absolute()))
        else:
            raise BadInput(
                "this is not a conda environment: it has no conda-meta directory",
                place=Place(str(self.path)),
            )
        self.checks = self.lock.stack.checks if self.lock else Checks()
        self.target = target or (self.lock.stack.target if self.lock else self._generic_target())

    @cached_property
    def packages(self) -> dict[str, dict[str, Any]]:
        """The `conda-meta` record of each installed package, by name."""
        return {record["name"]: record for record in self.prefix.conda_records(self.record_faults)}

    @cached_property
    def site_packages(self) -> list[Path]:
        # conda-forge's Python 3.10 and later add the link lib/python3.1.
        found = {
            *self.path.glob("lib/python*/site-packages"),
            *self.path.glob("lib/pypy*/site-packages"),
        }
        stated = self.packages.get("python", {}).get("python_site_packages_path")
        if stated and stays_inside(stated):
            found.add(self.path / stated)
        return sorted(f for f in found if f.is_dir() and not f.parent.is_symlink())

    @cached_property
    def all_site_packages(self) -> list[Path]:
        """Its own `site-packages` directories, and then those of a layer's base."""
        below = self.base.glob("lib/python*/site-packages") if self.base else ()
        return [*self.site_packages, *below]

    @cached_property
    def framework_modules(self) -> list[str]:
        """The module of each ML framework that it has, such as `torch`."""
        names = (
            self.lock.frameworks if self.lock else filter(None, map(framework_of, self.packages))
        )
        modules = {FRAMEWORKS[name].module for name in names}
        known = {each.module for each in FRAMEWORKS.values()} | {e.module for e in WHEEL_FRAMEWORKS}
        for name in self.lock.pip if self.lock else ():
            if name in known:
                modules.add(name)
            elif name != "jaxlib" and (framework := wheel_framework(name)):  # jaxlib has no `jax`.
                modules.add(framework.module)
        return sorted(modules)

    @cached_property
    def possible_horovod_bindings(self) -> dict[str, str]:
        """Horovod's module for each framework here, with a pattern for its compiled code."""
        return {
            f"horovod.{framework}": f"horovod/{framework}/mpi_lib*.so"
            for framework in ("torch", "tensorflow")
            if framework in self.framework_modules
        }

    @cached_property
    def horovod_bindings(self) -> list[str]:
        """Those of them that are installed. `import horovod` alone loads no compiled code."""
        return [
            binding
            for binding, pattern in self.possible_horovod_bindings.items()
            if any(any(folder.glob(pattern)) for folder in self.all_site_packages)
        ]

    @cached_property
    def modules_to_import(self) -> list[str]:
        """The checked imports: the frameworks, Horovod's bindings and `checks.imports`."""
        modules = [*self.framework_modules, *self.horovod_bindings, *self.checks.imports]
        return list(dict.fromkeys(modules))

    def may_be_for_cpus(self, framework: WheelFramework) -> bool:
        """Return whether it may rightly hold a CPU build of a framework, in a GPU variant."""
        return self.lock is not None and may_be_for_cpus(self.lock, framework)

    @property
    def accelerator(self) -> Accelerator:
        """What it computes on: as its variant's name says, or else as its CUDA packages do."""
        if self.lock:
            return self.lock.stack.accelerator
        installed = (self.packages[name] for name in CUDA_VERSION_PACKAGES if name in self.packages)
        return Accelerator.of_cuda(next((minor_version(r["version"]) for r in installed), CPU))

    @property
    def how_to_finish(self) -> str | None:
        """The remedy for a foreign install that has steps left, or else None."""
        if self.record.skipped and not self.prefix.is_finished:
            return f"on the target, run {self.record.runtime_prefix}/{FINISH_SCRIPT}"
        return None

    @property
    def how_to_restore(self) -> str:
        """The remedy for damage. It never names the command that has just found it."""
        if self.is_new:
            return (
                "it was so when installed: choose another build of the package, waive this if it "
                "does no harm, or empty the cache if files there were edited"
            )
        if self.base:
            return f"run `envbuild extend {self.path.parent}`"
        if self.lock is None:
            return "reinstall the package with the tool that made this environment"
        return "run `envbuild create --rebuild` to build a clean generation"

    @cached_property
    def externals(self) -> tuple[External, ...]:
        """The externals that the recipe uses, each as the chosen target has it, if it does."""
        offered = {external.name: external for external in self.target.externals}
        locked = self.lock.stack.target.externals if self.lock else ()
        return tuple(offered.get(external.name, external) for external in locked)

    @cached_property
    def base(self) -> Path | None:
        """The generation that a layer lies over, and links into."""
        return Path(self.record.base) if self.record.base else None

    @property
    def is_new_layer(self) -> bool:
        return self.is_new and self.base is not None

    @cached_property
    def base_packages(self) -> set[str]:
        """The names of the conda packages that a layer has from its base."""
        records = Prefix(self.base).conda_records({}) if self.base else []
        return {record["name"] for record in records}

    @property
    def has_mpi(self) -> bool:
        return (
            any(name in self.packages or name in self.base_packages for name in MPI_PACKAGES)
            or "mpi" in self.record.oneapi
            or "horovod" in self.framework_modules
            or external_mpi(self.externals) is not None
        )

    @property
    def is_in_place(self) -> bool:
        """Whether it lies at the path that it was installed for."""
        return os.path.realpath(self.record.runtime_prefix) == os.path.realpath(self.path)

    @property
    def runs_hooks_at_activation(self) -> bool:
        """Whether packages' activate.d scripts run at each activation, and nothing records them."""
        return self.lock is None or self.record.foreign or not self.is_in_place

    def runtime_path(self, path: Path) -> str:
        """Return where a file will lie when the environment runs."""
        if path.is_relative_to(self.path):
            return f"{self.record.runtime_prefix}/{path.relative_to(self.path)}"
        return str(path)

    def locate(self, absolute: str) -> Path:
        """Return where a path that the environment names lies now. An image's tree is elsewhere."""
        path = Path(absolute)
        if path.is_relative_to(self.record.runtime_prefix):
            return self.path / path.relative_to(self.record.runtime_prefix)
        return path

    def _generic_target(self) -> Target:
        """Return a target for another tool's prefix: the architecture of most of its packages."""
        arches = [known_arch(record.get("subdir") or "") for record in self.packages.values()]
        known = [arch for arch in arches if arch]
        return Target(arch=max(set(known), key=known.count) if known else host.arch())
