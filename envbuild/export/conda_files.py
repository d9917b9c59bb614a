"""A lock as the files that conda reads: `@EXPLICIT` and environment.yml."""

from envbuild.lock.model import Lock, Package
from envbuild.model.specs import spec_name
from envbuild.util import urls
from envbuild.util.nodes import quoted


def explicit_text(lock: Lock) -> str:
    """conda links in the order given. Old releases read only an md5 after the URL."""
    lines = [
        f"# {lock.stack.name}, exported by envbuild",
        "# conda create --name NAME --file THIS_FILE",
        f"# platform: {lock.stack.target.subdir}",
        "@EXPLICIT",
    ]
    for package in lock.in_dependency_order(_by_name(lock.conda)):
        digest = package.md5 or package.sha256
        lines.append(f"{package.url}#{digest}" if digest else package.url)
    lines += [f"# pip {_by_url(package)}" for package in _by_name(lock.pip)]
    return "\n".join(lines) + "\n"


def environment_text(lock: Lock, pypi_index: str | None) -> str:
    # An earlier channel may have another package of the same version and build.
    sourced = {spec_name(spec) for spec in lock.stack.dependencies if "::" in spec}
    specs = [
        f"{p.url.rsplit('/', 2)[0]}::" * (p.name in sourced) + f"{p.name}={p.version}={p.build}"
        for p in _by_name(lock.conda)
    ]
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
        lines += ["  - pip:", *(f"    - {quoted(line)}" for line in _pip_lines(lock, pypi_index))]
    return "\n".join(lines) + "\n"


def _pip_lines(lock: Lock, index: str | None) -> list[str]:
    packages = _by_name(lock.pip)
    names_a_place = any(line.startswith("-") or "/" in line for line in lock.stack.pip)
    if names_a_place or any(package.commit for package in packages):
        # A version alone could select another project's file on the default index.
        return [_by_url(package) for package in packages]
    options = [f"--index-url {urls.without_secrets(index)}"] if index else []
    return options + [f"{package.name}=={package.version}" for package in packages]


def _by_url(package: Package) -> str:
    has_room = package.sha256 and "#" not in package.url
    return f"{package.name} @ {package.url}" + (f"#sha256={package.sha256}" if has_room else "")


def _by_name(packages: dict[str, Package]) -> list[Package]:
    return [packages[name] for name in sorted(packages)]
