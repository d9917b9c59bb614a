"""Proving that a solution's wheels are what the variant's name says, and telling what is not."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

from packaging.version import Version

from envbuild.errors import NoFittingBuild, abridge
from envbuild.fetch.fetcher import Fetcher
from envbuild.fetch.python_indexes import StackIndexes
from envbuild.knowledge.accelerators import CPU_ONLY, Accelerator, Vendor
from envbuild.knowledge.frameworks import is_cuda_package
from envbuild.knowledge.gpu_wheels import (
    TORCH,
    TORCH_INDEX,
    most_telling,
    named_for,
    tagged_for,
    wheel_framework,
    with_runtime_version,
)
from envbuild.lock.cpu_builds import asks_for_cpu_build
from envbuild.lock.model import Lock, Package
from envbuild.model.fit import incompatibility, way_to_gpus
from envbuild.model.indexes import pinned_index
from envbuild.solve.pip.build_choice import BuildChooser
from envbuild.solve.pip.files import InspectedFile
from envbuild.solve.pip.framework_builds import WheelBuild, in_company
from envbuild.util.text import format_size
from envbuild.util.versions import agree


class GpuReview:
    """Judges the `files` that a solve has added to `lock`."""

    def __init__(
        self,
        fetcher: Fetcher,
        lock: Lock,
        files: Mapping[str, InspectedFile],
        chooser: BuildChooser,
    ) -> None:
        self._fetcher, self._lock, self._chooser = fetcher, lock, chooser
        self._rules = chooser.rules
        self._added = [lock.pip[name] for name in sorted(files)]
        self._versions = {name: package.version for name, package in lock.pip.items()}
        self._frameworks = {
            name: in_company(name, chooser.build_of(item), self._versions, lock)
            for name, item in sorted(files.items())
            if wheel_framework(name)
        }

    def report(self) -> None:
        """Refuse a wheel that the variant cannot hold, and say what else an admin should know."""
        for package in self._added:
            if reason := self._misfit(package):
                raise NoFittingBuild(
                    f"{package} {reason}, so it cannot serve {self._lock.stack.variant}",
                    hint=what_would_fit(self._fetcher, self._lock, package.name),
                )
        reporter = self._fetcher.reporter
        held_back = self.held_back()
        for name in [name for name in held_back if name in self._frameworks] or list(held_back)[:3]:
            for reason in held_back[name][:2]:
                reporter.notice(f"passed over newer wheels: {name} {reason}")
        for text in self._notices():
            reporter.notice(text)
        for text in self._warnings():
            reporter.warning(text)

    def with_findings(self, lock: Lock, previous: Lock | None) -> Lock:
        """Return the lock with what held its wheels back, and named by them if it follows them."""
        held_back = {
            name: reasons
            for name, reasons in (previous.held_back if previous else {}).items()
            if previous and name in lock.pip and previous.pip[name][:2] == lock.pip[name][:2]
        }
        lock = replace(lock, held_back=held_back | self.held_back())
        if not lock.stack.follows_wheels:
            return lock
        return replace(lock, stack=lock.stack.named_after(self._held()))

    def held_back(self) -> dict[str, tuple[str, ...]]:
        """Return, by name, the newer releases that the variant cannot hold, each with its reason.

        A name that is not in the lock held back whatever needed it.
        """
        found = {}
        for name, reasons in self._chooser.ruled_out.items():
            locked = Version(Version(self._versions.get(name, "0")).public)
            newer = {v: why for v, why in reasons.items() if Version(Version(v).public) > locked}
            if newer and name in self._versions:
                found[name] = tuple(describe_versions(newer))
        if not found:
            for name, reasons in self._chooser.ruled_out.items():
                if name not in self._versions:
                    return {name: tuple(describe_versions(reasons))}
        return found

    def _misfit(self, package: Package) -> str | None:
        name, version = package.name, package.version
        if misfit := self._rules.library_misfit(name, version):
            return misfit.reason
        build = self._frameworks.get(name) or WheelBuild(tagged_for(version))
        if build.accelerator == CPU_ONLY and self._is_meant_for_cpus(name):
            return None
        return self._rules.misfit(name, version, build)

    def _is_meant_for_cpus(self, name: str) -> bool:
        """Return whether the recipe asks for a CPU framework beside something that uses GPUs."""
        lock = self._lock
        frameworks = {*filter(wheel_framework, self._versions), *lock.frameworks}
        frameworks -= {n for n, build in self._frameworks.items() if build.accelerator == CPU_ONLY}
        others = frameworks or lock.has_gpu_wheels or any(map(is_cuda_package, lock.conda))
        framework = wheel_framework(name)
        return bool(others and framework and asks_for_cpu_build(self._lock.stack, framework))

    def _held(self) -> Accelerator | None:
        """Return the GPUs that the frameworks use, or else any other wheel that is asked for."""
        stack = self._lock.stack
        named = {line.name for line in stack.pip}
        others = [p for p in self._added if p.name in named or not self._frameworks]
        shown = most_telling(build.accelerator for build in self._frameworks.values())
        shown = shown or most_telling(named_for(p.name, p.version) for p in others)
        if shown is None or self._rules.is_for_cpus:
            return None
        shown = with_runtime_version(shown, self._versions)
        has_a_name = shown.version or shown.vendor is Vendor.INTEL
        return shown if has_a_name and not incompatibility(None, shown, stack.target) else None

    def _notices(self) -> Iterator[str]:
        own = self._rules.accelerator
        for name, build in self._frameworks.items():
            built_for, package = build.accelerator or own, self._lock.pip[name]
            built_for = with_runtime_version(built_for, self._versions)
            if own.is_gpu and not agree(built_for.version, own.version):
                yield f"{package} uses {built_for}, and not this variant's {own}"
            elif not built_for.is_gpu and build.accelerator and self._has_gpus:
                hint = what_would_fit(self._fetcher, self._lock, name)
                yield f"{package} uses no GPU" + (
                    "" if self._is_meant_for_cpus(name) else f": {hint}"
                )

    @property
    def _has_gpus(self) -> bool:
        is_possible = self._rules.accelerator.is_gpu or self._lock.stack.target.gpus
        return bool(is_possible) and not self._rules.is_for_cpus

    def _warnings(self) -> Iterator[str]:
        rules, stack = self._rules, self._lock.stack
        shown = {p.name: named_for(p.name, p.version) or CPU_ONLY for p in self._added}
        if torch := self._frameworks.get(TORCH.core):
            shown[TORCH.core] = torch.accelerator or CPU_ONLY
        for_gpus = [p for p in self._added if shown[p.name].is_gpu]
        if rules.is_for_cpus:
            yield from [self._cost(for_gpus, shown)] if for_gpus else []
            return
        named = {line.name for line in stack.pip}
        for package in for_gpus:
            built_for = shown[package.name]
            if package.name in named and not rules.is_for_own_gpus(built_for):
                yield f"{package} is for {built_for}, and so cannot use {stack.target.label}'s GPUs"
            elif not stack.target.cuda_driver and rules.is_newer_cuda(built_for):
                yield (
                    f"{package} is for {built_for}, which needs a newer driver than "
                    f"{rules.accelerator} does: state the target's `cuda_driver`"
                )

    def _cost(self, wheels: list[Package], shown: Mapping[str, Accelerator]) -> str:
        """Say what a CPU variant's GPU wheels weigh, and how to do without them."""
        causes = [n for n, b in self._frameworks.items() if (b.accelerator or CPU_ONLY).is_gpu]
        wheels = sorted(wheels, key=lambda p: (p.name not in causes, -(p.size or 0)))
        size = format_size(sum(wheel.size or 0 for wheel in wheels))
        remedy = what_would_fit(self._fetcher, self._lock, (causes or [wheels[0].name])[0])
        return (
            f"{self._lock.stack.variant} is for CPUs, and holds {size} of wheels for "
            f"{most_telling(shown.values())} ({abridge(map(str, wheels), 3)}): {remedy}"
        )


def describe_versions(reasons: Mapping[str, str]) -> list[str]:
    """Return a line for each reason, with the versions that it holds for. The newest come first."""
    versions: dict[str, list[str]] = {}
    for version in sorted(reasons, key=Version, reverse=True):
        versions.setdefault(reasons[version], []).append(version)
    return [
        f"{newest} {reason}" + (f" (also {abridge(older, 3)})" if older else "")
        for reason, (newest, *older) in versions.items()
    ]


def explain_ruled_out(chooser: BuildChooser, names: Collection[str]) -> dict[str, list[str]]:
    """Return why versions of these names were ruled out. A framework's come first."""
    relevant = [name for name in chooser.ruled_out if name in names]
    relevant.sort(key=lambda name: (not wheel_framework(name), name))
    return {name: describe_versions(chooser.ruled_out[name])[:4] for name in relevant[:3]}


def what_would_fit(fetcher: Fetcher, lock: Lock, name: str) -> str:
    """Return the line of a recipe that would give a package the variant's accelerator."""
    stack, framework = lock.stack, wheel_framework(name)
    wanted = stack.accelerator
    if stack.follows_wheels and not wanted.is_gpu and stack.target.gpus:
        return way_to_gpus(stack.target)
    if framework and (line := framework.asked_as.get(wanted.vendor)):
        spec = line.format(major=wanted.major)
        entry = f'{{spec: "{spec}", when: {{gpu: {wanted.vendor}}}}}'
        return f"for {wanted}, ask for {spec} under `pip`, as `- {entry}`"
    if framework is TORCH and pinned_index(stack.indexes, name) != TORCH_INDEX:
        address = StackIndexes(fetcher, lock).resolve(TORCH_INDEX)
        return (
            f"PyTorch has its own index for {wanted}, {address}: add "
            f"`indexes: {{torch: {TORCH_INDEX}}}` to the recipe"
        )
    if not (wanted.is_gpu or framework or stack.follows_wheels):
        return "limit what needs them to GPU variants, with `when: {gpu: nvidia}`"
    if framework:
        return f"ask for another release of {name}, or another version of {wanted.key}"
    if stack.target.cuda_driver and not wanted.is_gpu:
        wanted = Accelerator.of_cuda(stack.target.cuda_driver)
    return f"ask for a release that is built for {wanted}"
