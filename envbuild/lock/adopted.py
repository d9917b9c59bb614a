"""Other tools' locks, taken as they stand: conda-lock files, and conda's `@EXPLICIT` files."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from envbuild.errors import BadInput, Place, Unsatisfiable, abridge
from envbuild.knowledge.frameworks import CUDA_VERSION_PACKAGES
from envbuild.knowledge.gpus import CPU
from envbuild.knowledge.platforms import SUBDIRS, known_arch
from envbuild.lock.condalock import CondaLockFile, check_package, conda_package
from envbuild.lock.model import Lock, Package
from envbuild.model.requirements import PipRequirements, canonical_name
from envbuild.model.specs import CondaSpec
from envbuild.model.stack import Stack
from envbuild.model.target import DEFAULT_GLIBC, Target
from envbuild.report import Reporter
from envbuild.util import urls
from envbuild.util.text import LOCK_LIMIT, read_text
from envbuild.util.urls import Location
from envbuild.util.versions import minor_version, numbers

_METADATA_PATH = re.compile(r"site-packages/([^/-]+)(-[^/]*)?\.(dist-info|egg-info|egg)(/|$)")
_NAME_AFFIXES = re.compile(r"^(python-|py-?)|(-(python|base|core|cpu|gpu|binary|headless))+$")


def adopt(file: Path, target: Target, reporter: Reporter) -> Lock:
    """Read another tool's lock, and make up a stack for it.

    `target` picks among the file's platforms. A file with one Linux platform gives that one.
    """
    text = read_text(file, LOCK_LIMIT)
    if is_explicit(text):
        packages = parse_explicit(text, str(file))
        stated = {p.subdir for p in packages if p.manager == "conda"} - {"noarch"}
        subdir = _choose_platform(
            sorted(stated) or [stated_platform(text) or target.subdir], target, file
        )
    else:
        urls.refuse_broken_lines(text, str(file))
        parsed = CondaLockFile(text, str(file))
        subdir = _choose_platform(parsed.platforms, target, file)
        packages = parsed.packages(subdir)
        for category, names in parsed.other_categories(subdir).items():
            reporter.notice(f"the category '{category}' is left out: {abridge(names)}")
    if unhashed := [p.name for p in packages if not (p.sha256 or p.md5 or p.commit)]:
        reporter.warning(
            f"{file.name} has no hash for {abridge(unhashed)}, so these cannot be verified"
        )
    packages = [_with_channel(package) for package in packages]
    if unmet := list(unmet_needs(packages)):
        reporter.warning(f"{file.name} is not complete: {abridge(unmet)}")
    cuda = next(
        (minor_version(p.version) for p in packages if p.name in CUDA_VERSION_PACKAGES), CPU
    )
    if target.name is None or target.subdir != subdir:
        target = Target(arch=str(known_arch(subdir)), glibc=_needed_glibc(packages))
    needed = {name for package in packages for name in package.dependencies}
    roots = [package for package in packages if package.name not in needed]
    roots.sort(key=lambda package: package.name)
    stack = Stack(
        name=_stack_name(file),
        target=target,
        cuda=cuda,
        dependencies=tuple(CondaSpec(p.name) for p in roots if p.manager == "conda"),
        pip=PipRequirements.of(p.name for p in roots if p.manager == "pip"),
    )
    channels = {package.channel: package.channel for package in packages if package.channel}
    return Lock(stack=stack, packages=tuple(packages), channels=channels)


def _choose_platform(platforms: list[str], target: Target, file: Path) -> str:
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


def _with_channel(package: Package) -> Package:
    """Return the package with its channel set, and with no secret in its URL."""
    # conda-lock writes $VAR for a secret. A literal one must not be copied into the environment.
    url = Location(re.sub(r"\$([A-Za-z_]\w*)", r"${\1}", package.url)).recorded
    return package._replace(
        url=url, channel=url.rsplit("/", 2)[0] if package.manager == "conda" else ""
    )


def _needed_glibc(packages: list[Package]) -> str:
    """Return the default glibc, or a newer one if a package needs that."""
    floors = []
    for package in packages:
        floors += re.findall(r">=(\d+\.\d+)", package.dependencies.get("__glibc", ""))
    return max([DEFAULT_GLIBC, *floors], key=numbers)


def _stack_name(file: Path) -> str:
    stem = re.sub(r"[.-]?(conda-)?lock$", "", file.stem) or file.parent.name
    return re.sub(r"[^A-Za-z0-9_.+-]+", "-", stem).strip(".+-")[:64] or "lock"


def is_explicit(text: str) -> bool:
    """Return whether the text is an `@EXPLICIT` file, which has one package URL a line."""
    return bool(re.search(r"^\s*@EXPLICIT\s*$", text, re.M | re.I))


def stated_platform(text: str) -> str | None:
    """Return the platform in the `# platform:` comment of one of conda's lists."""
    found = re.search(r"^\s*#\s*platform:\s*(\S+)", text, re.M | re.I)
    return found[1].lower() if found else None


def parse_explicit(text: str, file: str) -> list[Package]:
    """Return the packages of an `@EXPLICIT` file, with those of its `# pip` comments."""
    urls.refuse_broken_lines(text, file)
    packages: dict[tuple[str, str], Package] = {}

    def add(package: Package, place: Place) -> None:
        if packages.setdefault((package.manager, package.name), package).url != package.url:
            raise BadInput(f"{package.name} is listed twice", place=place, hint="remove one line")

    for number, raw in enumerate(text.split("\n"), 1):
        line, place = raw.strip(), Place(file, number)
        if pip := re.fullmatch(r"# pip (\S+) @ (\S+?)(?:#sha256=(\w+))?", line):
            add(check_package(Package(pip[1], "", "pip", pip[2], {}, pip[3]), place), place)
        elif line and not line.startswith("#") and line.upper() != "@EXPLICIT":
            url, _, fragment = line.partition("#")
            digest = re.sub("^(sha256|md5)[:=]", "", fragment.lower()) or None
            package = conda_package(f"file://{url}" if url.startswith("/") else url, place)
            is_long = len(digest or "") == 64
            hashed = package._replace(sha256=digest) if is_long else package._replace(md5=digest)
            add(check_package(hashed, place), place)
    return list(packages.values())


def unmet_needs(packages: Iterable[Package]) -> Iterator[str]:
    """Describe each dependency of a conda package that is not among the packages.

    pip's are not judged, since conda may supply one under another name.
    """
    conda = {package.name: package for package in packages if package.manager == "conda"}
    for package in conda.values():
        for name in package.dependencies:
            # Solvers add pip to Python's needs, and some writers then leave it out.
            is_implied = name.startswith("__") or (package.name, name) == ("python", "pip")
            if name not in conda and not is_implied:
                yield f"{package.name} needs {name}, which it lacks"


def unmet_by_archives(
    lock: Lock, depends: dict[str, list[str]], paths: Iterable[str]
) -> Iterator[str]:
    """Describe what an adopted lock lacks, now that its conda archives are unpacked.

    `depends` has the dependencies that each archive states, and `paths` the files of them all.
    """
    if not any(package.dependencies for package in lock.packages):  # As in an explicit file.
        with_needs = []
        for name, package in lock.conda.items():
            unconditional = (text for text in depends[name] if not re.search(r"when\s*=", text))
            needs = {CondaSpec.of(text).name: "" for text in unconditional}
            with_needs.append(package._replace(dependencies=needs))
        yield from unmet_needs(with_needs)
    if not lock.pip:
        return
    shipped = {found[1] for path in paths if (found := _METADATA_PATH.search(path))}
    # Some conda packages ship no metadata, so a like name counts too.
    present = {*lock.pip, *map(canonical_name, shipped)}
    alike = set(map(_stem, lock.conda))
    for package in lock.pip.values():
        for name in package.dependencies:
            if name not in present and _stem(name) not in alike:
                yield f"{package.name} needs {name}, which it lacks"


def _stem(name: str) -> str:
    """Return a name without the affixes by which conda's and PyPI's names often differ."""
    return _NAME_AFFIXES.sub("", canonical_name(name))
