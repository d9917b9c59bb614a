"""`envbuild verify` for a SIF file: static checks on its files, and its own runtime checks."""

from pathlib import Path

from envbuild.activation.environment import without_stack
from envbuild.errors import BadInput, CheckFailed, InstallFailed, abridge, last_lines
from envbuild.image.sif import Sif, apptainer_exec, external_binds, extract, find_apptainer
from envbuild.model.target import Target
from envbuild.operations.context import Context
from envbuild.operations.environment_checks import Verified
from envbuild.prefix import CHECK_SCRIPT, Prefix
from envbuild.util import host
from envbuild.util.files import remove, scratch_beside
from envbuild.util.processes import run_program
from envbuild.verify import runtime
from envbuild.verify.checks import run_checks
from envbuild.verify.results import ON_A_NODE, Result, Status


def verify_sif(
    context: Context, sif: Sif, *, static: bool, runtime: bool, target: Target | None
) -> Verified:
    """Raises `CheckFailed`, with a `Verified` as its result, if any check fails."""
    results = _static(context, sif, target) if static else []
    results += _runtime(context, sif) if runtime else []
    verified = Verified(str(sif.path), results)
    if failed := [result for result in results if result.status == Status.FAILED]:
        names = abridge(dict.fromkeys(result.check for result in failed))
        first = failed[0].message.partition("\n")[0]
        raise CheckFailed(f"checks failed ({names}): {first}", result=verified)
    return verified


def _static(context: Context, sif: Sif, target: Target | None) -> list[Result]:
    root = scratch_beside(context.fetcher.cache.images / "tree")
    root.parent.mkdir(parents=True, exist_ok=True)
    try:
        context.reporter.notice(f"unpacking {sif.path.name} to check its files")
        extract(sif.path, root, [sif.runtime_prefix])
        prefix = Prefix(Path(f"{root}{sif.runtime_prefix}"))
        return run_checks(prefix, context.reporter, runtime=False, target=target)
    finally:
        remove(root)


def _runtime(context: Context, sif: Sif) -> list[Result]:
    stack = sif.stored_lock.stack
    if sif.facts is None:
        raise BadInput(
            f"{sif.path} is from an envbuild whose images carry no checks",
            hint=f"give --static, or build it again: envbuild image {sif.path.name} ...",
        )
    unseen = [path for path in external_binds(stack) if not Path(path).is_dir()]
    if stack.target.arch != host.arch() or unseen:
        reason = f"this host cannot run an image for {stack.target.label}"
        reason += f": it has no {abridge(unseen)}" if unseen else ""
        return [Result(name, Status.SKIPPED, reason, ON_A_NODE) for name in sif.facts.checks]
    argv = [find_apptainer(), *apptainer_exec(sif.path, stack)[1:]]
    argv += ["bash", f"{sif.runtime_prefix}/{CHECK_SCRIPT}"]
    env = without_stack() | runtime.AS_RECORDS
    output = run_program(argv, env=env, merge_output=True, own_session=True).stdout
    if not runtime.has_started(output):
        raise InstallFailed(
            f"apptainer could not run the checks in {sif.path}:\n{last_lines(output)}",
            details=output,
        )
    return runtime.read_results(output)
