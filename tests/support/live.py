"""`make test-live`: lock every Open-CE release that the sources hold, and print a report."""

import argparse
import platform
import sys
import tempfile
from pathlib import Path

import envbuild
from envbuild.lock.stored import StoredLock
from envbuild.opence.releases import UNKNOWN

HEADERS = ("Release", "Source", "Arch", "Variant", "Result")


def trials(workspace, found):
    """A row for the default variant of each release, and for its CPU variant if it has both."""
    for release in found:
        kinds = {build.cuda == "none" for build in release.builds}
        for cuda in [None, "none"][: len(kinds)] if release.release != UNKNOWN else ():
            yield (release.release, release.source, release.arch, *_lock(workspace, release, cuda))


def _lock(workspace, release, cuda):
    # A recipe for each source, so that one's lock is never the start of the other's.
    name = f"{release.source}-{release.release}"
    recipe = workspace.directory / "recipes" / f"{name}.yaml"
    recipe.parent.mkdir(exist_ok=True)
    recipe.write_text(f"extends: opence-{release.release}\nsources: [{release.source}]\n")
    try:
        (locked,) = workspace.lock(name, arch=release.arch, cuda=cuda)
    except envbuild.EnvbuildError as error:
        return "cpu" if cuda else "default", _failure(error), False
    lock = StoredLock.read(Path(locked.path)).lock
    packages = (lock.conda.get(f"{name}-cpu") or lock.conda.get(name) for name in lock.frameworks)
    versions = ", ".join(f"{package.name} {package.version}" for package in packages if package)
    return locked.variant.removeprefix(f"{lock.stack.target.subdir}-"), versions, True


def _failure(error):
    return f"FAILED (exit {error.exit_code}): " + " ".join(error.message.split()).replace(
        "|", "\\|"
    )


def _print_row(cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--channels", help="a channels.yaml whose entries replace the bundled ones")
    options = parser.parse_args(arguments)
    print(f"envbuild {envbuild.__version__}, Python {platform.python_version()}\n")
    _print_row(HEADERS)
    _print_row(["---"] * len(HEADERS))
    with tempfile.TemporaryDirectory() as directory:
        workspace, passed = envbuild.Workspace(directory, channels=options.channels), []
        try:
            found = workspace.releases()
        except envbuild.DownloadFailed as outage:
            _print_row(["", "", "", "", _failure(outage)])
            found, passed = outage.result, [False]
        for *cells, has_passed in trials(workspace, found):
            _print_row(cells)
            passed.append(has_passed)
    print(f"\n{sum(passed)} of {len(passed)} passed.")
    return 0 if passed and all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
