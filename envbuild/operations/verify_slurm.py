"""`envbuild verify --slurm`: the runtime checks, on every node of a partition."""

import json
import os
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from envbuild.errors import BadInput, abridge
from envbuild.image.sif import Sif
from envbuild.knowledge.gpus import CPU
from envbuild.prefix import Prefix
from envbuild.report import Reporter
from envbuild.slurm import client
from envbuild.verify.results import Status

WAIT_VARIABLE = "ENVBUILD_SLURM_WAIT"
_DEFAULT_WAIT_SECONDS = 120
_JOBS_AT_ONCE = 32


class NodeResult(NamedTuple):
    """`status` is never a warning. `results` are the node's own checks."""

    node: str
    status: Status
    message: str
    results: list[dict[str, Any]]


def verify_slurm(reporter: Reporter, prefix: Prefix | Sif, partition: str) -> list[NodeResult]:
    wait = _wait_seconds()
    is_cuda = prefix.stored_lock.stack.cuda != CPU
    command = [sys.executable, "-m", "envbuild", "verify", str(prefix.path), "--runtime", "--json"]
    nodes = client.nodes_of(partition)

    def check(node: client.ClusterNode) -> NodeResult:
        if not node.takes_jobs:
            return NodeResult(node.name, Status.SKIPPED, f"the node is {node.state}", [])
        with_gpu = is_cuda and node.has_gpus
        done = client.run_on_node(partition, node.name, command, with_gpu=with_gpu, wait=wait)
        if reason := client.never_started(done):
            return NodeResult(
                node.name, Status.SKIPPED, f"not granted within {wait} s: {reason}", []
            )
        return _judge(node.name, done.returncode, done.stdout, done.stderr)

    rows = []
    pool = ThreadPoolExecutor(_JOBS_AT_ONCE)
    try:
        with reporter.progress(f"Checking the nodes of {partition}", len(nodes)) as advance:
            for row in pool.map(check, nodes):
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


def _judge(node: str, code: int | None, stdout: str, stderr: str) -> NodeResult:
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
    """A site's prolog and epilog may print around the document."""
    start = ("\n" + stdout).find("\n{")
    try:
        results = json.JSONDecoder().raw_decode(stdout[max(start, 0) :])[0]["results"]
    except (ValueError, KeyError, TypeError):
        return None
    return results if isinstance(results, list) else None
