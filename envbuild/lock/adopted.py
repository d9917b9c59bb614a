"""Another tool's conda-lock or explicit file, taken as a lock as it stands."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from envbuild.errors import Place, Unsatisfiable, abridge
from envbuild.knowledge.frameworks import CUDA_VERSION_PACKAGES
from envbuild.knowledge.gpus import CPU
from envbuild.knowledge.platforms import SUBDIRS, known_arch
from envbuild.lock.condalock import CondaLockFile
from envbuild.lock.explicit import is_explicit, parse_explicit, stated_platform
from envbuild.lock.model import Lock, Package
from envbuild.model.requirements import canonical_name
from envbuild.model.specs import spec_name
from envbuild.model.stack import Stack
from envbuild.model.target import DEFAULT_GLIBC, Target
from envbuild.report import Reporter
from envbuild.util import urls
from envbuild.util.text import LOCK_LIMIT, read_text
from envbuild.util.versions import minor_version, numbers


def adopt(file: Path, target: Target, reporter: Reporter) -> Lock:
    """`target` picks among the file's platforms. A file with one Linux platform gives that."""
    text = read_text(file, LOCK_LIMIT)
    if is_explicit(text):
        packages = parse_explicit(text, str(file))
        stated = {p.subdir for p in packages if p.manager == "conda"} - {"noarch"}
        subdir = _choose(sorted(stated) or [stated_platform(text) or target.subdir], target, file)
    else:
        urls.refuse_broken_lines(text, str(file))
        parsed = CondaLockFile(text, str(file))
        subdir = _choose(parsed.platforms, target, file)
        packages = parsed.packages(subdir)
        for category, names in parsed.other_categories(subdir).items():
            reporter.notice(f"the category '{category}' is left out: {abridge(names)}")
    if unhashed := [p.name for p in packages if not (p.sha256 or p.md5 or p.commit)]:
        reporter.warning(
            f"{file.name} has no hash for {abridge(unhashed)}, so these cannot be verified"
        )
    packages = [_placed(package) for package in packages]
    if unmet := list(unmet_needs(packages)):
        reporter.warning(f"{file.name} is not complete: {abridge(unmet)}")
    cuda = next(
        (minor_version(p.version) for p in packages if p.name in CUDA_VERSION_PACKAGES), CPU
    )
    if target.name is None or target.subdir != subdir:
        target = Target(arch=str(known_arch(subdir)), glibc=_needed_glibc(packages))
    needed = {name for package in packages for name in package.dependencies}
    roots = [package for package in packages if package.name not in needed]
    stack = Stack(
        name=_name(file),
        target=target,
        cuda=cuda,
        dependencies=tuple(sorted(p.name for p in roots if p.manager == "conda")),
        pip=tuple(sorted(p.name for p in roots if p.manager == "pip")),
    )
    channels = {package.channel: package.channel for package in packages if package.channel}
    return Lock(stack=stack, packages=tuple(packages), channels=channels)


def _choose(platforms: list[str], target: Target, file: Path) -> str:
    usable = [platform for platform in platforms if platform in SUBDIRS.values()]
    if target.subdir in usable:
        return target.subdir
    if len(usable) == 1:
        return usable[0]
    raise Unsatisfiable(
        f"it locks {', '.join(platforms) or 'no platform'}, not {target.subdir}",
        place=Place(str(file)),
        hint="choose one with --arch" if usable else "`envbuild import` makes a recipe of it",
    )


def unmet_by_archives(
    lock: Lock, depends: dict[str, list[str]], paths: Iterable[str]
) -> Iterator[str]:
    """What an adopted lock lacks, given each conda archive's `depends` and all their `paths`."""
    if not any(package.dependencies for package in lock.packages):  # As in an explicit file.
        stated = {
            name: {spec_name(spec): "" for spec in specs if not re.search(r"when\s*=", spec)}
            for name, specs in depends.items()
        }
        yield from unmet_needs([p._replace(dependencies=stated[n]) for n, p in lock.conda.items()])
    if not lock.pip:
        return
    metadata = re.compile(r"site-packages/([^/-]+)(-[^/]*)?\.(dist-info|egg-info|egg)(/|$)")
    shipped = {found[1] for path in paths if (found := metadata.search(path))}
    # Some conda packages ship no metadata, so a like name counts too.
    present = {*lock.pip, *map(canonical_name, shipped)}
    alike = set(map(_stem, lock.conda))
    for package in lock.pip.values():
        for name in package.dependencies:
            if name not in present and _stem(name) not in alike:
                yield f"{package.name} needs {name}, which it lacks"


def _stem(name: str) -> str:
    affixes = r"^(python-|py-?)|(-(python|base|core|cpu|gpu|binary|headless))+$"
    return re.sub(affixes, "", canonical_name(name))


def unmet_needs(packages: Iterable[Package]) -> Iterator[str]:
    """Only conda's are certain: a pip package's need may be met by conda under another name."""
    conda = {package.name: package for package in packages if package.manager == "conda"}
    for package in conda.values():
        for name in package.dependencies:
            # Solvers add pip to Python's needs, and some writers then leave it out.
            is_implied = name.startswith("__") or (package.name, name) == ("python", "pip")
            if name not in conda and not is_implied:
                yield f"{package.name} needs {name}, which it lacks"


def _placed(package: Package) -> Package:
    # conda-lock writes $VAR for a secret. A literal one must not be copied into the environment.
    url = urls.without_secrets(re.sub(r"\$([A-Za-z_]\w*)", r"${\1}", package.url))
    return package._replace(
        url=url, channel=url.rsplit("/", 2)[0] if package.manager == "conda" else ""
    )


def _needed_glibc(packages: list[Package]) -> str:
    conditions = (package.dependencies.get("__glibc", "") for package in packages)
    floors = [floor for text in conditions for floor in re.findall(r">=(\d+\.\d+)", text)]
    return max([DEFAULT_GLIBC, *floors], key=numbers)


def _name(file: Path) -> str:
    stem = re.sub(r"[.-]?(conda-)?lock$", "", file.stem) or file.parent.name
    return re.sub(r"[^A-Za-z0-9_.+-]+", "-", stem).strip(".+-")[:64] or "lock"
