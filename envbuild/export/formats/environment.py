"""conda's environment.yml."""

from envbuild.export.format import Export, Format, by_name, pip_line_by_url
from envbuild.lock.model import Lock
from envbuild.model.specs import spec_name
from envbuild.util import urls
from envbuild.util.nodes import quoted


def _render(export: Export) -> str:
    lock, pypi_index = export.lock, export.fetcher.channels.pypi_index
    # An earlier channel may have another package of the same version and build.
    sourced = {spec_name(spec) for spec in lock.stack.dependencies if "::" in spec}
    specs = [
        f"{p.url.rsplit('/', 2)[0]}::" * (p.name in sourced) + f"{p.name}={p.version}={p.build}"
        for p in by_name(lock.conda)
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
    packages = by_name(lock.pip)
    names_a_place = any(line.startswith("-") or "/" in line for line in lock.stack.pip)
    if names_a_place or lock.stack.indexes or lock.stack.build or any(p.commit for p in packages):
        # A version alone could select another project's file on the default index, or a wheel in
        # place of the sdist.
        return [pip_line_by_url(package) for package in packages]
    options = [f"--index-url {urls.without_secrets(index)}"] if index else []
    return options + [f"{package.name}=={package.version}" for package in packages]


FORMAT = Format(_render)
