"""Installing a lock's pip packages: wheels as they are, and the rest from source."""

from envbuild.errors import counted
from envbuild.fetch.fetcher import Fetcher
from envbuild.fetch.packages import fetch_package, fetch_packages
from envbuild.install.build.builder import built_wheel
from envbuild.install.build.inputs import BuildInputs, in_build_order
from envbuild.install.build.work_directory import build_step, lay_out
from envbuild.install.steps import Step
from envbuild.install.wheels import install_wheel
from envbuild.lock.model import Lock
from envbuild.prefix import BUILD_DIRECTORY, Prefix
from envbuild.util.files import remove


def install_wheels(fetcher: Fetcher, lock: Lock, prefix: Prefix) -> dict[str, Step]:
    """Returns the builds that are left, in order. In a foreign prefix they are ready to run."""
    files = fetch_packages(fetcher, lock, (p for p in lock.downloads if p.manager == "pip"))
    wheels = [p for p in lock.in_dependency_order(lock.pip.values()) if not p.needs_build]
    if wheels:
        label = f"Installing {counted(len(wheels), 'wheel')}"
        with fetcher.reporter.progress(label, len(wheels)) as advance:
            for package in wheels:
                install_wheel(fetcher.reporter, lock, prefix, package.name, files[package.key])
                advance(1)
    sources = in_build_order(lock)
    for package in sources if prefix.record.foreign else ():
        lay_out(BuildInputs(lock, package, prefix), files)
    return {package.name: build_step(package, prefix) for package in sources}


def build_packages(
    fetcher: Fetcher, lock: Lock, prefix: Prefix, builds: dict[str, Step], *, reuse: bool = True
) -> None:
    """The prefix must have its activation. Without `reuse`, no earlier wheel is taken."""
    digests: dict[str, str] = {}
    for name in builds:
        inputs = BuildInputs(lock, lock.pip[name], prefix)
        digest = inputs.digest(digests)
        files = {p.key: fetch_package(fetcher, lock, p) for p in (inputs.package, *inputs.tools)}
        with built_wheel(fetcher, inputs, digest, files, reuse=reuse) as wheel:
            install_wheel(fetcher.reporter, lock, prefix, name, wheel)
        digests[name] = digest
    remove(prefix.path / BUILD_DIRECTORY)
