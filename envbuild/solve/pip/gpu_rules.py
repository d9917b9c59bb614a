"""Which builds of wheels a variant may hold, and which of them it prefers."""

from typing import NamedTuple

from envbuild.knowledge.accelerators import Accelerator, Vendor
from envbuild.knowledge.gpu_wheels import (
    first_release_without,
    named_for,
    ruling_out,
    tagged_for,
    wheel_framework,
)
from envbuild.knowledge.gpus import cuda_has_dropped, describe_gpu
from envbuild.solve.pip.framework_builds import WheelBuild
from envbuild.solve.pip.request import PipRequest
from envbuild.util.versions import agree, numbers


class Misfit(NamedTuple):
    """Why a library cannot run on the target. `otherwise` is a pip constraint against its like."""

    reason: str
    otherwise: str


class GpuRules:
    """The rules for one stack's wheels.

    A GPU variant holds them to its `accelerator`, and any stack but a CPU one to its target's
    driver and GPUs. Each reason is worded to follow a wheel's name and version.
    """

    def __init__(self, request: PipRequest) -> None:
        stack = request.lock.stack
        self._request, self._target = request, stack.target
        self.accelerator = stack.accelerator
        is_left_open = stack.follows_wheels and self._target.gpus != ()
        self.is_for_cpus = not (self.accelerator.is_gpu or is_left_open)
        # Only where the recipe asks for the accelerator must every framework use it.
        self.binds_frameworks = self.accelerator.is_gpu and not stack.is_named_by_wheels
        self._vendor = self.accelerator.vendor if self.accelerator.is_gpu else self._target.vendor

    def misfit(self, name: str, version: str, build: WheelBuild) -> str | None:
        """Return why the variant cannot hold this build of a framework, or of a tagged wheel."""
        built_for = build.accelerator
        if built_for is None or self.is_for_cpus:
            return None
        framework = wheel_framework(name)
        is_exempt = self.is_pinned(name, version) and not framework
        if not built_for.is_gpu:
            must_use_gpus = self.binds_frameworks and not is_exempt
            is_all_it_is = not (framework and framework.asked_as) or name.endswith("-cpu")
            reason = "is a CPU build" if is_all_it_is else "lacks the packages that give it GPUs"
            return reason if must_use_gpus else None
        if not self.is_for_own_gpus(built_for):
            return f"is built for {built_for}"
        if beyond := self._beyond_target(name, built_for):
            return beyond
        majors = {built_for.major, self.accelerator.major} - {None}
        if len(majors) > 1 and not is_exempt:
            return f"is built for {built_for}"
        if build.lacks:
            return f"has no code for the {describe_gpu(build.lacks[0])}: it has {build.has}"
        return None

    def library_misfit(self, name: str, version: str) -> Misfit | None:
        """Return why a wheel whose name shows its CUDA cannot run on the target."""
        built_for = named_for(name, version)
        if self.is_for_cpus or not built_for or tagged_for(version):
            return None
        if reason := self._beyond_target(name, built_for):
            return Misfit(reason, ruling_out(name, version))
        for gpu in self._nvidia_gpus:
            if (first := first_release_without(name, gpu)) and numbers(version) >= numbers(first):
                return Misfit(f"has no code for the {describe_gpu(gpu)}", f"{name}<{first}")
        return None

    def _beyond_target(self, name: str, built_for: Accelerator) -> str | None:
        """Return why the target's driver or GPUs cannot run a version of CUDA.

        A driver runs every minor version of its own major one. One that is not stated is taken to
        run the variant's CUDA, and any library that the recipe names.
        """
        if built_for.vendor is not Vendor.NVIDIA or built_for.major is None:
            return None
        label, driver = self._target.label, self._target.cuda_driver
        needs = f"is for CUDA {built_for.major}, which needs a newer driver"
        if driver and built_for.major > numbers(driver)[0]:
            return f"{needs}: {label} has one for CUDA {driver}"
        for gpu in self._nvidia_gpus:
            if cuda_has_dropped(built_for.version, gpu):
                return f"is for CUDA {built_for.major}, which has dropped the {describe_gpu(gpu)}"
        is_named = not wheel_framework(name) and any(w.name == name for w in self._request.wanted)
        if not (driver or is_named) and self.is_newer_cuda(built_for):
            return f"is for CUDA {built_for.major}, and this variant is for {self.accelerator}"
        return None

    def is_for_own_gpus(self, built_for: Accelerator) -> bool:
        """Return whether a build is for the GPUs of the variant's vendor, or else the target's."""
        return built_for.is_gpu and self._vendor in (None, built_for.vendor)

    def is_newer_cuda(self, built_for: Accelerator) -> bool:
        """Return whether a build is for a later major version of CUDA than the variant."""
        own = self.accelerator
        is_cuda = own.vendor is built_for.vendor is Vendor.NVIDIA
        return is_cuda and (built_for.major or 0) > (own.major or 0)

    def rank(self, built_for: Accelerator) -> tuple[int, ...]:
        """Order the builds of one release that may all serve. The best has the lowest rank."""
        own, version = self.accelerator, numbers(built_for.version)
        newest_first = tuple(-number for number in version)
        if self.is_for_cpus:
            vendors = [Vendor.NONE, Vendor.NVIDIA]
        else:
            vendors = [self._vendor or Vendor.NVIDIA, Vendor.NONE]
        kind = vendors.index(built_for.vendor) if built_for.vendor in vendors else len(vendors)
        limit = own.version or (self._target.cuda_driver if kind == 0 else None)
        if not (limit and version) or agree(built_for.version, limit):
            return kind, 0, *newest_first
        # An older minor version needs no newer driver.
        return (kind, 1, *newest_first) if version < numbers(limit) else (kind, 2, *version)

    def is_pinned(self, name: str, version: str) -> bool:
        """Return whether the recipe asks for just this build, by its local version or its file."""
        return any(
            wanted.name == name and (wanted.line.location or f"=={version}" in wanted.text.lower())
            for wanted in self._request.wanted
            if "+" in version
        )

    @property
    def _nvidia_gpus(self) -> tuple[str, ...]:
        return self._target.gpus or () if self._target.vendor is Vendor.NVIDIA else ()
