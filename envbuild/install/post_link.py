"""Packages' post-link scripts. py-rattler would run them too, but ignores their failure."""

from pathlib import Path

from envbuild.errors import InstallFailed, last_lines
from envbuild.install.steps import Step, run_step
from envbuild.install.store import Unpacked
from envbuild.lock.model import Lock
from envbuild.prefix import STATE_DIRECTORY, Prefix
from envbuild.report import Reporter
from envbuild.util.files import hash_file, remove, walk


def has_post_link(unpacked: dict[str, Unpacked]) -> bool:
    return any((found.directory / _script(name)).is_file() for name, found in unpacked.items())


def _script(package: str) -> str:
    return f"bin/.{package}-post-link.sh"


def post_link_steps(lock: Lock, prefix: Prefix, consent: dict[str, str]) -> dict[str, Step]:
    """By package, in dependency order, with the variables that conda would set."""
    runtime = prefix.record.runtime_prefix
    steps = {}
    for package in lock.in_dependency_order(lock.conda.values()):
        script = _script(package.name)
        if (prefix.path / script).is_file():
            env = dict.fromkeys(["PREFIX", "ROOT_PREFIX", "CONDA_PREFIX"], runtime) | consent
            env |= {"PKG_NAME": package.name, "PKG_VERSION": package.version}
            env |= {"PKG_BUILDNUM": str(package.build_number)}
            description = f"run the post-link script of {package.name}"
            steps[package.name] = Step(description, ["bash", f"{runtime}/{script}"], env)
    return steps


def run_post_link(reporter: Reporter, steps: dict[str, Step], prefix: Prefix) -> None:
    """Run them, and record what they changed so that `verify` does not take it for damage."""
    if not steps:
        return
    before = _snapshot(prefix.path)
    messages = prefix.path / ".messages.txt"
    with reporter.progress("Running post-link scripts", len(steps)) as advance:
        for name, step in steps.items():
            try:
                reporter.detail(run_step(step, prefix.path))
            except InstallFailed as error:
                error.message += f"\n{_take(messages)}".rstrip()
                raise
            if text := _take(messages):
                reporter.notice(f"{name} says:\n{text}")
            advance(1)
    after = _snapshot(prefix.path)
    for path in before.keys() | after.keys():
        if before.get(path) != after.get(path):
            file = prefix.path / path
            digest = hash_file(file) if file.is_file() else ""
            prefix.record.post_link_changes[path] = digest if path in after else None


def _take(messages: Path) -> str:
    text = last_lines(messages.read_text(errors="replace")) if messages.is_file() else ""
    remove(messages)
    return text


def _snapshot(root: Path) -> dict[str, tuple[int, int]]:
    return {
        relative: ((facts := entry.stat(follow_symlinks=False)).st_size, facts.st_mtime_ns)
        for relative, entry in walk(root)
        if not entry.is_dir(follow_symlinks=False)
        and not relative.endswith(".pyc")
        and not relative.startswith(STATE_DIRECTORY)
    }
