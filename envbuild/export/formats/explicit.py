"""conda's `@EXPLICIT` file."""

from envbuild.errors import abridge
from envbuild.export.format import Export, Format, by_name, pip_line_by_url


def _render(export: Export) -> str:
    """conda links in the order given. Old releases read only an md5 after the URL."""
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
    for package in lock.in_dependency_order(by_name(lock.conda)):
        digest = package.md5 or package.sha256
        lines.append(f"{package.url}#{digest}" if digest else package.url)
    lines += [f"# pip {pip_line_by_url(package)}" for package in by_name(lock.pip)]
    return "\n".join(lines) + "\n"


FORMAT = Format(_render)
