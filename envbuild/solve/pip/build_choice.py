"""Steering uv to the builds of wheels that suit the variant.

uv takes the highest version, and `+xpu` sorts above `+cpu`. No constraint can rule out 2.7.0 and
keep 2.7.0+cpu, so builds are instead left off the pages that uv sees. Some are ruled out for good.
Others only give way to a better one, and come back if there is no solution without them.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from envbuild.fetch.core_metadata import with_size
from envbuild.fetch.fetcher import Fetcher
from envbuild.fetch.project_pages import ListedFile
from envbuild.fetch.routing import IndexProject
from envbuild.fetch.uv import Uv
from envbuild.fetch.uv_messages import UvRefusal
from envbuild.knowledge.accelerators import CPU_ONLY, Accelerator
from envbuild.knowledge.gpu_wheels import (
    SMALLEST_GPU_TORCH,
    TORCH,
    first_release_after,
    named_for,
    plugin_in,
    tagged_for,
    wheel_framework,
)
from envbuild.lock.model import Package
from envbuild.solve.pip.files import FileChooser, InspectedFile, KeptPackages
from envbuild.solve.pip.framework_builds import WheelBuild, examined_build, in_company
from envbuild.solve.pip.gpu_rules import GpuRules, Misfit
from envbuild.solve.pip.request import PipRequest, is_barred_from_wheels
from envbuild.util.urls import Location
from envbuild.util.versions import agree, numbers

# How far a name's preferences have been given up: first for a CPU build of another release, and
# then for the best build of each release.
_ANY_RELEASE, _ANY_BUILD = 1, 2
_LOOK_AHEAD = 6


class BuildChooser:
    """Reviews each choice of uv's, and hides the builds that it should not have taken."""

    def __init__(self, fetcher: Fetcher, request: PipRequest, uv: Uv, files: FileChooser) -> None:
        self._fetcher, self._request, self._uv, self._files = fetcher, request, uv, files
        self.rules = GpuRules(request)
        self._ruled_out: dict[str, dict[str, str]] = defaultdict(dict)
        self._ahead: dict[str, dict[str, str]] = {}
        # The names that have no version left which the recipe allows.
        self._exhausted: set[str] = set()
        self._for_good: dict[str, None] = {}
        self._for_this_torch: dict[str, None] = {}
        self._builds: dict[tuple[str, str], WheelBuild] = {}
        # The names that have a CPU build, with the versions that give way to it.
        self._for_gpus: dict[str, set[str]] = {}
        self._given_up = Counter[str]()
        self._giving_way: dict[str, set[str]] = {}
        # The frameworks of which uv chose a version that was then ruled out.
        self._refused: set[str] = set()
        self._company: Mapping[str, str] = {}
        uv.router.hidden_versions = self._hidden

    @property
    def ruled_out(self) -> dict[str, dict[str, str]]:
        """For each name, the versions that the variant cannot hold, with the reason."""
        names = sorted(self._ruled_out.keys() | self._ahead.keys())
        found = {n: self._ahead.get(n, {}) | self._ruled_out.get(n, {}) for n in names}
        return {name: reasons for name, reasons in found.items() if reasons}

    @property
    def constraints(self) -> list[str]:
        """The pip constraints that follow from the choices so far."""
        return [*self._for_good, *self._for_this_torch]

    def start(self) -> None:
        """Begin a solve, with every preference in force."""
        self._given_up.clear()
        self._for_this_torch = {}

    def review(
        self, versions: Mapping[str, str], given: Mapping[str, str], kept: KeptPackages
    ) -> bool:
        """Judge uv's choice of `versions`, and return whether it must choose again.

        `given` are the versions that conda or a layer's base supplies.
        """
        chosen = {name: at for name, at in versions.items() if at and name not in given}
        self._company = {**versions, **given}
        is_changed = False
        for name, version in chosen.items():
            if misfit := self.rules.library_misfit(name, version):
                is_changed |= self._constrain(name, version, misfit)
        pins = [f"{name}=={at}" for name, at in chosen.items() if wheel_framework(name)]
        for name, item in self._files.wheels(pins, kept).items():
            if self._rule_out(item):
                is_changed = self._uv.router.hides_versions = True
                self._judge_others(name, below=chosen[name])
            elif name not in kept.packages or kept.packages[name].version != chosen[name]:
                is_changed |= self._has_better(item)
        if not self._uv.router.is_needed:  # uv has read the index itself, and so saw every build.
            for name in (name for name, version in chosen.items() if tagged_for(version)):
                is_changed |= self._hides(name, chosen[name])
        return is_changed or self._hold_to_torch(chosen)

    def require_kept(self, wanted: Collection[str], chosen: Collection[str]) -> None:
        """Refuse a choice that fell back on old releases only to do without a package."""
        if lost := (self._refused | self._exhausted).intersection(wanted).difference(chosen):
            raise UvRefusal(f"no build of {min(lost)} is left that suits the variant")

    def give_way(self, refusal: UvRefusal) -> bool:
        """Give up one preference for each name in a refusal, and return whether there was any."""
        names = [name for name in refusal.names if self._giving_way.get(name)]
        names = [name for name in names if self._given_up[name] < _ANY_BUILD]
        self._given_up.update(names)
        return bool(names)

    def without_builds(self, names: Collection[str]) -> set[str]:
        """Return those of a refusal's names of which no version can serve the variant."""
        for name in self._refused.intersection(names):
            self._judge_others(name)
            self._hides(name, "")
        return self._exhausted.intersection(names)

    def may_fit_if_older(self, name: str) -> bool:
        """Return whether the oldest version that was ruled out is at least for the right GPUs."""
        oldest = min(self.ruled_out[name], key=Version)
        built_for = self._known(name, oldest) or named_for(name, oldest)
        return built_for is not None and self.rules.is_for_own_gpus(built_for)

    def build_of(self, item: InspectedFile) -> WheelBuild:
        """Return what a framework's wheel is built for, by itself."""
        key = (item.package.name, item.package.version)
        if key not in self._builds:
            self._builds[key] = examined_build(self._fetcher, self._request, item)
        return self._builds[key]

    def _constrain(self, name: str, version: str, misfit: Misfit) -> bool:
        self._ruled_out[name][version] = misfit.reason
        is_new = misfit.otherwise not in self._for_good
        self._for_good[misfit.otherwise] = None
        return is_new

    def _hold_to_torch(self, chosen: Mapping[str, str]) -> bool:
        """Keep PyTorch's libraries from running ahead of it, and return whether one had."""
        torch, known = self._company.get(TORCH.core, ""), len(self._for_this_torch)
        for name, version in chosen.items():
            first = first_release_after(name, torch)
            if first and numbers(version) >= numbers(first):
                self._for_this_torch[f"{name}<{first}.dev0"] = None
                self._ahead[name] = {version: f"is built for a later PyTorch than {torch}"}
        return len(self._for_this_torch) > known

    def _rule_out(self, item: InspectedFile) -> bool:
        """Rule out a framework's wheel if the variant cannot hold it. Return whether it does."""
        name, version = item.package.name, item.package.version
        build = in_company(name, self.build_of(item), self._company, self._request.lock)
        if reason := self._misfit(name, version, build):
            self._ruled_out[name][version] = reason
            self._refused.add(name)
        return bool(reason)

    def _judge_others(self, name: str, below: str | None = None) -> None:
        """Judge a framework's other releases: those `below` a version until one fits, or all.

        uv would read them one after another, and again in each run.
        """
        wheels = self._wheels(name, self._uv.router.route(name))
        wheels = [w for w in wheels if not below or Version(w.version) < Version(below)]
        unjudged = [wheel for wheel in wheels if wheel.version not in self._ruled_out[name]]

        def is_misfit(wheel: Package) -> bool:
            item = self._files.inspect_if_quick(wheel)
            return item is not None and self._rule_out(item)

        with ThreadPoolExecutor(_LOOK_AHEAD) as pool:
            for start in range(0, len(unjudged), _LOOK_AHEAD):
                verdicts = list(pool.map(is_misfit, unjudged[start : start + _LOOK_AHEAD]))
                if below and not all(verdicts):
                    break

    def _has_better(self, item: InspectedFile) -> bool:
        """Return whether a build of PyTorch that could serve gives way to another."""
        name, version = item.package.name, item.package.version
        own = self.build_of(item).accelerator or CPU_ONLY
        if not own.is_gpu or wheel_framework(name) is not TORCH:
            return False
        if self.rules.is_for_cpus:
            self._look_for_cpu_build(name, version)
        elif tagged_for(version) and not agree(own.version, self.rules.accelerator.version):
            # The release's build with no local version may be for the variant's own.
            for wheel in self._wheels(name, self._uv.router.route(name)):
                if wheel.version == Version(version).public:
                    self.build_of(self._files.inspect(wheel))
        else:
            return False
        return self._hides(name, version)

    def _wheels(self, name: str, projects: Iterable[IndexProject]) -> list[Package]:
        """Return a wheel of each version that the recipe allows, newest first."""
        wheels = self._files.best_wheels(name, self._uv.router.files_of(projects))
        return [wheels[v] for v in sorted(self._allowed(name, wheels), key=Version, reverse=True)]

    def _allowed(self, name: str, versions: Iterable[str]) -> list[str]:
        specifier = SpecifierSet()
        for wanted in self._request.wanted:
            specifier &= wanted.specifier if wanted.name == name else ""
        return list(specifier.filter(versions))

    def _misfit(self, name: str, version: str, build: WheelBuild) -> str | None:
        """Return why another version must be taken. A framework may instead lack only its extra."""
        framework = wheel_framework(name)
        if framework and build.accelerator == CPU_ONLY:
            has_plugin = plugin_in(framework, self._company)
            if framework.asked_as or has_plugin or self.rules.is_pinned(name, version):
                return None
        return self.rules.misfit(name, version, build)

    def _hides(self, name: str, version: str) -> bool:
        """Return whether a version that uv chose is now hidden, and see to it that it is."""
        router = self._uv.router
        is_hidden = version in self._hidden(name, router.files_of(router.route(name)))
        router.hides_versions |= is_hidden
        return is_hidden

    def _hidden(self, name: str, files: list[ListedFile]) -> set[str]:
        """Return the versions among a name's files that uv must not see."""
        is_tagged = any("+" in file.filename for file in files)
        if not (is_tagged or self._ruled_out.get(name) or name in self._for_gpus):
            return set()
        offered = self._files.best_wheels(name, files).keys()
        for version in offered:
            if reason := self._misfit(name, version, WheelBuild(tagged_for(version))):
                self._ruled_out[name].setdefault(version, reason)
        usable = offered - self._ruled_out[name].keys()
        self._exhausted.discard(name)
        if self._allowed(name, offered) and not self._allowed(name, usable):
            self._exhausted.add(name)
        giving_way = set()
        if self._given_up[name] < _ANY_RELEASE:
            giving_way |= self._for_gpus.get(name, set()) & usable
        if self._given_up[name] < _ANY_BUILD:
            giving_way |= self._lesser_builds(name, usable)
        self._giving_way[name] = {v for v in giving_way if not self.rules.is_pinned(name, v)}
        # uv would rather build an ancient sdist than give up.
        is_built = is_barred_from_wheels(name, self._request.lock.stack)
        sources = {file.release[1] for file in files if name in self._refused and not is_built}
        return self._giving_way[name] | self._ruled_out[name].keys() | (sources - offered)

    def _lesser_builds(self, name: str, versions: Iterable[str]) -> set[str]:
        """Return the versions of which the same release has a better build."""
        releases: dict[str, dict[str, tuple[int, ...]]] = defaultdict(dict)
        for version in versions:
            if built_for := self._known(name, version):
                releases[version.partition("+")[0]][version] = self.rules.rank(built_for)
        return {v for ranks in releases.values() for v in ranks if ranks[v] > min(ranks.values())}

    def _known(self, name: str, version: str) -> Accelerator | None:
        build = self._builds.get((name, version))
        return build.accelerator if build else tagged_for(version)

    def _look_for_cpu_build(self, name: str, chosen: str) -> None:
        """If any index has a CPU build that the recipe allows, make the GPU builds give way."""
        for_gpus = {chosen}
        for project in self._uv.router.candidates(name):
            wheels = self._wheels(name, [project])
            for_gpus |= {
                w.version for w in wheels if (self._known(name, w.version) or CPU_ONLY).is_gpu
            }
            rest = [wheel for wheel in wheels if wheel.version not in for_gpus]
            if not any(tagged_for(wheel.version) for wheel in rest):
                with ThreadPoolExecutor(_LOOK_AHEAD) as pool:
                    rest = list(pool.map(self._sized, rest))
            for wheel in rest:
                if self._is_for_cpus(wheel):
                    self._for_gpus.setdefault(name, set()).update(for_gpus)
                    return
                for_gpus.add(wheel.version)

    def _sized(self, wheel: Package) -> Package:
        is_known = wheel.size or self._fetcher.offline or Location(wheel.url).is_local
        return wheel if is_known else with_size(self._fetcher, self._request.lock, wheel)

    def _is_for_cpus(self, wheel: Package) -> bool:
        if known := self._known(wheel.name, wheel.version):
            return not known.is_gpu
        if (wheel.size or 0) >= SMALLEST_GPU_TORCH:
            return False
        return self.build_of(self._files.inspect(wheel)).accelerator == CPU_ONLY
