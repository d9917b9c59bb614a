"""Checking that a container's base fits the lock, before anything is built on it."""

from pathlib import Path

from envbuild.errors import abridge
from envbuild.image import sif
from envbuild.image.base import LOCAL_IMAGE, Base, stated_architecture
from envbuild.image.base_fit import BaseFiles, check_stated_architecture, misfit
from envbuild.image.build_context import copy_extra_files
from envbuild.image.builder import Builder
from envbuild.image.contents import ExtraFile
from envbuild.model.stack import Stack
from envbuild.prefix import Prefix
from envbuild.report import Reporter
from envbuild.verify.system_needs import system_needs

_ADD_LIBRARIES = "install them with the recipe's `image.run`, or choose another base"


class BaseCheck:
    """With no builder, only a local base can be read, and `image.run` cannot be tried."""

    def __init__(
        self, reporter: Reporter, stack: Stack, base: Base, builder: Builder | None, work: Path
    ) -> None:
        self._reporter, self._stack, self._base = reporter, stack, base
        self._builder, self._work = builder, work
        check_stated_architecture(base, stated_architecture(base), stack.target)
        root = self._unpack()
        self.files = BaseFiles(root, stack.target) if root else None

    def check_platform(self) -> None:
        if not self.files:
            self._reporter.notice(f"the base {self._base.name} is not checked without --build")
        elif faults := self.files.platform_faults():
            raise misfit(self._base, faults)

    def check_libraries(self, prefix: Prefix, extra: list[ExtraFile]) -> None:
        if not self.files:
            return
        needs, settings = system_needs(prefix), self._stack.image
        faults = self.files.library_faults(needs)
        if (faults or not self.files.has_bash) and (settings.run or extra):
            if not self._builder:
                self._reporter.notice("whether `image` gives the base what it lacks is not checked")
                return
            self._reporter.notice("trying the base with the files and commands of `image`")
            copy_extra_files(directory := self._directory("prepared"), extra)
            root = self._builder.unpack_base(directory, extra, settings.run)
            self.files = BaseFiles(root, self._stack.target)
            faults = self.files.library_faults(needs)
        if faults:
            raise misfit(self._base, faults, _ADD_LIBRARIES)
        if absent := [name for name in sorted(needs.optional) if not self.files.library(name)]:
            self._reporter.notice(
                f"the base lacks {abridge(absent)}, which only optional files need"
            )

    def _unpack(self) -> Path | None:
        path = self._base.path if self._base.transport == LOCAL_IMAGE else None
        if path and path.is_dir():
            return path
        if path and sif.is_sif(path) and sif.can_extract():
            sif.extract(path, root := self._directory("base") / "root", [])
            return root
        if self._builder:
            self._reporter.notice(f"reading the base {self._base.name}")
            return self._builder.unpack_base(self._directory("base"), [], ())
        return None

    def _directory(self, name: str) -> Path:
        (self._work / name).mkdir()
        return self._work / name
