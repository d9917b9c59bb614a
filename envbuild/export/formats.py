"""The formats that `export` writes, each as one function.

`--help` lists them, so this module imports nothing large until a function is called.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from envbuild.errors import BadInput, abridge, suggest

if TYPE_CHECKING:
    from pathlib import Path

    from envbuild.export.sbom import ImageFacts
    from envbuild.fetch.fetcher import Fetcher
    from envbuild.lock.model import Lock, Package
    from envbuild.lock.stored import StoredLock


class Export(NamedTuple):
    """What a format's function is given.

    `lock` is the stored one with real URLs throughout. `output` is None for stdout. `image` is
    given where the lock was read from an image.
    """

    stored: StoredLock
    lock: Lock
    fetcher: Fetcher
    output: Path | None
    image: ImageFacts | None = None


def _conda_lock(export: Export) -> str:
    """Return conda-lock's own file, with no placeholder left in it."""
    from envbuild.lock import condalock

    if export.output and not export.output.name.endswith(("-lock.yml", "-lock.yaml")):
        export.fetcher.reporter.warning(
            "micromamba reads a lock only if its name ends in -lock.yml"
        )
    return condalock.render(export.lock)


def _cyclonedx(export: Export) -> str:
    """Return a CycloneDX bill of materials."""
    from envbuild.export.sbom import facts_of_lock, sbom_text

    facts = export.image or facts_of_lock(export.fetcher, export.stored.lock)
    return sbom_text(export.stored, export.lock, facts)


def _environment(export: Export) -> str:
    """Return conda's environment.yml."""
    from envbuild.util.nodes import quoted

    lock, specs = export.lock, []
    # An earlier channel may have another package of the same version and build.
    with_channel = {spec.name for spec in lock.stack.dependencies if spec.channel}
    for package in _by_name(lock.conda):
        channel = f"{package.url.rsplit('/', 2)[0]}::" if package.name in with_channel else ""
        specs.append(f"{channel}{package.name}={package.version}={package.build}")
    if lock.pip and "pip" not in lock.conda:
        specs.append("pip")
    lines = [
        f"# Exported by envbuild, for {lock.stack.target.subdir} only.",
        f"name: {quoted(lock.stack.name)}",
        "channels:",
        *(f"  - {quoted(channel)}" for channel in (*lock.channels.values(), "nodefaults")),
        "dependencies:" if specs else "dependencies: []",
        *(f"  - {quoted(spec)}" for spec in specs),
    ]
    if lock.pip:
        lines += ["  - pip:", *(f"    - {quoted(line)}" for line in _pip_lines(export))]
    return "\n".join(lines) + "\n"


def _pip_lines(export: Export) -> list[str]:
    """Return the pip packages by version, or by URL where a version could select another file."""
    stack, packages = export.lock.stack, _by_name(export.lock.pip)
    names_a_place = any(line.option or "/" in line.text for line in stack.pip)
    if names_a_place or stack.indexes or stack.build or any(p.commit for p in packages):
        # That could be another project's on the default index, or a wheel in place of the sdist.
        return [_pip_line_by_url(package) for package in packages]
    index = export.fetcher.channels.python_index
    options = [f"--index-url {index.recorded}"] if index else []
    return options + [f"{package.name}=={package.version}" for package in packages]


def _explicit(export: Export) -> str:
    """Return conda's `@EXPLICIT` file.

    conda links in the order given, and its old releases read only an md5 after the URL.
    """
    lock = export.lock
    if lock.pip:
        export.fetcher.reporter.warning(
            f"conda installs no pip packages from an explicit file: {abridge(sorted(lock.pip))}"
            " are listed as comments, for `pip install --no-deps`"
        )
    lines = [
        f"# {lock.stack.name}, exported by envbuild",
        "# conda create --name NAME --file THIS_FILE",
        f"# platform: {lock.stack.target.subdir}",
        "@EXPLICIT",
    ]
    for package in lock.in_dependency_order(_by_name(lock.conda)):
        digest = package.md5 or package.sha256
        lines.append(f"{package.url}#{digest}" if digest else package.url)
    lines += [f"# pip {_pip_line_by_url(package)}" for package in _by_name(lock.pip)]
    return "\n".join(lines) + "\n"


def _pip_line_by_url(package: Package) -> str:
    has_room = package.sha256 and "#" not in package.url
    return f"{package.name} @ {package.url}" + (f"#sha256={package.sha256}" if has_room else "")


def _by_name(packages: dict[str, Package]) -> list[Package]:
    return [packages[name] for name in sorted(packages)]


EXPORT_FORMATS: dict[str, Callable[[Export], str]] = {
    "conda-lock": _conda_lock,
    "cyclonedx": _cyclonedx,
    "environment": _environment,
    "explicit": _explicit,
}


def format_names() -> list[str]:
    return list(EXPORT_FORMATS)


def find_format(name: str) -> Callable[[Export], str]:
    """Return the function that writes a format. Raises `BadInput` for an unknown one."""
    if name not in EXPORT_FORMATS:
        raise BadInput(f"unknown export format '{name}'", hint=suggest(name, format_names()))
    return EXPORT_FORMATS[name]
