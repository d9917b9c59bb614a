"""Installing a lock's pip packages: wheels as they are, and the rest from source."""

from envbuild.errors import InstallFailed, counted
from envbuild.fetch.fetcher import Fetcher
from envbuild.fetch.packages import fetch_packages
from envbuild.install.builds import prepare_build, work_directory
from envbuild.install.steps import Step, run_step
from envbuild.install.wheels import install_wheel
from envbuild.lock.model import Lock
from envbuild.prefix import BUILD_DIRECTORY, Prefix
from envbuild.util.files import remove


def install_wheels(fetcher: Fetcher, lock: Lock, prefix: Prefix) -> dict[str, Step]:
    """Returns the builds that the other pip packages need, in dependency order."""

    files = fetch_packages(fetcher, lock, (p for p in lock.downloads if p.manager == "pip"))
    packages = lock.in_dependency_order(lock.pip.values())
    wheels = [package for package in packages if not package.needs_build]
    with fetcher.reporter.progress(
        f"Installing {counted(len(wheels), 'wheel')}", len(wheels)
    ) as advance:
        for package in wheels:
            install_wheel(fetcher.reporter, lock, prefix, package.name, files[package.key])
            advance(1)
    return {p.name: prepare_build(lock, p, files, prefix) for p in packages if p.needs_build}


def build_packages(fetcher: Fetcher, lock: Lock, prefix: Prefix, builds: dict[str, Step]) -> None:

    for name, step in builds.items():
        with fetcher.reporter.progress(f"Building {lock.pip[name]}", 1) as advance:
            fetcher.reporter.detail(run_step(step, prefix.path))
            work = prefix.path / work_directory(lock.pip[name])
            built = sorted((work / "wheel").glob("*.whl"))
            if not built:
                raise InstallFailed(f"the build of {lock.pip[name]} made no wheel")
            install_wheel(fetcher.reporter, lock, prefix, name, built[0])
            advance(1)
    remove(prefix.path / BUILD_DIRECTORY)
