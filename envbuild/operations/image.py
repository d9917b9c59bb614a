"""`envbuild image`: a lock installed for its final path, as an archive or a container."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from envbuild.errors import BadInput, CheckFailed, abridge, suggest
from envbuild.image import build_context, definitions, pack
from envbuild.image.tree import checked_runtime_prefix, complete_tree
from envbuild.install.assemble import assemble
from envbuild.install.finish import finish_script
from envbuild.install.settings import Settings
from envbuild.lock.stored import StoredLock
from envbuild.operations.context import Context
from envbuild.outputs import output_file
from envbuild.prefix import FINISH_SCRIPT, Prefix
from envbuild.util import host, urls
from envbuild.util.files import remove, replacing, scratch_beside, sweep
from envbuild.verify.checks import run_checks

FORMATS = ("apptainer", "containerfile", "squashfs", "tar")
_ABANDONED_SECONDS = 24 * 3600


class Imaged(NamedTuple):
    """`image` is the SIF file or tag that was built. `pending`: steps that no build will take."""

    format: str
    path: str
    runtime_prefix: str
    image: str | None
    pending: list[str]


@dataclass(frozen=True, kw_only=True)
class _Install:
    context: Context
    stored: StoredLock
    settings: Settings
    verify: bool

    @contextmanager
    def tree(self) -> Iterator[tuple[pack.Tree, list[str]]]:
        """The environment in a scratch directory, and the steps that it still needs."""
        work = scratch_beside(self.context.fetcher.cache.images / "tree")
        work.mkdir(parents=True)
        sweep(work.parent, older_than=_ABANDONED_SECONDS)
        try:
            prefix, final = Prefix(work / "prefix"), self.settings.runtime_prefix
            prefix.path.mkdir()
            steps = assemble(self.context.fetcher, self.stored, prefix, self.settings)
            if self.verify:
                self._check(prefix)
            tree = complete_tree(prefix, final, finish_script(steps, final) if steps else None)
            yield tree, [step.description for step in steps]
        finally:
            remove(work)

    def _check(self, prefix: Prefix) -> None:
        results = run_checks(prefix, self.context.reporter, runtime=False)
        if failed := [result for result in results if result.status == "failed"]:
            listed = "".join(f"\n  {result.check}: {result.message}" for result in failed)
            raise CheckFailed(
                f"no image was written, because the environment failed its checks:{listed}",
                hint=failed[0].remedy or "waive the check in the recipe, or give --no-verify",
            )


def image(
    context: Context,
    stored: StoredLock,
    *,
    format: str,
    output: Path,
    base: str | None = None,
    runtime_prefix: str | None = None,
    build: bool = False,
    tag: str | None = None,
    verify: bool = True,
    pyc: bool = True,
    accept_license: Sequence[str] = (),
) -> Imaged:
    if format not in FORMATS:
        raise BadInput(f"unknown image format '{format}'", hint=suggest(format, FORMATS))
    if tag is not None and not (build and format == "containerfile"):
        raise BadInput("--tag names the image that --format containerfile --build makes")
    if runtime_prefix is None:
        runtime_prefix = f"/opt/envbuild/{stored.stack.name}"
    # Nothing runs here even where it could: it would write this path into the files.
    settings = Settings(
        runtime_prefix=checked_runtime_prefix(runtime_prefix),
        foreign=True,
        pyc=pyc,
        copy=False,
        accept_license=tuple(accept_license),
    )
    if local := [p.name for p in stored.lock.downloads if urls.is_local(p.url)]:
        context.reporter.warning(
            f"the image's lock and SBOM will name this host's paths of {abridge(local, 3)}; "
            "`envbuild lock --portable` avoids that"
        )
    install = _Install(context=context, stored=stored, settings=settings, verify=verify)
    if format in definitions.DEFINITION_FILES:
        base = definitions.default_base(stored.stack.target) if base is None else base
        return _container(install, format, output, base, build, tag)
    if build or base is not None:
        raise BadInput(
            f"--format {format} holds the environment alone, so it takes no --base or --build",
            hint="for a container, use --format apptainer or containerfile",
        )
    return _archive(install, format, output)


def _archive(install: _Install, format: str, output: Path) -> Imaged:
    file = output_file(output, install.stored)
    if format == "squashfs":
        pack.find_mksquashfs()
    with install.tree() as (tree, steps), replacing(file) as scratch:
        install.context.reporter.notice(f"packing {output.name}")
        if format == "squashfs":
            pack.write_squashfs(tree, scratch)
        else:
            pack.write_tar(tree, scratch, output.name)
    return _result(install, format, output, None, steps)


def _container(
    install: _Install, format: str, output: Path, base: str, build: bool, tag: str | None
) -> Imaged:
    context, stored, target = install.context, install.stored, install.stored.stack.target
    is_sif = format == "apptainer" and output.suffix == ".sif"
    if is_sif and not build:
        raise BadInput(f"only --build writes a SIF file such as {output.name}", hint="add --build")
    if format == "apptainer":
        start = definitions.apptainer_start(base, context.files.path(base))
        render = definitions.apptainer_text
        name = str(output if is_sif else output / f"{stored.stack.name}.sif")
    else:
        start = definitions.containerfile_start(base, target)
        render = definitions.containerfile_text
        name = (
            build_context.default_tag(stored)
            if tag is None
            else definitions.image_name(tag, "--tag")
        )
    if is_sif:
        output_file(output, stored)
    else:
        build_context.check_context_directory(output, format)
    builder = build_context.find_builder(format) if build else None
    can_finish = not build or target.arch == host.arch()
    with install.tree() as (tree, steps):
        contents = definitions.Contents(
            stored=stored, runtime_prefix=tree.runtime_prefix, finishes=can_finish and bool(steps)
        )
        directory = tree.path.with_name("context") if is_sif else output
        build_context.write_context(directory, format, render(start, contents), tree)
        if builder:
            context.reporter.notice(f"building {name} with {Path(builder).name}")
            if format == "apptainer":
                build_context.build_sif(builder, directory, Path(name).resolve(), target.arch)
            else:
                build_context.build_container(builder, directory, name, target.arch)
        elif steps:
            context.reporter.notice(f"the build needs {target.arch}, to {abridge(steps)}")
    return _result(install, format, output, name if build else None, [] if can_finish else steps)


def _result(
    install: _Install, format: str, output: Path, built: str | None, pending: list[str]
) -> Imaged:
    final = install.settings.runtime_prefix
    if pending:
        install.context.reporter.warning(
            f"run {final}/{FINISH_SCRIPT} on the target, to {abridge(pending)}"
        )
    return Imaged(format, str(output), final, built, pending)
