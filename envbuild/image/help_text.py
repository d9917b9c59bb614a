"""What an image says of itself: what it holds, and how to run it."""

from envbuild.errors import abridge, counted
from envbuild.image.base import Base
from envbuild.image.tree import SBOM_FILE
from envbuild.knowledge.gpus import CPU
from envbuild.lock.stored import StoredLock
from envbuild.model.specs import spec_name
from envbuild.prefix import CHECK_SCRIPT

# Where podman and other tools of its family look for it.
HELP_FILE = "/help.md"


def apptainer_help(stored: StoredLock, base: Base, prefix: str) -> list[str]:
    options = ["--nv"] * (stored.stack.cuda != CPU) + [f"--bind {p}" for p in _binds(stored)]
    image = " ".join([*options, "IMAGE.sif"])
    return _lines(
        stored, base, prefix, f"apptainer exec {image} COMMAND", f"apptainer test {image}"
    )


def container_help(stored: StoredLock, base: Base, prefix: str) -> list[str]:
    options = ["--gpus all"] * (stored.stack.cuda != CPU) + [f"-v {p}:{p}" for p in _binds(stored)]
    run = " ".join(["podman run --rm", *options, "IMAGE"])
    return _lines(stored, base, prefix, f"{run} COMMAND", f"{run} {prefix}/{CHECK_SCRIPT}")


def _binds(stored: StoredLock) -> list[str]:
    externals = stored.stack.target.externals
    return list(dict.fromkeys(each.prefix for each in externals if each.prefix and each.lib_dirs))


def _lines(stored: StoredLock, base: Base, prefix: str, run: str, check: str) -> list[str]:
    """Each starts with our own word, so that none can open a section of a definition."""
    stack = stored.stack
    externals = [f"{e.name} ({e.prefix or f'module {e.module}'})" for e in stack.target.externals]
    facts = {
        "Stack": f"{stack.name} ({stored.variant})",
        "About": stack.description,
        "Packages": f"{counted(len(stored.lock.packages), 'package')} in {prefix}",
        "Including": abridge(_main_packages(stored), 12),
        "Base": base.name,
        "Externals": externals and f"{', '.join(externals)}, which the host supplies",
        "Run": run,
        "Check": check,
        "SBOM": f"{prefix}/{SBOM_FILE}",
    }
    return [f"{name + ':':11}{' '.join(text.split())}" for name, text in facts.items() if text]


def _main_packages(stored: StoredLock) -> list[str]:
    """The conda packages that were asked for, and the pip packages that no other needs."""
    lock = stored.lock
    names = dict.fromkeys(map(spec_name, (*lock.implied, *lock.stack.dependencies)))
    needed = {name for package in lock.pip.values() for name in package.dependencies}
    packages = [lock.conda[name] for name in names if name in lock.conda]
    packages += [package for name, package in lock.pip.items() if name not in needed]
    return [f"{package.name} {package.version}" for package in packages]
