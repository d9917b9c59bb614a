"""What the catalogue says of one stack."""

import re
import shlex
from typing import NamedTuple

from envbuild.knowledge.frameworks import FRAMEWORKS, framework_of
from envbuild.knowledge.gpus import CPU, describe_gpu
from envbuild.lock.diff import Change
from envbuild.lock.model import Lock, Package
from envbuild.model.stack import Stack


class StackPage(NamedTuple):
    """`changes` is None for a stack's first generation. `published` is a date."""

    stack: Stack
    variant: str
    lock: Lock
    module: str
    module_tree: str
    activate: str
    # The example job's #SBATCH lines, and the line that starts its program.
    job_directives: list[str]
    job_command: str
    published: str | None
    changes: list[Change] | None

    @property
    def stem(self) -> str:
        """The file's name, in characters that need no quoting in a link."""
        return re.sub(r"[^\w.-]", lambda c: f"_{ord(c[0]):x}", f"{self.stack.name}--{self.variant}")

    @property
    def load_line(self) -> str:
        return f"module load {shlex.quote(self.module)}"

    @property
    def module_lines(self) -> str:
        return f"module use {shlex.quote(self.module_tree + '/lmod')}\n{self.load_line}"

    @property
    def source_line(self) -> str:
        return f"source {shlex.quote(self.activate)}"

    @property
    def example_job(self) -> str:
        return "\n".join(
            ["#!/bin/bash -l", *self.job_directives, self.module_lines, self.job_command]
        )

    @property
    def packages(self) -> list[Package]:
        return sorted(self.lock.packages, key=lambda package: package.name)

    @property
    def facts(self) -> dict[str, str]:
        python = self.lock.conda.get("python")
        facts = {
            "Frameworks": ", ".join(f"{name} {at}" for name, at in self._frameworks.items()),
            "Python": python.version if python else "",
            "CUDA": "none (CPU only)" if self.stack.cuda == CPU else self.stack.cuda,
            "Nodes": self._nodes,
            "Published": self.published or "",
        }
        return {name: text for name, text in facts.items() if text}

    @property
    def _frameworks(self) -> dict[str, str]:
        by_module = {framework.module: name for name, framework in FRAMEWORKS.items()}
        named = ((framework_of(p.name) or by_module.get(p.name), p.version) for p in self.packages)
        return {name: version for name, version in named if name}

    @property
    def _nodes(self) -> str:
        target = self.stack.target
        traits = [target.cpu or target.arch, *map(describe_gpu, target.gpus or ())]
        traits += [f"partition {target.slurm.partition}"] if target.slurm.partition else []
        return f"{target.label} ({', '.join(traits)})"
