"""`envbuild verify`, and the same checks before `create` publishes."""

import shlex
from pathlib import Path
from typing import NamedTuple

from envbuild.errors import CheckFailed, abridge
from envbuild.install.manifest import Manifest, is_ours
from envbuild.install.options import can_run
from envbuild.model.target import Target
from envbuild.operations.packed_checks import run_checks
from envbuild.prefix import Prefix
from envbuild.report import Reporter
from envbuild.verify.results import Result, Status


class Verified(NamedTuple):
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
) -> list[Result]:
    """Raises `CheckFailed`, with a `Verified` as its result, if any check fails."""
    runs_here = not prefix.record_file.exists() or can_run(prefix.stored_lock.stack.target)
    is_new = is_ours(prefix.path) and not Manifest(prefix).exists
    results = lost_base(prefix) or run_checks(
        prefix,
        reporter,
        static=static,
        runtime=runtime,
        can_run=runs_here,
        target=target,
        is_new=is_new,
    )
    if failed := [result for result in results if result.status is Status.FAILED]:
        names = abridge(dict.fromkeys(result.check for result in failed))
        first = failed[0].message.partition("\n")[0]
        raise CheckFailed(
            f"checks failed ({names}): {first}",
            hint=hint,
            result=Verified(str(prefix.path), results),
        )
    return results


def lost_base(prefix: Prefix) -> list[Result]:
    """Without its base, every other check of a layer would fail too."""
    base = prefix.record.base if prefix.record_file.exists() else None
    if base is None or Prefix(Path(base)).record_file.exists():
        return []
    remedy = f"run `envbuild extend {shlex.quote(str(prefix.path.parent))} --rebase`"
    return [Result("paths", Status.FAILED, f"the layer's base, {base}, is gone", remedy, base)]
