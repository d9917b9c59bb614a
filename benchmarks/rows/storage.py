"""What a stack asks of a shared filesystem: inodes, and file operations for each import."""

import json
import re
from collections import Counter
from pathlib import Path

from benchmarks.bench import Bench, Row
from benchmarks.stacks import TORCH
from benchmarks.timing import Command, run
from envbuild.util.files import remove, walk, write_file

_INSTALL = {"shared": {"read_only": True}, "packed": {"format": "squashfs"}}
_DATA = ("read", "pread64", "mmap")


def _create(bench: Bench, name: str, specs: list[str], target: str) -> Path:
    targets = {key: {"arch": "x86_64", "install": install} for key, install in _INSTALL.items()}
    write_file(bench.work / "targets.yaml", json.dumps({"targets": targets}))
    bench.recipe(name, specs)
    run(bench.envbuild(f"create {name} --target {target} --no-verify"))
    (bench.work / "targets.yaml").unlink()
    return next(bench.work.glob(f"envs/{name}/*/current")).resolve()


def _inodes(prefix: Path) -> set[int]:
    return {entry.inode() for _, entry in walk(prefix)}


def _second_stack(bench: Bench) -> list[str]:
    first = _inodes(_create(bench, "first", TORCH, "shared"))
    second = _inodes(_create(bench, "second", [*TORCH, "toolz"], "shared")) - first
    remove(bench.work / "envs")
    return [f"{len(first):,}", f"{len(second):,}", f"{len(second) / len(first):.2f}", "0.3"]


def _import_torch(target: str, bench: Bench) -> list[str]:
    """Calls that name the prefix, less those that the image serves once it is mounted."""
    prefix, log = _create(bench, f"torch-{target}", TORCH, target), bench.work / "trace"
    trace = ["strace", "-fy", "-s0", "--seccomp-bpf", "-e", "trace=%file,%desc", "-o", str(log)]
    run(Command([*trace, prefix / "bin/python", "-c", "import torch"], bench.work, bench.env()))
    shared = f"{prefix}/.envbuild/" if target == "packed" else f"{prefix}/"
    lines = (line for line in log.read_text(errors="replace").splitlines() if shared in line)
    calls = Counter(found[1] for line in lines if (found := re.match(r"\d+ +(\w+)\(", line)))
    reads = sum(calls.pop(name, 0) for name in _DATA)
    for name in ("lseek", "ioctl", "fcntl", "close"):  # The node answers these by itself.
        calls.pop(name, 0)
    cells = [f"{len(_inodes(prefix)):,}", f"{calls.total():,}", f"{reads:,}"]
    remove(bench.work / "envs")
    return cells


_INODES = ("Work", "First stack's inodes", "The second adds", "Ratio", "Target")
_CALLS = ("`import torch` from", "Inodes", "Opens, lookups and listings", "Reads and mappings")
ROWS = [
    Row("storage-inodes", "Two read-only PyTorch stacks", _second_stack, _INODES),
    Row("storage-directory", "A directory", lambda bench: _import_torch("shared", bench), _CALLS),
    Row("storage-image", "A squashfs image", lambda bench: _import_torch("packed", bench), _CALLS),
]
