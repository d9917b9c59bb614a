"""Checking an installed environment, for `verify` and before `create` publishes.

A packed environment's files can be seen only inside its mount, so a second process checks it there.
"""

import pickle
import shlex
import sys
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from envbuild.activation.capture import RunProgram
from envbuild.errors import CheckFailed, EnvbuildError, InstallFailed, last_lines
from envbuild.fetch.cache import Cache, root_stores
from envbuild.install.manifest import Manifest, is_ours
from envbuild.install.options import can_run
from envbuild.model.target import Target
from envbuild.operations.context import Context
from envbuild.prefix import ENTER, IMAGE, Prefix
from envbuild.report import Reporter
from envbuild.util.credentials import without_credentials
from envbuild.util.files import FileVersion
from envbuild.util.processes import run_program
from envbuild.verify.checks import run_checks
from envbuild.verify.facts import NOTHING_KNOWN, Known
from envbuild.verify.results import Result, Status, describe_failures

_INSIDE_MOUNT = (
    "import sys; sys.path[:] = sys.argv[2:]; "
    f"from {__name__} import check_inside_mount; check_inside_mount(sys.argv[1])"
)


class Verified(NamedTuple):
    """The result of `verify`."""

    prefix: str
    results: list[Result]


def check(
    reporter: Reporter,
    prefix: Prefix,
    *,
    static: bool = True,
    runtime: bool = True,
    target: Target | None = None,
    hint: str = "",
    known: Known = NOTHING_KNOWN,
    run: RunProgram = run_program,
) -> list[Result]:
    """Run the checks that this host can run. Raises `CheckFailed`, with `hint`, if one fails."""
    runs_here = not prefix.record_file.exists() or can_run(prefix.stored_lock.stack.target)
    checks = _run_packed_checks if prefix.is_packed else partial(run_checks, run=run)
    results = lost_base(prefix) or checks(
        prefix,
        reporter,
        static=static,
        runtime=runtime,
        can_run=runs_here,
        target=target,
        is_new=is_ours(prefix.path) and not Manifest(prefix).exists,
        known=known,
    )
    refuse_failures(Verified(str(prefix.path), results), hint)
    return results


def known_to(context: Context, hashes: Mapping[FileVersion, str] = NOTHING_KNOWN.hashes) -> Known:
    """Return the stores whose facts the checks may use, with the hashes that an install took."""
    with suppress(InstallFailed):  # `verify` works for a user who has no place for a cache.
        return Known([Cache(context.fetcher.cache.root), *root_stores(context.root)], hashes)
    return NOTHING_KNOWN


def refuse_failures(verified: Verified, hint: str = "") -> None:
    """Raise `CheckFailed`, which carries the results, if any of them is a failure."""
    if message := describe_failures(verified.results):
        raise CheckFailed(message, hint=hint, result=verified)


def lost_base(prefix: Prefix) -> list[Result]:
    """Return a failure if a layer's base is gone. Every other check would then fail too."""
    base = prefix.record.base if prefix.record_file.exists() else None
    if base is None or Prefix(Path(base)).record_file.exists():
        return []
    remedy = f"run `envbuild extend {shlex.quote(str(prefix.path.parent))} --rebase`"
    return [Result("paths", Status.FAILED, f"the layer's base, {base}, is gone", remedy, base)]


def _run_packed_checks(prefix: Prefix, reporter: Reporter, **options: Any) -> list[Result]:
    """Call `run_checks` in a second process, which has the environment's image mounted."""
    if (seal := Manifest(prefix)).exists and not seal.is_undamaged():
        message = "the image, a wrapper or an activation file was changed, lost or moved"
        remedy = "run `envbuild create` to build a clean generation"
        return [Result("files", Status.FAILED, message, remedy, IMAGE)]
    with tempfile.NamedTemporaryFile() as file, reporter.progress("Checking the image", 1):
        Path(file.name).write_bytes(pickle.dumps((prefix.path, options)))
        argv = [str(prefix.path / ENTER), sys.executable, "-c", _INSIDE_MOUNT, file.name]
        argv += sys.path
        done = run_program(argv, env=without_credentials(), merge_output=True)
        if not done.succeeded:
            raise InstallFailed(
                f"cannot check the image: {last_lines(done.stdout)}", details=done.stdout
            )
        results: list[Result] = pickle.loads(Path(file.name).read_bytes())
    return results


def check_inside_mount(name: str) -> None:
    """Be that second process. The named file holds the request, and then the results."""
    path, options = pickle.loads(Path(name).read_bytes())
    try:
        results = run_checks(Prefix(path), Reporter(), **options)
    except EnvbuildError as error:
        sys.exit(str(error))
    Path(name).write_bytes(pickle.dumps(results))
