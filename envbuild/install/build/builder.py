"""Getting the wheel of a source: from the cache, or by building it in the prefix."""

import json
import signal
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import distributions
from pathlib import Path

from envbuild.errors import InstallFailed, last_lines
from envbuild.fetch.fetcher import Fetcher
from envbuild.fetch.metadata import readable_requirements
from envbuild.install.build.inputs import BuildInputs
from envbuild.install.build.relocate import BuiltIn
from envbuild.install.build.wheel_cache import CachedBuild
from envbuild.install.build.work_directory import BORROWED, build_step, lay_out, work_directory
from envbuild.model.build import without_values
from envbuild.model.requirements import canonical_name
from envbuild.util.backend import LATE_REQUIREMENTS, WHEEL_DIRECTORY
from envbuild.util.directory_lock import directory_lock
from envbuild.util.files import remove, write_file
from envbuild.util.processes import run_program


@contextmanager
def built_wheel(
    fetcher: Fetcher, inputs: BuildInputs, digest: str, files: dict[str, Path], *, reuse: bool
) -> Iterator[Path]:
    """Yield a wheel for the inputs' prefix. Of several commands that need it, one builds."""
    package, prefix, reporter = (
        inputs.package,
        inputs.prefix.record.runtime_prefix,
        fetcher.reporter,
    )
    scratch = inputs.prefix.path / work_directory(package) / "relocated"
    cached = CachedBuild(fetcher.cache.builds(package) / digest[:32])

    def reused() -> Path | None:
        wheel = cached.wheel_for(prefix, scratch) if reuse else None
        if wheel:
            reporter.detail(f"{package} was built before: {cached.directory}")
        return wheel

    if wheel := reused():
        yield wheel
        return
    is_kept = fetcher.cache.is_writable(cached.directory)
    if not is_kept:  # A failure leaves this directory behind, for its log.
        cached = CachedBuild(Path(tempfile.mkdtemp(prefix="envbuild-build-")))
    waiting = f"waiting for another command that is building {package}"
    with directory_lock(cached.directory / ".claim", lambda owner: reporter.notice(waiting)):
        if (wheel := reused()) is None:
            with reporter.progress(f"Building {package}", 1) as advance:
                _build(fetcher, inputs, files, cached)
                advance(1)
            wheel = cached.wheel_for(prefix, scratch)
        if wheel is None:
            raise InstallFailed(f"the wheel of {package} has vanished from {cached.directory}")
        yield wheel
    if not is_kept:
        remove(cached.directory)


def _build(
    fetcher: Fetcher, inputs: BuildInputs, files: dict[str, Path], cached: CachedBuild
) -> None:
    package, prefix = inputs.package, inputs.prefix
    work = lay_out(inputs, files)
    write_file(cached.log, "")
    argv = list(build_step(package, prefix).argv)
    if values := inputs.values:
        status, said, _ = run_program(argv, cwd=work, umask=0o022, merge_output=True)
        write_file(cached.log, without_values(said, values))
    else:  # The log is written as the build goes, so that an admin can follow a long one.
        logged = ["/bin/sh", "-c", 'exec "$@" >>"$0" 2>&1', str(cached.log), *argv]
        status = run_program(logged, cwd=work, umask=0o022)[0]
    output = cached.log.read_text(errors="replace")
    fetcher.reporter.detail(output)
    wheels = sorted((work / WHEEL_DIRECTORY).glob("*.whl"))
    if status or not wheels:
        lines = [f"failed to build {package} ({_ending(status)})", last_lines(output)]
        raise InstallFailed(
            "\n".join(filter(None, [*lines, f"the whole log is {cached.log}"])),
            hint=_hint(inputs, work, output),
            details=output,
        )
    inside = work_directory(package)
    runtime = prefix.record.runtime_prefix
    cached.keep(wheels[0], BuiltIn(runtime, inputs.layout.library, inside, f"{inside}/{BORROWED}"))


def _ending(status: int | None) -> str:
    if not status:
        return "it made no wheel"
    return f"exit status {status}" if status > 0 else signal.Signals(-status).name


def _hint(inputs: BuildInputs, work: Path, output: str) -> str:
    key = f"build.{inputs.package.name}"
    if lacking := _unmet_late_requirements(inputs, work):
        return f"its backend also asks for {', '.join(lacking)}: add that to `{key}.requires`"
    if inputs.is_isolated and "No module named" in output:
        return (
            f"the build is isolated: name what it imports in `{key}.requires`, or set "
            f"`{key}.isolation: false` to let it see the environment's packages"
        )
    return ""


def _unmet_late_requirements(inputs: BuildInputs, work: Path) -> list[str]:
    asked = work / LATE_REQUIREMENTS
    own = work / BORROWED if inputs.is_isolated else inputs.prefix.path / inputs.layout.library
    present = {
        canonical_name(found.metadata["Name"] or ""): found.version
        for found in distributions(path=[str(own), str(work / "tools/lib")])
    }
    return [
        str(each)
        for each in readable_requirements(json.loads(asked.read_text()) if asked.exists() else [])
        if (version := present.get(canonical_name(each.name))) is None
        or not each.specifier.contains(version, prereleases=True)
    ]
