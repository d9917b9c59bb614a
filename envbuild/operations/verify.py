"""`envbuild verify`: an environment or a SIF file, on this host or on a partition's nodes."""

import json
import os
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from envbuild.activation.environment import without_stack
from envbuild.config.selection import Selection
from envbuild.errors import BadInput, CheckFailed, InstallFailed, abridge, last_lines
from envbuild.image.sif import Sif, apptainer_exec, extract, find_apptainer, unseen_externals
from envbuild.model.target import Target
from envbuild.operations.context import Context
from envbuild.operations.env_references import resolve_environment, resolve_prefix
from envbuild.operations.environment_checks import Verified, check, known_to, refuse_failures
from envbuild.operations.sif_references import find_sif
from envbuild.prefix import CHECK_SCRIPT, Prefix
from envbuild.report import Reporter
from envbuild.slurm import client
from envbuild.util import host
from envbuild.util.files import remove, scratch_beside
from envbuild.util.processes import run_program
from envbuild.verify import runtime
from envbuild.verify.checks import run_checks
from envbuild.verify.results import ON_A_NODE, Result, Status

WAIT_VARIABLE = "ENVBUILD_SLURM_WAIT"
_DEFAULT_WAIT_SECONDS = 120
_JOBS_AT_ONCE = 32


class NodeResult(NamedTuple):
    """The outcome on one node. `status` is never a warning. `results` are the node's own."""

    node: str
    status: Status
    message: str
    results: list[dict[str, Any]]


def verify(
    context: Context, env: str | Path, selection: Selection, *, static: bool, runtime: bool
) -> Verified:
    """Check an environment on this host. `static` or `runtime` chooses that kind of check alone.

    Raises `CheckFailed`, with the `Verified` as its result, if any check fails.
    """
    if static and runtime:
        raise BadInput("give at most one of static and runtime; with neither, all checks run")
    static, runtime = not runtime, not static
    named = selection.values("target")
    target = context.files.target(named[0]) if named else None
    if sif := find_sif(context, env, selection._replace(target=None)):
        results = _check_sif_files(context, sif, target) if static else []
        results += _run_checks_in_sif(sif) if runtime else []
        refuse_failures(verified := Verified(str(sif.path), results))
        return verified
    prefix, reporter = resolve_prefix(context, env, selection), context.reporter
    known = known_to(context)
    results = check(reporter, prefix, static=static, runtime=runtime, target=target, known=known)
    return Verified(str(prefix.path), results)


def _check_sif_files(context: Context, sif: Sif, target: Target | None) -> list[Result]:
    """Unpack a SIF file's environment, and run the static checks on it."""
    root = scratch_beside(context.fetcher.cache.images / "tree")
    root.parent.mkdir(parents=True, exist_ok=True)
    try:
        context.reporter.notice(f"unpacking {sif.path.name} to check its files")
        extract(sif.path, root, [sif.runtime_prefix])
        prefix = Prefix(Path(f"{root}{sif.runtime_prefix}"))
        return run_checks(prefix, context.reporter, runtime=False, target=target)
    finally:
        remove(root)


def _run_checks_in_sif(sif: Sif) -> list[Result]:
    """Run the script that a SIF file carries, or skip its checks if this host cannot."""
    stack = sif.stored_lock.stack
    if sif.facts is None:
        raise BadInput(
            f"{sif.path} is from an envbuild whose images carry no checks",
            hint=f"give --static, or build it again: envbuild image {sif.path.name} ...",
        )
    unseen = unseen_externals(stack)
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


def verify_slurm(
    context: Context, env: str | Path, selection: Selection, partition: str
) -> list[NodeResult]:
    """Run the runtime checks on every node of a partition.

    Raises `CheckFailed`, with the nodes as its result, if one fails or none could be checked.
    """
    environment = resolve_environment(context, env, selection)
    nodes = _check_nodes(context.reporter, environment, partition)
    if failed := [node.node for node in nodes if node.status is Status.FAILED]:
        raise CheckFailed(f"checks failed on {abridge(failed)}", result=nodes)
    if all(node.status is Status.SKIPPED for node in nodes):
        raise CheckFailed(f"no node of {partition} could be checked", result=nodes)
    return nodes


def _check_nodes(reporter: Reporter, prefix: Prefix | Sif, partition: str) -> list[NodeResult]:
    """Run `envbuild verify --runtime` as a job on each node, many at once."""
    wait = _wait_seconds()
    uses_gpus = prefix.stored_lock.stack.accelerator.is_gpu
    command = [sys.executable, "-m", "envbuild", "verify", str(prefix.path), "--runtime", "--json"]
    nodes = client.nodes_of(partition)

    def check_node(node: client.ClusterNode) -> NodeResult:
        if not node.takes_jobs:
            return NodeResult(node.name, Status.SKIPPED, f"the node is {node.state}", [])
        with_gpu = uses_gpus and node.has_gpus
        done = client.run_on_node(partition, node.name, command, with_gpu=with_gpu, wait=wait)
        if reason := client.never_started(done):
            return NodeResult(
                node.name, Status.SKIPPED, f"not granted within {wait} s: {reason}", []
            )
        return _judge_node(node.name, done.returncode, done.stdout, done.stderr)

    rows = []
    pool = ThreadPoolExecutor(_JOBS_AT_ONCE)
    try:
        with reporter.progress(f"Checking the nodes of {partition}", len(nodes)) as advance:
            for row in pool.map(check_node, nodes):
                rows.append(row)
                advance(1)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    return rows


def _wait_seconds() -> int:
    stated = os.environ.get(WAIT_VARIABLE) or str(_DEFAULT_WAIT_SECONDS)
    if not stated.isdecimal() or int(stated) < 1:
        raise BadInput(f"{WAIT_VARIABLE} must be a number of seconds, not {stated!r}")
    return int(stated)


def _judge_node(node: str, code: int | None, stdout: str, stderr: str) -> NodeResult:
    """Return a node's outcome, from what its job printed."""
    results = _results_in(stdout)
    if results is None:
        said = [line for line in stderr.splitlines() if line and not line.startswith("srun: ")]
        cause = (said or stderr.strip().splitlines() or stdout.strip().splitlines() or [""])[-1]
        return NodeResult(node, Status.FAILED, f"the checks did not run (exit {code}): {cause}", [])
    failed = [f"{r['check']}: {r['message']}" for r in results if r["status"] == "failed"]
    if failed or code:
        return NodeResult(node, Status.FAILED, abridge(failed, 3) or f"exit {code}", results)
    counts = Counter(result["status"] for result in results)
    if set(counts) == {"skipped"}:
        return NodeResult(node, Status.SKIPPED, results[0]["message"], results)
    summary = ", ".join(f"{count} {status}" for status, count in sorted(counts.items()))
    return NodeResult(node, Status.PASSED, summary or "no runtime check applies", results)


def _results_in(stdout: str) -> list[dict[str, Any]] | None:
    """Return the results in a job's output. A site's prolog and epilog may print around them."""
    start = ("\n" + stdout).find("\n{")
    try:
        results = json.JSONDecoder().raw_decode(stdout[max(start, 0) :])[0]["results"]
    except (ValueError, KeyError, TypeError):
        return None
    return results if isinstance(results, list) else None
