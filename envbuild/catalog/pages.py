"""The catalogue's pages, as HTML or Markdown from `templates/`. Every value is escaped."""

import re
import shlex
from itertools import groupby
from typing import NamedTuple

import jinja2
from markupsafe import Markup

from envbuild.knowledge.frameworks import FRAMEWORKS, framework_of
from envbuild.knowledge.gpu_wheels import wheel_framework
from envbuild.knowledge.gpus import describe_gpu
from envbuild.lock.diff import Change
from envbuild.lock.model import Lock, Package
from envbuild.model.stack import Stack
from envbuild.util.text import visible

SUFFIXES = {"html": "html", "markdown": "md"}


class StackPage(NamedTuple):
    """What the catalogue says of one stack.

    `published` is a date. `changes` is None for a stack's first generation.
    """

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
        python, accelerator = self.lock.conda.get("python"), self.stack.accelerator
        facts = {
            "Frameworks": ", ".join(f"{name} {at}" for name, at in self._frameworks.items()),
            "Python": python.version if python else "",
            "Accelerator": str(accelerator) if accelerator.is_gpu else "none (CPU only)",
            "Nodes": self._nodes,
            "Published": self.published or "",
        }
        return {name: text for name, text in facts.items() if text}

    @property
    def _frameworks(self) -> dict[str, str]:
        by_module = {framework.module: name for name, framework in FRAMEWORKS.items()}
        versions = {}
        for package in self.packages:
            core = wheel_framework(package.name)
            if name := framework_of(package.name) or by_module.get(package.name):
                versions[name] = package.version
            elif core:  # Such as tensorflow-rocm. The framework's own package has the last word.
                versions.setdefault(by_module.get(core.module, core.module), package.version)
        return versions

    @property
    def _nodes(self) -> str:
        target = self.stack.target
        traits = [target.cpu or target.arch, *map(describe_gpu, target.gpus or ())]
        traits += [f"partition {target.slurm.partition}"] if target.slurm.partition else []
        return f"{target.label} ({', '.join(traits)})"


def render_pages(pages: list[StackPage], format: str, title: str) -> dict[str, str]:
    """Return the text of each file of the catalogue, by its path."""
    suffix = SUFFIXES[format]
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("envbuild.catalog"),
        autoescape=format == "html",
        finalize=None if format == "html" else _as_markdown_text,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters["fenced"] = _fenced
    ordered = sorted(pages, key=lambda page: (page.stack.target.label, page.module))
    by_target = [(name, list(of)) for name, of in groupby(ordered, lambda p: p.stack.target.label)]
    stack, index = (templates.get_template(f"{name}.{suffix}") for name in ("stack", "index"))
    texts = {
        f"stacks/{page.stem}.{suffix}": stack.render(page=page, title=title) for page in ordered
    }
    texts[f"index.{suffix}"] = index.render(targets=by_target, title=title)
    return {path: visible(text) for path, text in texts.items()}


def _as_markdown_text(value: object) -> str:
    """Escape a value for Markdown.

    It uses entities, which unlike backslashes hold in every dialect and stop `{{ macros }}`.
    """
    if isinstance(value, Markup):
        return str(value)
    special = r"[&<>\\`*\[\]|#~{}$]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])|^[-+=:!]|(?<=^\d)[.)](?= )"
    return re.sub(special, lambda found: f"&#{ord(found[0])};", " ".join(str(value).split()))


def _fenced(code: str) -> Markup:
    """Put shell code in a Markdown fence that nothing in it can close."""
    fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", code)))
    return Markup(f"{fence}sh\n{code.rstrip()}\n{fence}")
